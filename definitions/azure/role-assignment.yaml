# Makes an identity a Reader of its group, unless it is one already: Azure refuses a second assignment of one role,
# and one made in the portal has a random name.
group: access
path: ""
register: group
definition: {location: westeurope}
---
group: access
path: /providers/Microsoft.ManagedIdentity/userAssignedIdentities/auditor
api_version: 2023-01-31
register: auditor
definition: {location: westeurope}
---
group: access
path: /providers/Microsoft.Authorization/roleAssignments
api_version: 2022-04-01
state: check
register: assignments
---
group: access
path: "/providers/Microsoft.Authorization/roleAssignments/{{ (group.response.id ~ '/auditor/reader') | to_uuid }}"
api_version: 2022-04-01
when: >-
  assignments.response.value
  | selectattr('properties.principalId', 'equalto', auditor.response.properties.principalId)
  | selectattr('properties.roleDefinitionId', 'search', 'acdd72a7-3385-48ef-bd42-f606fba81ae7$')
  | list | length == 0
definition:
  properties:
    principalId: "{{ auditor.response.properties.principalId }}"
    principalType: ServicePrincipal
    roleDefinitionId: "/subscriptions/{{ subscription_id }}/providers/Microsoft.Authorization/roleDefinitions/acdd72a7-3385-48ef-bd42-f606fba81ae7"
