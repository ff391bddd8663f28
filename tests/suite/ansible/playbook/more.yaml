# Logins, failures, the example in the manual, and a delete.
- hosts: localhost
  gather_facts: false
  tasks:
    - name: A login in the task, for a stand-in that only notes what it is given
      cloudbare.cloud.resource:
        {group: shop, path: "", client_id: app, tenant: tenant, secret: "{{ 'login' }}-s3cret", executable: stand-in}
    - name: A request that the cloud refuses
      cloudbare.cloud.resource:
        {group: missing, path: /providers/Microsoft.Web/sites/a/restart, api_version: 2023-12-01, state: special-post}
      register: refused
      ignore_errors: true
    - name: A misspelt key
      cloudbare.cloud.resource: {group: shop, path: "", defintion: {}}
      register: misspelt
      ignore_errors: true
    - ansible.builtin.include_tasks: "{{ example }}"
    - name: What the files define
      cloudbare.cloud.resource: {files: [topic.yaml], state: absent}
      register: deleted
    - ansible.builtin.assert:
        that:
          - refused.status_code == 404 and refused.error_response.error.code == 'ResourceGroupNotFound'
          - "'did you mean `definition`' in misspelt.msg"
          - deleted is changed
