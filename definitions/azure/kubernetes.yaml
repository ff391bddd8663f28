# A cluster whose node counts belong to the autoscaler once it exists.
group: cluster
path: ""
definition:
  location: West Europe
---
group: cluster
path: /providers/Microsoft.ContainerService/managedClusters/main
api_version: 2025-01-01
ignore: [properties.agentPoolProfiles.*.count]
definition:
  location: West Europe
  identity: {type: SystemAssigned}
  properties:
    dnsPrefix: main
    agentPoolProfiles:
      - {name: system, mode: System, vmSize: Standard_D2s_v5, enableAutoScaling: true, count: 2, minCount: 2, maxCount: 3}
      - {name: work, mode: User, vmSize: Standard_D4s_v5, enableAutoScaling: true, count: 1, minCount: 1, maxCount: 10}
