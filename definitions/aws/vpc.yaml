# AWS chooses a VPC's id, so `match` says how to find it again. A new one gets these tags.
kind: aws.resource
type: AWS::EC2::VPC
match: {Tags: {Name: shop}}
definition:
  CidrBlock: 10.20.0.0/16
  EnableDnsHostnames: true
register: vpc
---
kind: aws.resource
type: AWS::EC2::Subnet
match: {Tags: {Name: shop-private}}
definition:
  VpcId: "{{ vpc.response.VpcId }}"
  CidrBlock: 10.20.1.0/24
register: subnet
---
kind: aws.route_table
name: shop-isolated
vpc_id: "{{ vpc.response.VpcId }}"
routes: {}
subnets: ["{{ subnet.response.SubnetId }}"]
