//! `COPY ... TO`. Several threads encode runs of a query's rows, and write them in their order.

use std::thread;

use arrow_array::RecordBatch;
use parking_lot::{Condvar, Mutex};
use shardlift_storage::Export;

use crate::{Done, Error, Result, Rows};

/// Each holds a run of rows and its encoding.
const MAX_ENCODERS: usize = 8;

struct Source {
    rows: Rows,
    runs: usize,
    count: usize,
}

struct Shared<'a> {
    export: &'a Export,
    source: Mutex<Source>,
    /// The number of the next run to write, or the first error.
    turn: Mutex<Result<usize>>,
    turned: Condvar,
}

/// Fails the export when a thread unwinds, so that the others do not wait for its turn.
struct Witness<'a>(&'a Shared<'a>);

pub(crate) fn run(export: Export, rows: Rows) -> Result<Done> {
    let source = Source { rows, runs: 0, count: 0 }.into();
    let shared = Shared { export: &export, source, turn: Ok(0).into(), turned: Condvar::new() };
    let encode = || {
        let witness = Witness(&shared);
        shared.encode().unwrap_or_else(|error| witness.0.fail(error));
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(MAX_ENCODERS) {
            // Fewer threads are only slower.
            _ = thread::Builder::new().spawn_scoped(scope, encode);
        }
        encode();
    });
    let Source { rows, count, .. } = shared.source.into_inner();
    shared.turn.into_inner()?;
    export.finish()?;
    Ok(Done { tag: format!("COPY {count}"), notices: Vec::new(), metrics: rows.metrics() })
}

impl Shared<'_> {
    fn encode(&self) -> Result<()> {
        while let Some((number, batches)) = self.next_run()? {
            let encoded = self.export.encode(&batches)?;
            let mut turn = self.turn.lock();
            while turn.clone()? != number {
                self.turned.wait(&mut turn);
            }
            self.export.append(encoded)?;
            *turn = Ok(number + 1);
            self.turned.notify_all();
        }
        Ok(())
    }

    fn next_run(&self) -> Result<Option<(usize, Vec<RecordBatch>)>> {
        let (mut source, mut batches, mut rows, mut bytes) = (self.source.lock(), Vec::new(), 0, 0);
        while !self.export.is_enough(rows, bytes)
            && let Some(batch) = source.rows.next().transpose()?
        {
            rows += batch.num_rows();
            bytes += batch.get_array_memory_size();
            batches.push(batch);
        }
        source.count += rows;
        source.runs += 1;
        Ok((rows > 0).then(|| (source.runs - 1, batches)))
    }

    fn fail(&self, error: Error) {
        let mut turn = self.turn.lock();
        *turn = turn.clone().and(Err(error));
        self.turned.notify_all();
    }
}

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.fail(Error::internal("a file's encoder failed"));
        }
    }
}
