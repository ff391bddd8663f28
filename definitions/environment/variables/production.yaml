stage: production
range: 10.20.0.0/16
location: northeurope
storage_sku: Standard_ZRS
more_topics: [refunds]
