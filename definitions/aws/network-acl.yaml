# An ACL keeps no state, so replies need rules of their own.
kind: aws.network_acl
name: private
vpc_id: vpc-0abc
subnets: [subnet-0abc]
inbound:
  - {number: 100, deny: all, from: 10.9.0.0/16}
  - {number: 200, allow: "tcp:443", from: 10.0.0.0/8}
outbound:
  - {number: 100, allow: "tcp:1024-65535", to: 10.0.0.0/8}
expect:
  - {deny: all, from: internet}
