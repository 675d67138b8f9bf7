//! Who the members are, and TLS settings that trust them alone.

use std::io::{Error, Result};
use std::net::SocketAddr;
use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use serde::{Deserialize, Serialize};

/// The host name in every certificate. Members are told apart by their whole certificates.
pub(crate) const SERVER_NAME: &str = "member.shardlift.invalid";

/// What the others must know of a member. None of it is secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub address: SocketAddr,
    pub certificate: Vec<u8>,
}

/// A self-signed certificate, and a key that never leaves this process.
pub(crate) struct Identity {
    pub certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
}

impl Identity {
    pub fn generate(name: &str) -> Result<Self> {
        let generate = || {
            let key = KeyPair::generate()?;
            let mut parameters = CertificateParams::new([SERVER_NAME.to_owned()])?;
            parameters.distinguished_name.push(DnType::CommonName, name);
            let certificate = parameters.self_signed(&key)?.der().clone();
            Ok(Self { certificate, key: PrivatePkcs8KeyDer::from(key.serialize_der()).into() })
        };
        generate().map_err(Error::other::<rcgen::Error>)
    }

    /// For accepting connections from `members`.
    pub fn server(&self, members: &[Member]) -> Result<quinn::ServerConfig> {
        let verifier = WebPkiClientVerifier::builder_with_provider(roots(members)?, provider());
        let verifier = verifier.clear_root_hint_subjects().build().map_err(Error::other)?;
        let tls = rustls::ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::other)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![self.certificate.clone()], self.key.clone_key())
            .map_err(Error::other)?;
        let tls = QuicServerConfig::try_from(tls).map_err(Error::other)?;
        Ok(quinn::ServerConfig::with_crypto(Arc::new(tls)))
    }

    /// For connecting to `member`.
    pub fn client(&self, member: &Member) -> Result<quinn::ClientConfig> {
        let tls = rustls::ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::other)?
            .with_root_certificates(roots(std::slice::from_ref(member))?)
            .with_client_auth_cert(vec![self.certificate.clone()], self.key.clone_key())
            .map_err(Error::other)?;
        let tls = QuicClientConfig::try_from(tls).map_err(Error::other)?;
        Ok(quinn::ClientConfig::new(Arc::new(tls)))
    }
}

/// The position of the member at the other end of `connection`.
pub(crate) fn identify(connection: &quinn::Connection, members: &[Member]) -> Option<usize> {
    let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?;
    let certificate = chain.first()?;
    members.iter().position(|member| member.certificate == certificate.as_ref())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots(members: &[Member]) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for member in members {
        roots.add(member.certificate.as_slice().into()).map_err(Error::other)?;
    }
    Ok(Arc::new(roots))
}
