//! What is known about a value, and how values lie in the rows that kernels and Rust share.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::sync::Arc;

use shardlift_plan::{Bounds, DataType, Interval};

use crate::bytes;
use crate::call::TextView;
use crate::column::Dictionary;
use crate::memory::Address;
use crate::simd::fetch;

pub const NARROW: Bounds = Bounds::new(i64::MIN as i128, i64::MAX as i128);

/// The facts about a value that is not NULL, which decide how a kernel holds it.
#[derive(Clone, Debug)]
pub enum Domain {
    /// Held in 64 bits if the bounds allow, else in 128.
    Int(Bounds),
    Float,
    /// `lasting` text outlives the query's tables. Other text is gone after its batch.
    Text {
        lasting: bool,
    },
    /// Text held as a code, which is valid even under a NULL.
    Coded(Arc<Dictionary>),
    Interval,
}

impl Domain {
    /// For a value of which only the type is known.
    pub fn of(ty: DataType) -> Self {
        match ty.bounds() {
            Some(bounds) => Self::Int(bounds),
            None if ty.is_float() => Self::Float,
            None if ty == DataType::Interval => Self::Interval,
            None => Self::Text { lasting: false },
        }
    }

    /// The bounds of the one 64-bit integer that stands for the value, if there is one.
    pub fn narrow_bounds(&self) -> Option<Bounds> {
        match self {
            Self::Int(bounds) if bounds.within(NARROW) => Some(*bounds),
            Self::Coded(dictionary) => Some(Bounds::new(0, dictionary.len() as i128 - 1)),
            _ => None,
        }
    }
}

/// How a value is written in memory.
#[derive(Clone, Debug)]
pub struct Packing {
    pub domain: Domain,
    pub width: usize,
    /// Added to an integer of up to 8 bytes when it is read.
    pub base: i64,
    /// Whether an integer of under 8 bytes has a sign.
    pub signed: bool,
}

impl Packing {
    pub fn plain(domain: Domain, width: usize) -> Self {
        Self { domain, width, base: 0, signed: false }
    }

    /// In as few bytes as the domain allows.
    pub fn tight(domain: Domain) -> Self {
        let Some(bounds) = domain.narrow_bounds() else {
            let width = if matches!(domain, Domain::Float) { 8 } else { 16 };
            return Self::plain(domain, width);
        };
        let width = [1, 2, 4].into_iter().find(|width| bounds.span() >> (8 * width) == 0);
        let Some(width) = width else { return Self::plain(domain, 8) };
        let fits_as_it_is = bounds.min >= 0 && bounds.max >> (8 * width) == 0;
        Self {
            domain,
            width,
            base: if fits_as_it_is { 0 } else { bounds.min as i64 },
            signed: false,
        }
    }

    /// As the Arrow array of this type has it, but with a byte for a boolean and a view for text.
    pub fn arrow(ty: DataType) -> Self {
        let width = crate::arrow::arrow_type(ty).primitive_width();
        let width = width.unwrap_or(if ty == DataType::Boolean { 1 } else { 16 });
        Self { domain: Domain::of(ty), width, base: 0, signed: true }
    }
}

/// One value in a row. Rows are not aligned.
#[derive(Clone, Debug)]
pub struct Field {
    pub packing: Packing,
    pub offset: usize,
    /// Where a byte says that it is NULL.
    pub null: Option<usize>,
}

/// Places fields one after another.
#[derive(Clone, Debug, Default)]
pub struct RowLayout {
    bytes: usize,
}

impl RowLayout {
    /// The offset of `bytes` more bytes.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        self.bytes += bytes;
        self.bytes - bytes
    }

    pub fn add(&mut self, packing: Packing, nullable: bool) -> Field {
        let offset = self.reserve(packing.width);
        Field { packing, offset, null: nullable.then(|| self.reserve(1)) }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The distance between rows, rounded so that few of them straddle cache lines.
    pub fn stride(&self) -> usize {
        match self.bytes {
            0 => 0,
            1..=8 => self.bytes.next_power_of_two(),
            _ => self.bytes.next_multiple_of(4),
        }
    }
}

/// A field's value in a form that orders as SQL does. NULL is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Comparable<'a> {
    Number(i128),
    Text(&'a str),
    Null,
}

/// An integer that orders as the float does in SQL, where -0 equals 0 and NaN is the greatest.
pub fn float_order(value: f64) -> i64 {
    flip_negative(if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64)
}

pub fn float_of_order(order: i64) -> f64 {
    f64::from_bits(flip_negative(order) as u64)
}

/// Turns a float's bits into an integer of the same order, and back.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// # Safety
/// `address` must hold a `T`.
#[inline(always)]
pub unsafe fn read<T>(address: Address) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read_unaligned() }
}

/// # Safety
/// `address` must have room for a `T`, which nothing else is using.
#[inline(always)]
pub unsafe fn write<T>(address: Address, value: T) {
    // SAFETY: the caller's promise.
    unsafe { (address as *mut T).write_unaligned(value) }
}

impl Field {
    #[inline]
    pub fn is_plain_text(&self) -> bool {
        matches!(self.packing.domain, Domain::Text { .. })
    }

