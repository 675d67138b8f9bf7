//! Loads, updates and compactions in real processes, with one fault at a seeded point. Afterwards
//! every acknowledged transaction must be there, and no other in part.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use tempfile::TempDir;

use super::{answer, open, run, segment_files};
use crate::support::{EXECUTABLE, rows};

const LOADED_ROWS: i64 = 1500;

const SET_UP: &str = "BEGIN;
    CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT, s TEXT);
    CREATE TABLE log (n INTEGER) DISTRIBUTED REPLICATED;
    CREATE TABLE digits AS SELECT * FROM (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)) v (d);
    CREATE TABLE numbers AS SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n
        FROM digits a, digits b, digits c, digits e WHERE e.d < 2;
    CREATE TABLE filler AS SELECT repeat('f', 50) || n AS s FROM numbers;
    COMMIT";

const SUMMARY: &str = "SELECT count(*), coalesce(sum(k), 0), coalesce(sum(k * v), 0),
    coalesce(sum(length(s)), 0), (SELECT coalesce(sum(n), 0) FROM log) FROM t";

#[derive(Clone, Copy, Debug)]
enum Step {
    SetUp,
    Load(i64),
    /// Enough of these are merged.
    Insert(i64),
    /// Moves a third of the rows to other keys, which leaves segments worth rewriting.
    Update(i64),
    Delete(i64),
}

/// What the database should hold.
#[derive(Clone, Default)]
struct Model {
    exists: bool,
    rows: BTreeMap<i64, i64>,
    log: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Committed,
    Failed,
    Unknown,
}

fn steps() -> Vec<Step> {
    let mut steps = vec![Step::SetUp, Step::Load(0)];
    steps.extend((1..8).map(Step::Insert));
    steps.extend([Step::Update(1), Step::Load(1), Step::Delete(1)]);
    steps.extend((8..15).map(Step::Insert));
    steps.extend([Step::Update(2), Step::Delete(2)]);
    steps
}

impl Step {
    fn sql(self) -> String {
        let insert = |first, count| {
            format!(
                "INSERT INTO t SELECT {first} + n, 1, lpad(n::text, 60) FROM numbers WHERE n < {count}"
            )
        };
        let logged = |sql, n| format!("BEGIN; {sql}; INSERT INTO log VALUES ({n}); COMMIT");
        match self {
            Self::SetUp => SET_UP.to_owned(),
            Self::Load(n) => insert(10_000 * (n + 1), LOADED_ROWS),
            Self::Insert(n) => logged(insert(10 * n, 10), n),
            Self::Update(n) => {
                logged(format!("UPDATE t SET k = k + {n}000000, v = v + 1 WHERE k % 3 = {n}"), 1000)
            }
            Self::Delete(n) => format!("DELETE FROM t WHERE k % 4 = {n}"),
        }
    }

    fn applied_to(self, mut model: Model) -> Model {
        let Model { exists, rows, log } = &mut model;
        match self {
            Self::SetUp => *exists = true,
            Self::Load(n) => rows.extend((0..LOADED_ROWS).map(|row| (10_000 * (n + 1) + row, 1))),
            Self::Insert(n) => {
                rows.extend((0..10).map(|row| (10 * n + row, 1)));
                *log += n;
            }
            Self::Update(n) => {
                let moved: Vec<_> = rows.extract_if(.., |k, _| k % 3 == n).collect();
                rows.extend(moved.into_iter().map(|(k, v)| (k + n * 1_000_000, v + 1)));
                *log += 1000;
            }
            Self::Delete(n) => rows.retain(|k, _| k % 4 != n),
        }
        model
    }
}

impl Model {
    fn summary(&self) -> Option<String> {
        let (count, keys) = (self.rows.len(), self.rows.keys().sum::<i64>());
        let products: i64 = self.rows.iter().map(|(k, v)| k * v).sum();
        self.exists.then(|| format!("{count} {keys} {products} {} {}", 60 * count, self.log))
    }
}

