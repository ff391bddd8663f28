kind: aws.resource
type: AWS::EC2::VPC
match: {Tags: {Name: shop}}
register: vpc
definition: {CidrBlock: 10.20.0.0/16}
---
kind: aws.resource
type: AWS::EC2::Subnet
match: {Tags: {Name: shop-private}}
register: subnet
definition:
  VpcId: "{{ vpc.response.VpcId }}"
  CidrBlock: 10.20.1.0/24
---
kind: aws.resource
type: AWS::Logs::LogGroup
depends_on: bus
definition:
  LogGroupName: /shop/web
  RetentionInDays: 30
  Tags: {release: "{{ release | default('one') }}"}
---
kind: aws.resource
state: special-post
service: iam
action: ListAccessKeys
definition: {UserName: deploy}
---
kind: aws.route_table
name: shop-isolated
vpc_id: "{{ vpc.response.VpcId }}"
routes: {}
subnets: ["{{ subnet.response.SubnetId }}"]
tags: {release: "{{ release | default('one') }}"}
---
kind: aws.security_group
name: web
description: Web servers
vpc_id: "{{ vpc.response.VpcId }}"
rules:
  - {ports: [80, 443], cidr_ip: 0.0.0.0/0, rule_desc: public site}
  - {ports: 9300-9301, self: true}
rules_egress: []
tags: {release: "{{ release | default('one') }}"}
---
kind: aws.key_pair
name: deploy
public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFznN2IPuUZC366R+xmd1NM3mBW0ukkKa8MnePGWG9m3
tags: {release: "{{ release | default('one') }}"}
---
kind: aws.launch_configuration
name: web
image_id: ami-0123456789abcdef0
instance_type: t3.micro
key_name: deploy
user_data: "echo {{ release | default('one') }}"
replace: true
---
kind: aws.s3_bucket
name: shop-site
region: eu-west-1
website: {index_document: index.html}
tags: {release: "{{ release | default('one') }}"}
