stage: staging
location: westeurope
network: 10.10.0.0/16
subnet: 10.10.1.0/24
storage_sku: Standard_LRS
topics: [orders]
