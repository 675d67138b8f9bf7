//! The library's clients for buckets and web servers: their credentials, timeouts and retries.

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;
use std::{env, io};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::client::{HttpClient, HttpConnector};
use object_store::http::HttpBuilder;
use object_store::path::Path as Key;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use parking_lot::Mutex;
use reqwest::redirect::Policy;
use rustc_hash::FxHashMap;

use super::errors::told;
use super::runtime;
use crate::files::address::Address;

const RETRIES: usize = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A transfer may take any time, as long as it moves.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
/// The client hears nothing until it has sent a whole part.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const MOST_BUCKETS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    General,
    Upload,
}

impl Usage {
    fn timeout(self) -> Duration {
        if self == Self::Upload { UPLOAD_TIMEOUT } else { SILENCE_TIMEOUT }
    }
}

pub fn connect(address: &Address, usage: Usage) -> io::Result<(Arc<dyn ObjectStore>, Key)> {
    match address {
        Address::S3 { bucket: name, key } => {
            Ok((bucket(name, usage)?, Key::parse(key).map_err(io::Error::other)?))
        }
        &Address::Web { ref url, follows_redirects } => {
            runtime()?;
            let builder = HttpBuilder::new().with_url(url).with_retry(retries());
            let store = builder.with_http_connector(WebClient { follows_redirects, usage }).build();
            Ok((Arc::new(store.map_err(told)?), Key::default()))
        }
    }
}

pub fn bucket(name: &str, usage: Usage) -> io::Result<Arc<AmazonS3>> {
    type Stores = FxHashMap<(String, Usage), Arc<AmazonS3>>;
    /// They keep their connections and credentials.
    static BUCKETS: LazyLock<Mutex<Stores>> = LazyLock::new(Mutex::default);

    runtime()?;
    let (mut buckets, key) = (BUCKETS.lock(), (name.to_owned(), usage));
    if let Some(known) = buckets.get(&key) {
        return Ok(known.clone());
    }
    // Only an endpoint that the user has given as http:// is reached without TLS.
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_timeout_disabled()
        .with_read_timeout(usage.timeout());
    let builder = AmazonS3Builder::from_env().with_bucket_name(name);
    let builder =
        if has_credentials(&builder) { builder } else { builder.with_skip_signature(true) };
    let store = builder.with_client_options(options).with_retry(retries()).build().map_err(told)?;
    if buckets.len() == MOST_BUCKETS {
        buckets.clear();
    }
    Ok(buckets.entry(key).or_insert(Arc::new(store)).clone())
}

fn retries() -> RetryConfig {
    RetryConfig { max_retries: RETRIES, ..RetryConfig::default() }
}

/// Unless one source has all its settings, the library would ask a metadata address for the
/// machine's role, and sign with it whatever server it talks to. That takes the user's word.
fn has_credentials(builder: &AmazonS3Builder) -> bool {
    let sources: [&[Setting]; 4] = [
        &[Setting::AccessKeyId],
        &[Setting::WebIdentityTokenFile, Setting::RoleArn],
        &[Setting::ContainerCredentialsRelativeUri],
        &[Setting::ContainerCredentialsFullUri, Setting::ContainerAuthorizationTokenFile],
    ];
    let is_set = |it: &Setting| builder.get_config_value(it).is_some_and(|it| !it.is_empty());
    sources.iter().any(|settings| settings.iter().all(is_set))
        || env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|it| it.eq_ignore_ascii_case("false"))
}

/// The library's own client always follows redirects, which could leave the allowed URLs.
#[derive(Debug)]
struct WebClient {
    follows_redirects: bool,
    usage: Usage,
}

impl HttpConnector for WebClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        static CLIENTS: [OnceLock<reqwest::Client>; 4] = [const { OnceLock::new() }; 4];
        let shared = &CLIENTS[usize::from(self.follows_redirects) + 2 * self.usage as usize];
        if let Some(client) = shared.get() {
            return Ok(HttpClient::new(client.clone()));
        }
        let client = reqwest::Client::builder()
            .user_agent(concat!("shardlift/", env!("CARGO_PKG_VERSION")))
            .redirect(if self.follows_redirects { Policy::default() } else { Policy::none() })
            .referer(false)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(self.usage.timeout())
            .build()
            .map_err(|it| object_store::Error::Generic { store: "HTTP", source: it.into() })?;
        Ok(HttpClient::new(shared.get_or_init(|| client).clone()))
    }
}
