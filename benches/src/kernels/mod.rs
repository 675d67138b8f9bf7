//! Embedded kernels beside libraries that call a loop for each operator, on one thread.

mod data;
mod expressions;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use serde_json::json;
use shardlift_kernel::Kernel;

use self::expressions::{EXPRESSIONS, Expression};
use crate::averages::{geometric_mean, median};
use crate::cache::Cache;
use crate::engines::{process, python_with};

const PYTHON_PEERS: &str = include_str!("../../peers/kernels.py");

/// A timed round takes so many consecutive batches, if there are that many. The processor would
/// learn the branches of a single small one.
const BATCHES: usize = 100;
const COMPILATIONS: usize = 21;

#[derive(clap::Args)]
pub struct Kernels {
    /// The rows of a batch; several counts make several runs
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1000,1000000")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub rows: Vec<u32>,
    /// Timed rounds, of which the best counts
    #[arg(long, value_name = "N", default_value = "7", value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
}

/// The time of a call by each engine, for each expression. Ours is the first.
pub struct Comparison {
    title: String,
    engines: &'static [&'static str],
    micros: Vec<Vec<f64>>,
}

pub struct Figures {
    pub comparisons: Vec<Comparison>,
    /// Each expression's median, from its text to its first result over one row.
    pub compile_micros: Vec<f64>,
}

impl Kernels {
    /// Also from Python, if it is given the folder that holds the package.
    pub fn measure(&self, package: Option<&Path>, cache: &Cache) -> Result<Figures> {
        let most = self.rows.iter().max().map_or(1, |&rows| rows as usize);
        let orders = data::orders(most)?;
        let mut inputs = Vec::new();
        for Expression { columns, .. } in &EXPRESSIONS {
            let positions = columns.iter().map(|name| orders.schema().index_of(name));
            inputs.push(orders.project(&positions.collect::<Result<Vec<_>, _>>()?)?);
        }
        let cases = || EXPRESSIONS.iter().zip(&inputs);
        let compile_micros =
            cases().map(|(it, input)| compile_time(it, input)).collect::<Result<_>>()?;
        let mut comparisons = Vec::new();
        for &rows in &self.rows {
            let micros = cases().map(|(it, input)| self.in_rust(it, input, rows as usize));
            let (title, micros) =
                (format!("From Rust, {rows} rows"), micros.collect::<Result<_>>()?);
            comparisons.push(Comparison { title, engines: &["shardlift", "arrow-rs"], micros });
        }
        if let Some(package) = package {
            comparisons.extend(self.in_python(&orders, package, cache)?);
        }
        Ok(Figures { comparisons, compile_micros })
    }

    fn in_rust(
        &self,
        expression: &Expression,
        input: &RecordBatch,
        rows: usize,
    ) -> Result<Vec<f64>> {
        let starts = (0..=input.num_rows() - rows).step_by(rows).take(BATCHES);
        let batches: Vec<_> = starts.map(|start| input.slice(start, rows)).collect();
        let (kernel, calls) =
            (Kernel::compile(expression.sql, &input.schema())?, (expression.calls)(rows));
        for batch in &batches {
            let (ours, theirs) =
                (kernel.run(batch)?.column(0).to_data(), calls(batch.columns())?.to_data());
            // The two give a decimal different precisions.
            let ours = ours.into_builder().data_type(theirs.data_type().clone()).build()?;
            ensure!(ours == theirs, "wrong answer to {}", expression.name);
        }
        let engines: [&dyn Fn(&RecordBatch); 2] =
            [&|batch| drop(black_box(kernel.run(batch))), &|batch| {
                drop(black_box(calls(batch.columns())))
            }];
        let mut best = vec![f64::INFINITY; engines.len()];
        for _ in 0..self.rounds {
            for (best, engine) in best.iter_mut().zip(engines) {
                let start = Instant::now();
                batches.iter().for_each(engine);
                *best = best.min(start.elapsed().as_secs_f64() * 1e6 / batches.len() as f64);
            }
        }
        Ok(best)
    }

    fn in_python(
        &self,
        orders: &RecordBatch,
        package: &Path,
        cache: &Cache,
    ) -> Result<Vec<Comparison>> {
        let python = python_with("kernels", &["polars", "pyarrow"], cache)?;
        let file = cache.path("kernel-input.parquet");
        let mut writer = ArrowWriter::try_new(File::create(&file)?, orders.schema(), None)?;
        writer.write(orders)?;
        writer.close()?;
        let expressions: BTreeMap<_, _> =
            EXPRESSIONS.iter().map(|it| (it.name, (it.sql, it.columns))).collect();
        let compare = |rows| {
            let setup = json!({
                "package": package, "file": file, "expressions": expressions,
                "rows": rows, "batches": BATCHES, "rounds": self.rounds,
            });
            let mut command = Command::new(&python);
            command.env("POLARS_MAX_THREADS", "1").args([
                "-I",
                "-c",
                PYTHON_PEERS,
                &setup.to_string(),
            ]);
            let mut micros: BTreeMap<String, Vec<f64>> =
                serde_json::from_str(&process::output(&mut command)?)?;
            Ok(Comparison {
                title: format!("From Python, {rows} rows"),
                engines: &["shardlift", "pyarrow", "polars"],
                micros: EXPRESSIONS.iter().filter_map(|it| micros.remove(it.name)).collect(),
            })
        };
        self.rows.iter().map(compare).collect()
    }
}

/// The first call is included, since a batch with NULLs has code of its own.
fn compile_time(expression: &Expression, input: &RecordBatch) -> Result<f64> {
    let first_null = |row: &usize| input.columns().iter().any(|column| column.is_null(*row));
    let row = input.slice((0..input.num_rows()).find(first_null).unwrap_or(0), 1);
    let time = |_| {
        let start = Instant::now();
        let kernel = Kernel::compile(expression.sql, row.schema_ref())?;
        kernel.run(&row)?;
        Ok(start.elapsed().as_secs_f64() * 1e6)
    };
    Ok(median(&mut (0..COMPILATIONS).map(time).collect::<Result<Vec<_>>>()?))
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<26}", self.title)?;
        self.engines.iter().try_for_each(|name| write!(f, "{:>14}", format!("{name} us")))?;
        self.engines[1..].iter().try_for_each(|name| write!(f, "{:>14}", format!("vs {name}")))?;
        let mean = |engine: usize| {
            geometric_mean(self.micros.iter().map(|it| it[engine])).unwrap_or_default()
        };
        let means = Vec::from_iter((0..self.engines.len()).map(mean));
        let lines = EXPRESSIONS.iter().map(|it| it.name).zip(&self.micros);
        for (name, micros) in lines.chain([("geometric mean", &means)]) {
            write!(f, "\n{name:<26}")?;
            micros.iter().try_for_each(|time| write!(f, "{time:>14.2}"))?;
            micros[1..].iter().try_for_each(|time| write!(f, "{:>13.2}x", time / micros[0]))?;
        }
        Ok(())
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.comparisons.iter().try_for_each(|comparison| writeln!(f, "{comparison}\n"))?;
        let mut times = self.compile_micros.clone();
        let (median, longest) = (median(&mut times) / 1e3, times[times.len() - 1] / 1e3);
        write!(
            f,
            "Compiling took {median:.3} ms for the median expression, and at most {longest:.3} ms."
        )
    }
}
