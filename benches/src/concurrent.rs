//! Many clients at once: their throughput, and what a point query and a cancel take among them.
//!
//! The command line has one session, so the clients are threads on the library.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};
use shardlift::{Connection, Database, Options, SqlState};

use crate::engines::{Resident, Setup};
use crate::suites::Scale;
use crate::suites::tpch::{self, Parameters};

/// Between two point queries, so that each finds the workers busy with something else.
const PAUSE: Duration = Duration::from_millis(2);

/// Builds a join table, and then probes it for hours.
const ENDLESS: &str = "SELECT sum(a.l_quantity * b.l_tax) FROM lineitem a JOIN lineitem b
    ON a.l_linenumber = b.l_linenumber";

#[derive(clap::Args)]
pub struct Concurrent {
    #[command(flatten)]
    pub tpch: Scale,
    /// How many run TPC-H's queries at once
    #[arg(long, value_name = "N", default_value = "32")]
    pub clients: NonZeroUsize,
    /// How many point queries are timed
    #[arg(long, value_name = "N", default_value = "1000")]
    pub points: NonZeroUsize,
    /// How many cancels are timed. The query must not end first, as it does below scale 0.1
    #[arg(long, value_name = "N", default_value = "10")]
    pub cancels: u32,
}

pub struct Figures {
    clients: usize,
    /// Queries per second of one client, and of all together.
    pub throughput: [f64; 2],
    /// The milliseconds of each point query in rising order, alone and beside the clients.
    pub points: [Vec<f64>; 2],
    /// The most milliseconds from a cancel until no worker of any node ran.
    pub cancel: Option<f64>,
}

/// A loaded database, and each query with its number of rows.
struct Load<'a> {
    database: Database,
    setup: &'a Setup,
    queries: Vec<(String, usize)>,
}

