# A storage account, a container in it, and its keys. To print one:
#   cloudbare apply -f definitions/azure/storage.yaml --query 'resources[-1].response.keys[0].value'
group: files
path: ""
definition:
  location: West Europe
---
group: files
path: /providers/Microsoft.Storage/storageAccounts/cloudbarefiles
api_version: 2024-01-01
definition:
  location: West Europe
  kind: StorageV2
  sku: {name: Standard_LRS}
  properties:
    minimumTlsVersion: TLS1_2
    allowBlobPublicAccess: false
---
group: files
path: /providers/Microsoft.Storage/storageAccounts/cloudbarefiles/blobServices/default/containers/uploads
api_version: 2024-01-01
definition:
  properties: {publicAccess: None}
---
group: files
path: /providers/Microsoft.Storage/storageAccounts/cloudbarefiles/listKeys
api_version: 2024-01-01
state: special-post
register: keys
