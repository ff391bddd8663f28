group: shop
path: ""
definition: {location: West Europe}
---
kind: azure.resource
group: shop
path: /providers/Microsoft.ServiceBus/namespaces/shop-bus
api_version: 2024-01-01
register: bus
replace: true
polling_timeout: 600
definition:
  location: West Europe
  sku: {name: Standard}
  tags:
    release: "{{ release | default('one') }}"
    owner: "{{ env.OWNER | default(omit) }}"
    greeting: !unsafe "Hello {{ name }}"
---
group: shop
path: "/providers/Microsoft.ServiceBus/namespaces/shop-bus/queues/{{ item | lower }}"
api_version: 2024-01-01
loop: [Orders, Invoices, Drafts]
when: item != 'Drafts'
register: queues
definition:
  properties: {maxSizeInMegabytes: 1024}
---
group: shop
path: /providers/Microsoft.ServiceBus/namespaces/shop-bus/authorizationRules/RootManageSharedAccessKey/listKeys
api_version: 2024-01-01
state: special-post
register: keys
---
group: shop
path: /providers/Microsoft.Network/virtualNetworks/main
api_version: 2024-05-01
lists:
  properties.subnets: {purge: true}
ignore: [tags.patched]
definition:
  location: westeurope
  properties:
    addressSpace: {addressPrefixes: [10.0.0.0/16]}
    subnets:
      - name: web
        properties:
          addressPrefix: 10.0.1.0/24
          networkSecurityGroup:
            id: "/subscriptions/{{ subscription_id }}/resourceGroups/shop/providers/Microsoft.Network/networkSecurityGroups/web"
---
group: shop
path: /providers/Microsoft.Network/publicIPAddresses/retired
api_version: 2024-05-01
state: absent
---
kind: azure.nsg
resource_group: shop
name: web
tags: {release: "{{ release | default('one') }}"}
rules:
  - {name: site, priority: 100, protocol: Tcp, source_address_prefix: Internet, destination_port_range: [80, 443]}
  - {name: nothing-else, priority: 4096, access: Deny, source_address_prefix: VirtualNetwork}
expect:
  - {deny: "tcp:22", from: internet}
