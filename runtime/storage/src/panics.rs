//! Libraries panic on some damaged files. That becomes an ordinary error, which needs no other report.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn expecting_panics<T>(work: impl FnOnce() -> T) -> std::thread::Result<T> {
    let before = IS_EXPECTED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_EXPECTED.set(before);
    outcome
}

/// For a program's panic hook.
pub fn is_panic_expected() -> bool {
    IS_EXPECTED.get()
}
