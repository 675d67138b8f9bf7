//! The process's allocator. For speed it holds on to freed memory, which a small limit cannot afford.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What the allocator holds on to, about 90 MB, is over a fifth of any smaller limit.
const AMPLE: u64 = 512 << 20;

/// `mi_option_purge_delay` in `mimalloc.h`, which the bindings do not name.
const PURGE_DELAY: c_int = 15;

unsafe extern "C" {
    fn mi_option_set(option: c_int, value: c_long);
}

/// Under a small `--memory`, gives freed memory back at once and does without huge pages. Local
/// nodes inherit both. It must come before any thread is started.
pub fn fit_to(limit: Option<u64>) {
    if limit.is_none_or(|limit| limit >= AMPLE) {
        return;
    }
    // SAFETY: no other thread reads the options or the environment yet.
    unsafe {
        mi_option_set(PURGE_DELAY, 0);
        std::env::set_var("MIMALLOC_PURGE_DELAY", "0");
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
    }
}
