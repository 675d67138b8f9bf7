//! Many statements at once: cancelling, timeouts, admission, limits, and what they leave behind.

mod admission;
mod cancel;
mod leaks;
mod limits;
mod timeouts;

use std::thread::{self, JoinHandle};

use shardlift::{Connection, Database, Result, SessionHandle, SqlState};

use crate::support::{self, rows, run_all, text, until};

const TABLE: &str = "CREATE TABLE t AS SELECT n FROM generate_series(1, 5000) AS s (n)";

/// Would take days, and gives no row before.
const ENDLESS: &str = "SELECT sum((a.n + b.n) % (c.n + d.n)) FROM t a, t b, t c, t d";

/// Has rows ready whenever it is asked.
const FLOOD: &str = "SELECT a.n, b.n, c.n FROM t a, t b, t c";

/// Is thought heavy, and soon gives 250000.
const HEAVY: &str = "SELECT count(a.n + b.n) FROM t a, t b WHERE a.n <= 50";

/// A database with the table `t`, and a session of its administrator.
fn open(nodes: usize) -> (Database, Connection) {
    let database = support::open(nodes);
    let mut admin = database.connect();
    run_all(&mut admin, &[TABLE]);
    (database, admin)
}

fn code(connection: &mut Connection, sql: &str) -> SqlState {
    support::failure(connection, sql).code()
}

/// A statement on a thread of its own.
struct Background {
    handle: SessionHandle,
    thread: JoinHandle<Result<Vec<Vec<String>>>>,
}

impl Background {
    /// Returns once `admin` sees it in `state`.
    fn start(mut connection: Connection, sql: &str, admin: &mut Connection, state: &str) -> Self {
        let (handle, sql) = (connection.handle(), sql.to_owned());
        let thread = thread::spawn(move || rows(&mut connection, &sql));
        until(|| state_of(&handle, admin) == state);
        Self { handle, thread }
    }

    fn outcome(self) -> Result<Vec<Vec<String>>> {
        self.thread.join().unwrap()
    }

    fn cancel(self) {
        self.handle.cancel();
        assert_eq!(self.outcome().unwrap_err().code(), SqlState::CANCELED);
    }
}

fn state_of(session: &SessionHandle, admin: &mut Connection) -> String {
    text(admin, &format!("SELECT state FROM system.queries WHERE session = {}", session.id()))
}
