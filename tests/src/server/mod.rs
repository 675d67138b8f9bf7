//! `shardlift serve`, through a client library and byte by byte. `tests/clients` has the tests with
//! other programs.

mod copy;
mod lifetime;
mod messages;
mod operating;
mod queries;
pub mod raw;
mod safety;

use postgres::{Client, SimpleQueryMessage};
use shardlift_bench::servers::{Access, Served};
use tempfile::TempDir;

use crate::support::{EXECUTABLE, send_signal, until};

/// Runs for longer than any test.
const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 1000000000000) n WHERE n % 7 = 9";

struct Server {
    served: Served,
    /// Holds the database, as `db`.
    folder: TempDir,
}

impl Server {
    fn start(options: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), options)
    }

    fn start_in(folder: TempDir, options: &[&str]) -> Self {
        let options = [options, &["--threads", "2"]].concat();
        let served = Served::start(EXECUTABLE.as_ref(), &folder.path().join("db"), &options);
        Self { served: served.unwrap(), folder }
    }

    fn connect(&self) -> Client {
        self.served.access.connect().unwrap()
    }

    fn access(&self, user: &str, password: &str) -> Access {
        Access { user: user.into(), password: password.into(), ..self.served.access.clone() }
    }
}

fn terminate(server: &Server) {
    send_signal(server.served.process.id(), libc::SIGTERM);
}

/// The rows of a simple query, with `|` between cells and `;` between rows.
pub fn text(client: &mut Client, sql: &str) -> String {
    let rows = client.simple_query(sql).unwrap().into_iter().filter_map(|message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("NULL"))).join("|"))
    });
    rows.collect::<Vec<_>>().join(";")
}

/// The SQLSTATE of what must have failed.
#[track_caller]
fn code<T>(outcome: Result<T, postgres::Error>) -> String {
    let error = outcome.err().expect("it fails");
    error.code().unwrap_or_else(|| panic!("{error:?}")).code().to_owned()
}

/// Waits until so many statements like [`ENDLESS`] run.
fn await_endless(client: &mut Client, count: usize) {
    let sql = "SELECT count(*) FROM system.queries WHERE query LIKE '%= ' || '9'";
    until(|| text(client, sql) == count.to_string());
}
