# Any action of a Query or JSON service. Later documents could use {{ keys.response.AccessKeyMetadata }}.
kind: aws.resource
state: special-post
service: iam
action: ListAccessKeys
definition: {UserName: deploy}
register: keys
