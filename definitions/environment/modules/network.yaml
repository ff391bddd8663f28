# A network with a subnet for each tier. Takes `site`, `range` and `tiers`.
kind: variables
values:
  path: /providers/Microsoft.Network/virtualNetworks/main
---
group: "{{ site.group }}"
path: "{{ path }}"
api_version: 2024-05-01
definition:
  location: "{{ site.location }}"
  properties:
    addressSpace:
      addressPrefixes: ["{{ range }}"]
---
kind: module
source: tier.yaml
loop: "{{ tiers }}"
with:
  site: "{{ site }}"
  tier: "{{ item }}"
  network: "{{ path }}"
  range: "{{ range | cidrsubnet(8, item.number) }}"
