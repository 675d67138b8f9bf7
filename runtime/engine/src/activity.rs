//! One statement from its arrival to its end, as other threads see and stop it.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use shardlift_node::{Gauge, Launch, Run};
use shardlift_plan::{ResourceGroup, Settings};
use shardlift_sql::password_at;

use crate::admission::{Admission, Demand, Ticket};
use crate::session::Session;
use crate::{Error, Result, SqlState};

/// How much of a statement's text is kept.
const SHOWN_BYTES: usize = 4096;

/// What follows one of these words is never kept.
const BEFORE_SECRETS: [&str; 3] = ["password", "identified", "secret"];

/// How long a reader may stay away before its query lends its room to another.
const AWAY: Duration = Duration::from_secs(1);

/// What `stalled_reader_timeout = auto` means for a server's client.
const CLIENTS_STALL: Duration = Duration::from_secs(600);

pub(crate) struct Activity {
    pub id: u64,
    pub session: Arc<Session>,
    pub group: Arc<ResourceGroup>,
    pub text: String,
    /// Whether some of the text is left out, and so perhaps a secret that an error might quote.
    is_cut: bool,
    pub started_at: SystemTime,
    started: Instant,
    pub expires: Option<Instant>,
    longest_stall: Option<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Why it must not go on.
    stop: Option<Error>,
    waiter: Option<Thread>,
    /// Its query between two fetches, and since when.
    parked: Option<(Run, Instant)>,
    has_unread_rows: bool,
    ticket: Option<Ticket>,
    skips_queue: bool,
    gauges: Vec<Arc<Gauge>>,
    estimated_memory: Option<u64>,
    rows: u64,
    error: Option<Error>,
    took: Option<Duration>,
}

/// A statement at one moment.
pub(crate) struct Status {
    pub state: &'static str,
    pub elapsed: Duration,
    pub progress: Option<f64>,
    pub estimated_memory: Option<u64>,
    pub rows: u64,
    pub error: Option<Error>,
}

impl Activity {
    pub fn new(
        id: u64,
        session: Arc<Session>,
        group: Arc<ResourceGroup>,
        sql: &str,
        settings: &Settings,
    ) -> Self {
        let ((text, is_cut), started) = (shown(sql, SHOWN_BYTES), Instant::now());
        Self {
            id,
            longest_stall: session.limit(settings.stalled_reader_timeout, CLIENTS_STALL),
            session,
            group,
            text,
            is_cut,
            started_at: SystemTime::now(),
            started,
            expires: settings.statement_timeout.and_then(|timeout| started.checked_add(timeout)),
            state: Mutex::default(),
        }
    }

    /// Has the statement fail for `reason`. Whoever holds its query drops it, which cancels that.
    pub fn stop(&self, reason: Error) {
        let mut state = self.state.lock();
        state.stop.get_or_insert(reason);
        state.waiter.iter().for_each(Thread::unpark);
        let freed = (state.parked.take(), state.ticket.take());
        drop(state);
        drop(freed);
    }

    pub fn cancel(&self) {
        self.stop(Error::new(SqlState::CANCELED, "canceling statement due to user request"));
    }

    /// Fails once the statement is stopped or late. A later stop unparks the calling thread.
    pub fn check(&self, now: Instant) -> Result<()> {
        if self.is_late(now) {
            self.stop(timeout());
        }
        let mut state = self.state.lock();
        state.waiter = Some(thread::current());
        state.check()
    }

    /// Fails once the statement is stopped or has ended.
    pub fn check_wanted(&self) -> Result<()> {
        self.state.lock().check()
    }

    fn is_late(&self, now: Instant) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// For a statement that others wait for, and that must therefore not wait for them.
    pub fn skip_queue(&self) {
        self.state.lock().skips_queue = true;
    }

    /// Starts one of the statement's queries, now or when it is admitted.
    pub fn start(&self, launch: Launch, demand: Demand, by: &Arc<Admission>) -> Result<Run> {
        let mut state = self.state.lock();
        state.check()?;
        if state.ticket.is_none() && !demand.is_light && !state.skips_queue {
            state.ticket = Some(by.enter(&self.group, demand.memory)?);
        }
        state.estimated_memory = state.estimated_memory.max(Some(demand.memory));
        state.gauges.push(launch.gauge().clone());
        let admitted = state.ticket.as_ref().filter(|it| !it.is_admitted()).map(Ticket::admitted);
        drop(state);
        match admitted {
            Some(admitted) => Ok(launch.start_after(admitted)),
            None => launch.start(),
        }
    }

    /// Keeps the query where it can be stopped while its reader is away.
    pub fn park(&self, run: Run, rows_read: usize) {
        let mut state = self.state.lock();
        state.rows += rows_read as u64;
        state.has_unread_rows = true;
        if state.stop.is_none() {
            state.parked = Some((run, Instant::now()));
        }
    }

