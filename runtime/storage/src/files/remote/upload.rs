//! Uploads, in one request or in parts.

use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;
use object_store::{ObjectStoreExt, WriteMultipart};
use shardlift_builtins::workers::Stop;

use super::client::{Usage, connect};
use super::errors::told;
use super::runtime;
use crate::files::address::Address;

/// How often an upload looks whether it has been cancelled.
const PATIENCE: Duration = Duration::from_millis(20);
const PART_BYTES: u64 = 8 << 20;
/// S3 takes 10,000.
const MOST_PARTS: u64 = 9000;
const PARTS_UNDER_WAY: usize = 3;
/// A web server gets a file in one request, from memory.
const LARGEST_PUT_BYTES: u64 = 256 << 20;

/// Stores the `size` bytes of `contents`. The object appears whole or not at all.
pub fn upload(
    address: &Address,
    contents: &mut dyn Read,
    size: u64,
    stop: &Stop,
) -> io::Result<()> {
    let ((store, key), part_bytes) =
        (connect(address, Usage::Upload)?, PART_BYTES.max(size / MOST_PARTS));
    let mut next = |bytes: u64| {
        let mut part = vec![0; bytes as usize];
        contents.read_exact(&mut part).map(|()| Bytes::from(part))
    };
    if size <= part_bytes || matches!(address, Address::Web { .. }) {
        if size > LARGEST_PUT_BYTES {
            let most = LARGEST_PUT_BYTES >> 20;
            return Err(io::Error::other(format!("a web server is sent at most {most} MB")));
        }
        return runtime()?.block_on(unless(stop, store.put(&key, next(size)?.into()))).map(drop);
    }
    runtime()?.block_on(async {
        let upload = store.put_multipart(&key).await.map_err(told)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, part_bytes as usize);
        for start in (0..size).step_by(part_bytes as usize) {
            let room = unless(stop, upload.wait_for_capacity(PARTS_UNDER_WAY)).await;
            match room.and_then(|()| next(part_bytes.min(size - start))) {
                Ok(part) => upload.put(part),
                Err(error) => {
                    // The first failure is the one to report.
                    _ = upload.abort().await;
                    return Err(error);
                }
            }
        }
        if let Err(error) = unless(stop, upload.wait_for_capacity(1)).await {
            _ = upload.abort().await;
            return Err(error);
        }
        upload.finish().await.map(drop).map_err(told)
    })
}

/// Gives `request` up when `stop` is raised.
async fn unless<T>(
    stop: &Stop,
    request: impl Future<Output = object_store::Result<T>>,
) -> io::Result<T> {
    let mut request = std::pin::pin!(request);
    while !stop.is_raised() {
        if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut request).await {
            return outcome.map_err(told);
        }
    }
    Err(io::Error::other("it was cancelled"))
}
