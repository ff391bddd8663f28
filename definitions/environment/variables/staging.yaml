stage: staging
range: 10.10.0.0/16
