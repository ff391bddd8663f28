# Each resource has the keys that name it, and its versions. Any version can follow any other, and so can `absent`.
- keys: {group: shop, path: /providers/Microsoft.Network/virtualNetworks/main}
  versions:
    - definition: {location: westeurope, properties: {addressSpace: &space {addressPrefixes: [10.0.0.0/16]}, subnets: [&a {name: a, properties: {addressPrefix: 10.0.1.0/24}}]}}
    - definition: {location: westeurope, tags: {team: red}, properties: {addressSpace: *space, subnets: [*a, &b {name: b, properties: {addressPrefix: 10.0.2.0/24}}]}}
    - lists: {properties.subnets: {purge: true}}
      definition: {location: westeurope, tags: {team: blue, tier: "{{ '{{' }} web }}"}, properties: {addressSpace: {addressPrefixes: [10.0.0.0/16, 10.1.0.0/16]}, subnets: [*b]}}
    - definition:
        location: westeurope
        properties:
          addressSpace: *space
          dhcpOptions: {dnsServers: [10.0.0.4]}
          subnets: [{name: a, properties: {addressPrefix: 10.0.3.0/24, serviceEndpoints: [{service: Microsoft.Storage}]}}]
- keys: {group: shop, path: "/providers/Microsoft.Network/routeTables/{{ item }}", loop: [left, right], replace: true}
  versions:
    - definition: {location: westeurope, tags: {side: "{{ item }}"}}
    - definition: {location: northeurope}
    - definition: {location: westeurope, tags: {side: null, other: x}}
- keys: {kind: azure.nsg, group: shop, name: web}
  versions:
    - rules: [&ssh {name: ssh, priority: 100, protocol: tcp, destination_port_range: 22, source_address_prefix: 10.0.0.0/24}]
    - rules: [*ssh, {name: site, priority: 110, protocol: tcp, destination_port_range: 443, source_address_prefix: 192.0.2.0/24}]
      tags: {team: red}
    - rules: [{name: ssh, priority: 100, access: deny, protocol: tcp, destination_port_range: 22, source_address_prefix: 10.0.9.0/24, description: lab}]
- keys: {kind: gcp.resource, api: pubsub, path: topics/orders}
  versions:
    - definition: {labels: {team: red}}
    - definition: {labels: {team: blue, tier: web}}
    - definition: {messageRetentionDuration: 7200s}
- keys: {kind: gcp.firewall, name: first, replace: true}
  versions:
    - {allowed: "tcp:80", source_ranges: [192.0.2.0/24]}
    - {allowed: "tcp:443", source_ranges: [192.0.2.0/24, 198.51.100.0/24], description: site}
    - {denied: "tcp:22", priority: 900, source_ranges: [198.51.100.0/24]}
- keys: {kind: gcp.firewall, name: second}
  versions:
    - {allowed: "tcp:443", source_ranges: [192.0.2.0/24]}
    - {allowed: "tcp:80", source_ranges: [192.0.2.0/24]}
- keys: {kind: gcp.subnetwork, name: web, region: europe-west1, network: lab}
  versions:
    - {ipv4_range: 10.1.0.0/24, private_ip_google_access: false}
    - {ipv4_range: 10.1.0.0/24, private_ip_google_access: true, secondary_ranges: [{name: pods, ipv4_range: 10.4.0.0/16}]}
- keys: {kind: firewall, name: api, targets: [{aws: {}}, {gcp: {}}, {azure: {group: shop, location: westeurope}}]}
  versions:
    - inbound: [{allow: "tcp:25", from: 10.0.0.0/8}]
    - inbound: [{deny: "tcp:25", from: 10.0.9.0/24}, {allow: "tcp:25,80", from: 10.0.0.0/8}]
    - inbound: [{allow: "tcp:80", from: 10.0.0.0/16}]
- keys: {kind: aws.security_group, name: web}
  versions:
    - rules: [{ports: 22, cidr_ip: 10.0.0.0/24}]
    - rules: [{ports: 22, cidr_ip: 10.0.0.0/24, rule_desc: office}, {ports: 443, cidr_ip: 192.0.2.0/24}]
      tags: {team: red}
    - rules: [{ports: 22, cidr_ip: 10.0.0.0/16}, {ports: 80, self: true}]
      rules_egress: [{ports: 443, cidr_ip: 10.0.0.0/8}]
- keys: {kind: aws.resource, type: "AWS::Logs::LogGroup"}
  versions:
    - definition: {LogGroupName: web}
    - definition: {LogGroupName: web, RetentionInDays: 7, Tags: {team: red}}
    - definition: {LogGroupName: web, RetentionInDays: 30, Tags: {team: blue, tier: web}}
- keys: {kind: aws.s3_bucket, name: shop-site}
  versions:
    - {website: false}
    - {website: {index_document: index.html}, tags: {team: red}}
    - {website: {index_document: home.html}, tags: {tier: web}, purge_tags: true}
- keys: {kind: aws.route_table, name: web, vpc_id: vpc-0abc}
  versions:
    - {routes: {0.0.0.0/0: igw-0abc}, subnets: [subnet-0abc]}
    - {routes: {192.0.2.0/24: igw-0abc}, subnets: [subnet-0def], tags: {team: red}}
- keys: {kind: aws.key_pair, name: web, public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFznN2IPuUZC366R+xmd1NM3mBW0ukkKa8MnePGWG9m3}
  versions:
    - {tags: {team: red}}
    - {tags: {team: blue, tier: web}}
- keys: {kind: aws.launch_configuration, name: web, image_id: ami-0123456789abcdef0, replace: true}
  versions:
    - {instance_type: t3.micro}
    - {instance_type: t3.large}
