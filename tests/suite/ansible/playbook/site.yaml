# Run by real Ansible, with the collection.
- hosts: localhost
  gather_facts: false
  roles: [bus]
  tasks:
    - ansible.builtin.include_tasks: files.yaml
