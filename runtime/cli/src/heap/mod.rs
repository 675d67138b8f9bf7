//! The process's allocator: mimalloc, made to reuse what is warm. For speed it holds on to freed
//! memory, which a small limit cannot afford.

mod small;
mod surplus;

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_int, c_long};
use std::time::Instant;

use mimalloc::MiMalloc;
use small::Class;
use surplus::Demand;

#[global_allocator]
static ALLOCATOR: Heap = Heap(Demand::new());

/// What the allocator holds on to, about 90 MB, is over a fifth of any smaller limit.
const AMPLE: u64 = 512 << 20;
/// From here on, what [`Demand`] tolerates besides hardly counts.
const LAVISH: u64 = 2 << 30;

/// `mi_option_purge_delay` in `mimalloc.h`, which the bindings do not name.
const PURGE_DELAY: c_int = 15;

/// By default mimalloc gives back all that is free once a second, however soon it is needed again.
/// [`Demand`] decides that here, and this delay is only for what it tolerates or does not count.
const PURGE_MILLISECONDS: c_long = 20_000;

unsafe extern "C" {
    fn mi_option_set(option: c_int, value: c_long);
    safe fn mi_collect(force: bool);
}

/// Under a small `--memory`, gives freed memory back at once and does without huge pages. Local
/// nodes inherit the choices. It must come before any thread is started.
pub fn fit_to(limit: Option<u64>) {
    let delay = match limit {
        Some(..AMPLE) => 0,
        Some(AMPLE..LAVISH) => return,
        _ => PURGE_MILLISECONDS,
    };
    // SAFETY: no other thread reads the options or the environment yet.
    unsafe {
        mi_option_set(PURGE_DELAY, delay);
        std::env::set_var("MIMALLOC_PURGE_DELAY", delay.to_string());
        #[cfg(target_os = "linux")]
        if delay == 0 {
            libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
        }
    }
}

struct Heap(Demand);

impl Heap {
    /// For blocks of no class. The others are too many to count.
    #[inline]
    fn resized(&self, from: usize, to: usize) {
        if self.0.leaves_surplus(to as isize - from as isize, Instant::now) {
            mi_collect(true);
        }
    }
}

// SAFETY: all blocks are mimalloc's. One of a class has that class's layout, and one owner at a time.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Class::of(layout).map(Class::take).unwrap_or_else(|| {
            self.resized(0, layout.size());
            // SAFETY: the caller's promise.
            unsafe { MiMalloc.alloc(layout) }
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(class) = Class::of(layout) {
                return class.give(block);
            }
            MiMalloc.dealloc(block, layout);
        }
        self.resized(layout.size(), 0);
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise; a new block has room for its layout.
        unsafe {
            let Some(block) = Class::of(layout).map(Class::take) else {
                self.resized(0, layout.size());
                return MiMalloc.alloc_zeroed(layout);
            };
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise; two blocks do not overlap.
        unsafe {
            let resized = Layout::from_size_align_unchecked(size, layout.align());
            match (Class::of(layout), Class::of(resized)) {
                (None, None) => {
                    self.resized(layout.size(), size);
                    MiMalloc.realloc(block, layout, size)
                }
                (old, new) if old == new => block,
                _ => {
                    let moved = self.alloc(resized);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    /// The tests run on this allocator.
    #[test]
    fn blocks_keep_their_bytes_through_any_change_of_size_and_thread() {
        let mut blocks: Vec<Vec<u8>> = vec![Vec::new(); 200];
        for seed in 0..8 {
            let churn = move || {
                let mut random = SmallRng::seed_from_u64(seed);
                for _ in 0..2000 {
                    let (index, bits) = (random.random_range(0..200), random.random_range(0..13));
                    let (block, size) = (&mut blocks[index], random.random_range(0..1 << bits));
                    assert!(block.iter().all(|&byte| byte == index as u8));
                    if random.random() {
                        *block = vec![0; size];
                        assert!(block.iter().all(|&byte| byte == 0));
                        block.fill(index as u8);
                    }
                    block.resize(size, index as u8);
                    block.shrink_to_fit();
                }
                blocks
            };
            blocks = std::thread::spawn(churn).join().unwrap();
        }
    }
}
