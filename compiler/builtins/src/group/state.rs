//! The accumulators that Rust updates. Each is all zeros before its first row, and leaves an
//! aggregate as text, from which scalar functions compute the results that users ask for.

use std::fmt::Write;

use shardlift_plan::{Error, Result, SqlState};

use crate::call::{TextArena, TextView};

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

    /// The bits of each number in hex.
    pub fn to_text(self) -> String {
        let mut text = String::with_capacity(2 * size_of::<Self>());
        let Self { count, mean_x, mean_y, xx, yy, xy } = self;
        [count, mean_x, mean_y, xx, yy, xy]
            .iter()
            .for_each(|part| _ = write!(text, "{:016x}", part.to_bits()));
        text
    }

    pub fn from_text(text: &str) -> Self {
        let bits = |i: usize| u64::from_str_radix(text.get(16 * i..16 * (i + 1))?, 16).ok();
        let [count, mean_x, mean_y, xx, yy, xy] =
            std::array::from_fn(|i| f64::from_bits(bits(i).unwrap_or(0)));
        Self { count, mean_x, mean_y, xx, yy, xy }
    }
}

/// Texts joined together. A copy stays valid while the original grows.
#[derive(Clone, Copy)]
#[repr(C)]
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
        let len = self.text.len + more.len();
        if len > self.capacity || self.text.bytes.is_null() {
            if len > Self::MOST_BYTES {
                return Err(Error::new(
                    SqlState::LIMIT_EXCEEDED,
                    "the values of one group take more than 1 GB",
                ));
            }
            let capacity = len.max(2 * self.capacity);
            let room = arena.room(capacity)?;
            self.capacity = capacity;
            if self.text.len > 0 {
                // SAFETY: the caller's promise; the room is new, and large enough.
                unsafe { room.copy_from_nonoverlapping(self.text.bytes, self.text.len) };
            }
            self.text.bytes = room;
        }
        // SAFETY: the bytes past `text` and within the capacity are this accumulator's own.
        unsafe {
            self.text
                .bytes
                .cast_mut()
                .add(self.text.len)
                .copy_from_nonoverlapping(more.as_ptr(), more.len())
        };
        self.text.len = len;
        Ok(())
    }
}
