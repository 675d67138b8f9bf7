//! Objects in S3 and files on web servers. Everything here waits for the network, so a worker must
//! not call it but through [`aside`].
//!
//! The library's errors quote URLs and replies, which may hold secrets. None leaves this module.

mod client;
mod errors;
mod upload;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result};
use tokio::runtime::{Builder, Runtime};

use self::client::{Usage, connect};
use self::errors::{refuses_range, told};
pub use self::upload::upload;
use super::address::Address;

/// How many requests one caller has under way.
pub const REQUESTS: usize = 16;
const MOST_LISTED: usize = 1_000_000;

/// The kind of error for an object that is no longer as it was first seen.
pub const CHANGED: ErrorKind = ErrorKind::StaleNetworkFileHandle;

/// One version of an object.
#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    address: Address,
    pub size: u64,
    /// The ETag, or else the time of the last change.
    version: String,
    has_ranges: bool,
    /// For reading parts of a file whose server sends only the whole.
    #[serde(skip)]
    copy: Arc<Mutex<Option<Arc<File>>>>,
}

impl Object {
    pub fn find(address: &Address) -> io::Result<Self> {
        let (store, key) = connect(address, Usage::General)?;
        if let Address::S3 { .. } = address {
            return Ok(Self::new(address.clone(), &wait(store.head(&key))?, true));
        }
        // A signed URL allows no HEAD.
        let first_byte = GetOptions { range: Some((0..1).into()), ..GetOptions::default() };
        wait(async {
            match store.get_opts(&key, first_byte).await {
                Ok(found) => Ok(Self::new(address.clone(), &found.meta, true)),
                Err(error) if !refuses_range(&error) => Err(error),
                Err(_) => Ok(Self::new(address.clone(), &store.get(&key).await?.meta, false)),
            }
        })
    }

    /// The objects of a bucket whose keys start with `prefix`, with those keys.
    pub fn list(bucket: &str, prefix: &str) -> io::Result<Vec<(String, Self)>> {
        let named = |meta: &ObjectMeta| {
            let key = meta.location.to_string();
            (key.clone(), Self::new(Address::S3 { bucket: bucket.to_owned(), key }, meta, true))
        };
        let store = client::bucket(bucket, Usage::General)?;
        let (mut found, mut page_token) = (Vec::new(), None);
        loop {
            // The library's plain listing takes only whole folders.
            let options = PaginatedListOptions { page_token, ..Default::default() };
            let page = wait(store.list_paginated(Some(prefix), options))?;
            found.extend(page.result.objects.iter().map(named));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if found.len() > MOST_LISTED {
                return Err(io::Error::other(format!("it has more than {MOST_LISTED} objects")));
            } else if page_token.is_none() {
                return Ok(found);
            }
        }
    }

    fn new(address: Address, meta: &ObjectMeta, has_ranges: bool) -> Self {
        Self { address, size: meta.size, version: version(meta), has_ranges, copy: Arc::default() }
    }

    pub fn check(&self) -> io::Result<()> {
        let now = Self::find(&self.address)?;
        if (now.size, &now.version) == (self.size, &self.version) {
            Ok(())
        } else {
            Err(CHANGED.into())
        }
    }

    async fn get(&self, range: Option<Range<u64>>) -> io::Result<GetResult> {
        let (store, key) = connect(&self.address, Usage::General)?;
        let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
        let found = store.get_opts(&key, options).await.map_err(told)?;
        let is_same = found.meta.size == self.size && version(&found.meta) == self.version;
        if is_same { Ok(found) } else { Err(CHANGED.into()) }
    }

    /// None of the ranges is empty.
    pub fn ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let read = async |range: &Range<u64>| {
            let bytes = self.get(Some(range.clone())).await?.bytes().await.map_err(told)?;
            let is_whole = bytes.len() as u64 == range.end - range.start;
            if is_whole { Ok(bytes) } else { Err(io::Error::from(ErrorKind::UnexpectedEof)) }
        };
        runtime()?.block_on(stream::iter(ranges).map(read).buffered(REQUESTS).try_collect())
    }

    pub fn stream(&self) -> io::Result<Box<dyn Read + Send>> {
        let parts = runtime()?.block_on(self.get(None))?.into_stream();
        Ok(Box::new(Download { parts: parts.fuse(), part: Bytes::new() }))
    }

    /// A local copy, if the server gives no [`ranges`](Self::ranges).
    pub fn copy(&self) -> io::Result<Option<Arc<File>>> {
        let mut copy = self.copy.lock();
        if !self.has_ranges && copy.is_none() {
            let mut file = tempfile::tempfile()?;
            io::copy(&mut self.stream()?, &mut file)?;
            *copy = Some(Arc::new(file));
        }
        Ok(copy.clone())
    }
}

fn version(meta: &ObjectMeta) -> String {
    let tag = meta.e_tag.as_ref().map(|tag| tag.trim_matches('"').to_owned());
    tag.unwrap_or_else(|| meta.last_modified.timestamp().to_string())
}

struct Download {
    parts: stream::Fuse<BoxStream<'static, object_store::Result<Bytes>>>,
    part: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.part.is_empty()
            && let Some(part) = wait(self.parts.try_next())?
        {
            self.part = part;
        }
        (&mut self.part).reader().read(buffer)
    }
}

pub fn delete(address: &Address) -> io::Result<()> {
    let (store, key) = connect(address, Usage::General)?;
    wait(store.delete(&key))
}

/// Runs `work` on a thread that may wait.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    runtime().map_err(Error::internal)?.spawn_blocking(work).await.map_err(Error::internal)
}

/// Starts with the first URL that a process uses.
fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        // It fails only if the program that embeds us has chosen already.
        #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Builder::new_multi_thread().worker_threads(2).thread_name("transfer").enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| error.kind().into())
}

fn wait<T>(request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    runtime()?.block_on(request).map_err(told)
}
