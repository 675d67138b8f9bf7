//! Damages good input at random. Whatever comes of it must be an answer or an error for the user:
//! no `XX000`, no panic and no crash.

mod files;
mod fragments;
mod parcels;
mod protocol;
mod segments;
mod statements;

use std::ops::Range;

use shardlift::{Connection, Options, Result, SqlState};

use crate::generated::dice::Dice;
use crate::support;

/// Each fuzzer with its number of seeds in a quick test, and in a long one.
macro_rules! fuzzers {
    ($($name:ident: $fuzzer:path, $quick:literal, $long:literal;)*) => {
        $(#[test]
        fn $name() {
            Findings::of($fuzzer, 0..$quick);
        })*

        #[cfg(feature = "long")]
        mod long {
            use super::*;

            $(#[test]
            fn $name() {
                Findings::of($fuzzer, $quick..$long);
            })*
        }
    };
}

fuzzers! {
    damaged_segments: segments::damaged, 30, 2000;
    damaged_parquet: files::parquet, 300, 50_000;
    damaged_arrow: files::arrow, 100, 10_000;
    damaged_text: files::text, 200, 30_000;
    csv_cut_into_chunks: files::chunked_csv, 2, 200;
    damaged_fragments: fragments::damaged, 2000, 200_000;
    damaged_parcels: parcels::damaged, 3000, 1_000_000;
    damaged_client_messages: protocol::damaged, 60, 10_000;
    damaged_statements: statements::of_the_suite, 4, 1500;
    damaged_distribution_clauses: statements::distribution, 300, 30_000;
}

struct Findings {
    seeds: Range<u64>,
    seed: u64,
    found: Vec<String>,
    /// How many inputs were accepted, and how many refused.
    counts: [usize; 2],
}

impl Findings {
    fn of(fuzzer: fn(&mut Self), seeds: Range<u64>) {
        let seeds = crate::support::chosen_seeds(seeds);
        let mut this = Self { seeds, seed: 0, found: Vec::new(), counts: [0; 2] };
        fuzzer(&mut this);
        println!("{} inputs were accepted, and {} refused", this.counts[0], this.counts[1]);
        assert!(this.found.is_empty(), "{}", this.found.join("\n"));
        assert_ne!(this.counts, [0; 2]);
    }

    /// The dice of the next seed.
    fn next(&mut self) -> Option<Dice> {
        self.seed = self.seeds.next()?;
        Some(Dice::new(self.seed, Default::default()))
    }

    fn add(&mut self, finding: impl std::fmt::Display) {
        self.found.push(format!("SEEDS={}..{}: {finding}", self.seed, self.seed + 1));
    }

    fn judge<T>(&mut self, input: &str, outcome: &Result<T>) {
        self.counts[usize::from(outcome.is_err())] += 1;
        if let Some(bug) = outcome.as_ref().err().filter(|it| it.code() == SqlState::INTERNAL) {
            self.add(format_args!("{bug} ({}) from {input}", bug.detail().unwrap_or("")));
        }
    }
}

/// Damage may ask for any amount of work, and name any file.
fn confined(folders: Vec<String>) -> Options {
    let (memory, spill_limit) = (Some(256 << 20), Some(64 << 20));
    Options { memory, spill_limit, allow_files: Some(folders), ..support::options(1) }
}

/// Reads a statement's first rows as text.
fn try_statement(connection: &mut Connection, sql: &str) -> Result<()> {
    let rows = connection.query(sql)?;
    let (columns, mut text) = (rows.columns().to_vec(), String::new());
    for batch in rows.take(20) {
        for (column, array) in columns.iter().zip(batch?.columns()) {
            (0..array.len().min(100)).for_each(|row| _ = column.write_text(array, row, &mut text));
            text.clear();
        }
    }
    Ok(())
}

/// Changes a few bytes, mostly in place, so that what follows them is still reached.
fn damage(good: &[u8], dice: &mut Dice) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for _ in 0..=dice.pick(&[0, 0, 0, 1, 1, 3]) {
        let Some(last) = bytes.len().checked_sub(1) else { break };
        // Formats describe themselves at their ends.
        let near = dice.below(bytes.len().min(600));
        let anywhere = dice.below(bytes.len());
        let at = dice.pick(&[anywhere, anywhere, near, last - near]);
        let run = at..bytes.len().min(at + 1 + dice.below(8));
        match dice.below(16) {
            0..=3 => bytes[at] ^= 1 << dice.below(8),
            4..=6 => bytes[at] = bytes[at].wrapping_add(dice.pick(&[1, 2, 254, 255])),
            7..=8 => bytes[at] = dice.pick(&[0, 1, 2, 3, 0x7f, 0x80, 0xfb, 0xfd, 0xff]),
            9..=11 => bytes[at] = bytes[dice.below(bytes.len())],
            12 => bytes[run].fill(dice.pick(&[0, 0xff])),
            13 => _ = bytes.drain(run),
            14 => _ = bytes.splice(at..at, bytes[run].to_vec()),
            _ => bytes.truncate(at),
        }
    }
    bytes
}
