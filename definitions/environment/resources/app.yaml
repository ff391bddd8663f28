# A web app that gets the bus's key. The files' order does not matter.
#   cloudbare apply -f definitions/environment/resources --vars definitions/environment/variables/staging.yaml
group: "shop-{{ stage }}"
path: "/providers/Microsoft.Web/sites/shop-{{ stage }}-app/config/appsettings"
api_version: 2023-12-01
definition:
  properties:
    BUS: "{{ bus_keys.response.primaryKey }}"
    STORAGE_ACCOUNT: "{{ storage.response.name }}"
---
group: "shop-{{ stage }}"
path: "/providers/Microsoft.Web/sites/shop-{{ stage }}-app"
api_version: 2023-12-01
definition:
  location: "{{ location }}"
  properties:
    serverFarmId: "{{ plan.response.id }}"
    httpsOnly: true
---
group: "shop-{{ stage }}"
path: /providers/Microsoft.Web/serverfarms/plan
api_version: 2023-12-01
register: plan
definition:
  location: "{{ location }}"
  sku: {name: B1}
