//! Tests of text that is not coded by a dictionary.

use std::cmp::Ordering;
use std::sync::Arc;

use shardlift_plan::{Comparison, Expr, ExprKind};

use super::needle::Needle;
use super::selection::{Bits, Selection};
use super::{Block, Decoder, Test};
use crate::bytes;
use crate::column::Coding;
use crate::function::{as_like, as_lowered, with_lowered};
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
    Like {
        like: Like,
        /// Whether it is matched with the text in lower case, as in ILIKE.
        is_lowered: bool,
        /// Every match has each of these. There are none if it is told sooner by its start.
        needles: Vec<Needle>,
    },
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
                let (operand, like) = as_like(predicate)?;
                let (lowered, is_searched) = (as_lowered(operand), !like.is_anchored_at_start());
                let is_lowered = lowered.is_some();
                // These may stand for other bytes: `k` is also the lower case of the Kelvin sign.
                let is_unsure = |letter: char| is_lowered && (letter == 'k' || !letter.is_ascii());
                let pieces = like.literals().flat_map(|literal| literal.split(is_unsure));
                let pieces = pieces.filter(|piece| is_searched && !piece.is_empty());
                let needles =
                    pieces.map(|piece| Needle::new(piece.as_bytes(), is_lowered)).collect();
                (lowered.unwrap_or(operand), Kind::Like { like, is_lowered, needles })
            }
        };
        Some((operand, Self { kind: Arc::new(kind), negated: false }))
    }

    #[inline]
    pub fn passes(&self, text: &str) -> bool {
        self.negated
            != match &*self.kind {
                Kind::Like { like, is_lowered: false, .. } => like.matches(text),
                Kind::Like { like, .. } => with_lowered(text, |text| like.matches(text)),
                Kind::Compare(
                    comparison @ (Comparison::Equal | Comparison::NotEqual),
                    constant,
                ) => {
                    bytes::same(text.as_bytes(), constant.as_bytes())
                        == (*comparison == Comparison::Equal)
                }
                Kind::Compare(comparison, constant) => {
                    comparison.holds(bytes::compare(text.as_bytes(), constant.as_bytes()))
                }
                Kind::In(set) => set.has_text(text),
            }
    }

    /// A number of bytes that all texts that pass have or, with `true`, do not have.
    pub(super) fn length(&self) -> Option<(usize, bool)> {
        let Kind::Compare(comparison @ (Comparison::Equal | Comparison::NotEqual), constant) =
            &*self.kind
        else {
            return None;
        };
        let differs = self.negated == (*comparison == Comparison::Equal);
        (!differs || constant.is_empty()).then_some((constant.len(), differs))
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

    /// Follows the test of the [length](Self::length). `needle` remembers which of a pattern's literals is the rarest.
    pub(super) fn apply(
        &self,
        block: &Block,
        selection: &mut Selection,
        needle: &mut Option<usize>,
        decoder: &mut Decoder,
        simd: Simd,
    ) {
        let has_lengths = !matches!(block.coding, Coding::Dictionary { .. });
        if has_lengths && matches!(self.length(), Some((0, _))) {
            return;
        }
        let (views, all) = decoder.views(block, None);
        // SAFETY: the views point into `all`.
        let text = |row: usize| unsafe { views[row].as_str() };
        let mut passed: Bits = [0; _];
        match &*self.kind {
            // One search over the block's bytes skips most rows without looking at them.
            Kind::Like { needles, .. }
                if !needles.is_empty() && 4 * selection.len() > block.rows =>
            {
                let rarest = || (0..needles.len()).min_by_key(|&i| needles[i].count(all, simd));
                let needle = &needles[*needle.get_or_insert_with(|| rarest().unwrap_or(0))];
                let end =
                    |row: usize| views[row].bytes as usize + views[row].len - all.as_ptr() as usize;
                let mut matching: Bits = [0; _];
                let (mut from, mut row) = (0, 0);
                needle.for_each_place(all, simd, |place| {
                    if place >= from {
                        while end(row) <= place {
                            row += 1;
                        }
                        let matches = self.passes(text(row)) != self.negated;
                        matching[row / 64] |= u64::from(matches) << (row % 64);
                        from = end(row);
                    }
                });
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
