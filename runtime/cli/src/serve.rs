//! `shardlift serve`.

use std::env::{self, VarError};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use clap::Args;
use shardlift::{Database, Error, Figure, Options, Result, SqlState, cluster};
use shardlift_postgres::{Config, Server, Tls, Watch, stored_password};

use crate::daemon::{self, Daemon, seconds};
use crate::endpoints::Subject;
use crate::logging;

const PASSWORD: &str = "SHARDLIFT_PASSWORD";

#[derive(Args)]
pub struct Serve {
    /// The config.toml of a coordinator. A standby takes clients once it has been promoted
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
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
    #[command(flatten)]
    daemon: Daemon,
}

/// Empty until clients are taken.
#[derive(Clone, Default)]
struct Serving(Arc<OnceLock<(Database, Watch)>>);

impl Subject for Serving {
    fn health(&self) -> Result<()> {
        let waiting =
            || Error::new(SqlState::WRONG_STATE, "this member is starting, or is the standby");
        let (database, watch) = self.0.get().ok_or_else(waiting)?;
        watch.check_open().and_then(|()| database.health())
    }

    fn figures(&self) -> Vec<Figure> {
        let Some((database, watch)) = self.0.get() else { return Vec::new() };
        let sessions = Figure::new("sessions", "Clients logged in.", watch.sessions() as f64);
        [sessions].into_iter().chain(database.figures()).collect()
    }
}

impl Serve {
    /// Fails if clients could read the key for TLS. They never reach the database's `folder`.
    fn check(&self, allowed: &[String], folder: &Path) -> Result<()> {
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

    /// Serves the database in `db`, or else the cluster's, until SIGTERM or SIGINT.
    pub fn run(self, db: Option<&Path>, options: &Options) -> Result<()> {
        let member = self.config.as_deref().map(cluster::Config::read).transpose()?;
        let folder = member.as_ref().map(|member| &*member.folder).or(db).unwrap_or(Path::new(""));
        self.check(options.allow_files.as_deref().unwrap_or_default(), folder)?;
        let _log = logging::start(self.daemon.log_level)?;
        let opened = db.map(|db| Database::open_with(db, options)).transpose()?;
        // A standby must not find out only when it is promoted that it cannot take clients.
        let ((config, source), stop) = (self.server_config(folder)?, daemon::stop_flag()?);
        config.check()?;
        let serving = Serving::default();
        let endpoints = self.daemon.endpoints(serving.clone(), self.listen.ends_with(":0"))?;
        let database = match &member {
            Some(member) => {
                daemon::announce(&endpoints);
                cluster::coordinate(member, options, &stop)?
            }
            None => opened,
        };
        let Some(database) = database else { return Ok(()) };

        let server = Server::bind(database.clone(), config)?;
        serving.0.get_or_init(|| (database.clone(), server.watch()));
        let address = server.address();
        tracing::info!(%address, "Listening on {address}");
        member.is_none().then(|| daemon::announce(&endpoints));
        tracing::info!("The password of the user shardlift is in {source}");
        thread::scope(|scope| {
            member.is_some().then(|| scope.spawn(|| stop_if_superseded(&database, &stop)));
            server.run(&stop);
        });
        tracing::info!("stopped");
        database.check_leading()
    }

    /// Also says where the password is. `folder` keeps it, unless one is given.
    fn server_config(&self, folder: &Path) -> Result<(Config, String)> {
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
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let config = Config {
            listen: self.listen.clone(),
            password,
            tls: tls.map(|(chain, key)| Tls::read(chain, key)).transpose()?,
            max_connections: self.max_connections.get(),
            login_timeout: self.login_timeout,
            drain_timeout: self.daemon.drain_timeout,
        };
        Ok((config, source))
    }
}

/// Its supervisor then starts it again, and it comes up as the standby.
fn stop_if_superseded(database: &Database, stop: &AtomicBool) {
    while !stop.load(Relaxed) && database.check_leading().is_ok() {
        thread::sleep(daemon::TICK);
    }
    stop.store(true, Relaxed);
}
