//! The share of rows that terms keep.

use shardlift_plan::{Comparison, Expr, ExprKind, Scan, TableStats, Value};

use super::sample::{Rows, Sample};
use super::{Estimator, Profile, step};
use crate::expr::{can_fail, is_boolean};

/// Of an inequality about which nothing is known.
const UNKNOWN_RANGE: f64 = 1.0 / 3.0;
/// Of a function such as LIKE.
const UNKNOWN_TEST: f64 = 0.1;
/// A computed value may be more common than its profile says.
const LEAST_FOR_COMPUTED: f64 = 0.02;
/// With fewer hits a sample says only that rows are rare.
const RELIABLE_HITS: f64 = 16.0;

impl Estimator {
    pub fn selectivity(&self, term: &Expr) -> f64 {
        let operand = || self.expr(&term.args[0], f64::MAX);
        let parts = || term.args.iter().map(|arg| self.selectivity(arg));
        let share = match &term.kind {
            ExprKind::And => parts().product(),
            ExprKind::Or => 1.0 - parts().map(|share| 1.0 - share).product::<f64>(),
            ExprKind::Not => 1.0 - parts().product::<f64>(),
            ExprKind::IsNull => operand().nulls,
            ExprKind::Literal(_) => is_boolean(term, true).into(),
            ExprKind::Call(_) => UNKNOWN_TEST,
            _ if let Some((share, _)) = self.against_literals(term) => share,
            ExprKind::Compare(Comparison::Equal) | ExprKind::NotDistinct => self.equality(term),
            ExprKind::Compare(Comparison::NotEqual) => 1.0 - self.equality(term),
            ExprKind::Compare(_) => UNKNOWN_RANGE,
            _ => 0.5,
        };
        share.clamp(1e-12, 1.0)
    }

    fn equality(&self, term: &Expr) -> f64 {
        let domain = |side: usize| self.expr(&term.args[side], f64::MAX).domain;
        1.0 / domain(0).max(domain(1))
    }

    /// The share that a comparison with literals keeps, and the operand's values afterwards.
    fn against_literals(&self, term: &Expr) -> Option<(f64, Profile)> {
        let (comparison, literal, count) = match &term.kind {
            ExprKind::InList(list) => (Comparison::Equal, list.first()?, list.len() as f64),
            ExprKind::Compare(comparison) => (*comparison, term.args[1].as_literal()?, 1.0),
            _ => return None,
        };
        let (ty, mut profile) = (term.args[0].ty, self.expr(&term.args[0], f64::MAX));
        let least = if profile.computed { LEAST_FOR_COMPUTED } else { 0.0 };
        let equal = (count * least.max(1.0 / profile.domain)).min(1.0);
        let (bound, unit) = match literal {
            Value::Int(value) => (Some(*value as f64 * step(ty)), step(ty)),
            Value::Float(value) => (Some(*value).filter(|value| value.is_finite()), 1e-9),
            _ => (None, 0.0),
        };
        let share = match (comparison, bound.zip(profile.range)) {
            (Comparison::Equal, _) => equal,
            (Comparison::NotEqual, _) => 1.0 - equal,
            (_, None) => UNKNOWN_RANGE,
            (_, Some((bound, (min, max)))) => {
                let (low, high) = match comparison {
                    Comparison::Less => (min, max.min(bound - unit)),
                    Comparison::LessOrEqual => (min, max.min(bound)),
                    Comparison::Greater => (min.max(bound + unit), max),
                    _ => (min.max(bound), max),
                };
                profile.range = Some((low, high.max(low)));
                ((high - low + unit) / (max - min + unit)).clamp(least, 1.0 - least)
            }
        };
        let kept = share * (1.0 - profile.nulls);
        profile.domain = (profile.domain * share).max(1.0);
        profile.nulls = 0.0;
        Some((kept, profile))
    }

    /// The share that `term` keeps of the rows that earlier terms kept. Two ranges on one column
    /// thus combine.
    pub fn apply(&mut self, term: &Expr) -> f64 {
        match (term.args.first().and_then(Expr::as_column), self.against_literals(term)) {
            (Some(column), Some((share, profile))) => {
                self.set(column.id, profile);
                share
            }
            _ => self.selectivity(term),
        }
    }

    /// The share of rows that a scan keeps. Puts its most selective terms first, but leaves those
    /// that can fail behind whatever may guard them.
    pub fn filter_scan(&mut self, scan: &mut Scan, stats: &TableStats) -> f64 {
        let terms = std::mem::take(&mut scan.filter);
        let sample = Sample::new(scan, stats);
        let size = sample.rows as f64;
        let is_whole = size >= stats.rows as f64;

        let mut ranked = Vec::with_capacity(terms.len());
        let (mut joint, mut sampled, mut unsampled) = (None::<Rows>, 1.0, 1.0);
        for term in terms {
            let share = self.apply(&term);
            let passing = sample.passing(&term);
            let alone = passing.map_or(share, |rows| rows.count().max(0.5) / size);
            match passing {
                Some(rows) => {
                    joint = Some(joint.map_or(rows, |joint| joint.and(rows)));
                    let is_range = matches!(term.kind, ExprKind::Compare(c) if c != Comparison::Equal)
                        && term.args[0].ty.bounds().is_some()
                        && term.args[1].as_literal().is_some();
                    let has_formula =
                        matches!(term.kind, ExprKind::Compare(_) | ExprKind::InList(_));
                    let by_formula = is_range || has_formula && rows.count() < RELIABLE_HITS;
                    sampled *= if by_formula { share } else { alone };
                }
                None => unsampled *= share,
            }
            ranked.push((if can_fail(&term) { f64::INFINITY } else { alone }, term));
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        scan.filter = ranked.into_iter().map(|(_, term)| term).collect();

        unsampled
            * match joint.map(Rows::count) {
                Some(hits) if is_whole || hits >= RELIABLE_HITS => hits / size,
                // The formulas count only as far as the few hits allow.
                Some(hits) => sampled.clamp(hits / 3.0 / size, (2.0 * hits + 2.0) / size),
                None => 1.0,
            }
    }
}
