//! Watches the running statement from another thread: shows its progress, and cancels it at Ctrl-C.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use console::Term;
use shardlift::SessionHandle;
use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::messages;

/// How often a running statement is looked at. Starting one wakes nobody, so it costs nothing.
pub const TICK: Duration = Duration::from_millis(50);

/// A statement that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);

const BAR_WIDTH: usize = 24;

#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

struct Shared {
    /// A server's statements have none. They are cancelled by the thread that waits for them.
    handle: Option<SessionHandle>,
    /// Whether Ctrl-C never ends the process.
    is_interactive: bool,
    has_terminal: bool,
    is_interrupted: Arc<AtomicBool>,
    /// Whether Ctrl-C would end the process now.
    is_exposed: Arc<AtomicBool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When the running statement started, while it may show a bar.
    started: Option<Instant>,
    has_bar: bool,
    is_running: bool,
}

impl Monitor {
    /// Outside a shell, Ctrl-C keeps its usual effect between statements, and has it again when
    /// it is pressed twice.
    pub fn start(handle: Option<SessionHandle>, is_interactive: bool) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            handle,
            is_interactive,
            has_terminal: io::stderr().is_terminal()
                && std::env::var("TERM").as_deref() != Ok("dumb"),
            is_interrupted: Arc::default(),
            is_exposed: Arc::new(AtomicBool::new(!is_interactive)),
            state: Mutex::default(),
        });
        flag::register_conditional_default(SIGINT, shared.is_exposed.clone())?;
        flag::register(SIGINT, shared.is_interrupted.clone())?;
        let watched = Arc::downgrade(&shared);
        thread::Builder::new().name("monitor".to_owned()).spawn(move || {
            while watched.upgrade().map(|shared| shared.tick()).is_some() {
                thread::sleep(TICK);
            }
        })?;
        Ok(Self(shared))
    }

    pub fn watch<T>(&self, statement: impl FnOnce() -> T) -> T {
        let shared = &self.0;
        shared.is_exposed.store(false, SeqCst);
        let started = shared.has_terminal.then(Instant::now);
        *shared.state() = State { started, has_bar: false, is_running: true };
        let outcome = statement();
        self.end_bar();
        shared.state().is_running = false;
        shared.is_exposed.store(!shared.is_interactive, SeqCst);
        if self.is_interrupted() && shared.has_terminal {
            // What follows overwrites the `^C` that the terminal has echoed.
            messages::text("\r");
        }
        outcome
    }

    pub fn is_interrupted(&self) -> bool {
        self.0.is_interrupted.load(SeqCst)
    }

    pub fn forget_interrupt(&self) {
        self.0.is_interrupted.store(false, SeqCst);
    }

    /// Leaves the terminal to others for the rest of the statement.
    pub fn end_bar(&self) {
        let mut state = self.0.state();
        state.started = None;
        state.erase_bar();
    }

    pub fn above_bar(&self, write: impl FnOnce()) {
        let mut state = self.0.state();
        state.erase_bar();
        write();
    }
}

impl State {
    fn erase_bar(&mut self) {
        if std::mem::take(&mut self.has_bar) {
            _ = Term::stderr().clear_line();
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tick(&self) {
        let mut state = self.state();
        if state.is_running && self.is_interrupted.load(SeqCst) {
            // At every tick, because the first may come before the engine has the statement.
            self.handle.iter().for_each(SessionHandle::cancel);
            self.is_exposed.store(!self.is_interactive, SeqCst);
        }
        let elapsed = state.started.map(|started| started.elapsed());
        let Some(elapsed) = elapsed.filter(|elapsed| *elapsed >= PATIENCE) else { return };
        let share = self.handle.as_ref().and_then(SessionHandle::progress);
        // It leaves room for the echo of Ctrl-C, which would else move the cursor to another line.
        let room = usize::from(Term::stderr().size().1).saturating_sub(3);
        messages::text(&format!("\r{:.room$}\x1b[K", bar(share, elapsed)));
        state.has_bar = true;
    }
}

fn bar(share: Option<f64>, elapsed: Duration) -> String {
    let done = share.map(|share| {
        let filled = "█".repeat((share * BAR_WIDTH as f64) as usize);
        format!("{:3.0}% {filled:░<BAR_WIDTH$} ", (share * 100.0).floor())
    });
    format!("{}{:.1} s, Ctrl-C cancels", done.unwrap_or_default(), elapsed.as_secs_f64())
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.is_exposed.store(true, SeqCst);
    }
}
