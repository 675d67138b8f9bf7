//! The operations that kernels leave to Rust, because Cranelift lacks them or they are long.
//!
//! Those on text take and return 64-bit words in registers. The others are [`Entry`]s.
//!
//! [`Entry`]: crate::call::Entry

use rustc_hash::FxHashSet;
use shardlift_plan::{Result, Value, power_of_ten};

use crate::bytes;
use crate::call::{Context, Outcome, Slot, TextArena, TextView};
use crate::group::{Extreme, Fold, Joined, Moments, Sketch};
use crate::memory::Address;
use crate::row::{float_order, read, write};

/// A helper with `N` words as arguments, whose signature the code generator can thus derive.
pub trait Helper<const N: usize>: Copy {
    fn address(self) -> Address;
}

macro_rules! helper_of_arity {
    ($n:literal: $($word:ty),*) => {
        impl Helper<$n> for unsafe extern "C" fn($($word),*) -> usize {
            fn address(self) -> Address {
                self as Address
            }
        }
    };
}

helper_of_arity!(2: usize, usize);
helper_of_arity!(3: usize, usize, usize);
helper_of_arity!(4: usize, usize, usize, usize);

/// Declares helpers as constants of a [`Helper`] type. Their bodies trust the kernel's arguments.
macro_rules! helpers {
    ($($(#[$doc:meta])* $name:ident($($arg:ident),*) $body:block)*) => {$(
        $(#[$doc])*
        pub const $name: unsafe extern "C" fn($($arg: usize),*) -> usize = {
            unsafe extern "C" fn helper($($arg: usize),*) -> usize {
                // SAFETY: kernels pass live text, and live objects of the types read here.
                unsafe { $body }
            }
            helper
        };
    )*};
}

#[inline(always)]
fn view(bytes: Address, len: usize) -> TextView {
    TextView { bytes: bytes as *const u8, len }
}

/// The text must be live.
unsafe fn slice<'a>(bytes: Address, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { view(bytes, len).as_str() }.as_bytes()
}

helpers! {
    /// -1, 0 or 1.
    COMPARE_TEXT(a, a_len, b, b_len) {
        bytes::compare(slice(a, a_len), slice(b, b_len)) as isize as usize
    }

    SAME_BYTES(a, b, len) {
        usize::from(bytes::same(slice(a, len), slice(b, len)))
    }

    HASH_TEXT(bytes, len) {
        crate::hash::of_text(slice(bytes, len)) as usize
    }

    /// The first eight bytes as a number that orders as they do.
    TEXT_PREFIX(text, len) {
        bytes::prefix(slice(text, len)) as usize
    }

    /// The address of a lasting copy, or all ones if that failed, with the error in the context.
    KEEP_TEXT(context, bytes, len) {
        keep(&mut *(context as *mut Context), view(bytes, len)).map_or(usize::MAX, |copy| copy.bytes as usize)
    }

    /// These six give 1 if they failed, with the error in the context.
    LEAST_TEXT(context, field, bytes, len) {
        fold_text(Fold::Least, context, field, view(bytes, len))
    }

    GREATEST_TEXT(context, field, bytes, len) {
        fold_text(Fold::Greatest, context, field, view(bytes, len))
    }

    APPEND_TEXT(context, field, bytes, len) {
        extend(context, field, |joined: &mut Joined, arena| joined.append(view(bytes, len).as_str(), arena))
    }

    /// Appends an integer as an element of an array.
    APPEND_ELEMENT(context, field, int) {
        extend(context, field, |joined: &mut Joined, arena| joined.append_element(int as i64, arena))
    }

    ADD_TO_SKETCH(context, field, entry) {
        extend(context, field, |sketch: &mut Sketch, arena| sketch.add(entry as i64, arena))
    }

    MERGE_SKETCH(context, field, bytes, len) {
        extend(context, field, |sketch: &mut Sketch, arena| sketch.merge(view(bytes, len).as_str(), arena))
    }

    /// Takes the bits of two floats.
    ADD_TO_MOMENTS(field, x, y) {
        write(field, read::<Moments>(field).merged(Moments::of(f64::from_bits(x as u64), f64::from_bits(y as u64))));
        0
    }

    MERGE_MOMENTS(field, bytes, len) {
        write(field, read::<Moments>(field).merged(Moments::from_text(view(bytes, len).as_str())));
        0
    }

    /// The number of entries if the text is not among them.
    CODE_OF_TEXT(dictionary, bytes, len) {
        let dictionary = &*(dictionary as *const crate::column::Dictionary);
        dictionary.find(view(bytes, len).as_str()).unwrap_or(dictionary.len())
    }

    TEXT_IN_SET(set, bytes, len) {
        usize::from((*(set as *const ValueSet)).has_text(view(bytes, len).as_str()))
    }

    NUMBER_IN_SET(set, low, high) {
        let number = (high as i128) << 64 | low as i128;
        usize::from((*(set as *const ValueSet)).numbers.contains(&number))
    }
}

/// `text` must be live.
#[inline(always)]
unsafe fn keep(context: &mut Context, text: TextView) -> Option<TextView> {
    // SAFETY: the caller's promise.
    context.kept.keep(unsafe { text.as_str() }).map_err(|error| context.error = Some(error)).ok()
}

/// `field` must be the kernel's own `T`, which needs no alignment.
#[inline(always)]
unsafe fn extend<T>(
    context: Address,
    field: Address,
    append: impl FnOnce(&mut T, &mut TextArena) -> Result<()>,
) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        let context = &mut *(context as *mut Context);
        let outcome = append(&mut *(field as *mut T), &mut context.kept);
        usize::from(outcome.map_err(|error| context.error = Some(error)).is_err())
    }
}

