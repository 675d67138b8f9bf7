//! Keeps what a thread has compiled from patterns, so that no row compiles one that an earlier
//! row did. Threads share nothing, because matching changes a regular expression's caches.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use shardlift_plan::Result;

/// Bytes that one thread keeps for one kind of pattern.
const BUDGET: usize = 16 << 20;
/// What an entry is taken to need besides its weight.
const OVERHEAD: usize = 4 << 10;

pub(super) struct Memo<T, Options = ()>(RefCell<Entries<T, Options>>);

struct Entries<T, Options> {
    by_pattern: FxHashMap<Box<str>, Vec<(Options, Rc<T>)>>,
    bytes: usize,
}

impl<T, Options: PartialEq> Memo<T, Options> {
    pub fn new() -> Self {
        Self(RefCell::new(Entries { by_pattern: FxHashMap::default(), bytes: 0 }))
    }

    pub fn get(
        &self,
        pattern: &str,
        options: Options,
        compile: impl FnOnce() -> Result<T>,
        weight: impl FnOnce(&T) -> usize,
    ) -> Result<Rc<T>> {
        let mut entries = self.0.borrow_mut();
        let mut known = entries.by_pattern.get(pattern).into_iter().flatten();
        if let Some((_, compiled)) = known.find(|(known, _)| *known == options) {
            return Ok(compiled.clone());
        }
        let compiled = Rc::new(compile()?);
        if entries.bytes > BUDGET {
            entries.by_pattern.clear();
            entries.bytes = 0;
        }
        entries.bytes += OVERHEAD + pattern.len() + weight(&compiled);
        entries.by_pattern.entry(pattern.into()).or_default().push((options, compiled.clone()));
        Ok(compiled)
    }
}
