# A web app on a plan of its own. Takes `site`, `name` and `settings`.
kind: variables
values:
  sku: B1
  path: "/providers/Microsoft.Web/sites/{{ name }}"
  version: 2023-12-01
---
group: "{{ site.group }}"
path: /providers/Microsoft.Web/serverfarms/plan
api_version: "{{ version }}"
register: plan
definition:
  location: "{{ site.location }}"
  sku: {name: "{{ sku }}"}
---
group: "{{ site.group }}"
path: "{{ path }}"
api_version: "{{ version }}"
definition:
  location: "{{ site.location }}"
  properties:
    serverFarmId: "{{ plan.response.id }}"
    httpsOnly: true
---
group: "{{ site.group }}"
path: "{{ path }}/config/appsettings"
api_version: "{{ version }}"
definition:
  properties: "{{ settings }}"
