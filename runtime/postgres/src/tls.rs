//! The server's certificate and key.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use pgwire::api::auth::sasl::scram::ScramServerAuth;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use shardlift::{Error, Result, SqlState};

pub struct Tls {
    pub(crate) config: Arc<ServerConfig>,
    /// Ties a log-in to the certificate, for clients that ask for channel binding.
    pub(crate) scram: ScramServerAuth,
}

impl Tls {
    /// Reads a chain of certificates, the server's own first, and its key. Both are in PEM.
    pub fn read(certificate: &Path, key: &Path) -> Result<Self> {
        let pem = std::fs::read(certificate).map_err(unusable(certificate))?;
        let chain = CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>();
        let chain = chain.map_err(unusable(certificate))?;
        let mut scram = ScramServerAuth::new();
        scram.configure_certificate(&pem).map_err(unusable(certificate))?;
        let secret = PrivateKeyDer::from_pem_file(key).map_err(unusable(key))?;
        #[allow(deprecated, reason = "ring, our one provider, has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
            .map_err(unusable(key))?;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Self { config: Arc::new(config), scram })
    }
}

fn unusable<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| {
        let message = format!("could not use \"{}\" for TLS: {cause}", path.display());
        Error::new(SqlState::INVALID_PARAMETER, message)
    }
}
