# One environment of a shop. Its file in ../variables says all that sets it apart.
#   cloudbare apply -f definitions/environment/resources --vars definitions/environment/variables/staging.yaml
kind: variables
values:
  prefix: "shop-{{ stage }}"
  location: westeurope
  storage_sku: Standard_LRS
  more_topics: []
  site: {group: "{{ prefix }}", location: "{{ location }}"}
---
group: "{{ site.group }}"
path: ""
definition:
  location: "{{ site.location }}"
  tags: {stage: "{{ stage }}"}
---
kind: module
source: ../modules/network.yaml
with:
  site: "{{ site }}"
  range: "{{ range }}"
  tiers:
    - {name: web, number: 1, port: 443, from: Internet}
    - {name: worker, number: 2, port: 8080, from: VirtualNetwork}
---
kind: module
source: ../modules/bus.yaml
with:
  site: "{{ site }}"
  name: "{{ prefix }}-bus"
  topics: "{{ ['orders'] + more_topics }}"
register: bus
---
group: "{{ site.group }}"
path: "/providers/Microsoft.Storage/storageAccounts/{{ prefix | replace('-', '') | lower }}data"
api_version: 2023-05-01
register: storage
definition:
  location: "{{ site.location }}"
  kind: StorageV2
  sku: {name: "{{ storage_sku }}"}
  properties: {minimumTlsVersion: TLS1_2}
---
kind: module
source: ../modules/app.yaml
with:
  site: "{{ site }}"
  name: "{{ prefix }}-app"
  settings:
    BUS: "{{ bus.response.keys.response.primaryKey }}"
    STORAGE_ACCOUNT: "{{ storage.response.name }}"
