//! Pairs of nodes that the coordinator reaches, but that do not reach each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardlift_plan::{Error, Result};

/// The one that dials, and the other.
type Pair = (Arc<str>, Arc<str>);

/// A pair has an error once an attempt has failed.
#[derive(Default)]
pub(super) struct Splits(BTreeMap<Pair, Option<Error>>);

impl Splits {
    pub fn pair(one: &Arc<str>, other: &Arc<str>) -> Pair {
        (one.max(other).clone(), one.min(other).clone())
    }

    /// Says whether that is news.
    pub fn suspect(&mut self, pair: &Pair) -> bool {
        !self.0.contains_key(pair) && self.0.insert(pair.clone(), None).is_none()
    }

    /// Says whether that is news.
    pub fn confirm(&mut self, pair: &Pair, error: Error) -> bool {
        self.0.insert(pair.clone(), Some(error)).flatten().is_none()
    }

    pub fn dismiss(&mut self, pair: &Pair) {
        self.0.remove(pair);
    }

    /// Fails for the one of each pair that is to be done without: the one that is in more pairs.
    pub fn check(&self, node: &str) -> Result<()> {
        let split = || self.0.iter().filter_map(|(pair, error)| Some((pair, error.as_ref()?)));
        let count = |node: &str| split().filter(|((a, b), _)| **a == *node || **b == *node).count();
        let is_worse = |(a, b): &Pair| **(if count(a) > count(b) { a } else { b }) == *node;
        split().find(|(pair, _)| is_worse(pair)).map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}
