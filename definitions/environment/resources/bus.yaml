group: "shop-{{ stage }}"
path: "/providers/Microsoft.ServiceBus/namespaces/shop-{{ stage }}-bus"
api_version: 2024-01-01
definition:
  location: "{{ location }}"
  sku: {name: Standard}
---
group: "shop-{{ stage }}"
path: "/providers/Microsoft.ServiceBus/namespaces/shop-{{ stage }}-bus/topics/{{ item }}"
api_version: 2024-01-01
loop: "{{ topics }}"
definition:
  properties: {maxSizeInMegabytes: 1024}
---
group: "shop-{{ stage }}"
path: "/providers/Microsoft.ServiceBus/namespaces/shop-{{ stage }}-bus/authorizationRules/RootManageSharedAccessKey/listKeys"
api_version: 2024-01-01
state: special-post
register: bus_keys
