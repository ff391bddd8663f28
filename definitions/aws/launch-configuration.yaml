# A launch configuration cannot change: give the next version another name, or add `replace: true`.
kind: aws.launch_configuration
name: web-v1
image_id: ami-0123456789abcdef0
instance_type: t3.micro
security_groups: [default]
user_data: |
  #!/bin/sh
  systemctl start web
options:
  MetadataOptions: {HttpTokens: required}
  BlockDeviceMappings:
    - {DeviceName: /dev/xvda, Ebs: {VolumeSize: 20, Encrypted: true}}
