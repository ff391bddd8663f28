namespace: cloudbare
name: cloud
version: 0.1.0
readme: README.md
description: Makes Azure, Google Cloud and AWS resources match their definitions, by running cloudbare
authors: [The cloudbare authors]
license: [MIT, Apache-2.0]
tags: [cloud, azure, gcp, aws]
