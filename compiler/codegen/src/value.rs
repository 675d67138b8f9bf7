//! SQL values inside a kernel, and their forms in memory.
//!
//! The word under a NULL, or under a false mask, may be anything, except that a dictionary code is
//! always valid. So text is only read under a mask, and no other word becomes an index unchecked.

use std::sync::Arc;

use shardlift_builtins::call::TextView;
use shardlift_builtins::helpers;
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::{Domain, Field, NARROW, Packing, RowLayout};
use shardlift_plan::{Bounds, Comparison, DataType, Interval, Value};

use crate::emitter::{Emitter, Flag, Word};
use crate::program::{Frame, Vector};

const TEXT_LEN: usize = std::mem::offset_of!(TextView, len);
pub const WIDE: Bounds = Bounds::new(i128::MIN, i128::MAX);

#[derive(Clone)]
pub struct Val {
    /// The number, the code, or the address of the text.
    pub word: Word,
    /// Of text that is not coded.
    len: Option<Word>,
    /// Absent if it cannot be NULL.
    pub null: Option<Flag>,
    pub domain: Domain,
}

impl Val {
    pub fn new(word: Word, domain: Domain) -> Self {
        Self { word, len: None, null: None, domain }
    }

    /// Gives `word` the width that `bounds` call for.
    pub fn int(e: &mut Emitter, word: Word, bounds: Bounds) -> Self {
        Self::new(e.resize(word, !bounds.within(NARROW)), Domain::Int(bounds))
    }

    pub fn boolean(e: &mut Emitter, flag: Flag) -> Self {
        Self::new(e.flag_to_int(flag), Domain::Int(Bounds::new(0, 1)))
    }

    pub fn text(bytes: Word, len: Word, lasting: bool) -> Self {
        Self { len: Some(len), ..Self::new(bytes, Domain::Text { lasting }) }
    }

    pub fn with_null(self, null: Option<Flag>) -> Self {
        Self { null, ..self }
    }

    pub fn literal(e: &mut Emitter, value: &Value, ty: DataType) -> Self {
        match value {
            Value::Null => {
                let stand_in = match Domain::of(ty) {
                    Domain::Int(_) => Value::Int(0),
                    Domain::Float => Value::Float(0.0),
                    Domain::Interval => Value::Interval(Interval::default()),
                    _ => Value::Text("".into()),
                };
                Self::literal(e, &stand_in, ty).with_null(Some(e.flag(true)))
            }
            Value::Int(int) => {
                let word = if NARROW.contains(*int) { e.int(*int as i64) } else { e.wide(*int) };
                Self::new(word, Domain::Int(Bounds::point(*int)))
            }
            Value::Float(float) => Self::new(e.float(*float), Domain::Float),
            Value::Text(text) => {
                let bytes = e.address_in(text.as_ptr() as Address, Arc::new(text.clone()));
                Self::text(bytes, e.int(text.len() as i64), true)
            }
            Value::Interval(Interval { months, days, micros }) => {
                let low = i128::from(*days as u32) << 32 | i128::from(*months as u32);
                Self::new(e.wide(i128::from(*micros) << 64 | low), Domain::Interval)
            }
        }
    }

    /// Of an integer.
    pub fn bounds(&self) -> Bounds {
        match self.domain {
            Domain::Int(bounds) => bounds,
            _ => WIDE,
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.domain, Domain::Text { .. } | Domain::Coded(_))
    }

    pub fn is_plain_text(&self) -> bool {
        matches!(self.domain, Domain::Text { .. })
    }

    /// With the text in place of a dictionary code.
    pub fn decoded(&self, e: &mut Emitter) -> Self {
        let Domain::Coded(dictionary) = &self.domain else { return self.clone() };
        e.check_index(self.word, dictionary.len() as u64 - 1);
        let views = e.address_in(dictionary.views().as_ptr() as Address, dictionary.clone());
        let view = e.item(views, self.word, size_of::<TextView>());
        Self::text(e.load(view, 0, 8), e.load(view, TEXT_LEN, 8), true).with_null(self.null)
    }

