//! Counts the memory of queries against the node's limit, and pools the large pieces.
//!
//! Large pieces are huge pages. They are kept for the next query, because having the system clear
//! fresh pages takes longer than most of what is then done in them.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use memmap2::MmapMut;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shardlift_builtins::memory::{Allocator, Heap, out_of_memory};
use shardlift_plan::{Result, Settings};

const HUGE_PAGE: usize = 2 << 20;
/// Smaller pieces come from the global allocator.
const LEAST_POOLED: usize = HUGE_PAGE / 2;
const MOST_IDLE_BYTES: u64 = 1 << 30;

pub struct NodeMemory {
    pub limit: u64,
    used: AtomicU64,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    /// The most recently used last.
    idle: Vec<Pages>,
    idle_bytes: u64,
    /// By address.
    lent: FxHashMap<usize, Pages>,
}

struct Pages {
    /// A page longer than `bytes`, so that it can be aligned.
    map: MmapMut,
    bytes: usize,
}

impl Pages {
    fn new(bytes: usize) -> Result<Self> {
        let map = MmapMut::map_anon(bytes + HUGE_PAGE).map_err(|_| out_of_memory(bytes))?;
        // Only advice: without huge pages everything still works.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { map, bytes })
    }

    fn start(&mut self) -> *mut u8 {
        let unaligned = self.map.as_mut_ptr();
        unaligned.wrapping_add(unaligned.align_offset(HUGE_PAGE))
    }
}

/// What a request really takes. There are four sizes to each doubling, so that pieces get reused.
fn rounded(bytes: usize) -> usize {
    if bytes < LEAST_POOLED {
        return bytes;
    }
    let step = (1 << (bytes.ilog2() - 2)).max(HUGE_PAGE);
    bytes.checked_next_multiple_of(step).unwrap_or(bytes)
}

/// The part of a limit that operators fill before they spill. The rest is for what cannot spill:
/// buffers, batches on their way, and the spilling itself.
fn for_spilling(limit: u64) -> u64 {
    limit / 3 * 2
}

impl NodeMemory {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: AtomicU64::new(0), pool: Mutex::default() }
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    fn lend(&self, bytes: usize) -> Result<NonNull<u8>> {
        let mut pool = self.pool.lock();
        let idle = pool
            .idle
            .iter()
            .rposition(|pages| pages.bytes == bytes)
            .map(|found| pool.idle.remove(found));
        pool.idle_bytes -= idle.as_ref().map_or(0, |pages| pages.bytes as u64);
        let mut pages = idle.map_or_else(|| Pages::new(bytes), Ok)?;
        let start = pages.start();
        pool.lent.insert(start as usize, pages);
        self.trim(pool);
        NonNull::new(start).ok_or_else(|| out_of_memory(bytes))
    }

    fn take_back(&self, start: NonNull<u8>) {
        let mut pool = self.pool.lock();
        if let Some(pages) = pool.lent.remove(&(start.as_ptr() as usize)) {
            pool.idle_bytes += pages.bytes as u64;
            pool.idle.push(pages);
        }
        self.trim(pool);
    }

    /// Makes way for memory that does not come from the pool.
    fn trim_if_tight(&self) {
        if self.used() + MOST_IDLE_BYTES > for_spilling(self.limit) {
            self.trim(self.pool.lock());
        }
    }

    /// Gives back the oldest idle pages until the others fit beside what is in use.
    fn trim(&self, mut pool: parking_lot::MutexGuard<Pool>) {
        let allowed = for_spilling(self.limit).saturating_sub(self.used()).min(MOST_IDLE_BYTES);
        let mut surplus = Vec::new();
        while pool.idle_bytes > allowed {
            let oldest = pool.idle.remove(0);
            pool.idle_bytes -= oldest.bytes as u64;
            surplus.push(oldest);
        }
        // Unmapping is slow, so it happens outside the lock.
        drop(pool);
    }
}

/// One query's memory on one node.
pub struct QueryMemory {
    node: Arc<NodeMemory>,
    /// Counts down to a request that fails, if a test has asked for one.
    requests_to_failure: Option<AtomicU32>,
}

impl QueryMemory {
    pub fn new(node: Arc<NodeMemory>, settings: &Settings) -> Self {
        let requests_to_failure =
            (settings.failing_reservation > 0).then(|| settings.failing_reservation.into());
        Self { node, requests_to_failure }
    }
}

// SAFETY: pieces come from `Heap`, or are whole aligned pages that one borrower has at a time.
unsafe impl Allocator for QueryMemory {
    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        let (node, bytes) = (&self.node, rounded(bytes));
        self.count(bytes)?;
        let start = if bytes < LEAST_POOLED { Heap.allocate(bytes) } else { node.lend(bytes) };
        start.inspect_err(|_| self.uncount(bytes))
    }

    unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        self.uncount(rounded(bytes));
        if bytes < LEAST_POOLED {
            // SAFETY: the caller's promise; a piece of this size came from the heap.
            unsafe { Heap.release(start, bytes) };
        } else {
            self.node.take_back(start);
        }
    }

    fn count(&self, bytes: usize) -> Result<()> {
        let node = &self.node;
        let within_limit =
            |used: u64| used.checked_add(bytes as u64).filter(|&used| used <= node.limit);
        let is_due =
            self.requests_to_failure.as_ref().is_some_and(|it| it.fetch_sub(1, Relaxed) == 1);
        if is_due || node.used.fetch_update(Relaxed, Relaxed, within_limit).is_err() {
            let hint = format!(
                "The node's queries may use {} MB. Raise that with --memory.",
                node.limit >> 20
            );
            return Err(out_of_memory(bytes).with_hint(hint));
        }
        if bytes < LEAST_POOLED || bytes != rounded(bytes) {
            node.trim_if_tight();
        }
        Ok(())
    }

    fn uncount(&self, bytes: usize) {
        self.node.used.fetch_sub(bytes as u64, Relaxed);
    }

    fn room(&self) -> usize {
        for_spilling(self.node.limit).saturating_sub(self.node.used()) as usize
    }
}
