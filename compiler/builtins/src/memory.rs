//! Counted memory for a query's large structures. The host says where it comes from.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use shardlift_plan::Result;

/// Every allocation is aligned to a cache line.
pub const ALIGNMENT: usize = 64;

/// A source of memory that belongs to one query.
///
/// # Safety
/// `allocate` must return `bytes` bytes, aligned to [`ALIGNMENT`], that nothing else uses until
/// they are released. They may hold anything.
pub unsafe trait Allocator: Send + Sync {
    /// `bytes` is not zero.
    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>>;

    /// # Safety
    /// The arguments must be those of one earlier `allocate`, whose memory is no longer used.
    unsafe fn release(&self, start: NonNull<u8>, bytes: usize);

    /// Counts bytes that come from elsewhere. See [`Claim`](crate::account::Claim).
    fn count(&self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    fn uncount(&self, _bytes: usize) {}

    /// How many more bytes should go to work that could spill instead. Requests beyond this may
    /// still succeed: the rest is kept for work that cannot.
    fn room(&self) -> usize {
        usize::MAX
    }
}

pub type Memory = Arc<dyn Allocator>;

/// A fixed number of plain values in a query's memory.
pub struct Array<T> {
    start: NonNull<u8>,
    len: usize,
    memory: Memory,
    items: PhantomData<T>,
}

// SAFETY: an array owns its items, as a `Vec` does.
unsafe impl<T: Send> Send for Array<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Array<T> {}

impl<T> Array<T> {
    fn bytes(len: usize) -> usize {
        len.saturating_mul(size_of::<T>()).max(1)
    }

    pub fn as_ptr(&self) -> *mut T {
        self.start.as_ptr().cast()
    }
}

impl<T: Pod> Array<T> {
    /// For items that are all written before they are read.
    pub fn unfilled(memory: &Memory, len: usize) -> Result<Self> {
        let start = memory.allocate(Self::bytes(len))?;
        Ok(Self { start, len, memory: memory.clone(), items: PhantomData })
    }

    pub fn zeroed(memory: &Memory, len: usize) -> Result<Self> {
        let array = Self::unfilled(memory, len)?;
        // SAFETY: the array has room for `len` items.
        unsafe { array.as_ptr().write_bytes(0, len) };
        Ok(array)
    }

    /// One worker's part of an array that several fill.
    ///
    /// # Safety
    /// Nothing else may use these items while the slice lives.
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn part(&self, range: Range<usize>) -> &mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is inside the array, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr().add(range.start), range.len()) }
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the array owns `len` items, and any bytes are a valid `T`.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }
}

impl<T: Pod> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: `&mut self` excludes every other use.
        unsafe { self.part(0..self.len) }
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        // SAFETY: this is the allocation made in `unfilled`.
        unsafe { self.memory.release(self.start, Self::bytes(self.len)) }
    }
}

/// The address of something in a query's memory, in the form in which kernels pass it around.
pub type Address = usize;

/// Hands out pieces that stay where they are until the arena is dropped.
pub struct Arena {
    memory: Memory,
    blocks: Vec<Array<u8>>,
    /// Bytes handed out of the last block.
    used: usize,
}

impl Arena {
    const FIRST_BLOCK: usize = 32 << 10;
    const LARGEST_BLOCK: usize = 4 << 20;

    pub fn new(memory: &Memory) -> Self {
        Self { memory: memory.clone(), blocks: Vec::new(), used: 0 }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn take_zeroed(&mut self, bytes: usize) -> Result<Address> {
        // SAFETY: the bytes are new.
        self.take(bytes).inspect(|&start| unsafe { (start as *mut u8).write_bytes(0, bytes) })
    }

    /// Unfilled bytes, aligned for a `u64`.
    pub fn take(&mut self, bytes: usize) -> Result<Address> {
        let bytes = bytes.next_multiple_of(8);
        let last = self.blocks.last();
        if last.is_none_or(|block| block.len() - self.used < bytes) {
            let size = last.map_or(Self::FIRST_BLOCK, |block| 4 * block.len());
            // Where memory is short, small steps leave little of it unused.
            let largest = (self.memory.room() / 32).clamp(Self::FIRST_BLOCK, Self::LARGEST_BLOCK);
            let size = size.min(1 << largest.ilog2()).max(bytes);
            self.blocks.push(Array::unfilled(&self.memory, size)?);
            self.used = 0;
        }
        let start = self.blocks[self.blocks.len() - 1].as_ptr() as Address + self.used;
        self.used += bytes;
        Ok(start)
    }
}

/// Copies a row. Most are so short that a call to `memcpy` would cost more than the copy.
///
/// # Safety
/// Both addresses must have `bytes` bytes, which do not overlap.
#[inline(always)]
pub unsafe fn copy_row(from: Address, to: Address, bytes: usize) {
    /// Copies the first and the last `N` bytes.
    #[inline(always)]
    unsafe fn ends<const N: usize>(from: Address, to: Address, bytes: usize) {
        for offset in [0, bytes - N] {
            // SAFETY: `N <= bytes`.
            unsafe { *((to + offset) as *mut [u8; N]) = *((from + offset) as *const [u8; N]) };
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            0 => {}
            1 => ends::<1>(from, to, bytes),
            2..4 => ends::<2>(from, to, bytes),
            4..8 => ends::<4>(from, to, bytes),
            8..16 => ends::<8>(from, to, bytes),
            16..=32 => ends::<16>(from, to, bytes),
            _ => std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes),
        }
    }
}

/// Uncounted memory from the global allocator, for work too small to need a pool.
pub struct Heap;

impl Heap {
    fn layout(bytes: usize) -> Option<std::alloc::Layout> {
        std::alloc::Layout::from_size_align(bytes, ALIGNMENT).ok()
    }
}

// SAFETY: the global allocator keeps the same promise.
unsafe impl Allocator for Heap {
    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        // SAFETY: `bytes` is not zero.
        let start = Self::layout(bytes).map(|layout| unsafe { std::alloc::alloc(layout) });
        start.and_then(NonNull::new).ok_or_else(|| out_of_memory(bytes))
    }

    unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        if let Some(layout) = Self::layout(bytes) {
            // SAFETY: `allocate` made it with this layout.
            unsafe { std::alloc::dealloc(start.as_ptr(), layout) }
        }
    }
}

pub fn out_of_memory(bytes: usize) -> shardlift_plan::Error {
    shardlift_plan::Error::new(shardlift_plan::SqlState::OUT_OF_MEMORY, "out of memory")
        .with_detail(format!("A request for {bytes} bytes failed."))
}
