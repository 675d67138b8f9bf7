//! HyperLogLog sketches, which estimate the number of different values in bounded memory.
//!
//! A value's *entry* is the register that it falls into, times 64, plus the rank that it puts
//! there. A sketch is text. While it is short it is the array of its entries. Later it is a mark
//! and then a byte for each register.

use shardlift_plan::Result;

use super::Joined;
use crate::array::elements;
use crate::call::TextArena;
use crate::hash;

/// For a standard error of 0.8%.
const REGISTER_BITS: u32 = 14;
const REGISTERS: usize = 1 << REGISTER_BITS;
/// No element of an array starts with it.
const MARK: u8 = 3;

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

    /// By Ertl's estimator, which needs no correction for few values.
    pub fn estimate(sketch: &str) -> i64 {
        let mut entries = Vec::from_iter(entries(sketch));
        entries.sort_unstable();
        let ranks = entries.chunk_by(|a, b| a >> 6 == b >> 6).map(|same| same[same.len() - 1] & 63);
        let (used, inverse) = ranks
            .fold((0.0, 0.0), |(used, sum), rank| (used + 1.0, sum + 0.5_f64.powi(rank as i32)));
        let (all, empty) = (REGISTERS as f64, 1.0 - used / REGISTERS as f64);
        let powers = std::iter::successors(Some(empty * empty), |power| Some(power * power));
        let terms = powers.zip(0..63).map(|(power, k)| power * (1_u64 << k) as f64);
        let sigma = empty + terms.sum::<f64>();
        (all * all / (2.0 * std::f64::consts::LN_2) / (inverse + all * sigma)).round() as i64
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
