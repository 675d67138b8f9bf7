//! HyperLogLog sketches, which estimate the number of different values in bounded memory.
//!
//! A value's *entry* is the register that it falls into, times 64, plus the rank that it puts
//! there. A sketch is text. While it is short it is the array of its entries. Later it is a mark
//! and then a byte for each register. A window's result is another mark and then the estimate.

use std::collections::BTreeMap;

use shardlift_plan::Result;

use super::Joined;
use crate::array::elements;
use crate::call::TextArena;
use crate::hash;

/// For a standard error of 0.8%.
const REGISTER_BITS: u32 = 14;
const REGISTERS: usize = 1 << REGISTER_BITS;
/// No element of an array starts with either.
const MARK: u8 = 3;
const SETTLED: char = '\u{4}';

/// An accumulator. Unlike a copy of a [`Joined`], a copy of this changes with the original.
#[repr(transparent)]
pub struct Sketch(Joined);

impl Sketch {
    /// The entry of a value that these bytes stand for.
    #[inline]
    pub fn entry(value: &str) -> i32 {
        let hash = hash::mix(hash::mix(hash::of_text(value.as_bytes())));
        let rank = (hash << REGISTER_BITS | 1 << (REGISTER_BITS - 1)).leading_zeros() + 1;
        (hash >> (64 - REGISTER_BITS) << 6) as i32 | rank as i32
    }

    /// # Safety
    /// Its text must be alive.
    #[inline]
    pub unsafe fn add(&mut self, entry: i64, arena: &mut TextArena) -> Result<()> {
        let (bytes, len) = (self.0.text.bytes.cast_mut(), self.0.text.len);
        // SAFETY: the caller's promise. The text is its own, and a rank is ASCII.
        unsafe {
            if len == 1 + REGISTERS {
                raise(&mut *bytes.add(1).cast(), entry);
                return Ok(());
            }
            self.0.append_element(entry, arena)?;
            if self.0.text.len < REGISTERS / 2 {
                return Ok(());
            }
            self.spread(arena)
        }
    }

    #[cold]
    unsafe fn spread(&mut self, arena: &mut TextArena) -> Result<()> {
        let mut text = vec![MARK];
        // SAFETY: the caller passes a live sketch. The mark and the ranks are ASCII.
        unsafe {
            text.extend(registers(self.0.text.as_str()));
            self.0.text.len = 0;
            self.0.append(str::from_utf8_unchecked(&text), arena)
        }
    }

    /// # Safety
    /// Its text must be alive.
    pub unsafe fn merge(&mut self, other: &str, arena: &mut TextArena) -> Result<()> {
        // SAFETY: the caller's promise.
        entries(other).try_for_each(|entry| unsafe { self.add(entry, arena) })
    }

    /// Makes an empty sketch one that only has this estimate, and can take no more entries.
    ///
    /// # Safety
    /// It must be empty.
    pub unsafe fn settle(&mut self, estimate: i64, arena: &mut TextArena) -> Result<()> {
        // SAFETY: it has no earlier text.
        unsafe { self.0.append(&format!("{SETTLED}{estimate}"), arena) }
    }

    pub fn estimate(sketch: &str) -> i64 {
        if let Some(estimate) = sketch.strip_prefix(SETTLED).and_then(|it| it.parse().ok()) {
            return estimate;
        }
        let (mut entries, mut totals) = (Vec::from_iter(entries(sketch)), Totals::default());
        entries.sort_unstable();
        for same in entries.chunk_by(|a, b| a >> 6 == b >> 6) {
            totals.change(same.last().copied(), 1);
        }
        totals.estimate()
    }

    /// # Safety
    /// Its text must be alive.
    unsafe fn entries(&self) -> impl Iterator<Item = i64> {
        // SAFETY: the caller's promise.
        entries(if self.0.text.bytes.is_null() { "" } else { unsafe { self.0.text.as_str() } })
    }
}

/// What an estimate needs to know of the registers.
#[derive(Default)]
struct Totals {
    used: i128,
    /// The sum of two to the power of 64 less the rank, over those that are used.
    inverse: i128,
}

impl Totals {
    /// Counts a register's highest entry so many times more.
    fn change(&mut self, highest: Option<i64>, times: i128) {
        if let Some(entry) = highest {
            self.used += times;
            self.inverse += times << (64 - (entry & 63));
        }
    }

    /// By Ertl's estimator, which needs no correction for few values.
    fn estimate(&self) -> i64 {
        let (all, empty) = (REGISTERS as f64, 1.0 - self.used as f64 / REGISTERS as f64);
        let powers = std::iter::successors(Some(empty * empty), |power| Some(power * power));
        let terms = powers.zip(0..63).map(|(power, k)| power * (1_u64 << k) as f64);
        let (sigma, inverse) = (empty + terms.sum::<f64>(), self.inverse as f64 / 2_f64.powi(64));
        (all * all / (2.0 * std::f64::consts::LN_2) / (inverse + all * sigma)).round() as i64
    }
}

/// The union of sketches, from which each can be taken out again.
#[derive(Default)]
pub struct Tally {
    /// How often it has each entry.
    counts: BTreeMap<i64, usize>,
    totals: Totals,
    estimate: Option<i64>,
}

impl Tally {
    /// # Safety
    /// The sketch's text must be alive.
    pub unsafe fn add(&mut self, sketch: &Sketch) {
        // SAFETY: the caller's promise.
        unsafe { sketch.entries() }.for_each(|entry| self.change(entry, 1));
    }

    /// # Safety
    /// As for [`Self::add`].
    pub unsafe fn remove(&mut self, sketch: &Sketch) {
        // SAFETY: the caller's promise.
        unsafe { sketch.entries() }.for_each(|entry| self.change(entry, -1));
    }

    pub fn estimate(&mut self) -> i64 {
        *self.estimate.get_or_insert_with(|| self.totals.estimate())
    }

    fn change(&mut self, entry: i64, by: isize) {
        let count = self.counts.entry(entry).or_default();
        let was_absent = *count == 0;
        *count = count.saturating_add_signed(by);
        if *count == 0 {
            self.counts.remove(&entry);
        } else if !was_absent {
            return;
        }
        let register = self.counts.range(entry & !63..=entry | 63).map(|(&other, _)| other);
        let other = register.rev().find(|&other| other != entry);
        if other < Some(entry) {
            self.totals.change(Some(entry), by as i128);
            self.totals.change(other, -by as i128);
            self.estimate = None;
        }
    }
}

fn entries(sketch: &str) -> impl Iterator<Item = i64> {
    let (ranks, array) = sketch.strip_prefix(char::from(MARK)).map_or(("", sketch), |it| (it, ""));
    let used = (0..).zip(ranks.bytes()).filter(|&(_, rank)| rank > 0);
    let listed = elements(array).filter_map(|entry| Some(entry.int()? as i64));
    used.map(|(register, rank)| register << 6 | i64::from(rank)).chain(listed)
}

fn registers(sketch: &str) -> [u8; REGISTERS] {
    let mut registers = [0; _];
    entries(sketch).for_each(|entry| raise(&mut registers, entry));
    registers
}

#[inline]
fn raise(registers: &mut [u8; REGISTERS], entry: i64) {
    let register = &mut registers[(entry >> 6) as usize % REGISTERS];
    *register = (*register).max(entry as u8 & 63);
}
