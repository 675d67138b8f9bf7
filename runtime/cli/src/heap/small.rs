//! Hands a thread the small blocks that it has freed last.
//!
//! mimalloc goes through a whole page before it reuses a block. After a scan has emptied the
//! caches, planning and compiling would miss them with nearly every allocation.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;

use mimalloc::MiMalloc;

/// The sizes of classes are multiples of this, and it is their alignment.
const STEP: usize = 16;
const CLASSES: usize = 64;
/// Of each class. A thread keeps half a megabyte at most.
const MOST_KEPT: usize = 16;

/// Sizes that share their blocks.
#[derive(Clone, Copy, PartialEq)]
pub struct Class(usize);

/// For each class the block freed last, and how many there are. Each starts with the one before it.
struct Freed([Cell<(*mut u8, usize)>; CLASSES]);

thread_local! {
    static FREED: Freed = const { Freed([const { Cell::new((null_mut(), 0)) }; CLASSES]) };
}

impl Class {
    #[inline]
    pub fn of(layout: Layout) -> Option<Self> {
        let class = layout.size().wrapping_sub(1) / STEP;
        (class < CLASSES && layout.align() <= STEP).then_some(Self(class))
    }

    #[inline]
    fn layout(self) -> Layout {
        // SAFETY: the size is small and the alignment a power of two.
        unsafe { Layout::from_size_align_unchecked((self.0 + 1) * STEP, STEP) }
    }

    /// Null if there is no memory.
    #[inline]
    pub fn take(self) -> *mut u8 {
        let kept = FREED.try_with(|freed| freed.pop(self)).ok().flatten();
        // SAFETY: the layout is not empty.
        kept.unwrap_or_else(|| unsafe { MiMalloc.alloc(self.layout()) })
    }

    /// # Safety
    /// `block` must have been taken from this class, on any thread, and be unused from now on.
    #[inline]
    pub unsafe fn give(self, block: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            if FREED.try_with(|freed| freed.push(self, block)) != Ok(true) {
                MiMalloc.dealloc(block, self.layout());
            }
        }
    }
}

impl Freed {
    #[inline]
    fn pop(&self, class: Class) -> Option<*mut u8> {
        let (block, count) = self.0[class.0].get();
        let rest = count.checked_sub(1)?;
        // SAFETY: `push` wrote this.
        self.0[class.0].set((unsafe { block.cast::<*mut u8>().read() }, rest));
        Some(block)
    }

    /// Says whether it had room.
    ///
    /// # Safety
    /// See [`Class::give`].
    #[inline]
    unsafe fn push(&self, class: Class, block: *mut u8) -> bool {
        let (last, count) = self.0[class.0].get();
        if count < MOST_KEPT {
            // SAFETY: the caller's promise; every class has room for a pointer.
            unsafe { block.cast::<*mut u8>().write(last) };
            self.0[class.0].set((block, count + 1));
        }
        count < MOST_KEPT
    }
}

impl Drop for Freed {
    fn drop(&mut self) {
        for class in (0..CLASSES).map(Class) {
            while let Some(block) = self.pop(class) {
                // SAFETY: it is mimalloc's, with this layout, and was only kept here.
                unsafe { MiMalloc.dealloc(block, class.layout()) };
            }
        }
    }
}
