//! Who the members are, and TLS settings that trust them alone.
//!
//! A cluster has an authority of its own. A member's name and role are in its certificate, so a
//! node can pose neither as another nor as the coordinator.

use std::io::{Error, ErrorKind, Result};
use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::version::TLS13;
use serde::{Deserialize, Serialize};

/// In hexadecimal it must fit one label of a host name.
const LONGEST_NAME: usize = 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A standby has this role too.
    Coordinator,
    Node,
}

/// What signs the members' certificates. Both parts are PEM.
pub struct Authority {
    pub certificate: String,
    pub key: String,
}

/// What one member needs to connect. The last three parts are PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub name: Arc<str>,
    pub role: Role,
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn generate() -> Result<Self> {
        let key = KeyPair::generate().map_err(Error::other)?;
        let certificate = Self::parameters().self_signed(&key).map_err(Error::other)?;
        Ok(Self { certificate: certificate.pem(), key: key.serialize_pem() })
    }

    fn parameters() -> CertificateParams {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.distinguished_name.push(DnType::CommonName, "shardlift cluster authority");
        parameters
    }

    pub fn issue(&self, name: &str, role: Role) -> Result<Identity> {
        Identity::check_name(name)?;
        let issue = || {
            let issuer = Issuer::new(Self::parameters(), KeyPair::from_pem(&self.key)?);
            let (key, mut parameters) =
                (KeyPair::generate()?, CertificateParams::new([host_name(name, role)])?);
            parameters.distinguished_name.push(DnType::CommonName, name);
            let certificate = parameters.signed_by(&key, &issuer)?.pem();
            let (authority, key) = (self.certificate.clone(), key.serialize_pem());
            Ok(Identity { name: name.into(), role, authority, certificate, key })
        };
        issue().map_err(Error::other::<rcgen::Error>)
    }
}

impl Identity {
    pub fn check_name(name: &str) -> Result<()> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(is_plain) {
            return Ok(());
        }
        let reason = format!("{name:?} is not 1 to {LONGEST_NAME} letters, digits, - or _");
        Err(Error::new(ErrorKind::InvalidInput, reason))
    }

    /// For accepting connections, and for making them.
    pub(crate) fn tls(&self) -> Result<(quinn::ServerConfig, quinn::ClientConfig)> {
        let (provider, mut roots) = (provider(), RootCertStore::empty());
        roots.add(parse(&self.authority, "authority's certificate")?).map_err(Error::other)?;
        let (roots, chain) = (Arc::new(roots), vec![parse(&self.certificate, "certificate")?]);
        let key: PrivateKeyDer = parse(&self.key, "key")?;
        if !is_of(&chain[0], &self.name, self.role) {
            return Err(Error::other(format!("the certificate is not that of \"{}\"", self.name)));
        }

        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let verifier = verifier.clear_root_hint_subjects().build().map_err(Error::other)?;
        let server = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::other)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain.clone(), key.clone_key())
            .map_err(Error::other)?;
        let client = rustls::ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::other)?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)
            .map_err(Error::other)?;
        let server = QuicServerConfig::try_from(server).map_err(Error::other)?;
        let client = QuicClientConfig::try_from(client).map_err(Error::other)?;
        let server = quinn::ServerConfig::with_crypto(Arc::new(server));
        Ok((server, quinn::ClientConfig::new(Arc::new(client))))
    }
}

fn parse<T: PemObject>(text: &str, what: &str) -> Result<T> {
    T::from_pem_slice(text.as_bytes()).map_err(|_| Error::other(format!("the {what} is malformed")))
}

/// Host names ignore letter case and members' names do not, so these go in hexadecimal.
pub(crate) fn host_name(name: &str, role: Role) -> String {
    let label: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
    format!("{label}.{role:?}.shardlift.invalid")
}

/// Whether the other end of `connection` is who it says.
pub(crate) fn confirms(connection: &quinn::Connection, name: &str, role: Role) -> bool {
    let chain = connection.peer_identity().and_then(|it| it.downcast::<Vec<CertificateDer>>().ok());
    chain.is_some_and(|chain| chain.first().is_some_and(|own| is_of(own, name, role)))
}

fn is_of(certificate: &CertificateDer, name: &str, role: Role) -> bool {
    let parsed = ParsedCertificate::try_from(certificate).ok();
    let both = parsed.zip(ServerName::try_from(host_name(name, role)).ok());
    both.is_some_and(|(parsed, host)| rustls::client::verify_server_name(&parsed, &host).is_ok())
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
