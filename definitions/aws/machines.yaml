# A web server and a database, to ask `reach` and `exposure` about.
kind: aws.resource
type: AWS::EC2::Subnet
match: {Tags: {Name: shop-front}}
definition: {VpcId: vpc-0abc, CidrBlock: 172.31.32.0/24, MapPublicIpOnLaunch: true}
register: front
---
kind: aws.route_table
name: shop-front
vpc_id: vpc-0abc
routes:
  0.0.0.0/0: internet_gateway
subnets: ["{{ front.response.SubnetId }}"]
---
kind: aws.security_group
name: shop-web
description: Web servers
vpc_id: vpc-0abc
rules:
  - {ports: 443, cidr_ip: 0.0.0.0/0}
register: web
---
kind: aws.security_group
name: shop-db
description: Databases
vpc_id: vpc-0abc
rules:
  - {ports: 5432, group_name: shop-web}
register: db
---
kind: aws.resource
type: AWS::EC2::Instance
match: {Tags: {Name: web-1}}
definition:
  ImageId: ami-0abc
  InstanceType: t3.micro
  SubnetId: "{{ front.response.SubnetId }}"
  SecurityGroupIds: ["{{ web.response.group_id }}"]
---
kind: aws.resource
type: AWS::EC2::Instance
match: {Tags: {Name: db-1}}
definition:
  ImageId: ami-0abc
  InstanceType: t3.micro
  SubnetId: subnet-0def
  SecurityGroupIds: ["{{ db.response.group_id }}"]
