//! Public keys, and the private key files that they come from.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use ssh_key::private::Ed25519Keypair;
use ssh_key::public::{KeyData, RsaPublicKey};
use ssh_key::{LineEnding, Mpint, PrivateKey, PublicKey};

use crate::error::{Error, Result};

/// At most this much of a key file is read, in case the path names something endless such as a device.
const MAX_FILE_BYTES: u64 = 64 << 10;

/// A public key without its comment, which AWS replaces.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Key {
    /// `ssh-ed25519 AAAA…`
    pub text: String,
    blob: Vec<u8>,
    /// `None` for Ed25519.
    pub rsa_bits: Option<u32>,
}

impl Key {
    fn new(data: &KeyData) -> Result<Self> {
        if !data.is_rsa() && !data.is_ed25519() {
            return Err(unsupported(data.algorithm().as_str()));
        }
        let key = PublicKey::new(data.clone(), "");
        let failed =
            |error: ssh_key::Error| Error::input(format!("the key cannot be encoded: {error}"));
        Ok(Self {
            text: key.to_openssh().map_err(failed)?,
            blob: key.to_bytes().map_err(failed)?,
            rsa_bits: data.rsa().map(RsaPublicKey::key_size),
        })
    }

    /// The text stays out of the errors, since it may be a private key put in the wrong place.
    pub fn parse(text: &str) -> Result<Self> {
        if text.contains("PRIVATE KEY") {
            return Err(Error::input("this is a private key")
                .hint("give its file as `private_key_path`, or use the .pub file"));
        }
        let mut words = text.trim_start_matches('\u{feff}').split_whitespace();
        let algorithm = words.next().unwrap_or_default();
        let blob = words.next().unwrap_or_default();
        if ["ecdsa-", "sk-", "ssh-dss"]
            .iter()
            .any(|start| algorithm.starts_with(start))
        {
            return Err(unsupported(algorithm));
        }
        if words.any(|word| word.starts_with("AAAA") && word.len() > 60) {
            return Err(
                Error::input("there is more than one key here").hint("a key pair holds one")
            );
        }
        match PublicKey::from_openssh(&format!("{algorithm} {blob}")) {
            Ok(key) => Self::new(key.key_data()),
            Err(_) => Err(Error::input("this is not an OpenSSH public key")
                .hint("write it like `ssh-ed25519 AAAA…`; `ssh-keygen -y -f KEY` prints it")),
        }
    }

    /// An OpenSSH file keeps its public half in the clear, so no passphrase is needed.
    fn of_private(text: &str) -> Result<Self> {
        let data = PrivateKey::from_openssh(text.trim().replace('\r', ""))
            .map(|key| key.public_key().key_data().clone());
        match data.ok().or_else(|| rsa_in_pem(text)) {
            Some(data) => Self::new(&data),
            None => Err(Error::input("it is neither an OpenSSH private key (RSA or Ed25519) nor an unencrypted RSA key in PEM")
                .hint("use `public_key_path`; `ssh-keygen -y -f KEY` prints the public key")),
        }
    }

    /// Whether AWS's fingerprint is this key's. Those of RSA keys depend on who made them, so they tell nothing.
    pub fn has_fingerprint(&self, fingerprint: &str) -> Option<bool> {
        match self.rsa_bits {
            None => Some(fingerprint == BASE64_STANDARD.encode(Sha256::digest(&self.blob))),
            Some(_) if fingerprint.contains(':') => None,
            Some(_) => Some(false),
        }
    }
}

fn unsupported(algorithm: &str) -> Error {
    Error::input(format!(
        "EC2 takes only RSA and Ed25519 keys, not {algorithm}"
    ))
    .hint("make one with `ssh-keygen -t ed25519`")
}

