//! Tests of text that is not coded by a dictionary.

use std::cmp::Ordering;
use std::sync::Arc;

use memchr::memmem::Finder;
use shardlift_plan::{Comparison, Expr, ExprKind};

use super::selection::{Bits, Selection};
use super::{Block, Decoder, Test};
use crate::helpers::ValueSet;
use crate::like::Like;
use crate::simd::Simd;

/// A predicate over one text and constants.
#[derive(Clone)]
pub struct TextTest {
    kind: Arc<Kind>,
    negated: bool,
}

enum Kind {
    /// With a searcher for each literal, unless a match is told sooner by its start.
    Like(Like, Vec<Finder<'static>>),
    Compare(Comparison, Arc<str>),
    In(ValueSet),
}

impl TextTest {
    /// The text that `predicate` tests, and the test.
    pub fn of(predicate: &Expr) -> Option<(&Expr, Self)> {
        let (operand, kind) = match (&predicate.kind, &predicate.args[..]) {
            (ExprKind::Not, [inner]) => {
                return Self::of(inner)
                    .map(|(operand, test)| (operand, Self { negated: !test.negated, ..test }));
            }
            (ExprKind::Compare(comparison), [operand, constant]) => {
                (operand, Kind::Compare(*comparison, constant.as_literal()?.as_text()?.into()))
            }
            (ExprKind::InList(values), [operand]) if operand.ty.is_held_as_text() => {
                (operand, Kind::In(ValueSet::new(values)))
            }
            _ => {
                let (operand, like) = crate::function::as_like(predicate)?;
                let searched = like.literals().filter(|_| !like.is_anchored_at_start());
                let finders = searched.map(|literal| Finder::new(literal).into_owned()).collect();
                (operand, Kind::Like(like, finders))
            }
        };
        Some((operand, Self { kind: Arc::new(kind), negated: false }))
    }

    #[inline]
    pub fn passes(&self, text: &str) -> bool {
        self.negated
            != match &*self.kind {
                Kind::Like(like, _) => like.matches(text),
                Kind::Compare(Comparison::Equal, constant) => text == &**constant,
                Kind::Compare(comparison, constant) => comparison.holds(text.cmp(constant)),
                Kind::In(set) => set.has_text(text),
            }
    }

    /// The only texts that pass, if it lists them.
    pub fn choices(&self) -> Option<Vec<&str>> {
        match &*self.kind {
            _ if self.negated => None,
            Kind::Compare(Comparison::Equal, constant) => Some(vec![constant]),
            Kind::In(set) => Some(set.texts().collect()),
            _ => None,
        }
    }

    /// Whether no text from `min` to `max` passes.
    pub fn excludes(&self, min: &[u8], max: &[u8]) -> bool {
        if let Some(choices) = self.choices() {
            return !choices.iter().any(|text| (min..=max).contains(&text.as_bytes()));
        }
        let Kind::Compare(comparison, constant) = &*self.kind else { return false };
        let orders = min.cmp(constant.as_bytes())..=max.cmp(constant.as_bytes());
        let passes = |order| orders.contains(&order) && comparison.holds(order) != self.negated;
        ![Ordering::Less, Ordering::Equal, Ordering::Greater].into_iter().any(passes)
    }

    /// The test of a dictionary's codes that gives the same answers, found by testing each entry.
    pub fn by_code<'a>(&self, entries: impl Iterator<Item = &'a str>) -> Option<Test> {
        let (mut passing, mut failing) = (Vec::new(), Vec::new());
        for (entry, code) in entries.zip(0..) {
            if self.passes(entry) { &mut passing } else { &mut failing }.push(code);
        }
        let negated = failing.len() < passing.len() && failing.len() <= Test::HANDFUL;
        Test::one_of(if negated { failing } else { passing }, negated)
    }

    /// `needle` remembers which of a pattern's literals is the rarest.
    pub(super) fn apply(
        &self,
        block: &Block,
        selection: &mut Selection,
        needle: &mut Option<usize>,
        decoder: &mut Decoder,
        simd: Simd,
    ) {
        let (views, all) = decoder.views(block, None);
        // SAFETY: the views point into `all`.
        let text = |row: usize| unsafe { views[row].as_str() };
        let mut passed: Bits = [0; _];
        match &*self.kind {
            // One search over the block's bytes skips most rows without looking at them.
            Kind::Like(like, finders)
                if !finders.is_empty() && 4 * selection.len() > block.rows =>
            {
                let rarest =
                    || (0..finders.len()).min_by_key(|&i| finders[i].find_iter(all).count());
                let finder = &finders[*needle.get_or_insert_with(|| rarest().unwrap_or(0))];
                let end =
                    |row: usize| views[row].bytes as usize + views[row].len - all.as_ptr() as usize;
                let mut matching: Bits = [0; _];
                let (mut from, mut row) = (0, 0);
                while let Some(found) = finder.find(&all[from..]) {
                    while end(row) <= from + found {
                        row += 1;
                    }
                    matching[row / 64] |= u64::from(like.matches(text(row))) << (row % 64);
                    from = end(row);
                }
                if self.negated {
                    matching = matching.map(|word| !word);
                }
                if selection.is_all() {
                    return selection.retain(matching, simd);
                }
                for (i, row) in selection.rows().iter().map(|&row| usize::from(row)).enumerate() {
                    passed[i / 64] |= (matching[row / 64] >> (row % 64) & 1) << (i % 64);
                }
            }
            _ => {
                for (i, &row) in selection.rows().iter().enumerate() {
                    passed[i / 64] |= u64::from(self.passes(text(row.into()))) << (i % 64);
                }
            }
        }
        selection.retain(passed, simd);
    }
}
