# Three tiers in the default VPC. The groups name each other, and are created in one run.
kind: aws.security_group
name: shop-web
description: Public web servers
rules:
  - {ports: [80, 443], cidr_ip: 0.0.0.0/0, cidr_ipv6: "::/0", rule_desc: public site}
  - {ports: 22, cidr_ip: 10.0.0.0/8}
  - {proto: icmp, icmp_type: 3, icmp_code: 4, cidr_ip: 0.0.0.0/0, rule_desc: path MTU discovery}
rules_egress:
  - {ports: 8080, group_name: shop-app}
tags: {team: shop}
expect:
  - {deny: "tcp:22", from: internet}
  - {allow: "tcp:443", from: any}
---
kind: aws.security_group
name: shop-app
description: Application servers
rules:
  - {ports: 8080, group_name: shop-web}
  - {ports: 7000-7001, self: true, rule_desc: cluster}
---
kind: aws.security_group
name: shop-db
description: Database
rules:
  - {ports: 5432, group_name: shop-app}
rules_egress: []
