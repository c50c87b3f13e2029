//! How a host proves that it holds the agent's key, without sending it.

use hmac::{Hmac, Mac};
use sha2::Sha256;

/// Random bytes that the agent draws anew for each peer.
pub type Challenge = [u8; 16];
/// The HMAC-SHA-256 of a [`Challenge`].
pub type Proof = [u8; 32];

/// A key that both ends read from a file.
#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

impl Key {
    /// The longest key file, in bytes.
    pub const MAX_FILE: usize = 4096;

    /// The key in a file's bytes, or `None` if it has none. White space around it and a byte-order
    /// mark do not count: editors add them.
    #[inline]
    pub fn from_file(bytes: &[u8]) -> Option<Self> {
        let key = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii();
        Hmac::new_from_slice(key).ok().filter(|_| !key.is_empty()).map(Self)
    }

    /// The answer to a challenge.
    #[inline]
    pub fn prove(&self, challenge: &Challenge) -> Proof {
        self.mac(challenge).finalize().into_bytes().into()
    }

    /// Whether `proof` answers the challenge. The time taken tells nothing.
    #[inline]
    pub fn accepts(&self, challenge: &Challenge, proof: &Proof) -> bool {
        self.mac(challenge).verify_slice(proof).is_ok()
    }

    #[inline]
    fn mac(&self, challenge: &Challenge) -> Hmac<Sha256> {
        self.0.clone().chain_update(b"dovetrace host").chain_update(challenge)
    }
}

impl core::fmt::Debug for Key {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("Key")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_its_key_and_challenge_alone() {
        let key = Key::from_file(b"secret").unwrap();
        let proof = Key::from_file(b"\xef\xbb\xbfsecret\r\n").unwrap().prove(&[1; 16]);
        assert!(key.accepts(&[1; 16], &proof));
        assert!(!key.accepts(&[2; 16], &proof));
        assert!(!Key::from_file(b"Secret").unwrap().accepts(&[1; 16], &proof));
        assert!(Key::from_file(b" \n").is_none());
    }
}
