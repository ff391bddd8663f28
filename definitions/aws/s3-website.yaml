# Bucket names are shared by all accounts, so choose your own.
kind: aws.s3_bucket
name: shop-site-example
region: eu-west-1
tags: {team: shop}
website:
  index_document: index.html
  error_document: error.html
  routing_rules:
    - condition: {key_prefix_equals: docs/}
      redirect: {replace_key_prefix_with: manual/, http_redirect_code: 301}
