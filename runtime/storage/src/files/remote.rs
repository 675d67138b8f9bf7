//! Objects in S3 and files on web servers. Everything here waits for the network, so a worker must
//! not call it but through [`aside`].
//!
//! The library's errors quote URLs and replies, which may hold secrets. None leaves this module.

use std::env;
use std::error::Error as StdError;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::iter::successors;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::client::{HttpClient, HttpConnector};
use object_store::http::HttpBuilder;
use object_store::path::Path as Key;
use object_store::{
    ClientOptions, GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
    RetryError, WriteMultipart,
};
use parking_lot::Mutex;
use reqwest::redirect::Policy;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shardlift_builtins::workers::Stop;
use shardlift_plan::{Error, Result};
use tokio::runtime::{Builder, Runtime};

use super::address::Address;

/// How many requests one caller has under way.
pub const REQUESTS: usize = 16;
const RETRIES: usize = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A transfer may take any time, as long as it moves.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
/// The client hears nothing until it has sent a whole part.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How often an upload looks whether it has been cancelled.
const PATIENCE: Duration = Duration::from_millis(20);
const MOST_BUCKETS: usize = 64;
const MOST_LISTED: usize = 1_000_000;

const PART_BYTES: u64 = 8 << 20;
/// S3 takes 10,000.
const MOST_PARTS: u64 = 9000;
const PARTS_UNDER_WAY: usize = 3;
/// A web server gets a file in one request, from memory.
const LARGEST_PUT_BYTES: u64 = 256 << 20;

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
        let (store, key) = connect(address)?;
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

    /// All objects below a folder of a bucket, with their keys.
    pub fn list(bucket: &str, folder: &str) -> io::Result<Vec<(String, Self)>> {
        let at = |key: &str| Address::S3 { bucket: bucket.to_owned(), key: key.to_owned() };
        let (store, folder) = connect(&at(folder))?;
        let found: Vec<_> =
            wait(async { store.list(Some(&folder)).take(MOST_LISTED + 1).try_collect().await })?;
        if found.len() > MOST_LISTED {
            return Err(io::Error::other(format!("it has more than {MOST_LISTED} objects")));
        }
        let named = |meta: &ObjectMeta| {
            (meta.location.to_string(), Self::new(at(meta.location.as_ref()), meta, true))
        };
        Ok(found.iter().map(named).collect())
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
        let (store, key) = connect(&self.address)?;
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

/// Stores the `size` bytes of `contents`. The object appears whole or not at all.
pub fn upload(
    address: &Address,
    contents: &mut dyn Read,
    size: u64,
    stop: &Stop,
) -> io::Result<()> {
    let ((store, key), part_bytes) =
        (connect_for(address, true)?, PART_BYTES.max(size / MOST_PARTS));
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

pub fn delete(address: &Address) -> io::Result<()> {
    let (store, key) = connect(address)?;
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

/// Without any of these the library would ask a metadata address for the machine's role, and sign
/// with it whatever server it talks to. That takes the user's word.
fn has_credentials() -> bool {
    let sources = [
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    sources.iter().any(|name| env::var_os(name).is_some())
        || env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|it| it.eq_ignore_ascii_case("false"))
}

fn timeout(is_upload: bool) -> Duration {
    if is_upload { UPLOAD_TIMEOUT } else { SILENCE_TIMEOUT }
}

fn connect(address: &Address) -> io::Result<(Arc<dyn ObjectStore>, Key)> {
    connect_for(address, false)
}

fn connect_for(address: &Address, is_upload: bool) -> io::Result<(Arc<dyn ObjectStore>, Key)> {
    type Stores = FxHashMap<(String, bool), Arc<dyn ObjectStore>>;
    /// They keep their connections and credentials.
    static BUCKETS: LazyLock<Mutex<Stores>> = LazyLock::new(Mutex::default);
    runtime()?;
    let retry = RetryConfig { max_retries: RETRIES, ..RetryConfig::default() };
    match address {
        Address::S3 { bucket, key } => {
            let (mut buckets, name) = (BUCKETS.lock(), (bucket.clone(), is_upload));
            if !buckets.contains_key(&name) {
                // Only an endpoint that the user has given as http:// is reached without TLS.
                let options = ClientOptions::new()
                    .with_allow_http(true)
                    .with_connect_timeout(CONNECT_TIMEOUT)
                    .with_timeout_disabled()
                    .with_read_timeout(timeout(is_upload));
                let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
                let builder =
                    if has_credentials() { builder } else { builder.with_skip_signature(true) };
                let store = builder.with_client_options(options).with_retry(retry).build();
                if buckets.len() == MOST_BUCKETS {
                    buckets.clear();
                }
                buckets.insert(name.clone(), Arc::new(store.map_err(told)?));
            }
            Ok((buckets[&name].clone(), Key::parse(key).map_err(io::Error::other)?))
        }
        &Address::Web { ref url, follows_redirects } => {
            let builder = HttpBuilder::new().with_url(url).with_retry(retry);
            let store =
                builder.with_http_connector(WebClient { follows_redirects, is_upload }).build();
            Ok((Arc::new(store.map_err(told)?), Key::default()))
        }
    }
}

/// The library's own client always follows redirects, which could leave the allowed URLs.
#[derive(Debug)]
struct WebClient {
    follows_redirects: bool,
    is_upload: bool,
}

impl HttpConnector for WebClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        static CLIENTS: [OnceLock<reqwest::Client>; 4] = [const { OnceLock::new() }; 4];
        let shared =
            &CLIENTS[usize::from(self.follows_redirects) + 2 * usize::from(self.is_upload)];
        if let Some(client) = shared.get() {
            return Ok(HttpClient::new(client.clone()));
        }
        let client = reqwest::Client::builder()
            .user_agent(concat!("shardlift/", env!("CARGO_PKG_VERSION")))
            .redirect(if self.follows_redirects { Policy::default() } else { Policy::none() })
            .referer(false)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(timeout(self.is_upload))
            .build()
            .map_err(|it| object_store::Error::Generic { store: "HTTP", source: it.into() })?;
        Ok(HttpClient::new(shared.get_or_init(|| client).clone()))
    }
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    successors(Some(error as &(dyn StdError + 'static)), |&error| error.source())
}

fn reply(error: &object_store::Error) -> Option<(reqwest::StatusCode, &str)> {
    let failure = causes(error).find_map(|cause| cause.downcast_ref::<RetryError>())?;
    Some((failure.status()?, failure.body().unwrap_or("")))
}

/// An empty file has no first byte.
fn refuses_range(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotSupported { .. })
        || reply(error).is_some_and(|it| it.0 == reqwest::StatusCode::RANGE_NOT_SATISFIABLE)
}

/// What may be told of an error: a reply's status and S3's code for it, or else the first cause.
fn told(error: object_store::Error) -> io::Error {
    let Some((status, body)) = reply(&error) else {
        return io::Error::other(
            causes(&error).last().map(|it| it.to_string()).unwrap_or_default(),
        );
    };
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let code = code.filter(|(code, _)| code.bytes().all(|byte| byte.is_ascii_alphabetic()));
    let code = code.map(|(code, _)| format!(" ({code:.40})")).unwrap_or_default();
    let kind = match status.as_u16() {
        404 if !code.contains("NoSuchBucket") => ErrorKind::NotFound,
        401 | 403 => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, format!("the server answered {status}{code}"))
}
