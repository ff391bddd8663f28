//! Imported key pairs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::describe::Listing;
use super::{Ec2, KEY_PAIR, done, tags};
use crate::json::Json;
use crate::stamps;
use crate::wire::{Outcome, Refusal, require};

const KEYS: Listing = Listing {
    ids: "KeyPairId",
    set: "keySet",
    filters: &[
        ("key-name", "name"),
        ("key-pair-id", "id"),
        ("fingerprint", "fingerprint"),
    ],
    largest_page: 0,
};

impl Ec2<'_> {
    pub fn key_pair_action(&mut self, action: &str) -> Option<Outcome<Value>> {
        Some(match action {
            "ImportKeyPair" => self.import_key(),
            "DescribeKeyPairs" => self.describe_keys(),
            "DeleteKeyPair" => {
                let named = self
                    .key_named(self.query.text("KeyName"))
                    .ok()
                    .map(|key| key.text("id"));
                let id = named
                    .or(self
                        .query
                        .get("KeyPairId")
                        .filter(|id| id.starts_with("key-")))
                    .map(str::to_owned);
                id.map_or_else(done, |id| self.remove(&id))
            }
            _ => return None,
        })
    }

    fn key_named(&self, name: &str) -> Outcome<&Value> {
        self.all(&KEY_PAIR)
            .find(|key| key["name"] == name)
            .ok_or_else(|| KEY_PAIR.missing(name))
    }

    fn import_key(&mut self) -> Outcome<Value> {
        let name = self.query.required("KeyName")?;
        require!(
            name.is_ascii() && name.len() <= 255,
            "InvalidParameterValue",
            "Value for parameter KeyName is invalid. It must be at most 255 ASCII characters."
        );
        require!(
            self.key_named(name).is_err(),
            "InvalidKeyPair.Duplicate",
            "The keypair already exists"
        );
        let invalid = || {
            Refusal::bad(
                "InvalidKey.Format",
                "Key is not in valid OpenSSH public key format",
            )
        };
        let text = BASE64_STANDARD
            .decode(self.query.required("PublicKeyMaterial")?)
            .map_err(|_| invalid())?;
        let text = String::from_utf8_lossy(&text);
        let mut words = text.split_whitespace();
        let (algorithm, encoded) = words.next().zip(words.next()).ok_or_else(invalid)?;
        let blob = BASE64_STANDARD.decode(encoded).map_err(|_| invalid())?;
        let fingerprint = match algorithm {
            "ssh-ed25519" => stamps::digest(&blob),
            // The form of the real one, which is an MD5.
            "ssh-rsa" => Sha256::digest(&blob)
                .iter()
                .take(16)
                .map(|byte| format!("{byte:02x}"))
                .collect::<Vec<_>>()
                .join(":"),
            _ => return Err(invalid()),
        };
        let key = json!({
            "name": name, "type": algorithm.trim_start_matches("ssh-"), "fingerprint": fingerprint,
            "publicKey": format!("{algorithm} {encoded} {name}\n"), "created": stamps::now(),
        });
        Ok(view(&self.create(&KEY_PAIR, key)?, false))
    }

    fn describe_keys(&self) -> Outcome<Value> {
        let view = |key: &Value| view(key, self.query.text("IncludePublicKey") == "true");
        match self.query.texts("KeyName") {
            names if names.is_empty() => self.describe(&KEY_PAIR, &KEYS, view),
            names => self.list(
                names
                    .into_iter()
                    .map(|name| self.key_named(name))
                    .collect::<Outcome<_>>()?,
                &KEYS,
                view,
            ),
        }
    }
}

fn view(key: &Value, public: bool) -> Value {
    json!({
        "keyPairId": key["id"], "keyName": key["name"], "keyFingerprint": key["fingerprint"], "keyType": key["type"],
        "createTime": key["created"], "publicKey": public.then_some(&key["publicKey"]), "tagSet": tags::tag_set(key),
    })
}
