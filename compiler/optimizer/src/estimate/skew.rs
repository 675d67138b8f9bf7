//! A column's most common values, as its table's sample shows them.

use rustc_hash::FxHashMap;
use shardlift_plan::{Expr, Value};

use super::Estimator;

/// A value that the sample has less often may be there by chance.
const LEAST_HITS: usize = 24;
/// A value is hot if it alone is this much of one node's fair share of the rows.
const HOT_LOAD: f64 = 0.25;

impl Estimator {
    /// The values of `key`, NULL included, that are common enough to be known. Each comes with its
    /// share of the rows, the greatest first.
    fn most_common(&self, key: &Expr) -> Vec<(Value, f64)> {
        let Some(profile) = key.as_column().map(|column| self.column(column)) else {
            return Vec::new();
        };
        let sample =
            profile.origin.map_or(&[][..], |(scan, at)| &self.scans[scan].columns[at].sample);
        let mut hits = FxHashMap::<&Value, usize>::default();
        sample.iter().filter(|it| !it.is_null()).for_each(|it| *hits.entry(it).or_default() += 1);
        let common = hits.into_iter().filter(|&(_, hits)| hits >= LEAST_HITS);
        let common = common.map(|(value, hits)| (value.clone(), hits as f64 / sample.len() as f64));
        let mut common: Vec<_> = common.chain([(Value::Null, profile.nulls)]).collect();
        common.sort_by(|a, b| b.1.total_cmp(&a.1));
        common
    }

    /// Whether `key` is a table's column, so that its skew would show.
    pub fn is_sampled(&self, key: &Expr) -> bool {
        let origin = key.as_column().and_then(|column| self.column(column).origin);
        origin.is_some_and(|(scan, at)| !self.scans[scan].columns[at].sample.is_empty())
    }

    /// The values of `key` that would overload the node that got all their rows, as literals.
    pub fn hot_values(&self, key: &Expr, nodes: f64) -> Vec<(Expr, f64)> {
        let hot = self.most_common(key).into_iter().filter(|(_, share)| is_hot(*share, nodes));
        hot.map(|(value, share)| (Expr::literal(value, key.ty), share)).collect()
    }

    /// Whether one combination of `keys`, taken as independent, would overload a node.
    pub fn is_skewed<'a>(&self, keys: impl Iterator<Item = &'a Expr>, nodes: f64) -> bool {
        let greatest = |key| self.most_common(key).first().map_or(0.0, |(_, share)| *share);
        is_hot(keys.map(greatest).product(), nodes)
    }
}

fn is_hot(share: f64, nodes: f64) -> bool {
    nodes > 1.0 && share * nodes >= HOT_LOAD
}