/// The public half of a PKCS#1 or PKCS#8 key, as the EC2 console hands them out.
fn rsa_in_pem(text: &str) -> Option<KeyData> {
    let body: String = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with("-----"))
        .collect();
    let der = BASE64_STANDARD.decode(body).ok()?;
    let mut fields = der_value(&mut der.as_slice(), SEQUENCE)?;
    der_value(&mut fields, INTEGER)?;
    if der_value(&mut fields, SEQUENCE).is_some() {
        fields = der_value(&mut der_value(&mut fields, OCTETS)?, SEQUENCE)?;
        der_value(&mut fields, INTEGER)?;
    }
    let modulus = Mpint::from_bytes(der_value(&mut fields, INTEGER)?).ok()?;
    let exponent = Mpint::from_bytes(der_value(&mut fields, INTEGER)?).ok()?;
    let key = RsaPublicKey::new(exponent, modulus).ok()?;
    text.contains("PRIVATE KEY").then_some(KeyData::Rsa(key))
}

const INTEGER: u8 = 0x02;
const OCTETS: u8 = 0x04;
const SEQUENCE: u8 = 0x30;

/// Takes the next value off `input` if it has this tag.
fn der_value<'a>(input: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    let (length, rest) = match input.strip_prefix(&[tag])? {
        [0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
        [0x81, length, rest @ ..] | [length @ 0..=0x7f, rest @ ..] => ((*length).into(), rest),
        _ => return None,
    };
    let (value, rest) = rest.split_at_checked(length.into())?;
    *input = rest;
    Some(value)
}

/// Where a document's key comes from.
#[derive(Debug, Clone)]
pub(crate) enum Origin {
    Written(Key),
    PublicFile(PathBuf),
    PrivateFile(PathBuf),
}

impl Origin {
    /// `None` for a private key that is yet to be generated.
    pub fn load(&self) -> Result<Option<Key>> {
        let (path, parse): (_, fn(&str) -> Result<Key>) = match self {
            Self::Written(key) => return Ok(Some(key.clone())),
            Self::PublicFile(path) => (path, Key::parse),
            Self::PrivateFile(path) => (path, Key::of_private),
        };
        let mut bytes = Vec::new();
        match fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        {
            Ok(_) => parse(&String::from_utf8_lossy(&bytes))
                .map(Some)
                .map_err(|error| error.during(path.display())),
            Err(error)
                if error.kind() == io::ErrorKind::NotFound
                    && matches!(self, Self::PrivateFile(_))
                    && !path.is_symlink() =>
            {
                Ok(None)
            }
            Err(error) => Err(
                Error::input(format!("cannot read {}: {error}", path.display()))
                    .hint("a relative path starts at the folder of the definition file"),
            ),
        }
    }
}

/// Writes a new Ed25519 key that only its owner can read. The file appears whole or not at all, and one that has
/// appeared meanwhile is kept.
pub(super) fn generate(path: &Path, comment: &str) -> Result<()> {
    let write = || {
        let mut seed = [0; 32];
        ssh_key::getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
        let key = PrivateKey::new(Ed25519Keypair::from_seed(&seed).into(), comment);
        let text = key
            .and_then(|key| key.to_openssh(LineEnding::LF))
            .map_err(io::Error::other)?;
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(folder)?;
        // A temporary file starts with mode 0600.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => {
                Err(failure.error)
            }
            _ => Ok(()),
        }
    };
    write().map_err(|error: io::Error| {
        Error::failed(format!("cannot write {}: {error}", path.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ed25519_fingerprint_is_the_one_that_aws_gives() {
        let key = Key::parse("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILR+zNQbYY5ORuhYXGMTSnjRLzS9C5dUdWRKdlqi20q2 me\r\n").unwrap();
        assert_eq!(
            key.has_fingerprint("4LmcYnyBOqlloHZ5TKAxfa8BgMK2wL6WeOOTvXVdhmw="),
            Some(true)
        );
        assert_eq!(key.has_fingerprint("49:9f:3f"), Some(false));
    }

    #[test]
    fn generating_never_overwrites() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        fs::write(&path, "mine").unwrap();
        generate(&path, "name").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