/// `context` is zero for text that lasts.
#[inline(always)]
unsafe fn fold_text(fold: Fold, context: Address, field: Address, text: TextView) -> usize {
    // SAFETY: the kernel passes live text and its own accumulator.
    unsafe {
        let mut new = Extreme::of(text);
        if new.beats(read(field), fold.wanted()) {
            let context = (context as *mut Context).as_mut();
            let Some(text) = context.map_or(Some(text), |context| keep(context, text)) else {
                return 1;
            };
            new.text = text;
            write(field, new);
        }
    }
    0
}

/// The text of the [`Moments`] at an address.
///
/// # Safety
/// The first slot must hold that address.
pub unsafe extern "C" fn moments_text(context: &mut Context, slots: *mut Slot) -> Outcome {
    // SAFETY: the caller's promise.
    let text = unsafe { read::<Moments>((*slots).int as Address) }.to_text();
    match context.scratch.keep(&text) {
        // SAFETY: as above.
        Ok(text) => unsafe { (*slots).text = text },
        Err(error) => {
            context.error = Some(error);
            return Outcome::Failed;
        }
    }
    Outcome::Value
}

/// The values of an IN list, numbers in the form in which they compare.
#[derive(Default)]
pub struct ValueSet {
    numbers: FxHashSet<i128>,
    texts: FxHashSet<std::sync::Arc<str>>,
}

impl ValueSet {
    pub fn new(values: &[Value]) -> Self {
        let mut set = Self::default();
        for value in values {
            match value {
                Value::Null => false,
                Value::Int(number) => set.numbers.insert(*number),
                Value::Float(number) => set.numbers.insert(float_order(*number).into()),
                Value::Interval(interval) => set.numbers.insert(interval.length()),
                Value::Text(text) => set.texts.insert(text.clone()),
            };
        }
        set
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|text| &**text)
    }

    pub fn has_text(&self, text: &str) -> bool {
        self.texts.contains(text)
    }
}

