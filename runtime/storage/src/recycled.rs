//! Buffers for the bytes of pages. A thread keeps its last few, since clearing a new one for each
//! page would take a twentieth of a scan.

use std::cell::RefCell;

use bytes::Bytes;

const KEPT: usize = 6;
/// Only buffers of these sizes are worth keeping, and small enough to go uncounted while idle.
const KEPT_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=(1 << 20) + STEP;
/// Sizes are rounded, so that the next page fits.
const STEP: usize = 64 << 10;

thread_local! {
    static IDLE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// It may hold anything at first.
pub struct Recycled {
    buffer: Vec<u8>,
    length: usize,
}

impl Recycled {
    pub fn new(length: usize) -> Self {
        if !KEPT_BYTES.contains(&length) {
            return Self { buffer: vec![0; length], length };
        }
        let idle = IDLE.with_borrow_mut(|idle| {
            let fitting = idle.iter().rposition(|it| (length..2 * length).contains(&it.len()));
            fitting.map(|at| idle.remove(at))
        });
        Self { buffer: idle.unwrap_or_else(|| vec![0; length.next_multiple_of(STEP)]), length }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.length]
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Recycled {
    fn as_ref(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        if KEPT_BYTES.contains(&self.length) {
            // It fails only while the thread ends.
            _ = IDLE.try_with(|idle| {
                let mut idle = idle.borrow_mut();
                if idle.len() == KEPT {
                    idle.remove(0);
                }
                idle.push(std::mem::take(&mut self.buffer));
            });
        }
    }
}
