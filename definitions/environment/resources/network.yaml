group: "shop-{{ stage }}"
path: /providers/Microsoft.Network/virtualNetworks/main/subnets/web
api_version: 2024-05-01
definition:
  properties:
    addressPrefix: "{{ subnet }}"
    networkSecurityGroup:
      id: "/subscriptions/{{ subscription_id }}/resourceGroups/shop-{{ stage }}/providers/Microsoft.Network/networkSecurityGroups/web"
---
group: "shop-{{ stage }}"
path: /providers/Microsoft.Network/virtualNetworks/main
api_version: 2024-05-01
definition:
  location: "{{ location }}"
  properties:
    addressSpace:
      addressPrefixes: ["{{ network }}"]
---
kind: azure.nsg
group: "shop-{{ stage }}"
name: web
rules:
  - {name: https, priority: 100, protocol: tcp, destination_port_range: 443, source_address_prefix: Internet}
expect:
  - {deny: "tcp:22", from: internet}
