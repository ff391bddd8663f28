group: "shop-{{ stage }}"
path: ""
definition:
  location: "{{ location }}"
  tags: {stage: "{{ stage }}"}
