# One firewall on each cloud: HTTPS from anywhere, SSH from one network.
kind: azure.nsg
group: quickstart
name: web
rules:
  - {name: https, priority: 100, protocol: tcp, destination_port_range: 443, source_address_prefix: Internet}
  - {name: ssh, priority: 110, protocol: tcp, destination_port_range: 22, source_address_prefix: 203.0.113.0/24}
---
kind: aws.security_group
name: web
description: Web servers
rules:
  - {ports: 443, cidr_ip: 0.0.0.0/0}
  - {ports: 22, cidr_ip: 10.0.0.0/24}
---
kind: gcp.firewall
name: web-https
allowed: "tcp:443"
source_ranges: [0.0.0.0/0]
target_tags: [web]
