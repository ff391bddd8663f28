# A service account that may publish to a topic and write logs. The documents may come in any order.
kind: gcp.resource
api: iam
path: serviceAccounts/checkout
definition: {displayName: Checkout}
register: checkout
---
kind: gcp.resource
api: pubsub
path: topics/payments
definition: {}
---
kind: gcp.iam
api: pubsub
path: topics/payments
purge_members: true
bindings:
  - {role: roles/pubsub.publisher, members: ["serviceAccount:{{ checkout.response.email }}"]}
---
kind: gcp.iam
api: cloudresourcemanager
path: projects/{{ checkout.response.projectId }}
bindings:
  - {role: roles/logging.logWriter, members: ["serviceAccount:{{ checkout.response.email }}"]}
  - role: roles/logging.viewer
    members: [group:oncall@example.com]
    condition: {title: until-2030, expression: "request.time < timestamp('2030-01-01T00:00:00Z')"}
