//! Divides sorted rows into partitions and groups of peers, and those among the workers.
//!
//! Each worker takes whole partitions. Without partition keys, each takes a range of the rows.

use std::ops::Range;
use std::sync::Arc;

use shardlift_plan::Result;

use super::{Call, FETCHED, LONGEST_CACHED, Partition, WindowSpec, fetch_first};
use crate::call::TextArena;
use crate::memory::{Array, Memory};
use crate::sort::{Entry, Sorted};
use crate::workers::{Stop, Workers};

/// About a millisecond of work.
const ROWS_BETWEEN_STOPS: usize = 1 << 14;

/// Where each of a partition's groups of peers starts, and then its length.
struct Starts {
    items: Array<usize>,
    groups: usize,
}

impl Starts {
    fn new(memory: &Memory) -> Result<Self> {
        Ok(Self { items: Array::zeroed(memory, 64)?, groups: 0 })
    }

    fn rows(&self) -> usize {
        self.items[self.groups]
    }
}

impl WindowSpec {
    /// Returns what the results point into.
    pub async fn evaluate(
        self,
        sorted: &Arc<Sorted>,
        memory: &Memory,
        workers: &dyn Workers,
        stop: &Stop,
    ) -> Result<Vec<TextArena>> {
        let (workers, sorted, memory, stop) =
            (workers.for_rows(sorted.len), sorted.clone(), memory.clone(), stop.clone());
        if self.partition.bits == 0 && self.partition.fields.is_empty() && sorted.len > 0 {
            return self.evaluate_only_partition(sorted, memory, workers, stop).await;
        }
        let pieces = (8 * workers.count()).max(sorted.len / ROWS_BETWEEN_STOPS);
        let evaluate = move |piece: usize| {
            let rows = sorted.entries();
            let start = |piece: usize| self.next_partition(rows, rows.len() * piece / pieces);
            self.evaluate_all(&rows[start(piece)..start(piece + 1)], &memory, &stop)
        };
        workers.map(pieces, evaluate).await
    }

    async fn evaluate_only_partition(
        self,
        sorted: Arc<Sorted>,
        memory: Memory,
        workers: &dyn Workers,
        stop: Stop,
    ) -> Result<Vec<TextArena>> {
        let shared = Arc::new((self, sorted, memory, stop));
        let inputs = shared.clone();
        let measure = move |_| {
            let (spec, sorted, memory, stop) = &*inputs;
            let mut starts = Starts::new(memory)?;
            spec.measure(sorted.entries(), &mut starts, memory, stop).map(|()| starts)
        };
        let starts = workers.map(1, measure).await?;
        let (mut tasks, len) = (Vec::new(), shared.1.len);
        for (position, call) in shared.0.calls.iter().enumerate() {
            let pieces = if call.can_start_anywhere() { workers.count().min(len) } else { 1 };
            tasks.extend(
                (0..pieces).map(|it| (position, len * it / pieces..len * (it + 1) / pieces)),
            );
        }
        let count = tasks.len();
        let evaluate = move |task: usize| {
            let ((spec, sorted, memory, stop), (call, own)) = (&*shared, tasks[task].clone());
            let (mut texts, mut room) = (TextArena::new(memory), Array::unfilled(memory, 0)?);
            let partition = spec.partition_of(sorted.entries(), &starts[0], own, stop);
            // SAFETY: the rows were written for this call, and no other task has these results.
            unsafe { partition.compute(&spec.calls[call], &mut room, memory, &mut texts)? };
            stop.check().map(|()| texts)
        };
        workers.map(count, evaluate).await
    }

    /// The first row from `position` on that starts a partition.
    fn next_partition(&self, rows: &[Entry], position: usize) -> usize {
        let Some(before) = position.checked_sub(1) else { return 0 };
        position + rows[position..].partition_point(|row| self.partition.holds(&rows[before], row))
    }

    fn evaluate_all(&self, mut rows: &[Entry], memory: &Memory, stop: &Stop) -> Result<TextArena> {
        let (mut texts, mut starts) = (TextArena::new(memory), Starts::new(memory)?);
        let mut room = Array::unfilled(memory, 0)?;
        while !rows.is_empty() {
            self.measure(rows, &mut starts, memory, stop)?;
            let partition = self.partition_of(rows, &starts, 0..starts.rows(), stop);
            for call in &self.calls {
                // SAFETY: the rows were written for these calls, and no other worker has them.
                unsafe { partition.compute(call, &mut room, memory, &mut texts)? };
                stop.check()?;
            }
            rows = &rows[starts.rows()..];
        }
        Ok(texts)
    }

    /// Finds the starts of the first partition of at least one row. Unless a call needs its peers,
    /// it is taken for one group.
    #[inline(always)]
    fn measure(
        &self,
        rows: &[Entry],
        starts: &mut Starts,
        memory: &Memory,
        stop: &Stop,
    ) -> Result<()> {
        let needs_peers = self.calls.iter().any(Call::needs_peers);
        let compares_rows =
            !if needs_peers { &self.peers } else { &self.partition }.fields.is_empty();
        let (mut len, mut groups, items) = (1, 1, &mut starts.items);
        loop {
            if (rows.len() - len).is_multiple_of(FETCHED) && (len < LONGEST_CACHED || compares_rows)
            {
                fetch_first(&rows[len..], self.stride);
            }
            let Some(row) = rows.get(len).filter(|row| self.partition.holds(&rows[len - 1], row))
            else {
                break;
            };
            if needs_peers && !self.peers.holds(&rows[len - 1], row) {
                if groups + 1 == items.len() {
                    let mut longer = Array::unfilled(memory, (4 * groups).min(rows.len()) + 1)?;
                    longer[..groups].copy_from_slice(&items[..groups]);
                    *items = longer;
                }
                items[groups] = len;
                groups += 1;
            }
            len += 1;
            if len % ROWS_BETWEEN_STOPS == 0 {
                stop.check()?;
            }
        }
        (items[groups], starts.groups) = (len, groups);
        Ok(())
    }

    /// The first partition of `rows`, which has been measured.
    #[inline(always)]
    fn partition_of<'a>(
        &'a self,
        rows: &'a [Entry],
        starts: &'a Starts,
        own: Range<usize>,
        stop: &'a Stop,
    ) -> Partition<'a> {
        Partition {
            rows: &rows[..starts.rows()],
            starts: &starts.items[..=starts.groups],
            own,
            peer_keys: &self.peer_keys,
            stride: self.stride,
            stop,
            edges: Default::default(),
        }
    }
}
