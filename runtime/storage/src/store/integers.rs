//! Codes the types that are integers underneath as narrow offsets from a base.

use arrow_buffer::Buffer;
use parking_lot::Mutex;
use shardlift_builtins::column::{BLOCK_ROWS, Coding, Summary};
use shardlift_builtins::placement::number_word;
use shardlift_builtins::simd::extremes;
use shardlift_plan::{Bounds, DataType};

use super::encoded::{Encoded, pack, width_of};
use crate::statistics::Distinct;

const I64_RANGE: Bounds = Bounds::new(i64::MIN as i128, i64::MAX as i128);

/// How a column's earlier segments were coded.
#[derive(Default)]
pub struct IntegerHistory {
    /// The latest frame. Its width never shrinks.
    frame: Option<Frame>,
    /// Holds every value that was coded as an offset.
    seen: Option<Bounds>,
    /// Whether some value needed more than 64 bits.
    wide: bool,
}

/// The values that a base and a width can code.
#[derive(Clone, Copy)]
struct Frame {
    width: u8,
    base: i64,
}

impl Frame {
    fn holds(self, values: Bounds) -> bool {
        let base = i128::from(self.base);
        values.within(Bounds::new(base, base + (1 << (8 * self.width)) - 1))
    }

    /// A frame with `values` in its middle, or as near to that as `domain` allows.
    fn around(values: Bounds, width: u8, domain: Bounds) -> Self {
        let last_code = (1_i128 << (8 * width)) - 1;
        let slack = last_code - values.span() as i128;
        let base = (values.min - slack / 2).min(domain.max - last_code).max(domain.min);
        Self { width, base: base as i64 }
    }
}

impl IntegerHistory {
    /// Goes on from a segment that an earlier process wrote.
    pub fn resume(&mut self, summary: &Summary) {
        match summary.coding {
            Coding::Offset { width, base } => {
                (self.frame, self.seen) = (Some(Frame { width, base }), summary.bounds);
            }
            _ => self.wide = true,
        }
    }

    fn choose(&mut self, values: Bounds, ty: DataType) -> Frame {
        let seen = self.seen.map_or(values, |seen| seen.union(values));
        self.seen = Some(seen);
        if let Some(frame) = self.frame.filter(|frame| frame.holds(values)) {
            return frame;
        }
        let width = width_of(values.span() as u64).max(self.frame.map_or(1, |frame| frame.width));
        // A frame that would have suited all segments so far is the likeliest to suit the next.
        let wanted = if width_of(seen.span() as u64) <= width { seen } else { values };
        let domain = ty.bounds().and_then(|all| all.intersection(I64_RANGE)).unwrap_or(I64_RANGE);
        let frame = Some(Frame { width, base: 0 }).filter(|frame| frame.holds(wanted));
        *self
            .frame
            .insert(frame.unwrap_or_else(|| Frame::around(wanted, width, domain.union(seen))))
    }
}

/// `all_null` says that the values are only stand-ins, which must not sway later segments.
pub fn encode(
    values: &[i64],
    all_null: bool,
    ty: DataType,
    history: &Mutex<IntegerHistory>,
) -> Encoded {
    let blocks: Vec<[i64; 2]> = values.chunks(BLOCK_ROWS).map(|it| extremes(it).into()).collect();
    let (min, max) = extremes(blocks.as_flattened());
    let bounds = Bounds::new(min.into(), max.into());
    let Frame { width, base } = if all_null {
        history.lock().frame.unwrap_or(Frame { width: 1, base: 0 })
    } else {
        history.lock().choose(bounds, ty)
    };
    let origin = if all_null { min } else { base };
    let code = |value: &i64| value.wrapping_sub(origin) as u64;
    let data = pack(values.iter().map(code), width);
    Encoded {
        blocks: blocks.as_flattened().iter().map(code).collect(),
        bounds: Some(bounds),
        ..Encoded::new(Coding::Offset { width, base }, data, distinct(values, min, max))
    }
}

/// Codes decimals of many digits as offsets too, until one of them does not fit 64 bits.
pub fn encode_wide(
    values: &[i128],
    all_null: bool,
    ty: DataType,
    history: &Mutex<IntegerHistory>,
) -> Encoded {
    let (min, max) = extremes(values);
    let bounds = Bounds::new(min, max);
    let wide = {
        let mut history = history.lock();
        history.wide |= !bounds.within(I64_RANGE);
        history.wide
    };
    if !wide {
        let narrow: Vec<_> = values.iter().map(|&value| value as i64).collect();
        return encode(&narrow, all_null, ty, history);
    }
    let distinct = Distinct::of(values.iter().map(|&value| number_word(value, 0)));
    let data = Buffer::from_slice_ref(values);
    Encoded { bounds: Some(bounds), ..Encoded::new(Coding::Plain { width: 16 }, data, distinct) }
}

fn distinct(values: &[i64], min: i64, max: i64) -> Distinct {
    let span = max.abs_diff(min);
    if span >= values.len() as u64 / 2 {
        return Distinct::of(values.iter().map(|&value| value as u64));
    }
    // Ticking a value off is cheaper than hashing it.
    let mut present = vec![false; span as usize + 1];
    values.iter().for_each(|value| present[value.wrapping_sub(min) as usize] = true);
    let words = (min..=max).zip(present).filter(|(_, present)| *present);
    Distinct::of(words.map(|(value, _)| value as u64).collect::<Vec<_>>().into_iter())
}
