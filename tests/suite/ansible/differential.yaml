# Run by real Ansible and by cloudbare. Every task registers, so that the last one can list what changed.
- hosts: localhost
  connection: local
  gather_facts: false
  vars:
    office: [10.1.0.0/16, 10.2.0.0/16]
    ssh: {ports: 22, cidr_ip: "{{ office }}"}
  tasks:
    - name: Create a bare group
      amazon.aws.ec2_security_group: {name: bare, description: bare}
      register: t01
    - name: The same again
      ec2_group: name=bare description=bare
      register: t02
    - name: Create one with rules and tags
      amazon.aws.ec2_security_group:
        name: web
        description: web
        vpc_id: "{{ t01.vpc_id }}"
        rules: [{proto: tcp, ports: [80, 443], cidr_ip: 0.0.0.0/0}, "{{ ssh }}"]
        tags: {team: shop, managed: yes, tier: 1}
      register: t03
    - name: The same rules spelt otherwise
      local_action:
        module: amazon.aws.ec2_security_group
        name: web
        description: web
        rules: [{from_port: "22", to_port: 22, cidr_ip: "10.2.0.0/16,10.1.0.0/16"}, {ports: "443,80", cidr_ip: [[0.0.0.0/0]]}]
      register: t04
    - name: Add a range without purging
      ec2_group: {name: web, description: web, purge_rules: no, rules: [{proto: udp, ports: 8000-8010, cidr_ip: 10.3.0.0/16}]}
      register: t05
    - name: No rules and no purging
      ec2_group: {name: web, description: web, purge_rules: false}
      register: t06
    - name: Another description changes nothing
      ec2_group: {name: web, description: other, purge_rules: false}
      register: t07
    - name: Only plan to revoke everything
      ec2_group: {name: web, description: web}
      check_mode: true
      register: t08
    - name: Add a tag
      ec2_group: {name: web, description: web, purge_rules: false, resource_tags: {cost: low}, purge_tags: false}
      register: t09
    - name: Refer to a group by id, and to itself by name
      ec2_group:
        name: db
        description: db
        vpc_id: "{{ t01.vpc_id }}"
        rules: [{ports: 5432, group_id: "{{ t03.group_id }}"}, {proto: all, group_name: db}]
        tags: {a: one, b: two}
      register: t10
    - name: The same by name and by id
      ec2_group:
        name: db
        description: db
        vpc_id: "{{ t01.vpc_id }}"
        rules: [{ports: 5432, group_name: web}, {proto: -1, from_port: -1, to_port: -1, group_id: "{{ t10.group_id }}"}]
      register: t11
    - name: Tags are purged
      ec2_group: {name: db, description: db, purge_rules: false, tags: {b: three}}
      register: t12
    - name: Restrict egress
      ec2_group: {name: db, description: db, purge_rules: false, rules_egress: [{ports: 443, cidr_ip: 10.0.0.0/8}]}
      register: t13
    - name: Egress left out stays
      ec2_group: {name: db, description: db, purge_rules: false}
      register: t14
    - name: Add egress under the aliases
      ec2_group: {name: db, description: db, purge_rules: false, purge_egress_rules: false, egress_rules: [{proto: udp, ports: 53, cidr_ip: 10.0.0.2/32}]}
      register: t15
    - name: No egress at all
      ec2_group: {name: bare, description: bare, rules_egress: []}
      register: t16
    - name: ICMP, IPv6 and host bits
      ec2_group: &mixed
        name: mixed
        description: mixed
        rules:
          - {proto: icmp, icmp_type: 8, icmp_code: -1, cidr_ip: 10.0.0.0/8}
          - {proto: icmp, from_port: 3, to_port: 4, cidr_ip: 10.0.0.0/8}
          - {ports: 443, cidr_ipv6: "2001:db8::/32"}
          - {ports: 25, cidr_ip: 10.5.5.5/16}
      register: t17
    - name: The same again
      ec2_group: *mixed
      register: t18
    - name: Describe a rule
      ec2_group: {name: notes, description: notes, rules: [{ports: 22, cidr_ip: 10.0.0.0/8, rule_desc: office}]}
      register: t19
    - name: The same description again
      ec2_group: {name: notes, description: notes, rules: [{ports: 22, cidr_ip: 10.0.0.0/8, rule_desc: office}]}
      register: t20
    - name: A group that a rule names is made
      ec2_group: {name: front, description: front, vpc_id: "{{ t01.vpc_id }}", rules: [{ports: 80, group_name: lb, group_desc: balancers}]}
      register: t21
    - name: Loop over groups
      ec2_group: {name: "{{ item.name }}", description: looped, rules: [{ports: "{{ item.port }}", cidr_ip: 10.0.0.0/8}], tags: "{{ item.tags | default(omit) }}"}
      loop: [{name: one, port: 1, tags: {n: one}}, {name: two, port: 2}, {name: three, port: 3}]
      register: t22
    - name: No rules revokes all ingress
      ec2_group: {name: two, description: looped}
      register: t23
    - name: Empty tags remove all
      ec2_group: {name: one, description: looped, purge_rules: false, tags: {}}
      register: t24
    - name: An empty list of sources beside a filled one
      ec2_group: {name: two, description: looped, rules: [{ports: 9, cidr_ip: 10.0.0.0/8, group_id: []}]}
      register: t25
    - name: Skipped
      ec2_group: {name: one, state: absent}
      when: t02 is changed
      register: t26
    - name: Delete by id
      ec2_group: {group_id: "{{ t22.results[2].group_id }}", state: absent}
      register: t27
    - name: Delete what is gone
      ec2_group: {name: three, state: absent}
      register: t28
    - name: Only plan to create
      ec2_group: {name: planned, description: planned}
      check_mode: true
      register: t29
    - name: Replace one source of several
      ec2_group: {name: web, description: web, rules: [{ports: [22, 80], cidr_ip: [10.1.0.0/16, 10.4.0.0/16]}]}
      register: t30
    - debug:
        msg: >-
          CHANGED={{ [t01, t02, t03, t04, t05, t06, t07, t08, t09, t10, t11, t12, t13, t14, t15, t16, t17, t18, t19, t20,
          t21, t22, t23, t24, t25, t26, t27, t28, t29, t30] | map(attribute='changed') | map('ternary', 'y', 'n') | join }}
