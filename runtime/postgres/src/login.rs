//! From a new connection to a session: encryption, the password, and the client's settings.

use std::collections::BTreeMap;

use pgwire::api::auth::sasl::scram::{ScramSecret, ScramServerAuth};
use pgwire::error::PgWireError;
use pgwire::messages::startup::{
    Authentication, NegotiateProtocolVersion, PasswordMessageFamily, Startup,
};
use pgwire::messages::{
    PgWireFrontendMessage as Frontend, ProtocolVersion, SslNegotiationMetaMessage as Encryption,
};
use sha2::{Digest, Sha256};
use shardlift::{
    Connection, DEFAULT_USER, Database, Error, Login, Result, SqlState, Verifier, password_verifier,
};

use crate::Tls;
use crate::clients::CancelKey;
use crate::wire::{Fault, Outcome, Wire, violation};

const SCRAM: &str = "SCRAM-SHA-256";
const SCRAM_WITH_BINDING: &str = "SCRAM-SHA-256-PLUS";

/// Start-up parameters that extend the protocol begin so.
const EXTENSION: &str = "_pq_.";

pub struct Gate {
    database: Database,
    administrator: Verifier,
    /// What the salts of unknown users come from. It has nothing to do with any password.
    decoy_key: [u8; 32],
    tls: Option<Tls>,
    needs_tls: bool,
}

pub enum Greeting {
    Cancel(CancelKey),
    Session(Box<Connection>),
}

impl Gate {
    pub fn new(database: Database, password: &str, tls: Option<Tls>, needs_tls: bool) -> Self {
        let administrator = Verifier::read(&password_verifier(password));
        let administrator = administrator.expect("a new verifier is well-formed");
        Self { database, administrator, decoy_key: rand::random(), tls, needs_tls }
    }

    pub fn greet(&self, wire: &mut Wire) -> Outcome<Greeting> {
        loop {
            match wire.receive()? {
                Frontend::SslNegotiation(Encryption::None) => {
                    wire.context.awaiting_frontend_ssl = false;
                }
                Frontend::SslNegotiation(Encryption::PostgresSsl(_))
                    if let Some(tls) = &self.tls =>
                {
                    wire.start_tls(tls.config.clone())?;
                    wire.context.awaiting_frontend_ssl = false;
                }
                Frontend::SslNegotiation(_) => wire.answer(b'N')?,
                Frontend::CancelRequest(request) => {
                    let secret = request.secret_key.as_i32().ok_or(Fault::Gone)?;
                    return Ok(Greeting::Cancel(CancelKey { process: request.pid, secret }));
                }
                Frontend::Startup(startup) => {
                    wire.context.awaiting_frontend_startup = false;
                    return Ok(Greeting::Session(Box::new(self.start(wire, startup)?)));
                }
                _ => return Err(violation("expected a start-up message").into()),
            }
        }
    }

    fn start(&self, wire: &mut Wire, startup: Startup) -> Outcome<Connection> {
        let refused = |message| Error::new(SqlState::INVALID_AUTHORIZATION, message);
        if self.needs_tls && !wire.is_secure() {
            return Err(refused("this server needs TLS").with_hint("Use sslmode=require.").into());
        }
        let (extensions, mut parameters): (BTreeMap<_, _>, BTreeMap<_, _>) =
            startup.parameters.into_iter().partition(|(name, _)| name.starts_with(EXTENSION));
        if startup.protocol_number_minor > 0 || !extensions.is_empty() {
            let version = ProtocolVersion::PROTOCOL3_0.into();
            wire.send(NegotiateProtocolVersion::new(version, extensions.into_keys().collect()))?;
        }
        let user = parameters.remove("user").ok_or_else(|| refused("no user was named"))?;
        let mut connection = self.database.connect_as(self.authenticate(wire, &user)?);
        wire.is_logged_in = true;

        if parameters.contains_key("replication") {
            return Err(Error::unsupported("replication").into());
        }
        let database = parameters.remove("database").filter(|name| !name.is_empty());
        let mut settings = options(&parameters.remove("options").unwrap_or_default())?;
        settings.extend(parameters);
        connection.serve_client(&database.unwrap_or(user), settings)?;
        Ok(connection)
    }

