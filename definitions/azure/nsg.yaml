# A network security group for a web tier, with the application security group that it names.
group: shop
path: ""
definition:
  location: westeurope
---
group: shop
path: /providers/Microsoft.Network/applicationSecurityGroups/bastion
definition:
  location: westeurope
---
kind: azure.nsg
group: shop
name: web
tags: {tier: web}
rules:
  - name: site
    priority: 100
    protocol: Tcp
    source_address_prefix: Internet
    destination_port_range: [80, 443]
  - name: ssh-from-bastion
    priority: 110
    protocol: Tcp
    source_application_security_groups: bastion
    destination_port_range: 22
  # Azure's default rules would let the rest of the virtual network in.
  - name: nothing-else
    priority: 4096
    access: Deny
    source_address_prefix: VirtualNetwork
expect:
  - {allow: "tcp:443", from: internet}
  - {deny: "tcp:22,3389", from: internet}