/// One run with one fault. `faulty_disk` knows its folders.
struct Trial {
    folder: TempDir,
    /// All that the database may hold, given what the client has been told.
    possible: Vec<Model>,
    history: Vec<String>,
}

impl Trial {
    fn new(plan: &str) -> Self {
        let (folder, possible) = (TempDir::new().unwrap(), vec![Model::default()]);
        let trial = Self { folder, possible, history: vec![plan.to_owned()] };
        ["synced", "listed"].iter().for_each(|it| fs::create_dir_all(trial.control(it)).unwrap());
        fs::write(trial.control("plan"), plan).unwrap();
        trial
    }

    fn control(&self, name: &str) -> PathBuf {
        self.folder.path().join("control").join(name)
    }

    fn database(&self) -> PathBuf {
        self.folder.path().join("database")
    }

    /// Runs statements in one process and its nodes. Gives the lines that it printed.
    fn session(&mut self, nodes: usize, sql: &str) -> Vec<Value> {
        fs::write(self.control("processes"), "").unwrap();
        let mut command = Command::new(EXECUTABLE);
        command.args(["run", "-", "--format=json", "--keep-going", "--threads=2", "--db"]);
        command.arg(self.database()).args((nodes > 1).then(|| format!("--nodes={nodes}")));
        command.env("SHARDLIFT_FAULT", self.folder.path().join("control"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // The process may be gone already.
        _ = child.stdin.take().unwrap().write_all(sql.as_bytes());
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let lines = lines.map_while(|line| serde_json::from_str(&line).ok()).collect();
        // The nodes share the standard error, so its end is theirs too.
        let mut errors = String::new();
        child.stderr.take().unwrap().read_to_string(&mut errors).unwrap();
        self.history.push(format!("{}\n{errors}", child.wait().unwrap()));
        self.check(!errors.contains("panicked") && !errors.contains("XX00"), "it has gone wrong");
        lines
    }

    fn run(&mut self, nodes: usize, steps: &[Step]) -> Vec<Fate> {
        let script: String = steps.iter().map(|step| step.sql() + ";\n").collect();
        let mut lines = self.session(nodes, &script).into_iter();
        let (mut fates, mut has_ended) = (Vec::new(), false);
        for step in steps {
            let fate = match lines.nth(step.sql().matches(';').count()) {
                None if std::mem::replace(&mut has_ended, true) => Fate::Failed,
                None => Fate::Unknown,
                Some(line) if line["error"]["code"] == "08007" => Fate::Unknown,
                Some(line) if line["status"].is_null() || line["status"] == "ROLLBACK" => {
                    Fate::Failed
                }
                Some(_) => Fate::Committed,
            };
            let after = self.possible.iter().map(|model| step.applied_to(model.clone())).collect();
            match fate {
                Fate::Committed => self.possible = after,
                Fate::Unknown => self.possible.extend::<Vec<_>>(after),
                Fate::Failed => {}
            }
            fates.push(fate);
        }
        self.history.push(format!("{fates:?}"));
        fates
    }

    fn check(&self, holds: bool, problem: &str) {
        assert!(holds, "{problem}\n{}", self.history.join("\n"));
    }

    /// In a new process, on the disk that is still full.
    fn read_and_drop(&mut self, nodes: usize) {
        let lines = self.session(nodes, &format!("{SUMMARY}; DROP TABLE filler; {SUMMARY};"));
        self.check(lines.len() == 3, "it does not open on a full disk");
        self.check(lines.iter().all(|line| line["error"].is_null()), "it fails on a full disk");
    }

    /// Leaves only what was synced. A removal takes effect at once, which is the worst case.
    fn cut_power(&self, path: &Path) {
        let name = path.file_name().unwrap();
        if !self.control("listed").join(name).exists() {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        } else if let Ok(entries) = fs::read_dir(path) {
            entries.for_each(|entry| self.cut_power(&entry.unwrap().path()));
        } else {
            fs::write(path, fs::read(self.control("synced").join(name)).unwrap_or_default())
                .unwrap();
        }
    }

    fn verify(&self, nodes: usize) {
        let database = open(&self.database(), nodes);
        self.check(database.is_ok(), &format!("it does not open: {:?}", database.as_ref().err()));
        let mut connection = database.unwrap().connect();
        let found = match rows(&mut connection, SUMMARY) {
            Ok(rows) => Some(rows[0].join(" ")),
            Err(error) if error.code().as_str() == "42P01" => None,
            Err(error) => Some(error.to_string()),
        };
        let expected: Vec<_> = self.possible.iter().map(Model::summary).collect();
        self.check(expected.contains(&found), &format!("{found:?} is none of {expected:?}"));

        run(
            &mut connection,
            "DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE t AS SELECT 1",
        );
        assert_eq!(answer(&mut connection, "SELECT * FROM t"), "1");
        drop(connection);
        self.check(segment_files(&self.database()).is_empty(), "files are left over");
    }
}

/// `clusters` share the steps in turn, so with several the rows are redistributed on the way.
fn run_all(trial: &mut Trial, clusters: &[usize]) -> Vec<Fate> {
    let steps = steps();
    let sessions = clusters.iter().zip(steps.chunks(steps.len().div_ceil(clusters.len())));
    sessions.flat_map(|(&nodes, steps)| trial.run(nodes, steps)).collect()
}

fn suffer(fault: &str, clusters: &[usize], seeds: u64) {
    let mut unharmed = Trial::new("none catalog 0 0");
    let fates = run_all(&mut unharmed, clusters);
    unharmed.check(fates.iter().all(|fate| *fate == Fate::Committed), "it fails without a fault");
    let (nodes, mut struck) = (clusters[clusters.len() - 1], 0);
    for seed in 0..seeds {
        let mut random = SmallRng::seed_from_u64(
            fault.bytes().fold(seed, |a, b| 31 * a % 1_000_003 + u64::from(b)),
        );
        let place = if seed % 2 == 0 { "catalog" } else { "segments" };
        // Compaction makes the number of operations vary.
        let operations = fs::metadata(unharmed.control(place)).unwrap().len() * 19 / 20;
        let (step, victim) = (random.random_range(0..operations), random.random_range(0..6_usize));
        let mut trial = Trial::new(&format!("{fault} {place} {step} {}", victim.saturating_sub(2)));
        let fates = run_all(&mut trial, clusters);
        struck += u64::from(trial.control("struck").exists());
        if fault == "short_write" {
            trial
                .check(fates.iter().all(|fate| *fate == Fate::Committed), "a short write fails it");
        } else if fault == "full_disk" && fates[0] == Fate::Committed {
            trial.read_and_drop(nodes);
        }
        if matches!(fault, "power_cut" | "failed_sync") || random.random_bool(0.3) {
            trial.cut_power(&trial.database());
        }
        trial.verify(nodes);
    }
    assert!(struck > seeds / 2, "only {struck} of {seeds} faults have struck");
}

macro_rules! fault_tests {
    ($seeds:expr) => {
        fault_tests!($seeds, kill, power_cut, failed_write, short_write, failed_sync, full_disk);

        #[test]
        fn kill_while_redistributing() {
            super::suffer("kill", &[2, 1, 3], $seeds);
        }
    };
    ($seeds:expr, $($fault:ident),+) => {$(
        mod $fault {
            #[test]
            fn one_node() {
                super::super::suffer(stringify!($fault), &[1], $seeds);
            }

            #[test]
            fn three_nodes() {
                super::super::suffer(stringify!($fault), &[3], $seeds);
            }
        }
    )+};
}

mod quick {
    fault_tests!(3);
}

#[cfg(feature = "long")]
mod long {
    fault_tests!(200);
}
