# A network whose policy keeps SSH to Identity-Aware Proxy, and leaves private traffic to other firewalls.
kind: gcp.network
name: guarded
mode: custom
---
kind: gcp.firewall_policy
name: baseline
networks: [guarded]
rules:
  - {priority: 100, allow: "tcp:22", from: 35.235.240.0/20, logging: true}
  - {priority: 200, goto_next: all, from: 10.0.0.0/8}
  - {priority: 300, deny: "tcp:22,3389", from: 0.0.0.0/0}
  - {priority: 400, deny: "tcp:25", to: 0.0.0.0/0}
expect:
  - {deny: "tcp:3389", from: 203.0.113.0/24}
