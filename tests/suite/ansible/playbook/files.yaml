- name: Native files, with the key
  cloudbare.cloud.resource:
    files: [topic.yaml]
    vars: {primary_key: "{{ bus_keys.response.primaryKey }}", owner: "{{ owner }}"}
  register: made
  failed_when: made.registered.topic.labels.owner != owner
