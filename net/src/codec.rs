//! Messages as bytes. The only user of bincode.

use std::io::{Error, ErrorKind, Read, Result, Write};

use bincode::config::{Config, standard};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most bytes of an encoded message.
pub const MAX_MESSAGE: usize = 128 << 20;

/// bincode's limit counts decoded bytes, and one byte can stand for an `i128`.
fn config() -> impl Config {
    standard().with_limit::<{ MAX_MESSAGE * size_of::<i128>() }>()
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let bytes = bincode::serde::encode_to_vec(message, config()).map_err(Error::other)?;
    if bytes.len() > MAX_MESSAGE {
        let reason = format!("a message is larger than {} MB", MAX_MESSAGE >> 20);
        return Err(Error::new(ErrorKind::InvalidInput, reason));
    }
    Ok(bytes)
}

/// `bytes` must be exactly one message.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bincode::serde::decode_from_slice(bytes, config()) {
        Ok((message, length)) if length == bytes.len() => Ok(message),
        _ => Err(Error::new(ErrorKind::InvalidData, "a message is malformed")),
    }
}

/// Writes a message to a pipe, and flushes it.
pub fn write(pipe: &mut impl Write, message: &impl Serialize) -> Result<()> {
    pipe.write_all(&encode(message)?)?;
    pipe.flush()
}

/// Reads one message from a pipe, and nothing after it.
pub fn read<T: DeserializeOwned>(pipe: &mut impl Read) -> Result<T> {
    bincode::serde::decode_from_std_read(pipe, config())
        .map_err(|_| Error::new(ErrorKind::InvalidData, "a message is missing or malformed"))
}
