//! How kernels call Rust.
//!
//! Every function that a kernel calls has one signature, [`Entry`], so that the code generator
//! needs no knowledge of any of them. A kernel puts the arguments into consecutive [`Slot`]s, and
//! finds the result in the first.

use std::mem::offset_of;
use std::sync::Arc;

use shardlift_plan::{Error, Interval, Result};

use crate::memory::{Address, Array, Heap, Memory};
use crate::workers::Stop;

/// Text as kernels hold it. It borrows from something that the kernel's caller keeps alive.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TextView {
    pub bytes: *const u8,
    pub len: usize,
}

// SAFETY: a view only ever reads, like the `&str` that it stands for.
unsafe impl Send for TextView {}
// SAFETY: as above.
unsafe impl Sync for TextView {}

impl TextView {
    #[inline]
    pub fn new(text: &str) -> Self {
        Self { bytes: text.as_ptr(), len: text.len() }
    }

    /// # Safety
    /// The text that the view was made from must be alive and unchanged for `'a`.
    #[inline(always)]
    pub unsafe fn as_str<'a>(self) -> &'a str {
        // SAFETY: the caller's promise; the bytes came from a `str`.
        unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(self.bytes, self.len)) }
    }

    /// Copies the bytes. Short texts of most lengths take one way, which the processor foresees.
    ///
    /// # Safety
    /// The text must be alive unless it is empty, and `to` must have room of its own for it.
    #[inline(always)]
    pub unsafe fn copy_to(self, to: *mut u8) {
        let Self { bytes, len } = self;
        // SAFETY: the caller's promise. Every piece lies within the text.
        unsafe {
            if (4..=16).contains(&len) {
                let inner = len / 8 * 4;
                for offset in [0, inner, len - 4 - inner, len - 4] {
                    *to.add(offset).cast::<[u8; 4]>() = *bytes.add(offset).cast();
                }
            } else {
                crate::memory::copy_row(bytes as usize, to as usize, len);
            }
        }
    }
}

/// One argument or result.
#[derive(Clone, Copy)]
#[repr(C)]
pub union Slot {
    /// Any type with bounds but DECIMAL.
    pub int: i64,
    /// A DECIMAL of any precision.
    pub wide: i128,
    /// A DOUBLE PRECISION, or a REAL widened exactly.
    pub float: f64,
    pub text: TextView,
    pub interval: Interval,
    /// What a function prepared from its constant arguments.
    pub prepared: *const (),
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Outcome {
    Value = 0,
    Null = 1,
    /// The error is in the [`Context`].
    Failed = 2,
}

/// A function as kernels call it. It must not unwind.
pub type Entry = unsafe extern "C" fn(context: &mut Context, slots: *mut Slot) -> Outcome;

/// What one driver's calls share.
#[derive(Default)]
pub struct Context {
    pub error: Option<Error>,
    /// Holds computed text until the driver has finished with the rows that it belongs to.
    pub scratch: TextArena,
    /// Holds text that rows in the query's tables point to.
    pub kept: TextArena,
    pub stop: Stop,
}

impl Context {
    /// Where it has the start and the end of the scratch arena's free room. A kernel may take some
    /// by moving the start.
    pub const SCRATCH_ROOM: [usize; 2] =
        [offset_of!(Self, scratch.free), offset_of!(Self, scratch.end)];

    pub fn new(scratch: &Memory, kept: &Memory, stop: &Stop) -> Self {
        let (scratch, kept) = (TextArena::new(scratch), TextArena::new(kept));
        Self { error: None, scratch, kept, stop: stop.clone() }
    }
}

/// Keeps copies of texts at fixed addresses. By default they are not counted.
#[derive(Default)]
pub struct TextArena {
    memory: Option<Memory>,
    chunks: Vec<Array<u8>>,
    /// What is left of the last chunk.
    free: Address,
    end: Address,
    /// Bytes handed out before those that the last chunk holds.
    earlier: usize,
}

impl TextArena {
    const FIRST_CHUNK: usize = 4 << 10;
    const LARGEST_CHUNK: usize = 512 << 10;

    pub fn new(memory: &Memory) -> Self {
        Self { memory: Some(memory.clone()), ..Self::default() }
    }

    /// Unfilled bytes that last until the arena is cleared or dropped.
    #[inline(always)]
    pub fn room(&mut self, bytes: usize) -> Result<*mut u8> {
        if self.end - self.free <= bytes {
            self.grow(bytes)?;
        }
        self.free += bytes;
        Ok((self.free - bytes) as *mut u8)
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> Result<()> {
        let size = self.chunks.last().map_or(Self::FIRST_CHUNK, |chunk| 2 * chunk.len());
        let memory = self.memory.get_or_insert_with(|| Arc::new(Heap));
        let chunk = Array::unfilled(memory, size.min(Self::LARGEST_CHUNK).max(bytes))?;
        self.change_chunks(|chunks| chunks.push(chunk));
        Ok(())
    }

    /// Afterwards all of the last chunk is free.
    fn change_chunks<R>(&mut self, change: impl FnOnce(&mut Vec<Array<u8>>) -> R) -> R {
        self.earlier = self.taken();
        let result = change(&mut self.chunks);
        let (start, len) =
            self.chunks.last().map_or((0, 0), |it| (it.as_ptr() as Address, it.len()));
        (self.free, self.end) = (start, start + len);
        result
    }

    /// A copy of `text` that lasts as long.
    #[inline(always)]
    pub fn keep(&mut self, text: &str) -> Result<TextView> {
        let bytes = self.room(text.len())?;
        // SAFETY: the room is new, and as long as the text.
        unsafe { TextView::new(text).copy_to(bytes) };
        Ok(TextView { bytes, len: text.len() })
    }

    /// Bytes ever handed out.
    pub fn taken(&self) -> usize {
        self.earlier + self.chunks.last().map_or(0, |chunk| self.free - chunk.as_ptr() as Address)
    }

    /// Forgets every text, and keeps the last chunk for new ones unless it is a large text's own.
    pub fn clear(&mut self) {
        let kept = self.chunks.last().is_some_and(|chunk| chunk.len() <= Self::LARGEST_CHUNK);
        self.change_chunks(|chunks| drop(chunks.drain(..chunks.len() - usize::from(kept))));
    }

    /// Moves the texts so far into an arena of their own.
    pub fn split_off(&mut self) -> Self {
        let (free, end) = (self.free, self.end);
        Self { chunks: self.change_chunks(std::mem::take), free, end, ..Self::default() }
    }
}
