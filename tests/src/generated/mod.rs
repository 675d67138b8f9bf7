//! Differential tests: seeded random tables and queries, answered in two ways.
//!
//! Each seed has its own tables, settings and queries. `SEEDS=40..45` picks the seeds. A query
//! whose answers differ is shrunk before it is reported.

pub mod dice;
mod expression;
#[cfg(feature = "long")]
mod postgres;
mod query;
mod schema;
mod templates;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use dice::Dice;
use query::{Query, Writer};
use schema::{Schema, Table};
use shardlift::Connection;

use crate::support;

const QUERIES_PER_SEED: u64 = 100;
const SEEDS_PER_REPORT: u64 = 10;
const MOST_FINDINGS: usize = 8;

/// The rows, or an error that starts with its SQLSTATE.
type Outcome = Result<Vec<Vec<String>>, String>;

trait Engine {
    /// `placement` follows `sql` on an engine that has placements.
    fn run(&mut self, sql: &str, placement: &str) -> Outcome;
}

impl Engine for Connection {
    fn run(&mut self, sql: &str, placement: &str) -> Outcome {
        let rows = self.execute(&[sql, placement].concat()).and_then(|response| match response {
            shardlift::Response::Rows(rows) => support::cells(rows),
            shardlift::Response::Done(_) => Ok(Vec::new()),
        });
        let spell = |row: Vec<Option<String>>| {
            row.into_iter().map(|cell| cell.unwrap_or("NULL".into())).collect()
        };
        let rows = rows.map_err(|error| format!("{} {error}", error.code()))?;
        Ok(rows.into_iter().map(spell).collect())
    }
}

fn connect(nodes: usize, optimizer: &str) -> Connection {
    let mut connection = support::open(nodes).connect();
    connection.execute("SET statement_timeout = '60s'").unwrap();
    connection.execute(&format!("SET optimizer = {optimizer}")).unwrap();
    connection
}

fn vary_settings(connection: &mut Connection, dice: &mut Dice) -> String {
    let choices: [(&str, &[&str]); 6] = [
        ("join_distribution", &["auto", "auto", "broadcast", "redistribute"]),
        ("aggregate_phases", &["auto", "auto", "one", "two", "gather"]),
        ("schedule", &["all_at_once", "all_at_once", "phased"]),
        ("assume_many_rows", &["off", "on"]),
        ("batch_rows", &["2048", "2048", "7"]),
        ("forced_spills", &["0", "0", "0", "0", "1", "2"]),
    ];
    let statements = choices.map(|(name, values)| format!("SET {name} = '{}';", dice.pick(values)));
    statements.iter().for_each(|sql| _ = connection.execute(sql).unwrap());
    statements.join(" ")
}

/// A decimal expression has one scale for all rows, and either zero may stand for a group.
fn canonical(cell: &mut String) {
    if cell.contains('.') && cell.parse::<f64>().is_ok() {
        *cell = cell.trim_end_matches('0').trim_end_matches('.').into();
    }
    if cell == "-0" {
        *cell = "0".into();
    }
}

fn answer(engine: &mut dyn Engine, query: &Query) -> Outcome {
    let mut rows = engine.run(&query.sql, "")?;
    rows.iter_mut().flatten().for_each(canonical);
    if !query.is_ordered {
        rows.sort();
    }
    Ok(rows)
}

enum Verdict {
    Same {
        has_rows: bool,
    },
    /// An engine does not support the query, or the reference takes too long.
    Refused(String),
    /// What kind of difference it is, and its details.
    Different(String, String),
}

fn judge(reference: &mut dyn Engine, tested: &mut dyn Engine, query: &Query) -> Verdict {
    let expected = match answer(reference, query) {
        Err(error) if error.starts_with("0A000") || error.starts_with("57014") => {
            return Verdict::Refused(format!("by the reference: {error}"));
        }
        expected => expected,
    };
    match (expected, answer(tested, query)) {
        (_, Err(error)) if error.starts_with("0A000") => Verdict::Refused(error),
        (Ok(expected), Ok(actual)) if expected == actual => {
            Verdict::Same { has_rows: !actual.is_empty() }
        }
        (Ok(expected), Ok(actual)) => {
            let at = expected.iter().zip(&actual).take_while(|(a, b)| a == b).count();
            let (wanted, got) = (expected.get(at), actual.get(at));
            let details = format!(
                "{} rows for {}; row {at} is {got:?} for {wanted:?}",
                actual.len(),
                expected.len()
            );
            Verdict::Different("wrong rows".into(), details)
        }
        (Err(error), _) => {
            Verdict::Different(format!("the reference fails with {}", &error[..5]), error)
        }
        (_, Err(error)) => Verdict::Different(format!("fails with {}", &error[..5]), error),
    }
}