    /// The length of a plain text, or zero for NULL.
    ///
    /// # Safety
    /// See [`Field::is_null`].
    #[inline(always)]
    pub unsafe fn text_len(&self, row: Address) -> usize {
        // SAFETY: the caller's promise.
        unsafe { read::<TextView>(row + self.offset).len * usize::from(!self.is_null(row)) }
    }

    /// # Safety
    /// `row` must be a live row that has this field, as must `row` in the methods below.
    #[inline]
    pub unsafe fn is_null(&self, row: Address) -> bool {
        // SAFETY: the caller's promise.
        self.null.is_some_and(|offset| unsafe { read::<u8>(row + offset) } != 0)
    }

    /// The integer or code of a field made by [`Packing::tight`].
    ///
    /// # Safety
    /// See [`Field::is_null`].
    #[inline(always)]
    pub unsafe fn int(&self, row: Address) -> i128 {
        let at = row + self.offset;
        // SAFETY: the caller's promise.
        let code = unsafe {
            match self.packing.width {
                1 => read::<u8>(at).into(),
                2 => read::<u16>(at).into(),
                4 => read::<u32>(at).into(),
                8 => read::<i64>(at),
                _ => return read(at),
            }
        };
        code.wrapping_add(self.packing.base).into()
    }

    /// # Safety
    /// See [`Field::is_null`].
    #[inline(always)]
    pub unsafe fn get(&self, row: Address) -> Comparable<'_> {
        let at = row + self.offset;
        // SAFETY: the caller's promise. Text in a row lasts as long as the row.
        unsafe {
            match &self.packing.domain {
                _ if self.is_null(row) => Comparable::Null,
                Domain::Int(_) => Comparable::Number(self.int(row)),
                Domain::Float => Comparable::Number(float_order(read(at)).into()),
                Domain::Interval => Comparable::Number(read::<Interval>(at).length()),
                Domain::Text { .. } => Comparable::Text(read::<TextView>(at).as_str()),
                Domain::Coded(dictionary) => {
                    Comparable::Text(dictionary.views()[self.int(row) as usize].as_str())
                }
            }
        }
    }

    /// Whether two rows have the same value, or are both NULL.
    ///
    /// # Safety
    /// See [`Field::is_null`].
    #[inline(always)]
    pub unsafe fn same(&self, a: Address, b: Address) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            let text = |row| read::<TextView>(row + self.offset).as_str().as_bytes();
            match self.packing.domain {
                _ if self.is_null(a) | self.is_null(b) => self.is_null(a) == self.is_null(b),
                Domain::Text { .. } => bytes::same(text(a), text(b)),
                Domain::Int(_) | Domain::Coded(_) => self.int(a) == self.int(b),
                Domain::Float if read::<u64>(a + self.offset) == read(b + self.offset) => true,
                Domain::Float | Domain::Interval => self.get(a) == self.get(b),
            }
        }
    }
}

/// Whether two rows are the [same](Field::same) in all of these fields.
///
/// # Safety
/// See [`Field::is_null`].
#[inline(always)]
pub unsafe fn all_same(fields: &[Field], a: Address, b: Address) -> bool {
    for field in fields {
        // SAFETY: the caller's promise.
        if unsafe { !field.same(a, b) } {
            return false;
        }
    }
    true
}

/// Fetches the texts that these fields of the rows point to, but none under `shortest` bytes, which
/// is at least 1.
///
/// # Safety
/// See [`Field::is_null`].
pub unsafe fn fetch_texts(fields: &[Field], rows: &[Address], shortest: usize) {
    for field in fields.iter().filter(|it| it.is_plain_text()) {
        // SAFETY: the caller's promise. Where there is no byte, the row is read in its place.
        unsafe {
            for &row in rows {
                let TextView { bytes, len } = read(row + field.offset);
                let has_bytes = (len >= shortest) & !field.is_null(row);
                let (first, last) = select_unpredictable(
                    has_bytes,
                    (bytes as Address, len.wrapping_sub(1)),
                    (row, 0),
                );
                fetch([first, first + last / 2, first + last]);
            }
        }
    }
}

/// A field to sort by.
#[derive(Clone, Debug)]
pub struct OrderedField {
    pub field: Field,
    pub descending: bool,
    pub nulls_first: bool,
}

impl OrderedField {
    /// # Safety
    /// See [`Field::is_null`].
    #[inline(always)]
    pub unsafe fn compare(&self, a: Address, b: Address) -> Ordering {
        let field = &self.field;
        // SAFETY: the caller's promise.
        unsafe {
            if field.null.is_none() && matches!(field.packing.domain, Domain::Int(_)) {
                let (a, b) = if self.descending { (b, a) } else { (a, b) };
                return field.int(a).cmp(&field.int(b));
            }
            self.order(field.get(a), field.get(b))
        }
    }

    #[inline(always)]
    pub fn order(&self, a: Comparable, b: Comparable) -> Ordering {
        let has_null = a == Comparable::Null || b == Comparable::Null;
        let reversed = if has_null { self.nulls_first } else { self.descending };
        let order = match (a, b) {
            (Comparable::Text(a), Comparable::Text(b)) => {
                bytes::compare(a.as_bytes(), b.as_bytes())
            }
            _ => a.cmp(&b),
        };
        if reversed { order.reverse() } else { order }
    }
}
