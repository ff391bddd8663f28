# Any Cloud Control type. This one is found again by the name in its definition.
kind: aws.resource
type: AWS::Logs::LogGroup
definition:
  LogGroupName: /shop/web
  RetentionInDays: 30
  Tags: {team: shop}
