# A service bus. Takes `site`, `name` and `topics`, and registers its `keys`.
kind: variables
values:
  sku: Standard
  path: "/providers/Microsoft.ServiceBus/namespaces/{{ name }}"
  version: 2024-01-01
---
group: "{{ site.group }}"
path: "{{ path }}"
api_version: "{{ version }}"
definition:
  location: "{{ site.location }}"
  sku: {name: "{{ sku }}"}
---
group: "{{ site.group }}"
path: "{{ path }}/topics/{{ item }}"
api_version: "{{ version }}"
loop: "{{ topics }}"
definition:
  properties: {maxSizeInMegabytes: 1024}
---
group: "{{ site.group }}"
path: "{{ path }}/authorizationRules/RootManageSharedAccessKey/listKeys"
api_version: "{{ version }}"
state: special-post
register: keys
