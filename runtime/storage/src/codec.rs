//! The binary form of what the catalog stores. Unlike that of messages, it must never change.

use bincode::config::standard;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, standard()).expect("stored types have a binary form")
}

/// `bytes` must have passed a checksum: lengths in them are trusted.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, length) = bincode::serde::decode_from_slice(bytes, standard()).ok()?;
    (length == bytes.len()).then_some(value)
}
