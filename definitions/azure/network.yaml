# A network with one subnet of its own and one that is a document by itself.
# The order does not matter: children follow their parents, and a document follows those whose ids it names.
group: network
path: ""
definition:
  location: West Europe
---
group: network
path: /providers/Microsoft.Network/virtualNetworks/main
api_version: 2024-05-01
definition:
  location: West Europe
  tags: {team: platform}
  properties:
    addressSpace:
      addressPrefixes: [10.0.0.0/16]
    subnets:                        # paired by name; subnets that are not listed here stay
      - name: public
        properties: {addressPrefix: 10.0.0.0/24}
---
group: network
path: /providers/Microsoft.Network/virtualNetworks/main/subnets/private
api_version: 2024-05-01
definition:
  properties:
    addressPrefix: 10.0.1.0/24
    routeTable:
      id: "/subscriptions/{{ subscription_id }}/resourceGroups/network/providers/Microsoft.Network/routeTables/egress"
---
group: network
path: /providers/Microsoft.Network/routeTables/egress
api_version: 2024-05-01
lists:
  properties.routes: {purge: true}  # a route that is not listed here is removed
definition:
  location: West Europe
  properties:
    routes:
      - name: default
        properties: {addressPrefix: 0.0.0.0/0, nextHopType: VirtualAppliance, nextHopIpAddress: 10.0.0.4}
