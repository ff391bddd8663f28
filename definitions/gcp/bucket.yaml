# A private bucket that drops old versions. Bucket names are global: choose your own.
kind: gcp.resource
path: https://storage.googleapis.com/storage/v1/b/example-shop-assets
definition:
  location: EU
  versioning: {enabled: true}
  iamConfiguration:
    publicAccessPrevention: enforced
    uniformBucketLevelAccess: {enabled: true}
  lifecycle:
    rule:
      - action: {type: Delete}
        condition: {daysSinceNoncurrentTime: 30}
