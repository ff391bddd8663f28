# These are written as for azbare.
- name: The group
  cloudbare.cloud.resource:
    group: "{{ bus_group }}"
    path: ""
    definition:
      location: westeurope
      tags: {owner: "{{ owner }}", text: !unsafe "{{ Zoë }}"}
  register: group

- name: The bus
  cloudbare.cloud.resource:
    group: "{{ group.response.name }}"
    path: /providers/Microsoft.ServiceBus/namespaces/shop-bus
    api_version: 2024-01-01
    definition: {location: westeurope, sku: {name: Standard}, tags: {hidden: "unlogged-{{ owner }}"}}
  no_log: true

- name: Its keys
  cloudbare.cloud.resource:
    group: "{{ bus_group }}"
    path: /providers/Microsoft.ServiceBus/namespaces/shop-bus/authorizationRules/RootManageSharedAccessKey/listKeys
    api_version: 2024-01-01
    state: special-post
  register: bus_keys
  check_mode: false
  no_log: true
