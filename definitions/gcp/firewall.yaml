# VPC firewall rules for machines with the network tag `web`, in a network of their own.
kind: gcp.network
name: shop
mode: custom
---
kind: gcp.firewall
name: web-site
network: shop
allowed: "tcp:80,443"
source_ranges: 0.0.0.0/0
target_tags: web
expect:
  - {allow: "tcp:443", from: 0.0.0.0/0}
  - {deny: "tcp:22,3389", from: internet}
---
kind: gcp.firewall
name: web-admin
network: shop
allowed:
  - {ip_protocol: tcp, ports: [22, 9100-9110]}
  - {ip_protocol: icmp}
source_tags: bastion
target_tags: web
log_config: {enable: true}
---
kind: gcp.firewall
name: web-no-mail
network: shop
direction: EGRESS
priority: 900
denied: "tcp:25"
destination_ranges: 0.0.0.0/0
target_tags: web
