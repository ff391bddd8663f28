# Routes that are not written are removed, but for local, propagated and endpoint routes.
kind: aws.route_table
name: public
vpc_id: vpc-0abc
routes:
  0.0.0.0/0: internet_gateway
subnets: [subnet-0abc, subnet-0def]
