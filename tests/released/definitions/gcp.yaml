kind: gcp.network
name: shop
mode: custom
---
kind: gcp.subnetwork
name: web
region: europe-west1
network: shop
ipv4_range: 10.10.0.0/20
private_ip_google_access: "{{ release | default('one') != 'one' }}"
secondary_ranges:
  - {name: pods, ipv4_range: 10.20.0.0/16}
---
kind: gcp.firewall
name: admin
network: shop
description: "Release {{ release | default('one') }}"
allowed:
  - {ip_protocol: tcp, ports: [22, 9100-9110]}
source_tags: bastion
target_tags: web
---
kind: gcp.resource
api: pubsub
path: topics/orders
register: topic
definition:
  labels:
    release: "{{ release | default('one') }}"
    queue: "{{ queues.results[0].response.name }}"
---
kind: gcp.resource
path: https://pubsub.googleapis.com/v1/projects/sandbox/subscriptions/invoices
definition:
  topic: "{{ topic.response.name }}"
  ackDeadlineSeconds: 30
