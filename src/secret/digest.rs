//! Salted digests, by which a stored file knows a value again without holding it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use argon2::{Algorithm, Argon2, Params, Version};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::error::{Error, Result};

/// OWASP's least for Argon2id: memory in KiB, passes and lanes. Stored digests depend on them.
const COST: [u32; 3] = [19 * 1024, 2, 1];

#[derive(Debug)]
pub(crate) struct Digester {
    salt: Uuid,
    made: Mutex<HashMap<String, String>>,
}

impl Digester {
    pub fn new(salt: Uuid) -> Self {
        let made = Mutex::default();
        Self { salt, made }
    }

    pub fn of(&self, value: &Value, is_secret: bool) -> Result<String> {
        match is_secret {
            true => self.slow(value),
            false => Ok(self.fast(value)),
        }
    }

    /// Whether a stored digest, of either sort, is this value's.
    pub fn fits(&self, digest: &str, value: &Value) -> bool {
        (self.of(value, digest.starts_with("argon2id:"))).is_ok_and(|own| own == digest)
    }

    /// For a value that holds no secret.
    pub fn fast(&self, value: &Value) -> String {
        let digest = Sha256::new()
            .chain_update(self.salt)
            .chain_update(canonical(value));
        format!(
            "sha256:{}",
            BASE64_STANDARD_NO_PAD.encode(digest.finalize())
        )
    }

    /// Slow enough that a weak password cannot cheaply be guessed from it.
    pub fn slow(&self, value: &Value) -> Result<String> {
        let text = canonical(value);
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(digest) = made.get(&text) {
            return Ok(digest.clone());
        }
        let ([memory, passes, lanes], mut bytes) = (COST, [0; 32]);
        Params::new(memory, passes, lanes, None)
            .map(|params| Argon2::new(Algorithm::Argon2id, Version::V0x13, params))
            .and_then(|argon| {
                argon.hash_password_into(text.as_bytes(), self.salt.as_bytes(), &mut bytes)
            })
            .map_err(|error| Error::failed(format!("a secret cannot be digested: {error}")))?;
        let digest = format!("argon2id:{}", BASE64_STANDARD_NO_PAD.encode(bytes));
        made.insert(text, digest.clone());
        Ok(digest)
    }
}

fn canonical(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}
