# A custom network, a subnetwork for a GKE cluster, and an internal address in it.
kind: gcp.network
name: shop
mode: custom
---
kind: gcp.subnetwork
name: web
region: europe-west1
network: shop
ipv4_range: 10.10.0.0/20
private_ip_google_access: true
secondary_ranges:
  - {name: pods, ipv4_range: 10.20.0.0/16}
  - {name: services, ipv4_range: 10.30.0.0/20}
---
kind: gcp.resource
api: compute
path: regions/europe-west1/addresses/gateway
definition:
  addressType: INTERNAL
  subnetwork: regions/europe-west1/subnetworks/web
  labels: {team: shop}
