//! TPC-H on a configured cluster: on loopback, and across network namespaces.

pub mod lab;
pub mod members;

use std::fmt;
use std::time::Instant;

use anyhow::{Result, bail};
use postgres::{Client, SimpleQueryMessage};

use self::members::Members;
use crate::answer::{Answer, Column};
use crate::averages::geometric_mean;
use crate::engines::Setup;
use crate::suites::Scale;
use crate::suites::tpch::{self, Parameters};
use crate::workload::Query;

#[derive(clap::Args)]
pub struct Hosts {
    #[command(flatten)]
    pub tpch: Scale,
    /// The percentages of packets to drop, in one run each
    #[arg(long, value_name = "PERCENT,...", value_delimiter = ',', default_value = "0,2")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=20))]
    pub loss: Vec<u32>,
}

/// For each network its name, and in milliseconds the load and then the queries.
pub struct Figures {
    rows: Vec<String>,
    columns: Vec<(String, Vec<f64>)>,
}

impl Hosts {
    pub fn measure(&self, setup: &Setup, repeat: usize) -> Result<Figures> {
        let queries = tpch::queries(Parameters::Validation, self.tpch.scale);
        let (mut columns, mut expected) = (Vec::new(), Vec::new());
        for loss in [None].into_iter().chain(self.loss.iter().copied().map(Some)) {
            let nodes: Vec<_> = (1..=setup.nodes).map(|number| format!("w{number}")).collect();
            let nodes: Vec<_> = nodes.iter().map(String::as_str).collect();
            let mut members = Members::init(&setup.binary, &nodes, loss)?;
            members.options.push(format!("--threads={}", setup.threads));
            members.options.extend(setup.memory.iter().map(|size| format!("--memory={size}")));
            let mut client = members.start_all()?.connect()?;
            client.batch_execute("SET code_cache = off")?;

            let mut times =
                vec![time(&mut client, &format!("CALL load_tpch({})", self.tpch.scale), 1)?];
            for (position, query) in queries.iter().enumerate() {
                let answer = answer(&mut client, query)?;
                match expected.get(position).map(|it| answer.difference(it, &query.sql)) {
                    Some(Some(problem)) => {
                        bail!("{} differs from loopback's: {problem}", query.name)
                    }
                    Some(None) => {}
                    None => expected.push(answer),
                }
                times.push(time(&mut client, &query.sql, repeat)?);
            }
            columns
                .push((loss.map_or("loopback".to_owned(), |loss| format!("{loss}% loss")), times));
        }
        let rows = ["load".to_owned()].into_iter().chain(queries.into_iter().map(|it| it.name));
        Ok(Figures { rows: rows.collect(), columns })
    }
}

/// The best of so many runs.
fn time(client: &mut Client, sql: &str, repeat: usize) -> Result<f64> {
    (0..repeat).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        client.simple_query(sql)?;
        Ok(best.min(start.elapsed().as_secs_f64() * 1e3))
    })
}

fn answer(client: &mut Client, query: &Query) -> Result<Answer> {
    let described = client.prepare(&query.sql)?;
    let columns = described.columns().iter().map(|column| {
        let ty = column.type_().name().replace("float8", "double");
        Column { name: column.name().to_owned(), ty }
    });
    let rows = client.simple_query(&query.sql)?.into_iter().filter_map(|message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some((0..row.len()).map(|at| row.get(at).map(String::from)).collect())
    });
    Ok(Answer { columns: columns.collect(), rows: rows.collect() })
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:16}", "ms")?;
        self.columns.iter().try_for_each(|(name, _)| write!(f, "{name:>12}"))?;
        for (row, name) in self.rows.iter().enumerate() {
            write!(f, "\n{name:16}")?;
            self.columns.iter().try_for_each(|(_, times)| write!(f, "{:12.1}", times[row]))?;
        }
        write!(f, "\n{:16}", "geometric mean")?;
        self.columns.iter().try_for_each(|(_, times)| {
            write!(f, "{:12.1}", geometric_mean(times[1..].iter().copied()).unwrap_or_default())
        })
    }
}
