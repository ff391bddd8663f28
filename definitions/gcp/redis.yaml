# A Redis instance, which takes minutes to create, and a secret to keep its password in.
kind: gcp.resource
api: redis
path: locations/europe-west1/instances/sessions
definition:
  tier: BASIC
  memorySizeGb: 1
  authEnabled: true
  redisConfigs: {maxmemory-policy: allkeys-lru}
---
kind: gcp.resource
api: secretmanager
path: secrets/sessions-password
definition:
  replication: {automatic: {}}
  labels: {team: shop}