    /// The address and the length of a text.
    pub fn view(&self, e: &mut Emitter) -> (Word, Word) {
        let text = self.decoded(e);
        (text.word, text.len.expect("only text has a view"))
    }

    /// With its text copied if it would not outlast its batch.
    pub fn lasting(&self, e: &mut Emitter) -> Self {
        let Domain::Text { lasting: false } = self.domain else { return self.clone() };
        let (bytes, len) = self.view(e);
        let copy = e.unless(self.null, |e| e.call(helpers::KEEP_TEXT, [e.context(), bytes, len]));
        let failed = e.equals_int(copy, -1);
        e.fail_as_called(failed);
        Self::text(copy, len, true).with_null(self.null)
    }

    /// For a float or an interval, an integer that compares as SQL says. Others stay as they are.
    pub fn comparable(&self, e: &mut Emitter) -> Self {
        let (word, bounds) = match self.domain {
            Domain::Float => {
                let (zero, nan) = (e.float(0.0), e.float(f64::NAN));
                let is_number = e.compare(Comparison::Equal, self.word, self.word);
                let unsigned_zero = e.add(self.word, zero);
                let canonical = e.select(is_number, unsigned_zero, nan);
                let bits = e.reinterpret(canonical);
                (flip_negative(e, bits), NARROW)
            }
            Domain::Interval => {
                let (low, micros) = e.halves(self.word);
                let months = e.shift_left(low, 32);
                let (months, days) =
                    (e.shift_right_signed(months, 32), e.shift_right_signed(low, 32));
                let month_days = e.mul_int(months, 30);
                let days = e.add(month_days, days);
                let (days, micros) = (e.resize(days, true), e.resize(micros, true));
                let day = e.wide(Interval::MICROS_PER_DAY.into());
                let day_micros = e.mul(days, day);
                (e.add(day_micros, micros), WIDE)
            }
            _ => return self.clone(),
        };
        Self::new(word, Domain::Int(bounds)).with_null(self.null)
    }

    /// The float whose [`comparable`](Self::comparable) form this is.
    pub fn back_to_float(&self, e: &mut Emitter) -> Self {
        let bits = flip_negative(e, self.word);
        Self::new(e.reinterpret(bits), Domain::Float).with_null(self.null)
    }

    /// The nearest integer within `bounds`, which fit 64 bits, to one that may have 128.
    pub fn clamp(e: &mut Emitter, mut word: Word, bounds: Bounds) -> Word {
        if e.is_wide(word) {
            for (comparison, end) in
                [(Comparison::Less, bounds.min), (Comparison::Greater, bounds.max)]
            {
                let end = e.wide(end);
                let is_beyond = e.compare(comparison, word, end);
                word = e.select(is_beyond, end, word);
            }
        }
        e.resize(word, false)
    }

    /// `yes` or `no`, which are of alike types.
    pub fn select(e: &mut Emitter, condition: Flag, yes: &Self, no: &Self) -> Self {
        let (yes, no) = match (&yes.domain, &no.domain) {
            (Domain::Coded(a), Domain::Coded(b)) if Arc::ptr_eq(a, b) => (yes.clone(), no.clone()),
            _ => (yes.decoded(e), no.decoded(e)),
        };
        let domain = match (&yes.domain, &no.domain) {
            (Domain::Int(a), Domain::Int(b)) => Domain::Int(a.union(*b)),
            (Domain::Text { lasting: a }, Domain::Text { lasting: b }) => {
                Domain::Text { lasting: *a && *b }
            }
            (same, _) => same.clone(),
        };
        let wide = e.is_wide(yes.word) || e.is_wide(no.word);
        let (yes_word, no_word) = (e.resize(yes.word, wide), e.resize(no.word, wide));
        let yes_null = yes.null.map(|null| e.and(condition, null));
        let no_null = no.null.map(|null| e.and_not(null, Some(condition)));
        Self {
            word: e.select(condition, yes_word, no_word),
            len: yes.len.zip(no.len).map(|(yes, no)| e.select(condition, yes, no)),
            null: e.either(yes_null, no_null),
            domain,
        }
    }

