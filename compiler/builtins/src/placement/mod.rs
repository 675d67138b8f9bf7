//! The hash that places rows on nodes, and the map from its ranges to nodes.
//!
//! The hash is part of the stored format, so it must never change. `docs/storage.md` specifies it.

#[cfg(test)]
mod tests;

use std::array;

use arrow_array::{Array, UInt32Array};
use serde::{Deserialize, Serialize};
use shardlift_plan::{DataType, Value};

use crate::arrow::{Coded, Values, array_of, interval};

const START: u64 = 0x9e37_79b9_7f4a_7c15;
const NULL_WORD: u64 = 0x6a09_e667_f3bc_c908;
const NAN_WORD: u64 = 0x7ff8_0000_0000_0000;

/// A bijection in which every bit of the input affects every bit of the output.
#[inline]
pub fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[inline]
fn absorb(hash: u64, word: u64) -> u64 {
    mix(hash.wrapping_add(word))
}

/// The word of `units` / 10^`scale`.
#[inline]
pub fn number_word(mut units: i128, mut scale: u8) -> u64 {
    while scale > 0 {
        // Dividing 128 bits is a call, where 64 take a multiplication.
        let tenth = i64::try_from(units).map_or_else(|_| units / 10, |units| (units / 10).into());
        if tenth * 10 != units {
            break;
        }
        (units, scale) = (tenth, scale - 1);
    }
    match i64::try_from(units) {
        Ok(units) if scale == 0 => units as u64,
        _ => [units as u64, (units >> 64) as u64, scale.into()].into_iter().fold(START, absorb),
    }
}

#[inline]
pub fn float_word(value: f64) -> u64 {
    // Adding 0.0 changes only -0.0.
    if value.is_nan() { NAN_WORD } else { (value + 0.0).to_bits() }
}

#[inline]
pub fn text_word(text: &[u8]) -> u64 {
    let (words, rest) = text.as_chunks::<8>();
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    let hash = words.fold(absorb(START, text.len() as u64), absorb);
    if rest.is_empty() {
        return hash;
    }
    let last = match text.last_chunk::<8>() {
        Some(last) => u64::from_le_bytes(*last) >> (64 - 8 * rest.len()),
        None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    absorb(hash, last)
}

/// Replaces the contents of `hashes` with the hash of each row of `keys`, which are `rows` long.
pub fn hash_rows(keys: &[(&dyn Array, DataType)], rows: usize, hashes: &mut Vec<u64>) {
    hashes.clear();
    hashes.resize(rows, START);
    for &(key, ty) in keys {
        if let Some(coded) = Coded::of(key) {
            let words: Vec<_> = coded.texts().map(|text| text_word(text.as_bytes())).collect();
            absorb_all(hashes, key, coded.look_up(&words));
            continue;
        }
        let scale = ty.scale();
        match Values::of(key, ty) {
            Values::Bits(values) => absorb_all(hashes, key, values.iter().map(u64::from)),
            Values::I16(values) => absorb_all(hashes, key, values.iter().map(|&v| v as u64)),
            Values::I32(values) => absorb_all(hashes, key, values.iter().map(|&v| v as u64)),
            Values::I64(values) if scale == 0 => {
                absorb_all(hashes, key, values.iter().map(|&v| v as u64));
            }
            Values::I64(values) => {
                absorb_all(hashes, key, values.iter().map(|&v| number_word(v.into(), scale)));
            }
            Values::I128(values) => {
                absorb_all(hashes, key, values.iter().map(|&v| number_word(v, scale)));
            }
            Values::F32(values) => {
                absorb_all(hashes, key, values.iter().map(|&v| float_word(v.into())));
            }
            Values::F64(values) => absorb_all(hashes, key, values.iter().map(|&v| float_word(v))),
            Values::Intervals(values) => {
                let words = values.iter().map(|&v| number_word(interval(v).length(), 0));
                absorb_all(hashes, key, words);
            }
            Values::Texts(values) => {
                let words = (0..rows).map(|row| text_word(values.value(row).as_bytes()));
                absorb_all(hashes, key, words);
            }
        }
    }
}

/// The hash of one row with these keys.
pub fn hash_values(keys: &[(&Value, DataType)]) -> u64 {
    let arrays: Vec<_> =
        keys.iter().map(|&(key, ty)| (array_of([key].into_iter(), ty), ty)).collect();
    let keys: Vec<_> = arrays.iter().map(|(array, ty)| (array.as_ref(), *ty)).collect();
    let mut hashes = Vec::new();
    hash_rows(&keys, 1, &mut hashes);
    hashes[0]
}

fn absorb_all(hashes: &mut [u64], key: &dyn Array, words: impl Iterator<Item = u64>) {
    let rows = hashes.iter_mut().zip(words);
    match key.nulls() {
        None => rows.for_each(|(hash, word)| *hash = absorb(*hash, word)),
        Some(nulls) => rows.zip(nulls).for_each(|((hash, word), valid)| {
            *hash = absorb(*hash, if valid { word } else { NULL_WORD });
        }),
    }
}

/// Which node owns each range of the hash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardMap {
    /// Where each shard but the first starts, ascending.
    starts: Vec<u64>,
    /// The node of each shard.
    owners: Vec<usize>,
}

