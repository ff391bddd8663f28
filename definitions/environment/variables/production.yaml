stage: production
location: northeurope
network: 10.20.0.0/16
subnet: 10.20.1.0/24
storage_sku: Standard_ZRS
topics: [orders, refunds]
