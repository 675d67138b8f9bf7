//! Runs a workload: checks each answer, then times the engines in turn.

use anyhow::{Context, Result, bail};

use crate::cache::Cache;
use crate::engines::{self, Engine, Setup};
use crate::report::text::Table;
use crate::report::{Measurement, Run, Timing};
use crate::say;
use crate::workload::{Query, Workload};

/// Prints each query's line as it is measured.
pub fn measure(workload: &Workload, setup: &Setup, repeat: usize, cache: &Cache) -> Result<Run> {
    let mut engines = engines::start(workload, setup, cache)?;
    let facts: Vec<_> = engines.iter().map(|engine| engine.facts().clone()).collect();
    let table = Table::new(&facts, workload.queries.iter().map(|query| query.name.as_str()));
    say(table.heading())?;
    let queries = workload.queries.iter().map(|query| {
        let measurement = measure_query(query, &mut engines, repeat);
        say(table.line(&measurement)).map(|()| measurement)
    });
    let queries = queries.collect::<Result<_, _>>()?;
    let engines = engines.iter().map(|engine| engine.facts().clone()).collect();
    Ok(Run { threads: setup.threads, engines, queries })
}

/// An engine that fails or answers wrongly gets a problem and no time.
fn measure_query(query: &Query, engines: &mut [Box<dyn Engine>], repeat: usize) -> Measurement {
    let mut measurement = Measurement { name: query.name.clone(), ..Measurement::default() };
    let checked = check(query, engines).map(|references| measurement.checked_against = references);
    let mut outcomes: Vec<Result<Vec<Timing>>> = vec![checked.map(|()| Vec::new())];
    outcomes.resize_with(engines.len(), || Ok(Vec::new()));
    // Taking turns spreads a busy moment of the machine over all of them.
    for _ in 0..=repeat {
        for (engine, outcome) in engines.iter_mut().zip(&mut outcomes) {
            let Ok(timings) = outcome else { continue };
            match engine.time(&query.sql) {
                Ok(timing) => timings.push(timing),
                Err(error) => *outcome = Err(error),
            }
        }
    }
    for (engine, outcome) in engines.iter().zip(outcomes) {
        let name = engine.facts().name.clone();
        match outcome {
            Ok(timings) => {
                // The first round only warms the engines.
                let timed = timings.into_iter().skip(1);
                let best = timed.min_by(|a, b| a.time_ms.total_cmp(&b.time_ms));
                measurement.timings.extend(best.map(|best| (name, best)));
            }
            Err(error) => drop(measurement.problems.insert(name, format!("{error:#}"))),
        }
    }
    measurement
}

/// Names what shardlift's answer was found to agree with.
fn check(query: &Query, engines: &mut [Box<dyn Engine>]) -> Result<Vec<String>> {
    let (shardlift, peers) = engines.split_first_mut().context("no engine")?;
    let fetch = |engine: &mut Box<dyn Engine>| match &query.check {
        Some(check) => engine.time(&query.sql).and_then(|_| engine.fetch(check)),
        None => engine.fetch(&query.sql),
    };
    let answer = fetch(shardlift)?;
    let mut verdicts = Vec::new();
    verdicts.extend(query.published.map(|table| ("published".into(), table.difference(&answer))));
    for peer in peers.iter_mut().filter(|peer| peer.is_reference()) {
        // A reference that cannot run the query says so when it is timed.
        if let Ok(expected) = fetch(peer) {
            verdicts.push((peer.facts().name.clone(), answer.difference(&expected, &query.sql)));
        }
    }
    let agreed = verdicts.into_iter().map(|(reference, difference)| match difference {
        Some(difference) => bail!("wrong answer ({reference}): {difference}"),
        None => Ok(reference),
    });
    agreed.collect()
}
