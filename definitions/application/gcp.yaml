# A shop on three clouds. Its services run on Google Cloud:
#   PAYMENT_KEY=… cloudbare apply -f definitions/application
kind: gcp.resource
api: serviceusage
path: services/container.googleapis.com
definition: {state: ENABLED}
---
kind: gcp.network
name: shop
mode: custom
---
kind: gcp.subnetwork
name: shop-nodes
region: europe-west1
network: shop
ipv4_range: 10.10.0.0/20
secondary_ranges:
  - {name: pods, ipv4_range: 10.12.0.0/16}
---
kind: gcp.firewall
name: shop-health-checks
network: shop
allowed: "tcp:8080"
source_ranges: [35.191.0.0/16, 130.211.0.0/22]
---
kind: gcp.resource
api: container
path: locations/europe-west1/clusters/shop-services
definition:
  network: shop
  subnetwork: shop-nodes
  autopilot: {enabled: true}
  ipAllocationPolicy: {clusterSecondaryRangeName: pods}
  releaseChannel: {channel: REGULAR}
  resourceLabels: {team: checkout}
---
kind: gcp.resource
api: iam
path: serviceAccounts/checkout
definition: {displayName: Checkout}
register: checkout
---
kind: gcp.iam
api: cloudresourcemanager
path: projects/{{ checkout.response.projectId }}
bindings:
  - {role: roles/logging.logWriter, members: ["serviceAccount:{{ checkout.response.email }}"]}
  - {role: roles/monitoring.metricWriter, members: ["serviceAccount:{{ checkout.response.email }}"]}
---
kind: gcp.resource
api: pubsub
path: topics/orders
definition:
  labels: {team: checkout}
---
kind: gcp.iam
api: pubsub
path: topics/orders
bindings:
  - {role: roles/pubsub.publisher, members: ["serviceAccount:{{ checkout.response.email }}"]}
---
# Google chooses an alert policy's name, so `match` says how to find it again.
kind: gcp.resource
api: monitoring
api_version: v3
path: alertPolicies
match: {displayName: Restarts}
definition:
  combiner: OR
  userLabels: {team: checkout}
  conditions:
    - displayName: A container keeps restarting
      conditionThreshold:
        filter: metric.type="kubernetes.io/container/restart_count" AND resource.type="k8s_container"
        aggregations: [{alignmentPeriod: 300s, perSeriesAligner: ALIGN_DELTA}]
        comparison: COMPARISON_GT
        thresholdValue: 3
        duration: 300s