impl ShardMap {
    /// One shard for each node, all of one size. There must be a node.
    pub fn even(nodes: usize) -> Self {
        let start = |node: usize| ((node as u128) << 64).div_ceil(nodes as u128) as u64;
        Self { starts: (1..nodes).map(start).collect(), owners: (0..nodes).collect() }
    }

    pub fn nodes(&self) -> usize {
        self.owners.iter().max().map_or(0, |last| last + 1)
    }

    #[inline]
    pub fn node_of(&self, hash: u64) -> usize {
        self.owners[self.shard_of(hash)]
    }

    #[inline]
    fn shard_of(&self, hash: u64) -> usize {
        self.starts.partition_point(|&start| start <= hash)
    }

    /// For each node, the positions of the hashes that it owns, ascending.
    pub fn split(&self, hashes: &[u64]) -> Vec<UInt32Array> {
        // A hash's first byte nearly always settles its node, without a search.
        let ends = |byte: u64| [byte << 56, byte << 56 | u64::MAX >> 8].map(|it| self.shard_of(it));
        let mut settled = [u32::MAX; 256];
        for (byte, node) in (0..).zip(&mut settled).filter(|_| hashes.len() >= 1024) {
            let [first, last] = ends(byte);
            if first == last {
                *node = self.owners[first] as u32;
            }
        }
        let owner = |&hash: &u64| match settled[(hash >> 56) as usize] {
            u32::MAX => self.node_of(hash) as u32,
            node => node,
        };
        positions_by_node(&hashes.iter().map(owner).collect::<Vec<_>>(), self.nodes())
    }
}

/// For each node, where it is among `owners`.
fn positions_by_node(owners: &[u32], nodes: usize) -> Vec<UInt32Array> {
    /// Each stretch of the rows has counters of its own, so that no row waits for the one before.
    const LANES: usize = 4;
    let stretch = owners.len() / LANES;
    let rows_at = |step| -> [usize; LANES] { array::from_fn(|lane| lane * stretch + step) };
    // The last lane goes on through these.
    let rest = LANES * stretch..owners.len();
    let advance = |places: &mut [[u32; LANES]], node: u32, lane: usize| {
        let place = &mut places[node as usize][lane];
        std::mem::replace(place, *place + 1) as usize
    };
    let step = |places: &mut [[u32; LANES]], rows: [usize; LANES]| -> [usize; LANES] {
        let nodes = rows.map(|row| owners[row]);
        array::from_fn(|lane| advance(places, nodes[lane], lane))
    };
    let places = &mut vec![[0; LANES]; nodes][..];
    (0..stretch).for_each(|at| _ = step(places, rows_at(at)));
    rest.clone().for_each(|row| _ = advance(places, owners[row], LANES - 1));
    places.as_flattened_mut().iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));
    let mut positions = vec![0; owners.len()];
    for rows in (0..stretch).map(rows_at) {
        for (place, row) in step(places, rows).into_iter().zip(rows) {
            positions[place] = row as u32;
        }
    }
    rest.for_each(|row| positions[advance(places, owners[row], LANES - 1)] = row as u32);
    let (positions, mut next) = (UInt32Array::from(positions), 0);
    let part = |&[.., end]: &[u32; LANES]| {
        let start = std::mem::replace(&mut next, end);
        positions.slice(start as usize, (end - start) as usize)
    };
    places.iter().map(part).collect()
}
