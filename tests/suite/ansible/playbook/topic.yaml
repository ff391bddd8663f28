kind: gcp.resource
api: pubsub
path: topics/orders
register: topic
definition:
  labels: {owner: "{{ owner }}", digest: "{{ primary_key | default('') | hash }}"}
