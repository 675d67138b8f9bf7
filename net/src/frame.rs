//! Frames on a byte stream: two little-endian lengths of four bytes, the head, the body.

use std::io::{Error, ErrorKind, Result};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::codec;

const MAX_BODY: usize = 1 << 30;

/// A message, and bulk data that goes with it without being copied. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Frame {
    head: Bytes,
    body: Bytes,
}

impl Frame {
    /// Fails if either part is larger than a receiver accepts.
    pub fn new(message: &impl Serialize, body: Bytes) -> Result<Self> {
        if body.len() > MAX_BODY {
            let reason = format!("a message's data is larger than {} GB", MAX_BODY >> 30);
            return Err(Error::new(ErrorKind::InvalidInput, reason));
        }
        Ok(Self { head: codec::encode(message)?.into(), body })
    }

    pub fn message<T: DeserializeOwned>(&self) -> Result<T> {
        codec::decode(&self.head)
    }

    /// On arrival it has an allocation of its own, and is aligned as one.
    pub fn into_body(self) -> Bytes {
        self.body
    }

    pub(crate) fn into_chunks(self) -> [Bytes; 3] {
        let lengths = [&self.head, &self.body].map(|part| (part.len() as u32).to_le_bytes());
        [Bytes::copy_from_slice(lengths.as_flattened()), self.head, self.body]
    }

    /// The end of the stream is an error wherever it comes. quinn finishes a dropped stream as
    /// if all were well, so an end proves nothing.
    pub(crate) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Result<Self> {
        let lengths = stream.read_u64_le().await?;
        let (head, body) = (lengths as u32 as usize, (lengths >> 32) as usize);
        if head > codec::MAX_MESSAGE || body > MAX_BODY {
            return Err(Error::new(ErrorKind::InvalidData, "a frame is too large"));
        }
        Ok(Self { head: read_part(stream, head).await?, body: read_part(stream, body).await? })
    }
}

async fn read_part(stream: &mut (impl AsyncRead + Unpin), length: usize) -> Result<Bytes> {
    let mut part = Vec::with_capacity(length);
    let mut rest = stream.take(length as u64);
    while part.len() < length {
        if rest.read_buf(&mut part).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(part.into())
}
