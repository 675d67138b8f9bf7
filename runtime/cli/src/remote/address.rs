//! Reads the URL of a server. No message repeats it, since it may hold a password.

use std::io::{self, IsTerminal};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use pgwire::api::client::Config;
use pgwire::tokio::TlsConnector;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use crate::printable::printable;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_NAME: &str = "shardlift";

pub struct Address {
    pub host: String,
    pub port: u16,
    user: String,
    password: Option<String>,
    database: String,
    uses_tls: bool,
    /// The certificates to trust in place of the system's.
    roots: Option<PathBuf>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, String> {
        let form = "write it as postgresql://USER@HOST:PORT";
        let url = Url::parse(url).map_err(|error| format!("{error}; {form}"))?;
        let host = url.host_str().filter(|_| matches!(url.scheme(), "postgresql" | "postgres"));
        let host = host.ok_or(form)?.trim_matches(['[', ']']).to_owned();
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let name = |text: &str| decoded(if text.is_empty() { DEFAULT_NAME } else { text });
        let (mut password, mut roots, mut uses_tls) = (url.password().map(decoded), None, None);
        // Not `query_pairs`, which would take a `+` for a blank.
        for option in url.query().into_iter().flat_map(|query| query.split('&')) {
            match option.split_once('=').unwrap_or((option, "")) {
                ("sslmode", "disable") => uses_tls = Some(false),
                ("sslmode", "require" | "verify-ca" | "verify-full") => uses_tls = Some(true),
                ("sslmode", _) => return Err("sslmode must be disable or verify-full".into()),
                ("sslrootcert", "system") => uses_tls = uses_tls.or(Some(true)),
                ("sslrootcert", path) => roots = Some(decoded(path).into()),
                ("password", text) => password = Some(decoded(text)),
                _ => return Err("its options may be sslmode, sslrootcert and password".into()),
            }
        }
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        Ok(Self {
            uses_tls: uses_tls.unwrap_or(!is_local || roots.is_some()),
            host,
            port: url.port().unwrap_or(DEFAULT_PORT),
            user: name(url.username()),
            password,
            database: name(url.path().trim_start_matches('/')),
            roots,
        })
    }

    /// May ask for the password.
    pub(super) fn config(&self) -> io::Result<Config> {
        // The library takes its mode only as text.
        let mode = if self.uses_tls { "sslmode=require" } else { "sslmode=disable" };
        let mut config: Config = mode.parse().map_err(io::Error::other)?;
        config.host(&self.host).port(self.port).user(&self.user).dbname(&self.database);
        config.application_name(DEFAULT_NAME).password(self.password()?);
        Ok(config)
    }

    fn password(&self) -> io::Result<String> {
        let variables = ["SHARDLIFT_PASSWORD", "PGPASSWORD"];
        let variable = || variables.into_iter().find_map(|name| std::env::var(name).ok());
        match self.password.clone().or_else(variable) {
            Some(password) => Ok(password),
            None if io::stdin().is_terminal() || io::stderr().is_terminal() => {
                rpassword::prompt_password(format!("Password for {}: ", printable(&self.user)))
            }
            None => Err(io::Error::other("there is no password in the URL or SHARDLIFT_PASSWORD")),
        }
    }

    /// It checks the server's certificate and name, whichever mode asked for it.
    pub(super) fn tls(&self) -> io::Result<Option<TlsConnector>> {
        if !self.uses_tls {
            return Ok(None);
        }
        let certificates = match &self.roots {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|error| io::Error::other(format!("could not read {path:?}: {error}")))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        #[allow(deprecated, reason = "ring, our one provider, has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        Ok(Some(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into()))
    }
}