fn count_rows(connection: &mut Connection, sql: &str) -> shardlift::Result<usize> {
    connection.query(sql)?.map(|batch| Ok(batch?.num_rows())).sum()
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

impl Concurrent {
    pub fn measure(&self, setup: &Setup) -> Result<Figures> {
        let (load, clients) = (Load::new(setup, self.tpch.scale)?, self.clients.get());
        // One client does half of the same work before and half after, in case the machine drifts.
        let half = clients.div_ceil(2);
        let seconds = [load.time(1, half)?, load.time(clients, 1)?, load.time(1, half)?];
        let throughput = [(2 * half, seconds[0] + seconds[2]), (clients, seconds[1])]
            .map(|(rounds, seconds)| (rounds * load.queries.len()) as f64 / seconds);

        let points = || load.points(self.points.get(), self.tpch.scale);
        let points = [points()?, load.beside(clients, points)?];
        let cancels = (1..=self.cancels).map(|turn| load.cancel(Duration::from_millis(30) * turn));
        let cancel = cancels.collect::<Result<Vec<_>>>()?.into_iter().reduce(f64::max);
        Ok(Figures { clients, throughput, points, cancel })
    }
}

impl<'a> Load<'a> {
    fn new(setup: &'a Setup, scale: f64) -> Result<Self> {
        let options = Options {
            nodes: (setup.nodes > 1).then_some(setup.nodes),
            threads: Some(setup.threads),
            memory: setup.memory.as_deref().map(shardlift::parse_size).transpose()?,
            node_executable: Some(setup.binary.clone()),
            ..Options::default()
        };
        setup.clear_database()?;
        let database = match &setup.database {
            Some(folder) => Database::open_with(folder, &options)?,
            None => Database::temporary(&options)?,
        };
        let mut load = Self { database, setup, queries: Vec::new() };
        let mut connection = load.connect()?;
        connection.execute(&format!("CALL load_tpch({scale})"))?;
        for query in tpch::queries(Parameters::Validation, scale) {
            let rows = count_rows(&mut connection, &query.sql)?;
            load.queries.push((query.sql, rows));
        }
        Ok(load)
    }

    fn connect(&self) -> Result<Connection> {
        let mut connection = self.database.connect();
        for statement in self.setup.statements()? {
            connection.execute(&statement)?;
        }
        Ok(connection)
    }

    /// Runs the queries in a ring from the `first`, while `goes_on` with how many it has run.
    fn client(&self, first: usize, goes_on: impl Fn(usize) -> bool) -> Result<()> {
        let (mut connection, ring) = (self.connect()?, self.queries.iter().cycle().skip(first));
        for (_, (sql, rows)) in ring.enumerate().take_while(|(done, _)| goes_on(*done)) {
            ensure!(count_rows(&mut connection, sql)? == *rows, "the answer changed: {sql}");
        }
        Ok(())
    }

    fn together(&self, clients: usize, goes_on: impl Fn(usize) -> bool + Sync) -> Result<()> {
        let goes_on = &goes_on;
        thread::scope(|scope| {
            let threads =
                (0..clients).map(|first| scope.spawn(move || self.client(first, goes_on)));
            Vec::from_iter(threads).into_iter().try_for_each(joined)
        })
    }

    /// The seconds in which each client runs all queries so many times.
    fn time(&self, clients: usize, rounds: usize) -> Result<f64> {
        let start = Instant::now();
        self.together(clients, |done| done < rounds * self.queries.len())?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn beside<T>(&self, clients: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let others = scope.spawn(|| self.together(clients, |_| !is_over.load(Relaxed)));
            let outcome = work();
            is_over.store(true, Relaxed);
            joined(others).and(outcome)
        })
    }

    fn points(&self, count: usize, scale: f64) -> Result<Vec<f64>> {
        let (mut connection, customers) = (self.connect()?, (150_000.0 * scale) as usize);
        let point = |number: usize| {
            thread::sleep(PAUSE);
            let key = 1 + number * 7919 % customers;
            let sql = format!("SELECT c_name, c_acctbal FROM customer WHERE c_custkey = {key}");
            let start = Instant::now();
            ensure!(count_rows(&mut connection, &sql)? == 1, "customer {key} is missing");
            Ok(milliseconds(start))
        };
        let mut times = (0..count).map(point).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        Ok(times)
    }

    /// Cancels a query `after` some time, and times how long its workers go on.
    fn cancel(&self, after: Duration) -> Result<f64> {
        let (mut connection, processes) =
            (self.connect()?, Resident::of_family(std::process::id()));
        let (handle, rows) = (connection.handle(), connection.query(ENDLESS)?);
        let reader = thread::spawn(move || rows.filter_map(Result::err).last());
        thread::sleep(after);
        let start = Instant::now();
        handle.cancel();
        let error = reader.join().ok().context("a client panicked")?;
        ensure!(error.is_some_and(|it| it.code() == SqlState::CANCELED), "it was not cancelled");
        while processes.has_running_thread("worker") {
            ensure!(start.elapsed().as_secs() < 60, "workers still run a minute after a cancel");
            thread::sleep(Duration::from_micros(500));
        }
        Ok(milliseconds(start))
    }
}

fn joined(thread: thread::ScopedJoinHandle<Result<()>>) -> Result<()> {
    thread.join().ok().context("a client panicked")?
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { clients, throughput: [one, all], points, cancel } = self;
        let share = 100.0 * all / one;
        writeln!(
            f,
            "One client ran {one:.1} queries a second, and {clients} ran {all:.1}: {share:.0}%."
        )?;
        for (times, company) in points.iter().zip(["alone", "beside them"]) {
            let [median, p99, most] =
                [50, 99, 100].map(|p| times[(times.len() * p).div_ceil(100) - 1]);
            writeln!(
                f,
                "A point query {company} took {median:.2} ms; p99 {p99:.2} ms, at most {most:.2} ms."
            )?;
        }
        let stopped =
            |ms| write!(f, "After each cancel, all workers had stopped within {ms:.1} ms.");
        cancel.map_or(Ok(()), stopped)
    }
}
