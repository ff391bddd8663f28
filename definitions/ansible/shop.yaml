# An Ansible playbook that cloudbare runs as it is. `cloudbare render` turns it into native documents.
- hosts: localhost
  gather_facts: false
  vars:
    site: shop
    office: [203.0.113.0/24]
  tasks:
    - name: Resource group
      geekq.azbare.resource:
        group: "{{ site }}"
        path: ""
        definition: {location: westeurope}

    - name: SSH from the office, on Azure
      azure.azcollection.azure_rm_securitygroup:
        resource_group: "{{ site }}"
        name: bastion
        rules:
          - {name: ssh, priority: 100, protocol: Tcp, source_address_prefix: "{{ office }}", destination_port_range: 22}

    - name: SSH from the office, on AWS
      amazon.aws.ec2_security_group:
        name: bastion
        description: SSH from the office
        rules:
          - {proto: tcp, ports: [22], cidr_ip: "{{ office }}"}
      register: bastion

    - name: Databases that only the bastion reaches
      amazon.aws.ec2_security_group:
        name: "{{ item.name }}"
        description: "{{ item.name }} of {{ site }}"
        rules:
          - {proto: tcp, ports: "{{ item.port }}", group_id: "{{ bastion.group_id }}"}
      loop:
        - {name: postgres, port: 5432}
        - {name: redis, port: 6379}

    - name: A network, a subnet and SSH from the office, on Google Cloud
      gce_net:
        name: "{{ site }}"
        mode: custom
        subnet_name: front
        subnet_region: europe-west1
        ipv4_range: 10.10.0.0/24
        fwname: "{{ site }}-ssh"
        allowed: tcp:22
        src_range: "{{ office }}"
        target_tags: [bastion]

    - debug:
        msg: "The bastion's group is {{ bastion.group_id }}"
