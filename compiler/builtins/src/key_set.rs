//! Sets of integer keys: exact bitmaps where keys lie close together, coarse ones where they lie a
//! little further apart, and Bloom filters elsewhere. Scans test their columns against them, and
//! join tables are built around the bitmaps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use shardlift_plan::{Bounds, Result};

use crate::collector::{Collected, Collector};
use crate::memory::{Array, Memory};
use crate::simd::Simd;
use crate::workers::Workers;

/// A bit for each integer from `min` on.
pub struct Bitmap {
    pub min: i64,
    /// Bit number `bits` exists and is clear, so that keys outside the range can be clamped to it.
    pub bits: u64,
    pub words: Array<u64>,
}

impl Bitmap {
    /// Keeps a bit's number, and a key's rank, within 31 bits.
    pub const MAX_BITS: u128 = (1 << 31) - 1;

    fn empty(memory: &Memory, bounds: Bounds) -> Result<Self> {
        let bits = bounds.span() as u64 + 1;
        let words = Array::zeroed(memory, bits as usize / 64 + 1)?;
        Ok(Self { min: bounds.min as i64, bits, words })
    }

    /// Whether a bitmap costs little beside handling `keys` keys and `probes` look-ups.
    pub fn suits(bounds: Bounds, keys: usize, probes: u64) -> bool {
        let affordable_words = (2 * keys as u128).max(u128::from(probes) / 12).max(1024);
        bounds.span() < Self::MAX_BITS && bounds.span() / 64 <= affordable_words
    }

