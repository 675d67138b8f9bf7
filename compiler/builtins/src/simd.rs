//! Uses the instructions that this processor has, found at run time.
//!
//! Loops are written once, in a form that LLVM vectorizes, and compiled for each [`Simd`].

use crate::memory::Address;

/// Proof of which instructions may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd {
    avx2: bool,
}

impl Simd {
    /// What every processor of the architecture has: SSE2, or NEON.
    pub const PORTABLE: Self = Self { avx2: false };

    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
        {
            return Self { avx2: true };
        }
        Self::PORTABLE
    }

    pub fn has_avx2(self) -> bool {
        self.avx2
    }

    /// Runs `work`. Whatever is inlined into it gets these instructions.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
            fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            // SAFETY: `detect` found these features.
            return unsafe { with_avx2(work) };
        }
        work()
    }
}

/// Brings many lines into the cache, with their misses overlapping.
///
/// It reads them, because processors drop most of a long run of [`prefetch`]es.
///
/// # Safety
/// A byte must be readable at each address.
#[inline(always)]
pub unsafe fn fetch(addresses: impl IntoIterator<Item = Address>) {
    for address in addresses {
        // SAFETY: the caller's promise.
        unsafe { (address as *const std::mem::MaybeUninit<u8>).read_volatile() };
    }
}

/// Starts to fetch a cache line, for a loop that has other work meanwhile. Any address will do.
#[inline(always)]
pub fn prefetch(address: Address) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address as *const i8);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

/// Structures larger than this miss the core's own caches often enough to be worth prefetching.
pub const CACHED_BYTES: usize = 1 << 20;

/// The least and the greatest of at least one value.
#[inline]
pub fn extremes<T: Copy + Ord>(values: &[T]) -> (T, T) {
    Simd::detect().run(
        #[inline(always)]
        || {
            let (mut min, mut max) = (values[0], values[0]);
            for &value in values {
                (min, max) = (min.min(value), max.max(value));
            }
            (min, max)
        },
    )
}
