# A subnet behind a firewall that opens one port. Takes `site`, `tier`, `network` and `range`.
kind: azure.nsg
group: "{{ site.group }}"
name: "{{ tier.name }}"
register: firewall
rules:
  - name: service
    priority: 100
    protocol: tcp
    destination_port_range: "{{ tier.port }}"
    source_address_prefix: "{{ tier.from }}"
expect:
  - {deny: "tcp:22", from: internet}
---
group: "{{ site.group }}"
path: "{{ network }}/subnets/{{ tier.name }}"
api_version: 2024-05-01
definition:
  properties:
    addressPrefix: "{{ range }}"
    networkSecurityGroup: {id: "{{ firewall.response.id }}"}
