//! `shardlift serve`.

use std::env::{self, VarError};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::Args;
use shardlift::{Database, Error, Figure, Result, SqlState};
use shardlift_postgres::{Config, Server, Tls, Watch, stored_password};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::endpoints::{Endpoints, Subject};
use crate::logging::Level;

const PASSWORD: &str = "SHARDLIFT_PASSWORD";

const USUAL_HTTP: &str = "127.0.0.1:9432";
const ANY_HTTP: &str = "127.0.0.1:0";

#[derive(Args)]
pub struct Serve {
    /// Any address but loopback needs TLS
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5432")]
    listen: String,
    /// The server's certificate and those above it, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The most clients at one time
    #[arg(long, value_name = "N", default_value = "100")]
    max_connections: NonZeroUsize,
    /// How long a client may take to log in
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    login_timeout: Duration,
    /// How long open transactions may go on after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    drain_timeout: Duration,
    /// Where /live, /health and /metrics answer [default: 127.0.0.1:9432, else a free port]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// What is logged to stderr, as lines of JSON
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: Level,
}

struct Serving(Database, Watch);

impl Subject for Serving {
    fn health(&self) -> Result<()> {
        self.1.check_open().and_then(|()| self.0.health())
    }

    fn figures(&self) -> Vec<Figure> {
        let sessions = Figure::new("sessions", "Clients logged in.", self.1.sessions() as f64);
        [sessions].into_iter().chain(self.0.figures()).collect()
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("it is no number of seconds")
}

impl Serve {
    /// Fails if clients could read the key for TLS. They never reach the database's `folder`.
    pub fn check(&self, allowed: &[String], folder: &Path) -> Result<()> {
        let key = self.tls_key.as_ref().and_then(|key| key.canonicalize().ok());
        let holds_key = |folder: &Path| {
            folder.canonicalize().is_ok_and(|folder| key.iter().any(|key| key.starts_with(&folder)))
        };
        if allowed.iter().any(|prefix| holds_key(prefix.as_ref())) && !holds_key(folder) {
            let message = "the key for TLS lies in a folder that --allow-files opens to clients";
            return Err(Error::new(SqlState::INVALID_PARAMETER, message));
        }
        Ok(())
    }

    /// Serves until SIGTERM or SIGINT. `folder` keeps the password, unless one is given.
    pub fn run(self, database: Database, folder: &Path) -> Result<()> {
        let file = folder.join("password");
        let (password, source) = match env::var(PASSWORD) {
            Ok(password) => (password, PASSWORD.to_owned()),
            Err(VarError::NotPresent) => (stored_password(&file)?, file.display().to_string()),
            Err(VarError::NotUnicode(_)) => {
                return Err(Error::new(
                    SqlState::INVALID_ENCODING,
                    format!("{PASSWORD} is not UTF-8"),
                ));
            }
        };
        let tls = self.tls_cert.zip(self.tls_key).map(|(chain, key)| Tls::read(&chain, &key));
        let http = match &self.http {
            Some(address) => vec![address.as_str()],
            None if self.listen.ends_with(":0") => vec![ANY_HTTP],
            None => vec![USUAL_HTTP, ANY_HTTP],
        };
        let config = Config {
            listen: self.listen,
            password,
            tls: tls.transpose()?,
            max_connections: self.max_connections.get(),
            login_timeout: self.login_timeout,
            drain_timeout: self.drain_timeout,
        };
        let server = Server::bind(database.clone(), config)?;
        let endpoints = Endpoints::start(&http, Serving(database, server.watch()))?;
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            // The second one ends the process at once, which loses nothing that was committed.
            flag::register_conditional_default(signal, stop.clone()).map_err(Error::internal)?;
            flag::register(signal, stop.clone()).map_err(Error::internal)?;
        }
        let (address, http) = (server.address(), endpoints.address());
        tracing::info!(%address, "Listening on {address}");
        tracing::info!(address = %http, "Health and metrics are at http://{http}");
        tracing::info!("The password of the user shardlift is in {source}");
        server.run(&stop);
        tracing::info!("stopped");
        Ok(())
    }
}
