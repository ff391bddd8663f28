group: "shop-{{ stage }}"
path: "/providers/Microsoft.Storage/storageAccounts/shop{{ stage | lower }}data"
api_version: 2023-05-01
register: storage
definition:
  location: "{{ location }}"
  kind: StorageV2
  sku: {name: "{{ storage_sku }}"}
  properties: {minimumTlsVersion: TLS1_2}