    /// The set of the words of `keys`, which lie within `bounds`.
    pub async fn build(
        keys: &Arc<Collected>,
        bounds: Bounds,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Arc<Self>> {
        Self::build_from(keys, |word| word, bounds, memory, workers).await
    }

    /// The set of what `key_of` makes of the words of `keys`, which lies within `bounds`.
    pub async fn build_from(
        keys: &Arc<Collected>,
        key_of: impl Fn(u64) -> u64 + Send + Sync + 'static,
        bounds: Bounds,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Arc<Self>> {
        let bitmap = Arc::new(Self::empty(memory, bounds)?);
        let (shared, keys) = (bitmap.clone(), keys.clone());
        let chunks = keys.chunks().len();
        let is_alone = workers.count() == 1;
        let insert = move |chunk| {
            let keys = keys.words(chunk).iter().map(|&word| key_of(word));
            Simd::detect().run(
                #[inline(always)]
                || if is_alone { shared.insert_alone(keys) } else { shared.insert(keys) },
            );
            Ok(())
        };
        workers.run(chunks, Arc::new(insert)).await?;
        Ok(bitmap)
    }

    /// The set of a few keys, if they lie close together.
    pub fn of(keys: &[i64], memory: &Memory) -> Result<Option<Self>> {
        let words = bytemuck::cast_slice(keys);
        let Some(bounds) = bounds_of(words).filter(|&bounds| Self::suits(bounds, keys.len(), 0))
        else {
            return Ok(None);
        };
        let bitmap = Self::empty(memory, bounds)?;
        bitmap.insert_alone(words.iter().copied());
        Ok(Some(bitmap))
    }

    /// A copy of another's fields, unless they do not agree.
    pub fn of_words(
        min: i64,
        bits: u64,
        words: impl ExactSizeIterator<Item = u64>,
        memory: &Memory,
    ) -> Result<Option<Self>> {
        let fits = (1..=Self::MAX_BITS).contains(&bits.into())
            && min.checked_add_unsigned(bits - 1).is_some();
        if !fits || words.len() != bits as usize / 64 + 1 {
            return Ok(None);
        }
        let mut copy = Array::unfilled(memory, words.len())?;
        copy.iter_mut().zip(words).for_each(|(to, word)| *to = word);
        let ends_clear = copy[bits as usize / 64] >> (bits % 64) == 0;
        Ok(ends_clear.then_some(Self { min, bits, words: copy }))
    }

    /// For a single writer, which needs no atomic operation and no branch.
    #[inline(always)]
    fn insert_alone(&self, keys: impl Iterator<Item = u64>) {
        // SAFETY: nothing else uses the bitmap until it is built.
        let words = unsafe { self.words.part(0..self.words.len()) };
        let min = self.min as u64;
        for key in keys {
            let bit = key.wrapping_sub(min);
            words[bit as usize / 64] |= 1 << (bit % 64);
        }
    }

    #[inline(always)]
    fn insert(&self, keys: impl Iterator<Item = u64>) {
        let set = |index: usize, bits: u64| {
            assert!(index < self.words.len());
            // SAFETY: in bounds, and only used atomically while the bitmap is built.
            let word = unsafe { AtomicU64::from_ptr(self.words.as_ptr().add(index)) };
            // Looking first keeps the line of a frequent key shared between the cores.
            if word.load(Relaxed) & bits != bits {
                word.fetch_or(bits, Relaxed);
            }
        };
        // Neighbouring keys share one atomic operation.
        let (mut index, mut pending) = (0, 0);
        for key in keys {
            let bit = key.wrapping_sub(self.min as u64);
            if bit as usize / 64 != index {
                set(index, pending);
                (index, pending) = (bit as usize / 64, 0);
            }
            pending |= 1 << (bit % 64);
        }
        set(index, pending);
    }

    /// The number of the bit that says whether `key` is present.
    #[inline(always)]
    pub fn position(&self, key: u64) -> u64 {
        key.wrapping_sub(self.min as u64).min(self.bits)
    }

    /// False if no key lies within `bounds`. Looks at no more than a few hundred words.
    fn may_meet(&self, bounds: Bounds) -> bool {
        let word = |key: i128| (key - i128::from(self.min)) as usize / 64;
        let words = &self.words[word(bounds.min)..=word(bounds.max)];
        words.len() > 512 || words.iter().any(|&word| word != 0)
    }
}

/// A bit for each `1 << shift` integers from `min` on.
pub struct Coarse {
    pub min: i64,
    pub shift: u32,
    /// From zero.
    pub bitmap: Arc<Bitmap>,
    /// Kept for the same reason as a Bloom filter's.
    keys: Arc<Collected>,
}

impl Coarse {
    /// With more integers to a bit, too many would pass for being near a key.
    const MOST_SHIFT: u32 = 5;
    /// In a mean word that has any. Where keys crowd together, the bitmap would let all pass.
    const MOST_ONES: u32 = 8;
    /// Probes out of order would miss the caches in a larger one.
    const MOST_BITS: u128 = 1 << 25;

    /// The set of the words of `keys`, which lie within `bounds`, unless hashing them is better.
    ///
    /// It pays for keys that come in order, where hashing would turn a pass through memory into
    /// jumps.
    pub async fn build(
        keys: &Arc<Collected>,
        bounds: Bounds,
        probes: u64,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Option<Arc<Self>>> {
        let shifted = |shift| Bounds::new(0, (bounds.span() >> shift) as i128);
        // It saves less than an exact one, and so may cost less.
        let suits = |&shift: &u32| {
            shifted(shift).span() < Self::MOST_BITS
                && Bitmap::suits(shifted(shift), keys.len() / 4, probes / 4)
        };
        let is_in_order = |_: &u32| {
            let sample = keys.words(keys.chunks().len() / 2);
            let descents = sample.windows(2).filter(|pair| pair[0] as i64 > pair[1] as i64);
            descents.count() <= sample.len() / 16
        };
        let Some(shift) = (1..=Self::MOST_SHIFT).find(suits).filter(is_in_order) else {
            return Ok(None);
        };
        let min = bounds.min as i64;
        let bit_of = move |key: u64| key.wrapping_sub(min as u64) >> shift;
        let bitmap = Bitmap::build_from(keys, bit_of, shifted(shift), memory, workers).await?;
        let (ones, words) = Simd::detect().run(
            #[inline(always)]
            || {
                let counts = bitmap.words.iter().map(|word| (word.count_ones(), *word != 0));
                counts.fold((0, 0), |(ones, words), it| (ones + it.0, words + u32::from(it.1)))
            },
        );
        let coarse = || Arc::new(Self { min, shift, bitmap, keys: keys.clone() });
        Ok((ones <= Self::MOST_ONES * words).then(coarse))
    }
}

/// Three bits in one 32-bit word for each key.
pub struct Bloom {
    pub words: Array<u32>,
    pub shape: BloomShape,
    /// Kept because two nodes' filters can only be merged by way of their keys.
    keys: Arc<Collected>,
}

#[derive(Clone, Copy)]
pub struct BloomShape {
    shift: u32,
}

impl Bloom {
    const BITS_PER_KEY: usize = 16;

    async fn build(
        keys: &Arc<Collected>,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Arc<Self>> {
        let words = (keys.len() * Self::BITS_PER_KEY / 32).next_power_of_two().clamp(2048, 1 << 28);
        let bloom = Arc::new(Self {
            words: Array::zeroed(memory, words)?,
            shape: BloomShape { shift: 32 - words.ilog2() },
            keys: keys.clone(),
        });
        let (shared, keys) = (bloom.clone(), keys.clone());
        let chunks = keys.chunks().len();
        let is_alone = workers.count() == 1;
        let insert = move |chunk| {
            for &key in keys.words(chunk) {
                let (index, bits) = shared.shape.locate(key);
                // SAFETY: `shift` keeps it in bounds, and it is only used atomically for now.
                let word =
                    unsafe { AtomicU32::from_ptr(shared.words.as_ptr().add(index as usize)) };
                if is_alone {
                    word.store(word.load(Relaxed) | bits, Relaxed);
                } else if word.load(Relaxed) & bits != bits {
                    word.fetch_or(bits, Relaxed);
                }
            }
            Ok(())
        };
        workers.run(chunks, Arc::new(insert)).await?;
        Ok(bloom)
    }
}

impl BloomShape {
    /// A key's word and its bits there. Only 32-bit multiplications vectorize well.
    #[inline(always)]
    pub fn locate(self, key: u64) -> (u32, u32) {
        self.locate_halves(key as u32, (key >> 32) as u32)
    }

    #[inline(always)]
    pub fn locate_halves(self, low: u32, high: u32) -> (u32, u32) {
        let hash = low.wrapping_mul(0x9e37_79b1) ^ high;
        let hash = (hash ^ (hash >> 15)).wrapping_mul(0x85eb_ca6b);
        let more = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
        (hash >> self.shift, 1 << (more >> 27) | 1 << (more >> 22 & 31) | 1 << (more >> 17 & 31))
    }
}

#[derive(Clone)]
pub enum Members {
    Exactly(Arc<Bitmap>),
    Nearly(Arc<Coarse>),
    Perhaps(Arc<Bloom>),
}

/// Says of a key that it is not among a join's build keys, or that it may be.
#[derive(Clone)]
pub struct KeySet {
    /// `None` if there are no keys.
    pub bounds: Option<Bounds>,
    pub members: Members,
}

impl KeySet {
    pub fn exactly(bitmap: Arc<Bitmap>) -> Self {
        let min = i128::from(bitmap.min);
        let bounds = Bounds::new(min, min + i128::from(bitmap.bits) - 1);
        Self { bounds: Some(bounds), members: Members::Exactly(bitmap) }
    }

    /// Its bounds, if it has every key within them.
    pub fn as_range(&self) -> Option<Bounds> {
        let Members::Exactly(bitmap) = &self.members else { return None };
        let (last, full) = bitmap.words.split_last()?;
        let is_full =
            *last == (1 << (bitmap.bits % 64)) - 1 && full.iter().all(|it| *it == u64::MAX);
        self.bounds.filter(|_| is_full)
    }

    /// The set of the words of `keys`, to be asked about `probes` times.
    pub async fn build(
        keys: &Arc<Collected>,
        probes: u64,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Self> {
        let bounds = key_bounds(keys, workers).await?;
        Ok(match bounds.filter(|&bounds| Bitmap::suits(bounds, keys.len(), probes)) {
            Some(bounds) => Self::exactly(Bitmap::build(keys, bounds, memory, workers).await?),
            None => Self {
                bounds,
                members: Members::Perhaps(Bloom::build(keys, memory, workers).await?),
            },
        })
    }

    /// The set of the keys in any of `lists`.
    pub async fn of_lists(
        lists: &[Vec<i64>],
        probes: u64,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Self> {
        let mut collector = Collector::new(memory, 0);
        for keys in lists.iter().flat_map(|list| list.chunks(16_384)) {
            let (words, _) = collector.reserve(keys.len())?;
            // SAFETY: a word is reserved for each key.
            unsafe {
                std::ptr::copy_nonoverlapping(
                    keys.as_ptr().cast::<u8>(),
                    words as *mut u8,
                    size_of_val(keys),
                );
                collector.commit(keys.len());
            }
        }
        let workers = workers.for_rows(collector.len());
        Self::build(&Arc::new(Collected::new(vec![collector], 0)), probes, memory, workers).await
    }

    /// The keys, some perhaps repeated, unless there are more than `most`.
    pub fn keys(&self, most: usize) -> Option<Vec<i64>> {
        let mut keys = Vec::new();
        match &self.members {
            Members::Exactly(bitmap) => {
                for (index, mut word) in bitmap.words.iter().copied().enumerate() {
                    while word != 0 {
                        keys.push(
                            bitmap.min + 64 * index as i64 + i64::from(word.trailing_zeros()),
                        );
                        word &= word - 1;
                    }
                    if keys.len() > most {
                        return None;
                    }
                }
            }
            Members::Nearly(coarse) => return listed(&coarse.keys, most),
            Members::Perhaps(bloom) => return listed(&bloom.keys, most),
        }
        Some(keys)
    }

    /// False if no key lies within `bounds`.
    pub fn may_meet(&self, bounds: Bounds) -> bool {
        match (self.bounds.and_then(|own| own.intersection(bounds)), &self.members) {
            (None, _) => false,
            (Some(both), Members::Exactly(bitmap)) => bitmap.may_meet(both),
            (Some(_), Members::Nearly(_) | Members::Perhaps(_)) => true,
        }
    }
}

fn listed(keys: &Collected, most: usize) -> Option<Vec<i64>> {
    let chunks = (0..keys.chunks().len()).map(|chunk| bytemuck::cast_slice(keys.words(chunk)));
    (keys.len() <= most).then(|| chunks.collect::<Vec<_>>().concat())
}

fn bounds_of(words: &[u64]) -> Option<Bounds> {
    let (min, max) = Simd::detect().run(
        #[inline(always)]
        || {
            let keys = words.iter().map(|&word| word as i64);
            keys.fold((i64::MAX, i64::MIN), |(min, max), key| (min.min(key), max.max(key)))
        },
    );
    (min <= max).then(|| Bounds::new(min.into(), max.into()))
}

/// The least and the greatest of the words, as signed numbers.
pub async fn key_bounds(keys: &Arc<Collected>, workers: &dyn Workers) -> Result<Option<Bounds>> {
    let shared = keys.clone();
    let each = workers.map(keys.chunks().len(), move |chunk| Ok(bounds_of(shared.words(chunk))));
    Ok(each.await?.into_iter().flatten().reduce(Bounds::union))
}
