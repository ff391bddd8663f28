# The shop's warehouse runs on AWS, and takes its work from a queue.
kind: aws.resource
type: AWS::EC2::VPC
match: {Tags: {Name: warehouse}}
definition: {CidrBlock: 10.20.0.0/16}
register: vpc
---
kind: aws.resource
type: AWS::EC2::Subnet
match: {Tags: {Name: warehouse-private}}
definition:
  VpcId: "{{ vpc.response.VpcId }}"
  CidrBlock: 10.20.1.0/24
register: subnet
---
kind: aws.network_acl
name: warehouse-acl
vpc_id: "{{ vpc.response.VpcId }}"
subnets: ["{{ subnet.response.SubnetId }}"]
inbound:
  - {number: 100, allow: "tcp:443", from: 10.0.0.0/8}
outbound:
  - {number: 100, allow: "tcp:1024-65535", to: 10.0.0.0/8}
---
kind: aws.security_group
name: warehouse-workers
vpc_id: "{{ vpc.response.VpcId }}"
rules:
  - {ports: 443, cidr_ip: 10.0.0.0/8}
---
kind: aws.resource
type: AWS::SQS::Queue
definition:
  QueueName: shipments
  Tags: {team: checkout}
register: queue
---
kind: aws.resource
type: AWS::IAM::Role
definition:
  RoleName: warehouse-worker
  AssumeRolePolicyDocument:
    Version: "2012-10-17"
    Statement:
      - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
  Policies:
    - PolicyName: take-shipments
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage"], Resource: "{{ queue.response.Arn }}"}
