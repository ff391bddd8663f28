- group: shop
  path: ""
  polling_timeout: &patience "{{ patience | default(60) }}"
  definition: {location: westeurope}
- group: shop
  path: /providers/Microsoft.Network/virtualNetworks/main
  polling_timeout: *patience
  definition:
    location: westeurope
    tags: {version: "v{{ new | int }}"}
    properties: {addressSpace: {addressPrefixes: [10.0.0.0/16]}}
- group: shop
  path: /providers/Microsoft.Network/publicIPAddresses/moving
  replace: true
  polling_timeout: *patience
  definition: {location: "{{ 'northeurope' if new else 'westeurope' }}"}
- group: shop
  path: /providers/Microsoft.ServiceBus/namespaces/shop-bus
  polling_timeout: *patience
  definition: {location: westeurope, sku: {name: Standard}}
- group: shop
  path: /providers/Microsoft.ServiceBus/namespaces/shop-bus/authorizationRules/RootManageSharedAccessKey/regenerateKeys
  state: special-post
  when: new
  polling_timeout: *patience
  definition: {keyType: PrimaryKey}
- kind: azure.nsg
  group: shop
  name: web
  polling_timeout: *patience
  rules:
    - {name: ssh, priority: 100, protocol: tcp, destination_port_range: 22, source_address_prefix: "10.0.0.0/{{ 16 if new else 24 }}"}

- kind: aws.security_group
  name: web
  description: web
  polling_timeout: *patience
  tags: {version: "v{{ new | int }}"}
  rules:
    - {ports: 22, cidr_ip: "10.0.0.0/{{ 16 if new else 24 }}"}
    - {ports: 8080, group_name: db}
- kind: aws.security_group
  name: db
  description: db
  polling_timeout: *patience
  rules:
    - {ports: "{{ '5432-5433' if new else 5432 }}", group_name: web}
- kind: aws.resource
  type: AWS::EC2::VPC
  match: {Tags: [{Key: Name, Value: shop}]}
  polling_timeout: *patience
  definition:
    CidrBlock: 10.5.0.0/16
    EnableDnsHostnames: "{{ new }}"
    Tags: [{Key: Name, Value: shop}]

# These two swap their ports, which needs a temporary rule.
- kind: gcp.firewall
  name: first
  polling_timeout: *patience
  allowed: "tcp:{{ 443 if new else 80 }}"
  source_ranges: [192.0.2.0/24]
- kind: gcp.firewall
  name: second
  polling_timeout: *patience
  allowed: "tcp:{{ 80 if new else 443 }}"
  source_ranges: [192.0.2.0/24]
# An allow cannot become a deny in place.
- kind: gcp.firewall
  name: guard
  replace: true
  priority: 900
  polling_timeout: *patience
  allowed: "{{ omit if new else 'tcp:25' }}"
  denied: "{{ 'tcp:22' if new else omit }}"
  source_ranges: [198.51.100.0/24]
- kind: gcp.resource
  path: https://pubsub.googleapis.com/v1/projects/sandbox/topics/orders
  polling_timeout: *patience
  definition:
    labels: {version: "v{{ new | int }}"}
