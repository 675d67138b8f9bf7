//! Who holds how much of a query's memory, and when a holder should move to disk.

use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use shardlift_plan::{Error, Result, SqlState};

use crate::memory::{Allocator, Memory, out_of_memory};

/// What a holder may keep however short memory is, so that spilling always makes progress.
pub const LEAST_SPILLED: usize = 1 << 20;

/// Whether a holder of `bytes` should spill: it has over two thirds of what the others have left.
/// So there is always something left for the next operator, and for the next query.
pub fn is_too_much(bytes: usize, memory: &dyn Allocator) -> bool {
    bytes > LEAST_SPILLED && bytes / 2 > memory.room()
}

/// One operator's part of some larger memory.
pub struct Account {
    memory: Memory,
    /// As EXPLAIN names it.
    operator: Option<&'static str>,
    /// Whether it refuses what there is no [room](Allocator::room) for.
    is_frugal: bool,
    used: AtomicUsize,
    peak: AtomicUsize,
}

impl Account {
    pub fn new(memory: Memory, operator: Option<&'static str>) -> Arc<Self> {
        Arc::new(Self { memory, operator, is_frugal: false, used: 0.into(), peak: 0.into() })
    }

    /// For work that can go to disk instead, and so must not take what others cannot do without.
    pub fn frugal(memory: Memory) -> Arc<Self> {
        Arc::new(Self { memory, operator: None, is_frugal: true, used: 0.into(), peak: 0.into() })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    fn take<T>(&self, bytes: usize, take: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_frugal && bytes > self.room() && self.used() + bytes > 4 * LEAST_SPILLED {
            return Err(out_of_memory(bytes));
        }
        let taken = take().map_err(|error| self.blamed(error))?;
        self.peak.fetch_max(self.used.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        Ok(taken)
    }

    fn blamed(&self, error: Error) -> Error {
        match self.operator.filter(|_| error.code() == SqlState::OUT_OF_MEMORY) {
            Some(operator) => error.with_message(format!("out of memory in operator {operator}")),
            None => error,
        }
    }
}

// SAFETY: every piece comes from another allocator, and goes back to it.
unsafe impl Allocator for Account {
    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        self.take(bytes, || self.memory.allocate(bytes))
    }

    unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { self.memory.release(start, bytes) };
    }

    fn count(&self, bytes: usize) -> Result<()> {
        self.take(bytes, || self.memory.count(bytes))
    }

    fn uncount(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
        self.memory.uncount(bytes);
    }

    fn room(&self) -> usize {
        self.memory.room()
    }
}

/// Counts memory that comes from elsewhere, such as Arrow's buffers, until it is dropped.
pub struct Claim {
    memory: Memory,
    bytes: usize,
}

impl Claim {
    pub fn empty(memory: &Memory) -> Self {
        Self { memory: memory.clone(), bytes: 0 }
    }

    pub fn new(memory: &Memory, bytes: usize) -> Result<Self> {
        let mut claim = Self::empty(memory);
        claim.grow_to(bytes).map(|()| claim)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            self.memory.count(bytes - self.bytes)?;
            self.bytes = bytes;
        }
        Ok(())
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.memory.uncount(self.bytes - bytes);
            self.bytes = bytes;
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

thread_local! {
    /// What the functions that this thread calls may build on the heap.
    static WORKSPACE: RefCell<Option<Claim>> = const { RefCell::new(None) };
}

/// Counts against `memory` what functions [`reserve`] during `work`.
pub fn with_workspace<R>(memory: &Memory, work: impl FnOnce() -> R) -> R {
    /// Also after a panic, so that no claim outlives its query.
    struct Restore(Option<Claim>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WORKSPACE.set(self.0.take());
        }
    }
    let _restore = Restore(WORKSPACE.replace(Some(Claim::empty(memory))));
    work()
}

/// Comes before a function builds something of `bytes` on the heap, which lasts only for its call.
#[inline]
pub fn reserve(bytes: usize) -> Result<()> {
    const NEGLIGIBLE: usize = 64 << 10;
    if bytes <= NEGLIGIBLE {
        return Ok(());
    }
    WORKSPACE.with_borrow_mut(|claim| claim.as_mut().map_or(Ok(()), |claim| claim.grow_to(bytes)))
}
