# One policy for a security group, a set of VPC firewall rules and an NSG.
kind: firewall
name: web
inbound: # the first match wins; what no rule allows is denied
  - {allow: "tcp:80,443", from: any, description: public site}
  - {allow: "tcp:9300", from: self}
  - {deny: "tcp:22", from: 10.9.0.0/16, description: guest network}
  - {allow: ["tcp:22", icmp], from: [10.0.0.0/8]}
outbound:
  - {allow: "tcp:443", to: any}
expect:
  - {deny: "tcp:22", from: internet}
  - {allow: "tcp:9300", from: self}
targets:
  - aws: {region: eu-west-1, vpc_id: vpc-0abc}
  - gcp: {project: sandbox, network: default}
  - azure: {group: shop, location: westeurope}
---
group: shop
path: ""
definition: {location: westeurope}
