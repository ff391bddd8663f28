# The shop's payments run on Azure, which holds the payment provider's key.
group: payments
path: ""
definition:
  location: westeurope
  tags: {team: checkout}
---
kind: azure.nsg
group: payments
name: gateway
rules:
  - {name: shop, priority: 100, protocol: tcp, source_address_prefix: 10.0.0.0/8, destination_port_range: 443}
---
group: payments
path: /providers/Microsoft.Network/virtualNetworks/main
api_version: 2024-05-01
definition:
  location: westeurope
  properties:
    addressSpace: {addressPrefixes: [10.30.0.0/16]}
    subnets:
      - name: private
        properties:
          addressPrefix: 10.30.1.0/24
          networkSecurityGroup:
            id: "/subscriptions/{{ subscription_id }}/resourceGroups/payments/providers/Microsoft.Network/networkSecurityGroups/gateway"
---
group: payments
path: /providers/Microsoft.KeyVault/vaults/shop-payments
api_version: 2023-07-01
definition:
  location: westeurope
  properties:
    tenantId: "{{ env.AZURE_TENANT_ID | default('00000000-0000-0000-0000-000000000000') }}"
    sku: {family: A, name: standard}
    enableRbacAuthorization: true
---
group: payments
path: /providers/Microsoft.KeyVault/vaults/shop-payments/secrets/payment-key
api_version: 2023-07-01
definition:
  properties:
    value: "{{ env.PAYMENT_KEY }}"
