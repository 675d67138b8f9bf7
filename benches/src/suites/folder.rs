//! A user's own workload: a query in each `.sql` file, and a table in each `.parquet` file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shardlift_sql::{Lexeme, lexemes};

use crate::workload::{Distribution, Query, Table, Workload};

#[derive(clap::Args)]
#[group(id = "folder")]
pub struct Args {
    /// A folder with one query in each .sql file
    pub queries: PathBuf,
    /// A folder with one table in each .parquet file [default: QUERIES]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Distribute a table by columns. Other tables are distributed randomly
    #[arg(long, value_name = "TABLE=COLUMN,...")]
    pub distribute: Vec<String>,
    /// Keep a copy of these tables on every node
    #[arg(long, value_name = "TABLE,...", value_delimiter = ',')]
    pub replicate: Vec<String>,
}

pub fn workload(args: &Args) -> Result<Workload> {
    let data = args.data.as_ref().unwrap_or(&args.queries);
    let mut tables: Vec<_> = (files(data, "parquet")?.into_iter())
        .map(|(name, file)| Table::new(&name, file, Distribution::Random))
        .collect();
    let mut place = |name: &str, distribution| {
        let table = tables.iter_mut().find(|table| table.name == name);
        table.with_context(|| format!("there is no {name}.parquet in {data:?}"))?.distribution =
            distribution;
        anyhow::Ok(())
    };
    for choice in &args.distribute {
        let (name, columns) = choice.split_once('=').context("--distribute takes TABLE=COLUMN")?;
        place(name, Distribution::Hashed(columns.to_owned()))?;
    }
    for name in &args.replicate {
        place(name, Distribution::Replicated)?;
    }
    let queries = queries(&args.queries)?;
    Ok(Workload {
        name: format!("folder-{}", stem(&args.queries.canonicalize()?)),
        tables,
        queries,
    })
}

pub(super) fn queries(folder: &Path) -> Result<Vec<Query>> {
    let queries = files(folder, "sql")?.into_iter().map(|(name, file)| {
        Ok(Query::new(&name, read_query(&file).with_context(|| format!("could not use {file:?}"))?))
    });
    queries.collect()
}

/// The engines answer each statement with a line, so a file must hold exactly one.
fn read_query(file: &Path) -> Result<String> {
    let text = format!("{}\n;", fs::read_to_string(file)?.trim_start_matches('\u{feff}'));
    let end = shardlift_sql::split(&text).context("a quote or comment is not closed")?;
    let (query, rest) = (&text[..end - 1], text[end..].trim_end_matches(';'));
    ensure!(has_code(query), "it holds no statement");
    ensure!(!has_code(rest), "it holds more than one statement");
    Ok(query.trim().to_owned())
}

/// Whether the text has more than blanks and comments.
fn has_code(text: &str) -> bool {
    lexemes(text).any(|(lexeme, range)| lexeme != Lexeme::Comment && !text[range].trim().is_empty())
}

/// The stems and absolute paths of a folder's files with an extension, by name.
fn files(folder: &Path, extension: &str) -> Result<Vec<(String, PathBuf)>> {
    let entries = folder.canonicalize().and_then(fs::read_dir);
    let mut files = Vec::new();
    for entry in entries.with_context(|| format!("could not read the folder {folder:?}"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|found| found == extension) {
            files.push((stem(&path), path));
        }
    }
    ensure!(!files.is_empty(), "there is no .{extension} file in {folder:?}");
    files.sort();
    Ok(files)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