    pub fn load(e: &mut Emitter, address: Word, offset: usize, packing: &Packing) -> Self {
        let Packing { domain, width, base, signed } = packing.clone();
        match domain {
            Domain::Text { lasting } => Self::text(
                e.load(address, offset, 8),
                e.load(address, offset + TEXT_LEN, 8),
                lasting,
            ),
            Domain::Float => Self::new(e.load_float(address, offset, width), domain),
            Domain::Coded(_) | Domain::Interval => {
                Self::new(e.load(address, offset, width), domain)
            }
            Domain::Int(bounds) => {
                let code = if signed {
                    e.load_signed(address, offset, width)
                } else {
                    e.load(address, offset, width)
                };
                let word = e.add_int(code, base);
                Self::int(e, word, bounds)
            }
        }
    }

    pub fn store(&self, e: &mut Emitter, address: Word, offset: usize, packing: &Packing) {
        if let Domain::Text { .. } = packing.domain {
            let (bytes, len) = self.view(e);
            e.store(address, offset, bytes, 8);
            e.store(address, offset + TEXT_LEN, len, 8);
        } else {
            let code = e.add_int(self.word, packing.base.wrapping_neg());
            e.store(address, offset, code, packing.width);
        }
    }

    /// Makes room for this value in a row.
    pub fn add_field(&self, layout: &mut RowLayout) -> Field {
        layout.add(Packing::tight(self.domain.clone()), self.null.is_some())
    }

    /// Text that is in a row lasts as long as any of the query's tables.
    pub fn load_field(e: &mut Emitter, row: Word, field: &Field) -> Self {
        let mut value = Self::load(e, row, field.offset, &field.packing);
        if let Domain::Text { lasting } = &mut value.domain {
            *lasting = true;
        }
        value.with_null(field.null.map(|offset| e.load_flag(row, offset)))
    }

    pub fn store_field(&self, e: &mut Emitter, row: Word, field: &Field) {
        self.store(e, row, field.offset, &field.packing);
        if let Some((offset, null)) = field.null.zip(self.null) {
            e.store_flag(row, offset, null);
        }
    }

    pub fn load_item(e: &mut Emitter, vector: &Vector, index: Word) -> Self {
        let values = e.slot(vector.values);
        let address = e.item(values, index, vector.packing.width);
        let mut value = Self::load(e, address, 0, &vector.packing);
        if let Some(base) = vector.base {
            let base = e.slot(base);
            value.word = e.add(value.word, base);
        }
        value.with_null(vector.nulls.map(|nulls| {
            let nulls = e.slot(nulls);
            let address = e.item(nulls, index, 1);
            e.load_flag(address, 0)
        }))
    }

    /// Writes this value to a new buffer, as part of the row being put out.
    pub fn put_item(&self, e: &mut Emitter, packing: Packing) -> Vector {
        let vector = Vector::new(e.frame, packing, self.null.is_some(), Frame::buffer);
        let address = e.output_place(vector.values, vector.packing.width);
        self.store(e, address, 0, &vector.packing);
        if let Some((nulls, null)) = vector.nulls.zip(self.null) {
            let address = e.output_place(nulls, 1);
            e.store_flag(address, 0, null);
        }
        vector
    }
}

impl Vector {
    /// `slot` makes a slot for so many bytes per row.
    pub(crate) fn new(
        frame: &mut Frame,
        packing: Packing,
        nullable: bool,
        slot: impl Fn(&mut Frame, usize) -> crate::Slot,
    ) -> Self {
        Self {
            values: slot(frame, packing.width),
            nulls: nullable.then(|| slot(frame, 1)),
            base: None,
            packing,
        }
    }
}

/// Makes a float's bits order as integers do. It is its own inverse.
fn flip_negative(e: &mut Emitter, bits: Word) -> Word {
    let sign = e.shift_right_signed(bits, 63);
    let flipped = e.shift_right(sign, 1);
    e.bit_xor(bits, flipped)
}
