//! `COPY ... TO`. Several threads encode runs of a query's rows, and write them in their order.

use std::thread;

use arrow_array::RecordBatch;
use parking_lot::{Condvar, Mutex};
use shardlift_builtins::account::Claim;
use shardlift_builtins::memory::Memory;
use shardlift_storage::Export;

use crate::wait::Deadline;
use crate::{Done, Error, Result, Rows};

/// Each holds a run of rows and its encoding.
const MAX_ENCODERS: usize = 8;
/// A run ends at this size, however few its rows are, and sooner where memory is short.
const MAX_RUN_BYTES: usize = 64 << 20;
const LEAST_RUN_BYTES: usize = 256 << 10;
/// A run, its partitions and its encoding take about so many times its bytes.
const EXPANSION: usize = 3;
/// The encoders leave the rest of the memory to the query.
const MEMORY_SHARE: usize = 4;

struct Source {
    rows: Rows,
    runs: usize,
    count: usize,
}

struct Shared<'a> {
    export: &'a Export,
    memory: Memory,
    run_bytes: usize,
    source: Mutex<Source>,
    /// The number of the next run to write, or the first error.
    turn: Mutex<Result<usize>>,
    turned: Condvar,
}

/// Fails the export when a thread unwinds, so that the others do not wait for its turn.
struct Witness<'a>(&'a Shared<'a>);

pub(crate) fn run(export: Export, rows: Rows, memory: Memory, deadline: &Deadline) -> Result<Done> {
    let encoders = thread::available_parallelism().map_or(1, usize::from).min(MAX_ENCODERS);
    let affordable = memory.room() / (MEMORY_SHARE * EXPANSION * encoders);
    let run_bytes = affordable.clamp(LEAST_RUN_BYTES, MAX_RUN_BYTES);
    let source = Source { rows, runs: 0, count: 0 }.into();
    let shared = Shared {
        export: &export,
        memory,
        run_bytes,
        source,
        turn: Ok(0).into(),
        turned: Condvar::new(),
    };
    let encode = || {
        let witness = Witness(&shared);
        shared.encode().unwrap_or_else(|error| witness.0.fail(error));
    };
    thread::scope(|scope| {
        for _ in 1..encoders {
            // Fewer threads are only slower.
            _ = thread::Builder::new().spawn_scoped(scope, encode);
        }
        encode();
    });
    let Source { rows, count, .. } = shared.source.into_inner();
    shared.turn.into_inner()?;
    deadline.beside(|stop| export.finish(stop))?;
    Ok(Done::new(format!("COPY {count}"), rows.metrics()))
}

impl Shared<'_> {
    fn encode(&self) -> Result<()> {
        let mut claim = Claim::empty(&self.memory);
        while let Some((number, batches)) = self.next_run(&mut claim)? {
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

    fn next_run(&self, claim: &mut Claim) -> Result<Option<(usize, Vec<RecordBatch>)>> {
        let (mut source, mut batches, mut rows, mut bytes) = (self.source.lock(), Vec::new(), 0, 0);
        while rows < self.export.run_rows()
            && (rows == 0 || bytes < self.run_bytes)
            && let Some(batch) = source.rows.next().transpose()?
        {
            rows += batch.num_rows();
            bytes += batch.get_array_memory_size();
            claim.grow_to(EXPANSION * bytes)?;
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
