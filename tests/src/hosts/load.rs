//! Clients that write and read all the time, and check every answer against what they were told.
//!
//! Writers add numbered batches to a ledger, some with a transfer between accounts and some with a
//! copy in a replicated table. Whatever fails, a reader must find each batch whole or not at all,
//! all that were acknowledged or seen before, none that was refused, and the same sum of balances.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use postgres::Client;
use shardlift_bench::hosts::members::{Door, eventually};

const ACCOUNTS: i64 = 12_000;

/// Makes a column wide enough that a large batch has files.
const FACTOR: i64 = 2_654_435_761;

/// What a statement may fail with while members do.
const EXPECTED: [&str; 4] = ["08006", "08007", "40001", "57P01"];

const PAUSE: Duration = Duration::from_millis(30);

pub struct Load {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    state: Mutex<State>,
    is_ending: AtomicBool,
}

struct State {
    door: Door,
    /// By batch.
    fates: Vec<Fate>,
    tally: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Unknown,
    Committed,
    Refused,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub commits: usize,
    pub refused: usize,
    pub unknown: usize,
    pub reads: usize,
    pub failed_reads: usize,
}

fn rows_of(batch: usize) -> i64 {
    if batch.is_multiple_of(5) { 9000 } else { 7 }
}

fn is_echoed(batch: usize) -> bool {
    batch.is_multiple_of(4)
}

impl Load {
    pub fn start(door: Door) -> Self {
        let columns = "(batch bigint, line bigint, amount bigint, tag text)";
        let tables = format!(
            "CREATE TABLE ledger {columns} DISTRIBUTED BY (line);
             CREATE TABLE echo {columns} DISTRIBUTED REPLICATED;
             CREATE TABLE accounts DISTRIBUTED BY (id) AS
                 SELECT n::bigint AS id, n * {FACTOR} AS balance FROM generate_series(1, {ACCOUNTS}) n"
        );
        door.connect().unwrap().batch_execute(&tables).unwrap();
        let state = Mutex::new(State { door, fates: Vec::new(), tally: Tally::default() });
        let shared = Arc::new(Shared { state, is_ending: false.into() });
        let threads = [Shared::write, Shared::write, Shared::read].map(|step| {
            let shared = shared.clone();
            thread::spawn(move || shared.repeat(step))
        });
        Self { shared, threads: threads.into() }
    }

    /// For those who have lost their connection.
    pub fn redirect(&self, door: Door) {
        self.shared.state().door = door;
    }

    /// Waits for a few more commits and reads.
    #[track_caller]
    pub fn await_progress(&self) {
        let before = self.shared.state().tally;
        let has_progressed = || {
            assert!(
                !self.threads.iter().any(JoinHandle::is_finished),
                "a client has found a fault"
            );
            let now = self.shared.state().tally;
            Ok((now.commits > before.commits + 5 && now.reads > before.reads + 1).then_some(()))
        };
        eventually("commits and reads", has_progressed).unwrap();
    }

