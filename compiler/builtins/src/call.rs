//! How kernels call Rust.
//!
//! Every function that a kernel calls has one signature, [`Entry`], so that the code generator
//! needs no knowledge of any of them. A kernel puts the arguments into consecutive [`Slot`]s, and
//! finds the result in the first.

use std::sync::Arc;

use shardlift_plan::{Error, Interval, Result};

use crate::memory::{Array, Heap, Memory};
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
    pub fn new(text: &str) -> Self {
        Self { bytes: text.as_ptr(), len: text.len() }
    }

    /// # Safety
    /// The text that the view was made from must be alive and unchanged for `'a`.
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
    /// Bytes handed out of the last chunk.
    used: usize,
    /// Bytes ever handed out.
    taken: usize,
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
        let start = match self.chunks.last() {
            Some(chunk) if chunk.len() - self.used >= bytes => chunk.as_ptr(),
            _ => self.grow(bytes)?,
        };
        self.used += bytes;
        self.taken += bytes;
        Ok(start.wrapping_add(self.used - bytes))
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> Result<*mut u8> {
        let size = self.chunks.last().map_or(Self::FIRST_CHUNK, |chunk| 2 * chunk.len());
        let memory = self.memory.get_or_insert_with(|| Arc::new(Heap));
        self.chunks.push(Array::unfilled(memory, size.min(Self::LARGEST_CHUNK).max(bytes))?);
        self.used = 0;
        Ok(self.chunks[self.chunks.len() - 1].as_ptr())
    }

    /// A copy of `text` that lasts as long.
    #[inline(always)]
    pub fn keep(&mut self, text: &str) -> Result<TextView> {
        let bytes = self.room(text.len())?;
        // SAFETY: the room is new, and as long as the text.
        unsafe { TextView::new(text).copy_to(bytes) };
        Ok(TextView { bytes, len: text.len() })
    }

    pub fn taken(&self) -> usize {
        self.taken
    }

    /// Forgets every text, and keeps the last chunk for new ones unless it is a large text's own.
    pub fn clear(&mut self) {
        let kept = self.chunks.last().is_some_and(|chunk| chunk.len() <= Self::LARGEST_CHUNK);
        self.chunks.drain(..self.chunks.len() - usize::from(kept));
        self.used = 0;
    }

    /// Moves the texts so far into an arena of their own.
    pub fn split_off(&mut self) -> Self {
        Self { chunks: std::mem::take(&mut self.chunks), used: self.used, ..Self::default() }
    }
}
