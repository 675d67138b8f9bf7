//! Counts the memory of queries against the node's limit, and pools the large pieces.
//!
//! Large pieces are huge pages. They are kept for the next query, because having the system clear
//! fresh pages takes longer than most of what is then done in them.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use memmap2::MmapMut;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shardlift_builtins::memory::{Allocator, Heap, out_of_memory};
use shardlift_plan::{Allotment, Result, Settings};

const HUGE_PAGE: usize = 2 << 20;
/// Smaller pieces come from the global allocator.
const LEAST_POOLED: usize = HUGE_PAGE / 2;
const MOST_IDLE_BYTES: u64 = 1 << 30;

pub struct NodeMemory {
    pub budget: Budget,
    /// What the resource groups that have a share and a running query have used.
    groups: Mutex<FxHashMap<Arc<str>, Weak<AtomicU64>>>,
    pool: Mutex<Pool>,
}

/// A limit, and how much of it is taken.
pub struct Budget {
    pub limit: u64,
    used: Arc<AtomicU64>,
}

impl Budget {
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    fn take(&self, bytes: usize) -> bool {
        let within_limit =
            |used: u64| used.checked_add(bytes as u64).filter(|&it| it <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, within_limit).is_ok()
    }

    fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes as u64, Relaxed);
    }

    /// Operators spill before they fill the last part. That is for what cannot spill: buffers,
    /// batches on their way, and the spilling itself.
    fn room(&self) -> u64 {
        let last_part = (self.limit / 3).min((64 << 20) + self.limit / 16);
        (self.limit - last_part).saturating_sub(self.used())
    }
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
        Self {
            budget: Budget { limit, used: Arc::default() },
            groups: Mutex::default(),
            pool: Mutex::default(),
        }
    }

    fn share(&self, Allotment { group, memory_percent, .. }: &Allotment) -> Option<Budget> {
        let mut groups = (*memory_percent < 100).then(|| self.groups.lock())?;
        groups.retain(|_, used| used.strong_count() > 0);
        let used = groups.get(group).and_then(Weak::upgrade).unwrap_or_default();
        groups.insert(group.clone(), Arc::downgrade(&used));
        Some(Budget { limit: self.budget.limit / 100 * u64::from(*memory_percent), used })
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
        if self.budget.room() < MOST_IDLE_BYTES {
            self.trim(self.pool.lock());
        }
    }

    /// Gives back the oldest idle pages until the others fit beside what is in use.
    fn trim(&self, mut pool: parking_lot::MutexGuard<Pool>) {
        let allowed = self.budget.room().min(MOST_IDLE_BYTES);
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
    /// Of its resource group, if that has less than the node.
    share: Option<Budget>,
    /// Counts down to a request that fails, if a test has asked for one.
    requests_to_failure: Option<AtomicU32>,
}

impl QueryMemory {
    pub fn new(node: Arc<NodeMemory>, settings: &Settings) -> Self {
        let requests_to_failure =
            (settings.failing_reservation > 0).then(|| settings.failing_reservation.into());
        Self { share: node.share(&settings.allotment), node, requests_to_failure }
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
        let is_due =
            self.requests_to_failure.as_ref().is_some_and(|it| it.fetch_sub(1, Relaxed) == 1);
        let refuse = |whose: &str, budget: &Budget, remedy: &str| {
            let hint = format!(
                "{whose} queries may use {} MB. Raise that with {remedy}.",
                budget.limit >> 20
            );
            Err(out_of_memory(bytes).with_hint(hint))
        };
        if is_due || !node.budget.take(bytes) {
            return refuse("The node's", &node.budget, "--memory");
        }
        if let Some(share) = self.share.as_ref().filter(|share| !share.take(bytes)) {
            node.budget.give_back(bytes);
            return refuse("The resource group's", share, "mem_limit");
        }
        if bytes < LEAST_POOLED || bytes != rounded(bytes) {
            node.trim_if_tight();
        }
        Ok(())
    }

    fn uncount(&self, bytes: usize) {
        self.share.iter().chain([&self.node.budget]).for_each(|budget| budget.give_back(bytes));
    }

    fn room(&self) -> usize {
        self.node.budget.room().min(self.share.as_ref().map_or(u64::MAX, Budget::room)) as usize
    }
}