    pub fn finish(mut self) -> Tally {
        self.await_progress();
        self.shared.is_ending.store(true, Relaxed);
        eventually("the clients' end", || {
            Ok(self.threads.iter().all(JoinHandle::is_finished).then_some(()))
        })
        .unwrap();
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        let door = self.shared.state().door.clone();
        self.shared.read(&mut door.connect().unwrap()).unwrap();
        self.shared.state().tally
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.is_ending.store(true, Relaxed);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn repeat(&self, step: fn(&Self, &mut Client) -> Result<(), postgres::Error>) {
        let mut connected: Option<(Door, Client)> = None;
        while !self.is_ending.load(Relaxed) {
            thread::sleep(PAUSE);
            let door = self.state().door.clone();
            connected.take_if(|(own, client)| *own != door || client.is_closed());
            let Some((_, client)) = &mut connected else {
                connected = door.connect().ok().map(|client| (door, client));
                continue;
            };
            if let Err(error) = step(self, client) {
                let code = error.code().map(|code| code.code());
                assert!(code.is_none_or(|code| EXPECTED.contains(&code)), "{error:?}");
                _ = client.batch_execute("ROLLBACK");
            }
        }
    }

    fn write(&self, client: &mut Client) -> Result<(), postgres::Error> {
        let batch = {
            let fates = &mut self.state().fates;
            fates.push(Fate::Unknown);
            fates.len() - 1
        };
        let rows = format!(
            "SELECT {batch}, n, n * {FACTOR}, 'batch {batch}' FROM generate_series(1, {}) n",
            rows_of(batch)
        );
        let mut sql = format!("INSERT INTO ledger {rows}");
        if is_echoed(batch) {
            sql += &format!("; INSERT INTO echo {rows}");
        }
        if batch.is_multiple_of(3) {
            // Two writers' transfers seldom meet, and each deletes many rows.
            let first = batch as i64 * 600 % ACCOUNTS + 1;
            sql += &format!(
                "; UPDATE accounts SET balance = balance + id % 2 * 2 - 1 WHERE id BETWEEN {first} AND {first} + 599"
            );
        }
        let outcome = client.batch_execute(&sql);
        let State { fates, tally, .. } = &mut *self.state();
        let told = outcome.as_ref().err().map(postgres::Error::as_db_error);
        match told {
            None => (fates[batch], tally.commits) = (Fate::Committed, tally.commits + 1),
            Some(Some(error)) if error.code().code() != "08007" && error.severity() == "ERROR" => {
                assert_eq!(
                    fates[batch],
                    Fate::Unknown,
                    "batch {batch} was seen, and refused: {error}"
                );
                (fates[batch], tally.refused) = (Fate::Refused, tally.refused + 1);
            }
            Some(_) => tally.unknown += 1,
        }
        outcome
    }

    fn read(&self, client: &mut Client) -> Result<(), postgres::Error> {
        let before = self.state().fates.clone();
        let found = look(client).inspect_err(|_| self.state().tally.failed_reads += 1)?;
        let State { fates, tally, .. } = &mut *self.state();
        for batch in (0..before.len()).filter(|&batch| before[batch] == Fate::Committed) {
            assert!(found.contains_key(&batch), "batch {batch} was committed, and is lost");
        }
        for &batch in found.keys() {
            assert_ne!(fates[batch], Fate::Refused, "batch {batch} is there");
            fates[batch] = Fate::Committed;
        }
        tally.reads += 1;
        Ok(())
    }
}

/// Checks one snapshot, and gives its batches with their rows.
fn look(client: &mut Client) -> Result<BTreeMap<usize, i64>, postgres::Error> {
    let mut snapshot = client.transaction()?;
    let mut batches = |table| {
        let sql = format!(
            "SELECT batch, count(*), sum(amount)::bigint, min(tag), max(tag) FROM {table} GROUP BY 1"
        );
        let check = |row: postgres::Row| {
            let batch = row.get::<_, i64>(0) as usize;
            let (rows, tag) = (rows_of(batch), &*format!("batch {batch}"));
            let expected = (rows, rows * (rows + 1) / 2 * FACTOR, tag, tag);
            assert_eq!((row.get(1), row.get(2), row.get(3), row.get(4)), expected, "in {table}");
            (batch, rows)
        };
        Ok::<BTreeMap<_, _>, _>(snapshot.query(&sql, &[])?.into_iter().map(check).collect())
    };
    let (ledger, echo) = (batches("ledger")?, batches("echo")?);
    assert!(ledger.keys().filter(|&&batch| is_echoed(batch)).eq(echo.keys()));

    let sql = "SELECT count(*), sum(balance)::bigint,
        (SELECT count(*) FROM ledger JOIN accounts ON id = line + 1) FROM accounts";
    let row = snapshot.query_one(sql, &[])?;
    let expected = (ACCOUNTS, ACCOUNTS * (ACCOUNTS + 1) / 2 * FACTOR, ledger.values().sum::<i64>());
    assert_eq!((row.get(0), row.get(1), row.get(2)), expected);
    snapshot.commit().map(|()| ledger)
}
