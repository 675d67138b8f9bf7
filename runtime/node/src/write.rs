//! Puts a fragment's rows into a table. Files are written on threads of their own, so that workers
//! go on coding while the disk is busy.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use futures_util::future::BoxFuture;
use shardlift_builtins::account::{Account, Claim, LEAST_SPILLED};
use shardlift_builtins::memory::Memory;
use shardlift_plan::{Error, Result};
use shardlift_storage::{TableWriter, Unsaved, Write, Written};

use crate::exchange::width;
use crate::execute::{BatchWriter, Demand};
use crate::pool::{Pool, Task};

/// Enough to keep a disk busy while some of them wait for a sync.
const DISK_THREADS: usize = 6;

/// How many of one driver's segments may wait for the disk. This bounds a load's memory.
const UNSAVED: usize = 3;

/// Threads that may block, started when first needed.
#[derive(Clone, Default)]
pub(crate) struct Disk(Arc<OnceLock<Result<Pool>>>);

pub(crate) struct Writer {
    rows: TableWriter,
    memory: Memory,
    /// Of the buffers of pending rows, which serve one segment after another.
    buffers: Claim,
    disk: Disk,
    saving: VecDeque<Task<()>>,
}

impl Disk {
    fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Task<T>> {
        let pool = self.0.get_or_init(|| Pool::new(DISK_THREADS).map_err(Error::internal));
        Ok(pool.as_ref().map_err(Error::clone)?.spawn(async { work() }))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.spawn(work)?.await
    }

    /// For what nobody waits for, such as dropping mappings or a write with its files.
    pub fn detach(&self, work: impl FnOnce() + Send + 'static) {
        let task = self.spawn(|| {
            work();
            Ok(())
        });
        task.into_iter().for_each(Task::detach);
    }

    /// After all writers have finished.
    pub async fn prepare(&self, write: Arc<Write>) -> Result<Written> {
        if write.has_files() { self.run(move || write.prepare()).await } else { write.prepare() }
    }
}

impl Writer {
    /// It is one of up to so many `drivers`.
    pub fn new(write: Arc<Write>, disk: Disk, memory: Memory, drivers: usize) -> Self {
        let (mut rows, memory): (_, Memory) =
            (write.writer(), Account::new(memory, Some("Insert")));
        rows.limit_segments((memory.room() / drivers / 6).max(LEAST_SPILLED / 2));
        Self { rows, buffers: Claim::empty(&memory), memory, disk, saving: VecDeque::new() }
    }

    /// Returns when at most `backlog` segments are unsaved.
    async fn save(&mut self, segments: Vec<Unsaved>, mut backlog: usize) -> Result<()> {
        for segment in segments {
            let claim = Claim::new(&self.memory, segment.bytes())?;
            backlog = backlog.min(self.memory.room() / 4 / segment.bytes().max(1));
            self.saving.push_back(self.disk.spawn(|| segment.save().map(|()| drop(claim)))?);
        }
        while self.saving.len() > backlog
            && let Some(oldest) = self.saving.pop_front()
        {
            oldest.await?;
        }
        Ok(())
    }
}

impl BatchWriter for Writer {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(async move {
            // Buffers grow by doubling.
            let bytes = self.rows.pending_bytes() + batch.num_rows() * width(&batch)? as usize;
            self.buffers.grow_to(2 * bytes)?;
            let segments = self.rows.write(&batch)?;
            self.save(segments, UNSAVED).await.map(|()| Demand::More)
        })
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        let last = self.rows.finish();
        Box::pin(self.save(last.into_iter().collect(), 0))
    }
}