/// Zeroes each choice without which the same kind of difference remains.
fn shrink(
    tables: &[Table],
    seed: u64,
    kind: &str,
    mut details: String,
    judge: &mut dyn FnMut(&Query) -> Verdict,
) -> String {
    let write = |zeroed: &HashSet<u64>| {
        let mut writer = Writer::new(tables, Dice::new(seed, zeroed.clone()));
        (writer.statement(), writer.dice.thrown)
    };
    let (mut zeroed, mut tried) = (HashSet::new(), HashSet::new());
    let (mut query, mut thrown) = write(&zeroed);
    while let Some(&throw) = thrown.iter().find(|&&throw| tried.insert(throw)) {
        zeroed.insert(throw);
        let (simpler, its_throws) = write(&zeroed);
        if simpler.sql.len() < query.sql.len()
            && let Verdict::Different(its_kind, its_details) = judge(&simpler)
            && its_kind == kind
        {
            (query, thrown, details) = (simpler, its_throws, its_details);
        } else {
            zeroed.remove(&throw);
        }
    }
    format!("{kind}: {details}\n{};", query.sql)
}

/// Even seeds test one node, and odd ones three.
fn compare(reference: &mut dyn Engine, seeds: Range<u64>) {
    let (mut connections, mut findings) = ([connect(1, "on"), connect(3, "on")], 0);
    let (mut same, mut with_rows, mut refused) = (0, 0, BTreeMap::<_, u64>::new());
    for seed in support::chosen_seeds(seeds) {
        let (tested, mut dice) =
            (&mut connections[seed as usize % 2], Dice::new(seed, HashSet::new()));
        let (schema, settings) = (Schema::new(&mut dice), vary_settings(tested, &mut dice));
        for engine in [&mut *reference, tested] {
            for table in &schema.tables {
                engine.run(&format!("DROP TABLE IF EXISTS {}", table.name), "").unwrap();
            }
            schema
                .statements
                .iter()
                .for_each(|(sql, placement)| _ = engine.run(sql, placement).unwrap());
        }
        let findings_before = findings;
        for _ in 0..QUERIES_PER_SEED {
            let query_seed = dice.next();
            let query =
                Writer::new(&schema.tables, Dice::new(query_seed, HashSet::new())).statement();
            match judge(reference, tested, &query) {
                Verdict::Same { has_rows } => {
                    (same, with_rows) = (same + 1, with_rows + u64::from(has_rows))
                }
                Verdict::Refused(reason) => *refused.entry(reason).or_default() += 1,
                Verdict::Different(kind, details) => {
                    let mut again = |query: &Query| judge(reference, tested, query);
                    eprintln!(
                        "seed {seed}, {}\n",
                        shrink(&schema.tables, query_seed, &kind, details, &mut again)
                    );
                    findings += 1;
                }
            }
        }
        if findings > findings_before {
            let script =
                schema.statements.iter().map(|(sql, placement)| format!("{sql}{placement};\n"));
            let path = format!("{}/seed-{seed}.sql", env!("CARGO_TARGET_TMPDIR"));
            std::fs::write(&path, script.chain([settings]).collect::<String>()).unwrap();
            eprintln!("The tables and settings of seed {seed} are in {path}\n");
        }
        if seed % SEEDS_PER_REPORT == SEEDS_PER_REPORT - 1 {
            let refused: u64 = refused.values().sum();
            eprintln!("Up to seed {seed}: {same} agreed, {refused} refused, {findings} differed");
        }
        if findings >= MOST_FINDINGS {
            break;
        }
    }
    eprintln!("{same} queries agreed, {with_rows} of them on some rows; refused: {refused:#?}");
    assert_eq!(findings, 0, "answers differ");
    assert!(
        with_rows > same / 2 && refused.values().sum::<u64>() < same / 10,
        "too few queries show anything"
    );
}

#[test]
fn optimized_plans_agree_with_plain_ones() {
    compare(&mut connect(1, "off"), 0..4);
}

#[cfg(feature = "long")]
mod long {
    #[test]
    fn answers_agree_with_postgresql() {
        super::compare(&mut super::postgres::Postgres::start(), 0..1050);
    }
}
