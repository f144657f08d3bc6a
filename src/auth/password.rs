//! Making password hashes, and checking passwords against them.

use argon2::password_hash::SaltString;
use argon2::{Algorithm, Argon2, Params, PasswordHasher, PasswordVerifier, Version};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use md5::Md5;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::random;
use crate::model::{HashAlgorithm, PasswordHash};

/// More passes over less memory than is usual, because a broker may have only 64 MiB.
const MEMORY_KIB: u32 = 7 << 10;
const PASSES: u32 = 5;

/// An imported hash names its own cost, and anybody who knows the user's name can make the broker pay it.
const MAX_MEMORY_KIB: u32 = 64 << 10;
const MAX_PASSES: u32 = 16;

/// RabbitMQ stores this many bytes of salt, and then the digest of the salt and the password.
const SALT: usize = 4;

/// It blocks for tens of milliseconds.
pub fn slow_hash(password: &[u8]) -> PasswordHash {
    let cost = Params::new(MEMORY_KIB, PASSES, 1, None).expect("the cost is valid");
    let salt = SaltString::encode_b64(&random::<16>()).expect("the salt has a valid size");
    let hash = Argon2::new(Algorithm::Argon2id, Version::V0x13, cost).hash_password(password, &salt);
    let text = hash.expect("no request holds a password of 4 GiB").to_string();
    PasswordHash { algorithm: HashAlgorithm::Argon2id, text: text.into() }
}

/// For a password that everybody knows.
pub fn fast_hash(password: &[u8]) -> PasswordHash {
    let salt = random::<SALT>();
    let digest = Sha256::new().chain_update(salt).chain_update(password).finalize();
    let text = BASE64_STANDARD.encode([&salt[..], &digest].concat());
    PasswordHash { algorithm: HashAlgorithm::Sha256, text: text.into() }
}

/// Gives nothing for a hash that is malformed or too costly. One by Argon2 blocks as [`slow_hash`] does.
pub fn matches(hash: &PasswordHash, password: &[u8]) -> Option<bool> {
    match hash.algorithm {
        HashAlgorithm::Argon2id => {
            Some(Argon2::default().verify_password(password, &affordable(&hash.text)?).is_ok())
        }
        HashAlgorithm::Sha256 => matches_salted::<Sha256>(&hash.text, password),
        HashAlgorithm::Sha512 => matches_salted::<Sha512>(&hash.text, password),
        HashAlgorithm::Md5 => matches_salted::<Md5>(&hash.text, password),
    }
}

/// Whether any password could match. It takes no time.
pub fn is_usable(hash: &PasswordHash) -> bool {
    match hash.algorithm {
        HashAlgorithm::Argon2id => affordable(&hash.text).is_some(),
        _ => matches(hash, b"").is_some(),
    }
}

fn affordable(text: &str) -> Option<argon2::PasswordHash<'_>> {
    let hash = argon2::PasswordHash::new(text).ok()?;
    let cost = Params::try_from(&hash).ok()?;
    let is_whole = hash.algorithm == argon2::ARGON2ID_IDENT && hash.hash.is_some();
    (is_whole && cost.m_cost() <= MAX_MEMORY_KIB && cost.t_cost() <= MAX_PASSES).then_some(hash)
}

fn matches_salted<D: Digest>(text: &str, password: &[u8]) -> Option<bool> {
    let stored = BASE64_STANDARD.decode(text).ok()?;
    let (salt, digest) = stored.split_at_checked(SALT)?;
    let found = D::new().chain_update(salt).chain_update(password).finalize();
    (found.len() == digest.len()).then(|| found.ct_eq(digest).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(algorithm: HashAlgorithm, text: &str) -> PasswordHash {
        PasswordHash { algorithm, text: text.into() }
    }

    #[test]
    fn hashes_that_rabbitmq_made_and_ours_match_only_their_password() {
        let password = "pässword".as_bytes();
        let sha512 =
            "x7dZeZUebrypxn3kidOoFajrXxVIyyXuWVCAn3BhyV62+63MVyx6qjpEycUqFa8S+atBG0XKp9sK8juMSmhr9FDGiCM=";
        for hash in [
            hash(HashAlgorithm::Sha256, "8bRRUmDgEpm2h00bxRS+78vkaFMsAoQq8dwybSzVQzbLxYgP"),
            hash(HashAlgorithm::Sha512, sha512),
            hash(HashAlgorithm::Md5, "Q1AUe8rX6b9TPEhMMbeTL5G9IUc="),
            fast_hash(password),
            slow_hash(password),
        ] {
            assert_eq!(matches(&hash, password), Some(true), "{hash:?}");
            assert_eq!(matches(&hash, b"password"), Some(false), "{hash:?}");
        }
    }

    #[test]
    fn malformed_or_costly_hash_is_not_tried() {
        let argon2 = |cost| format!("$argon2id$v=19${cost}$c2FsdHNhbHQ${}", "A".repeat(43));
        assert_eq!(matches(&hash(HashAlgorithm::Argon2id, &argon2("m=8,t=1,p=1")), b""), Some(false));
        for text in [argon2("m=4000000,t=1,p=1"), argon2("m=8,t=4000000,p=1"), String::new()] {
            assert_eq!(matches(&hash(HashAlgorithm::Argon2id, &text), b""), None, "{text}");
            assert!(!is_usable(&hash(HashAlgorithm::Argon2id, &text)), "{text}");
        }
        for text in ["", "c2FsdA==", "not base64", "Q1AUe8rX6b9TPEhMMbeTL5G9IUc="] {
            assert_eq!(matches(&hash(HashAlgorithm::Sha256, text), b""), None, "{text}");
        }
    }
}
