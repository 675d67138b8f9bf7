//! What `shardlift serve` and `shardlift node` have in common.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::Args;
use shardlift::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::endpoints::{Endpoints, Subject};
use crate::logging::Level;

const USUAL_HTTP: &str = "127.0.0.1:9432";
const ANY_HTTP: &str = "127.0.0.1:0";

/// How often a thread that only waits for the end looks for it.
pub const TICK: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Daemon {
    /// How long work that is under way may go on after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub drain_timeout: Duration,
    /// Where /live, /health and /metrics answer [default: 127.0.0.1:9432, else a free port]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// What is logged to stderr, as lines of JSON
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: Level,
}

impl Daemon {
    /// One that `is_unlisted` leaves the usual port to others.
    pub fn endpoints(&self, subject: impl Subject, is_unlisted: bool) -> Result<Endpoints> {
        let addresses = match &self.http {
            Some(address) => vec![address.as_str()],
            None if is_unlisted => vec![ANY_HTTP],
            None => vec![USUAL_HTTP, ANY_HTTP],
        };
        Endpoints::start(&addresses, subject)
    }
}

pub fn announce(endpoints: &Endpoints) {
    let address = endpoints.address();
    tracing::info!(%address, "Health and metrics are at http://{address}");
}

/// It is set by SIGTERM or SIGINT.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        // The second one ends the process at once, which loses nothing that was committed.
        flag::register_conditional_default(signal, stop.clone()).map_err(Error::internal)?;
        flag::register(signal, stop.clone()).map_err(Error::internal)?;
    }
    Ok(stop)
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("it is no number of seconds")
}
