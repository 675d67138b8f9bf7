//! Counts the memory of queries against the node's limit, and pools the large pieces.
//!
//! Large pieces are huge pages. They are kept for the next query, because having the system clear
//! fresh pages takes longer than most of what is then done in them.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapMut;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shardlift_builtins::memory::{Allocator, Heap, out_of_memory};
use shardlift_plan::Result;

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

impl NodeMemory {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: AtomicU64::new(0), pool: Mutex::default() }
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

    /// Gives back the oldest idle pages until the others fit within the limit.
    fn trim(&self, mut pool: parking_lot::MutexGuard<Pool>) {
        let allowed = self.limit.saturating_sub(self.used.load(Relaxed)).min(MOST_IDLE_BYTES);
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

/// One fragment instance's account.
pub struct QueryMemory {
    node: Arc<NodeMemory>,
    used: AtomicU64,
    peak: AtomicU64,
}

impl QueryMemory {
    pub fn new(node: Arc<NodeMemory>) -> Self {
        Self { node, used: AtomicU64::new(0), peak: AtomicU64::new(0) }
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    /// Counts memory that comes from elsewhere, for as long as the reservation is held.
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Result<Reservation> {
        self.count(bytes).map(|()| Reservation { account: self.clone(), bytes })
    }

    fn count(&self, bytes: usize) -> Result<()> {
        let node = &self.node;
        let within_limit =
            |used: u64| used.checked_add(bytes as u64).filter(|&used| used <= node.limit);
        if node.used.fetch_update(Relaxed, Relaxed, within_limit).is_err() {
            let hint = format!(
                "The node's queries may use {} MB. Raise that with --memory.",
                node.limit >> 20
            );
            return Err(out_of_memory(bytes).with_hint(hint));
        }
        self.peak.fetch_max(self.used.fetch_add(bytes as u64, Relaxed) + bytes as u64, Relaxed);
        Ok(())
    }

    fn uncount(&self, bytes: usize) {
        self.used.fetch_sub(bytes as u64, Relaxed);
        self.node.used.fetch_sub(bytes as u64, Relaxed);
    }
}

pub struct Reservation {
    account: Arc<QueryMemory>,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.account.uncount(self.bytes);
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
}
