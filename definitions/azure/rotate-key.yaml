# Replaces a Service Bus key, but only while it is still the one that leaked:
#   LEAKED_KEY=… cloudbare apply -f rotate-key.yaml
group: rotation
path: ""
definition: {location: westeurope}
---
group: rotation
path: /providers/Microsoft.ServiceBus/namespaces/rotation-bus
api_version: 2024-01-01
definition:
  location: westeurope
  sku: {name: Standard}
---
group: rotation
path: /providers/Microsoft.ServiceBus/namespaces/rotation-bus/authorizationRules/RootManageSharedAccessKey/listKeys
api_version: 2024-01-01
state: special-post
register: keys
---
group: rotation
path: /providers/Microsoft.ServiceBus/namespaces/rotation-bus/authorizationRules/RootManageSharedAccessKey/regenerateKeys
api_version: 2024-01-01
state: special-post
when: keys.response.primaryKey == env.LEAKED_KEY | default('')
definition: {keyType: PrimaryKey}
