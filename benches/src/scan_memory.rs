//! Whether a file ten times the size takes more memory to scan.

use std::{fmt, fs};

use anyhow::{Context, Result};

use crate::cache::Cache;
use crate::engines::{Engine, Setup, Shardlift};
use crate::suites::Scale;
use crate::suites::files::{csv, literal, summary};

const FORMATS: [&str; 4] = ["csv", "csv.zst", "jsonl", "parquet"];

/// For each format, the bytes of two files and the peak resident memory of a scan of each.
pub struct Figures(Vec<(&'static str, [(u64, u64); 2])>);

/// The larger file is `lineitem` at the given scale. Each scan has a process of its own.
pub fn measure(args: &Scale, setup: &Setup, cache: &Cache) -> Result<Figures> {
    let sources = [csv(args.scale / 10.0, cache)?, csv(args.scale, cache)?];
    fs::create_dir_all(cache.path("written"))?;
    let formats = FORMATS.into_iter().map(|format| {
        let file = cache.path(&format!("written/scanned.{format}"));
        let scan = |source| {
            let copy = format!("COPY (SELECT * FROM {}) TO {}", literal(source), literal(&file));
            Shardlift::open(setup)?.time(&copy)?;
            let peak = Shardlift::open(setup)?.time(&summary(&file))?.peak_resident_bytes;
            let size = file.metadata()?.len();
            fs::remove_file(&file)?;
            anyhow::Ok((size, peak.context("this system does not tell resident memory")?))
        };
        Ok((format, [scan(&sources[0])?, scan(&sources[1])?]))
    });
    formats.collect::<Result<_>>().map(Figures)
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(format, scans)| {
            let [small, large] = scans
                .map(|(file, peak)| format!("{} MB for a file of {} MB", peak >> 20, file >> 20));
            writeln!(f, "{format}: {small}, {large}")
        })
    }
}