    fn authenticate(&self, wire: &mut Wire, user: &str) -> Outcome<Login> {
        let login = self.database.login(user);
        let verifier = match user {
            DEFAULT_USER => Some(self.administrator.clone()),
            _ => login.as_ref().and_then(Login::verifier).and_then(Verifier::read),
        };
        let Verifier { iterations, salt, stored_key, server_key } =
            verifier.unwrap_or_else(|| self.decoy(user));
        let secret = ScramSecret::Verifier { salt, iterations, stored_key, server_key };
        let tls = self.tls.as_ref().filter(|_| wire.is_secure());
        let scram = tls.map_or_else(ScramServerAuth::new, |tls| tls.scram.clone());
        let methods = &[SCRAM_WITH_BINDING, SCRAM][usize::from(tls.is_none())..];

        wire.send(Authentication::SASL(methods.iter().map(|&it| it.into()).collect()))?;
        let first = answer(wire)?.into_sasl_initial_response()?;
        let data = first.data.filter(|_| methods.contains(&&*first.auth_method));
        let data = data.ok_or_else(|| violation("expected a SCRAM-SHA-256 response"))?;
        let (challenge, scram) =
            scram.on_client_first_message_with_secret(&data, secret).map_err(malformed)?;
        wire.send(Authentication::SASLContinue(challenge.into()))?;
        let proof = answer(wire)?.into_sasl_response()?;
        match (scram.on_client_final_message(&proof.data), login) {
            (Ok(signature), Some(login)) => {
                wire.send(Authentication::SASLFinal(signature.into()))?;
                wire.send(Authentication::Ok).map(|()| login)
            }
            (Ok(_) | Err(PgWireError::InvalidPassword(_)), _) => {
                let message = format!("password authentication failed for user \"{user}\"");
                Err(Error::new(SqlState::INVALID_PASSWORD, message).into())
            }
            (Err(error), _) => Err(malformed(error).into()),
        }
    }

    /// A verifier that no password fits, so that an unknown user fails as a known one does.
    fn decoy(&self, user: &str) -> Verifier {
        let real = &self.administrator;
        let salt = Sha256::new().chain_update(self.decoy_key).chain_update(user).finalize();
        let key = || rand::random::<[u8; 32]>().to_vec();
        let salt = salt[..real.salt.len()].to_vec();
        Verifier { iterations: real.iterations, salt, stored_key: key(), server_key: key() }
    }
}

fn answer(wire: &mut Wire) -> Outcome<PasswordMessageFamily> {
    match wire.receive()? {
        Frontend::PasswordMessageFamily(message) => Ok(message),
        Frontend::Terminate(_) => Err(Fault::Gone),
        _ => Err(violation("expected a SCRAM-SHA-256 response").into()),
    }
}

/// pgwire's text may quote what the client sent.
fn malformed(_: PgWireError) -> Error {
    violation("malformed SCRAM message, or channel binding that does not fit the certificate")
}

/// The settings in `-c name=value --name=value`, where a backslash keeps the next character.
fn options(text: &str) -> Result<Vec<(String, String)>> {
    let (mut words, mut letters) = (vec![String::new()], text.chars());
    while let Some(letter) = letters.next() {
        match (letter, words.last_mut()) {
            ('\\', Some(word)) => word.extend(letters.next()),
            (_, Some(word)) if !letter.is_ascii_whitespace() => word.push(letter),
            _ => words.push(String::new()),
        }
    }
    let settings = words.iter().filter(|word| !matches!(word.as_str(), "" | "-c")).map(|word| {
        let bare = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
        let (name, value) = bare.split_once('=').ok_or_else(|| {
            Error::new(SqlState::SYNTAX_ERROR, format!("invalid start-up option \"{word}\""))
        })?;
        Ok((name.replace('-', "_"), value.to_owned()))
    });
    settings.collect()
}