    pub fn unpark(&self) -> Result<Run> {
        // A query that always has rows ready never makes its reader wait.
        self.stop_if_overdue(Instant::now());
        let mut state = self.state.lock();
        state.check()?;
        state.ticket.iter_mut().for_each(Ticket::reclaim);
        state.has_unread_rows = false;
        let (run, _) = state.parked.take().ok_or_else(|| Error::internal("a query is gone"))?;
        Ok(run)
    }

    /// Applies the timeouts to a query whose reader is away. One who waits sees to them itself.
    pub fn stop_if_overdue(&self, now: Instant) {
        let mut state = self.state.lock();
        let Some((run, since)) = &state.parked else { return };
        let away = now.saturating_duration_since(*since);
        let reason = if self.is_late(now) && !run.has_succeeded() {
            timeout()
        } else if self.longest_stall.is_some_and(|longest| away >= longest) {
            Error::new(SqlState::CANCELED, "canceling statement because its rows were not read")
                .with_hint("Read them sooner, or raise stalled_reader_timeout.")
        } else {
            return state.ticket.iter_mut().filter(|_| away >= AWAY).for_each(Ticket::lend);
        };
        drop(state);
        self.stop(reason);
    }

    /// For a statement whose client has sent none of its data for so long.
    pub fn stop_if_silent(&self, silence: Duration) {
        if self.longest_stall.is_some_and(|longest| silence >= longest) {
            let error = Error::new(
                SqlState::CANCELED,
                "canceling statement because its data stopped arriving",
            );
            self.stop(error.with_hint("Send it sooner, or raise stalled_reader_timeout."));
        }
    }

    /// Notes what the client was told.
    pub fn conclude(&self, error: Option<&Error>) {
        self.state.lock().error = error.map(|error| {
            let message = if self.is_cut { "" } else { error.message() };
            Error::new(error.code(), shown(message, SHOWN_BYTES).0)
        });
    }

    /// Lets go of all but the record. Planning that still goes on will start nothing.
    pub fn end(&self) {
        let mut state = self.state.lock();
        if state.has_unread_rows && state.error.is_none() {
            let unread = || Error::new(SqlState::CANCELED, "the rows were not read to their end");
            state.error = Some(state.stop.clone().unwrap_or_else(unread));
        }
        (state.took, state.waiter) = (Some(self.started.elapsed()), None);
        let freed = (state.parked.take(), state.ticket.take(), std::mem::take(&mut state.gauges));
        drop(state);
        drop(freed);
    }

    pub fn status(&self) -> Status {
        let state = self.state.lock();
        let fractions = state.gauges.iter().filter_map(|gauge| gauge.fraction());
        Status {
            state: state.name(),
            elapsed: state.took.unwrap_or_else(|| self.started.elapsed()),
            progress: fractions.reduce(|a, b| a + b).map(|sum| sum / state.gauges.len() as f64),
            estimated_memory: state.estimated_memory,
            rows: state.rows,
            error: state.error.clone(),
        }
    }
}

impl State {
    fn check(&self) -> Result<()> {
        match (&self.stop, self.took) {
            (Some(reason), _) => Err(reason.clone()),
            (None, Some(_)) => Err(Error::new(SqlState::CANCELED, "the statement has ended")),
            (None, None) => Ok(()),
        }
    }

    fn name(&self) -> &'static str {
        match (self.took, &self.error) {
            (Some(_), None) => "finished",
            (Some(_), Some(error)) if error.code() == SqlState::CANCELED => "canceled",
            (Some(_), Some(_)) => "failed",
            _ if self.stop.is_some() => "canceled",
            _ if self.ticket.as_ref().is_some_and(|ticket| !ticket.is_admitted()) => "queued",
            _ if self.parked.as_ref().is_some_and(|(_, since)| since.elapsed() >= AWAY) => {
                "stalled"
            }
            _ if self.gauges.is_empty() => "planning",
            _ => "running",
        }
    }
}

fn timeout() -> Error {
    Error::new(SqlState::CANCELED, "canceling statement due to statement timeout")
}

/// The part of `text` that others may see, and whether there was more.
pub(crate) fn shown(text: &str, most_bytes: usize) -> (String, bool) {
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(most_bytes)];
    let start = &start[..password_at(start).unwrap_or(start.len())];
    let lower = start.to_ascii_lowercase();
    let words = BEFORE_SECRETS.iter().filter_map(|word| Some(lower.find(word)? + word.len()));
    // A URL may have a password before its host, or a signature in its query.
    let url = lower.find("://").map(|at| at + 3).filter(|&at| text[at..].contains(['@', '?']));
    let secret = words.chain(url).min();
    let kept = &start[..secret.unwrap_or(start.len())];
    let is_cut = kept.len() < text.len();
    ([kept, if is_cut { " ..." } else { "" }].concat(), is_cut)
}
