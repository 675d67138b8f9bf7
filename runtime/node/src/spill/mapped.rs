//! Memory in a spill file, for rows that no key divides: one join key, one group, or one window
//! partition. Operators go through such rows in order, so the system can page them well.

use std::os::unix::fs::FileExt;
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapOptions};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shardlift_builtins::memory::{Allocator, Memory};
use shardlift_plan::Result;

use super::file::{Space, SpillFile};

/// Smaller pieces are not worth a mapping. Every system's pages divide this.
const GRAIN: usize = 64 << 10;

static ZEROS: [u8; GRAIN] = [0; _];

pub(super) struct Mapped {
    memory: Memory,
    file: SpillFile,
    /// By address.
    lent: Mutex<FxHashMap<usize, MmapMut>>,
    idle: Mutex<Vec<MmapMut>>,
}

impl Mapped {
    pub fn new(memory: Memory, space: Space) -> Self {
        Self { memory, file: SpillFile::new(space), lent: Mutex::default(), idle: Mutex::default() }
    }

    fn map(&self, bytes: usize) -> Result<MmapMut> {
        let offset = self.file.extend(bytes)?;
        self.file.with(|file| {
            // A full disk must show here, as an error. Through the mapping it would be a signal.
            (0..bytes)
                .step_by(GRAIN)
                .try_for_each(|at| file.write_all_at(&ZEROS, offset + at as u64))?;
            // SAFETY: the file has no name, and nothing else uses this range of it.
            unsafe { MmapOptions::new().offset(offset).len(bytes).map_mut(file) }
        })
    }
}

// SAFETY: a piece comes from the other allocator, or is a mapping that one borrower has at a time.
unsafe impl Allocator for Mapped {
    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        if bytes < GRAIN {
            return self.memory.allocate(bytes);
        }
        let (bytes, mut idle) = (bytes.next_multiple_of(GRAIN), self.idle.lock());
        let fits = |map: &MmapMut| (bytes..2 * bytes).contains(&map.len());
        let reused = idle.iter().position(fits).map(|at| idle.swap_remove(at));
        drop(idle);
        let mut map = reused.map_or_else(|| self.map(bytes), Ok)?;
        let start = NonNull::from(&mut map[..]).cast::<u8>();
        self.lent.lock().insert(start.as_ptr() as usize, map);
        Ok(start)
    }

    unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        if bytes < GRAIN {
            // SAFETY: the caller's promise; a piece of this size came from there.
            return unsafe { self.memory.release(start, bytes) };
        }
        let map = self.lent.lock().remove(&(start.as_ptr() as usize));
        self.idle.lock().extend(map);
    }

    fn count(&self, bytes: usize) -> Result<()> {
        self.memory.count(bytes)
    }

    fn uncount(&self, bytes: usize) {
        self.memory.uncount(bytes);
    }

    fn room(&self) -> usize {
        self.memory.room()
    }
}
