# A topic and a subscription. The subscription takes the topic's name from its result, so it waits for it.
kind: gcp.resource
api: pubsub
path: topics/orders
register: orders
definition:
  labels: {team: shop}
  messageRetentionDuration: 86400s
---
kind: gcp.resource
api: pubsub
path: subscriptions/invoices
definition:
  topic: "{{ orders.response.name }}"
  ackDeadlineSeconds: 30
  retryPolicy: {minimumBackoff: 10s, maximumBackoff: 300s}
