//! The accumulators that Rust updates. Each is all zeros before its first row, and leaves an
//! aggregate as text, from which scalar functions may compute the results that users ask for.

use std::cmp::Ordering;

use shardlift_plan::{Error, Result, SqlState};

use crate::call::{TextArena, TextView};
use crate::simd::prefetch;
use crate::{array, bytes};

/// The count and means of pairs of numbers, and the sums of products of their deviations.
/// Updating deviations, as Welford does, loses no digits when the mean is large.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Moments {
    pub count: f64,
    pub mean_x: f64,
    pub mean_y: f64,
    pub xx: f64,
    pub yy: f64,
    pub xy: f64,
}

impl Moments {
    pub fn of(x: f64, y: f64) -> Self {
        // An infinite value makes its deviation NaN.
        let (xx, yy) = (x * 0.0 + 0.0, y * 0.0 + 0.0);
        Self { count: 1.0, mean_x: x, mean_y: y, xx, yy, xy: xx + yy }
    }

    #[inline]
    pub fn merged(self, other: Self) -> Self {
        if other.count == 0.0 || self.count == 0.0 {
            return if other.count == 0.0 { self } else { other };
        }
        let count = self.count + other.count;
        let (dx, dy, share) =
            (other.mean_x - self.mean_x, other.mean_y - self.mean_y, other.count / count);
        let weight = self.count * share;
        Self {
            count,
            mean_x: self.mean_x + dx * share,
            mean_y: self.mean_y + dy * share,
            xx: self.xx + other.xx + dx * dx * weight,
            yy: self.yy + other.yy + dy * dy * weight,
            xy: self.xy + other.xy + dx * dy * weight,
        }
    }

    /// The array of the numbers' bits.
    pub fn to_text(self) -> String {
        let mut text = String::with_capacity(2 * size_of::<Self>());
        let Self { count, mean_x, mean_y, xx, yy, xy } = self;
        for part in [count, mean_x, mean_y, xx, yy, xy] {
            array::push_int(&mut text, part.to_bits().cast_signed().into());
        }
        text
    }

    pub fn from_text(text: &str) -> Self {
        let mut parts = array::elements(text).filter_map(array::Item::int);
        let [count, mean_x, mean_y, xx, yy, xy] =
            std::array::from_fn(|_| f64::from_bits(parts.next().unwrap_or(0) as u64));
        Self { count, mean_x, mean_y, xx, yy, xy }
    }
}

/// The least or the greatest text so far. Rows are not aligned.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Extreme {
    /// Without bytes until the first text.
    pub text: TextView,
    /// Most texts lose by this, so the bytes need not be in a cache.
    prefix: u64,
}

impl Extreme {
    /// # Safety
    /// The text must be alive.
    #[inline(always)]
    pub unsafe fn of(text: TextView) -> Self {
        // SAFETY: the caller's promise.
        Self { text, prefix: bytes::prefix(unsafe { text.as_str() }.as_bytes()) }
    }

    /// Whether it is to replace `old`, which it does by comparing with it in the `wanted` way.
    ///
    /// # Safety
    /// Its text must be alive, and that of `old` too if it has one.
    #[inline(always)]
    pub unsafe fn beats(self, old: Self, wanted: Ordering) -> bool {
        let (new_prefix, old_prefix, new, old) = (self.prefix, old.prefix, self.text, old.text);
        if old.bytes.is_null() {
            true
        } else if new_prefix != old_prefix {
            (new_prefix < old_prefix) == wanted.is_lt()
        } else {
            // SAFETY: the caller's promise.
            unsafe { bytes::compare(new.as_str().as_bytes(), old.as_str().as_bytes()) == wanted }
        }
    }
}

/// Texts joined together. A copy stays valid while the original grows. Rows are not aligned.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Joined {
    /// Without bytes until the first text.
    pub text: TextView,
    capacity: usize,
}

impl Joined {
    const MOST_BYTES: usize = 1 << 30;

    /// # Safety
    /// The earlier texts must be alive, and no copy of `self` may have been appended to.
    #[inline]
    pub unsafe fn append(&mut self, more: &str, arena: &mut TextArena) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { TextView::new(more).copy_to(self.room(more.len(), arena)?) };
        self.text.len += more.len();
        Ok(())
    }

    /// Appends the array of one integer.
    ///
    /// # Safety
    /// As for [`Self::append`].
    #[inline(always)]
    pub unsafe fn append_element(&mut self, int: i64, arena: &mut TextArena) -> Result<()> {
        let (bytes, used) = array::narrow_element(int);
        // SAFETY: the caller's promise.
        let end = unsafe { self.room(bytes.len(), arena)? };
        // SAFETY: there is room.
        unsafe { *end.cast() = bytes };
        prefetch(end as usize + 64);
        self.text.len += used;
        Ok(())
    }

    /// Where so many more bytes may be written. They are this accumulator's own.
    #[inline(always)]
    unsafe fn room(&mut self, more: usize, arena: &mut TextArena) -> Result<*mut u8> {
        let len = self.text.len + more;
        if len > self.capacity || self.text.bytes.is_null() {
            // SAFETY: the caller's promise.
            unsafe { self.grow(len, arena)? };
        }
        Ok(self.text.bytes.cast_mut().wrapping_add(self.text.len))
    }

    #[cold]
    unsafe fn grow(&mut self, len: usize, arena: &mut TextArena) -> Result<()> {
        if len > Self::MOST_BYTES {
            let message = "the values of one group take more than 1 GB";
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, message));
        }
        // Were it a power of two, the ends of groups that grow alike would crowd a few cache sets.
        let capacity = len.max(2 * self.capacity + 24);
        let bytes = arena.room(capacity)?;
        // SAFETY: the caller's promise; the room is new, and large enough.
        unsafe { self.text.copy_to(bytes) };
        (self.text.bytes, self.capacity) = (bytes, capacity);
        Ok(())
    }
}
