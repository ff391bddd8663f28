# A resource group, a Service Bus namespace with a topic, and the namespace's keys.
group: quickstart
path: ""
definition:
  location: West Europe
---
group: quickstart
path: /providers/Microsoft.ServiceBus/namespaces/quickstart-bus
api_version: 2024-01-01
definition:
  location: West Europe
  sku: {name: Standard}
  tags: {team: shop}
---
group: quickstart
path: /providers/Microsoft.ServiceBus/namespaces/quickstart-bus/topics/orders
api_version: 2024-01-01
definition:
  properties:
    maxSizeInMegabytes: 1024
---
group: quickstart
path: /providers/Microsoft.ServiceBus/namespaces/quickstart-bus/authorizationRules/RootManageSharedAccessKey/listKeys
api_version: 2024-01-01
state: special-post
