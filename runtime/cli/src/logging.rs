//! The log of a server or a node: one line of JSON on stderr for each event.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use shardlift::{Error, Result};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

/// So many lines wait for a slow reader of stderr. Later ones are dropped, so that it holds up no
/// statement and no heartbeat.
const WAITING_LINES: usize = 4096;

/// How long the process waits at its end for the last lines to be read.
const LAST_WAIT: Duration = Duration::from_secs(1);

static UNWRITTEN: AtomicU64 = AtomicU64::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Level {
    /// Only faults of the program itself, and dangers to the data
    Error,
    /// Also what an operator should look at
    Warn,
    /// Also starts and stops, and statements that fail or take a second
    #[default]
    Info,
    /// Also every statement and session
    Debug,
}

/// Dropping it waits for the lines that are not yet written.
#[must_use]
pub struct Log(());

/// The subscriber writes each event with one call.
struct Queue(SyncSender<Vec<u8>>);

/// Starts to log. A process can do that once.
pub fn start(level: Level) -> Result<Log> {
    let level = match level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    let (sender, lines) = mpsc::sync_channel(WAITING_LINES);
    thread::Builder::new().name("log".into()).spawn(|| write(lines)).map_err(Error::internal)?;
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    // What libraries say may quote a request's credentials.
    let ours = Targets::new().with_target("shardlift", level);
    let subscriber = tracing_subscriber::registry()
        .with(json.with_span_list(false).with_writer(move || Queue(sender.clone())))
        .with(ours);
    tracing::subscriber::set_global_default(subscriber).map_err(Error::internal)?;
    Ok(Log(()))
}

/// Puts panics into the log if there is one, and is silent about those that a damaged file causes.
pub fn report_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match () {
        _ if shardlift::is_panic_expected() => {}
        // Its message may quote anything.
        _ if tracing::enabled!(tracing::Level::ERROR) => {
            tracing::error!(place = panic.location().map(|it| it.to_string()), "a thread panicked");
        }
        _ => usual(panic),
    }));
}

pub fn dropped_lines() -> u64 {
    DROPPED.load(Relaxed)
}

fn write(lines: Receiver<Vec<u8>>) {
    for line in lines {
        // There is nowhere to report that the stream is closed.
        _ = io::stderr().write_all(&line);
        UNWRITTEN.fetch_sub(1, Relaxed);
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        UNWRITTEN.fetch_add(1, Relaxed);
        if self.0.try_send(line.to_vec()).is_err() {
            UNWRITTEN.fetch_sub(1, Relaxed);
            DROPPED.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let start = Instant::now();
        while UNWRITTEN.load(Relaxed) > 0 && start.elapsed() < LAST_WAIT {
            thread::sleep(Duration::from_millis(1));
        }
    }
}
