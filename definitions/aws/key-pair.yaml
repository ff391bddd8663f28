# Put your own public key here, or use `public_key_path: ~/.ssh/id_ed25519.pub`.
kind: aws.key_pair
name: deploy
public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFznN2IPuUZC366R+xmd1NM3mBW0ukkKa8MnePGWG9m3
tags: {team: shop}