/// Declares entries that compute their first slot from their first two.
macro_rules! entries {
    ($($(#[$doc:meta])* $name:ident($a:ident: $a_kind:ident, $b:ident: $b_kind:ident) -> $kind:ident $body:block)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// `slots` must hold the two arguments.
        pub unsafe extern "C" fn $name(_: &mut Context, slots: *mut Slot) -> Outcome {
            // SAFETY: the caller's promise.
            let ($a, $b) = unsafe { ((*slots).$a_kind, (*slots.add(1)).$b_kind) };
            let result = $body;
            // SAFETY: as above.
            unsafe { (*slots).$kind = result };
            Outcome::Value
        }
    )*};
}

// A result that is too large saturates, which puts it outside every type for the kernel to see.
entries! {
    multiply_wide(a: wide, b: wide) -> wide {
        match (i64::try_from(a), i64::try_from(b)) {
            (Ok(a), Ok(b)) => i128::from(a) * i128::from(b),
            _ => a.saturating_mul(b),
        }
    }

    remainder_wide(a: wide, b: wide) -> wide {
        a.checked_rem(b).unwrap_or(0)
    }

    /// Divides by a power of ten, rounding half away from zero.
    drop_digits(value: wide, digits: int) -> wide {
        let unit = power_of_ten(digits as u8);
        let pushed = value.unsigned_abs() + (unit / 2) as u128;
        (pushed / unit as u128) as i128 * value.signum()
    }

    decimal_to_float(value: wide, scale: int) -> float {
        if value.unsigned_abs() < 1 << 53 && scale <= 22 {
            value as i64 as f64 / power_of_ten(scale as u8) as f64
        } else {
            // Dividing would round twice.
            format!("{value}e-{scale}").parse().unwrap_or(f64::NAN)
        }
    }

    double_to_decimal(value: float, scale: int) -> wide {
        float_to_decimal(value, f64::DIGITS, scale)
    }

    real_to_decimal(value: float, scale: int) -> wide {
        float_to_decimal(value, f32::DIGITS, scale)
    }
}

/// Like PostgreSQL, takes only as many digits as the float's type is sure of.
fn float_to_decimal(value: f64, digits: u32, scale: i64) -> i128 {
    let zero = (value == 0.0).then_some((0, 0));
    let parts =
        zero.or_else(|| multiplied_digits(value, digits)).or_else(|| printed_digits(value, digits));
    let Some((mantissa, decimals)) = parts else { return i128::MAX };
    match scale - decimals {
        shift @ 0.. => i128::from(mantissa).saturating_mul(10_i128.saturating_pow(shift as u32)),
        shift @ -18.. => {
            let unit = power_of_ten(-shift as u8) as i64;
            ((mantissa + mantissa.signum() * (unit / 2)) / unit).into()
        }
        _ => 0,
    }
}

/// A float's leading digits as an integer, and how many of them follow the point.
fn printed_digits(value: f64, digits: u32) -> Option<(i64, i64)> {
    let text = format!("{value:.*e}", digits as usize - 1).replace('.', "");
    let (mantissa, exponent) = text.split_once('e')?;
    Some((mantissa.parse().ok()?, i64::from(digits) - 1 - exponent.parse::<i64>().ok()?))
}

/// The same, where a power of ten that a double holds exactly brings the digits before the point.
fn multiplied_digits(value: f64, digits: u32) -> Option<(i64, i64)> {
    let (size, least) = (value.abs(), power_of_ten(digits as u8 - 1) as i64 as f64);
    // 1233 / 4096 is about the logarithm of 2, so this is the right number or one more.
    let most = i64::from(digits) - 1 - ((((size.to_bits() >> 52) as i64 - 1023) * 1233) >> 12);
    let factor = |decimals: i64| {
        (0..=18).contains(&decimals).then(|| power_of_ten(decimals as u8) as i64 as f64)
    };
    let decimals = most - i64::from(size * factor(most)? >= 10.0 * least);
    let product = Some(size * factor(decimals)?).filter(|it| (least..10.0 * least).contains(it))?;
    let whole = product as i64;
    // Rounding the product cannot have carried it across a half, but onto one.
    let excess = match product - whole as f64 - 0.5 {
        0.0 => size.mul_add(factor(decimals)?, -product),
        excess => excess,
    };
    (excess != 0.0).then(|| ((whole + i64::from(excess > 0.0)) * value.signum() as i64, decimals))
}

#[cfg(test)]
#[test]
fn multiplying_finds_the_digits_that_printing_does() {
    let mut found = 0;
    for (seed, digits) in (0..40_000).zip([f64::DIGITS, f32::DIGITS].into_iter().cycle()) {
        let units = crate::hash::mix(seed) as i64 >> (seed % 61);
        let value = units as f64 / power_of_ten((seed % 23) as u8) as f64;
        let Some(quick) = multiplied_digits(value, digits) else { continue };
        let number = |(mantissa, decimals): (i64, i64)| {
            i128::from(mantissa) * power_of_ten((20 - decimals) as u8)
        };
        assert_eq!(Some(number(quick)), printed_digits(value, digits).map(number), "{value}");
        found += 1;
    }
    assert!(found > 10_000);
}
