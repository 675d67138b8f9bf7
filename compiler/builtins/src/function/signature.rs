//! Derives a function's SQL signature and its entry from its Rust type.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use shardlift_plan::{DataType, Error, Interval, MAX_PRECISION, Result};

use super::decimal::{Decimal, Fixed};
use super::text::joined;
use super::{Definition, Returns};
use crate::call::{Context, Outcome, Slot, TextView};
use crate::datetime::{Date, Time, Timestamp, TimestampTz};

const ANY_DECIMAL: DataType = DataType::Decimal { precision: MAX_PRECISION, scale: 0 };

// These mark kinds of parameters. No value has such a type.
pub const ANY_ELEMENT: DataType = DataType::Varchar(0);
pub const ANY_ARRAY: DataType = ANY_ELEMENT.array();
pub const ELEMENT_TYPE: DataType = DataType::Char(0);
pub const NULLABLE_TEXT: DataType = DataType::Char(u32::MAX);

/// Defines a function by its body, which captures nothing. The body must accept text of any
/// lifetime, because its arguments last only for the call.
pub(super) const fn define<Args, F: Body<Args>>(name: &'static str, _body: F) -> Definition {
    assert!(size_of::<F>() == 0, "a function's body must not capture anything");
    Definition {
        name,
        parameters: F::PARAMETERS,
        entry: entry::<Args, F>,
        may_be_null: F::Output::MAY_BE_NULL,
        may_fail: F::Output::MAY_FAIL,
        monotonic: false,
        is_by_day: false,
        internal: false,
        volatile: false,
        returns: Returns::Always(F::Output::TYPE),
        specialize: None,
    }
}

unsafe extern "C" fn entry<Args, F: Body<Args>>(
    context: &mut Context,
    slots: *mut Slot,
) -> Outcome {
    // SAFETY: `define` was given an `F`, which is `Copy` and has no bytes.
    let body: F = unsafe { std::mem::zeroed() };
    let mut unread = Slots { next: slots, result: slots };
    let run = || {
        // A batch of slow calls is the only way in which a kernel can take long.
        context.stop.check()?;
        body.run(&mut unread).store(&mut unread, context)
    };
    // A panic cannot pass through a kernel, and would end the process.
    match catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(panicked) {
        Ok(outcome) => outcome,
        Err(error) => {
            context.error = Some(error);
            Outcome::Failed
        }
    }
}

#[cold]
fn panicked(_: Box<dyn std::any::Any + Send>) -> Result<Outcome> {
    Err(Error::internal("a function panicked"))
}

/// The slots of a call that are yet to be read. Only `entry` makes one, and its caller promises
/// that they are filled as the signature says, which is the order in which they are read.
pub(super) struct Slots {
    next: *const Slot,
    result: *mut Slot,
}

macro_rules! next_slot {
    ($slots:ident . $field:ident) => {
        // SAFETY: see `Slots`.
        unsafe {
            let value = (*$slots.next).$field;
            $slots.next = $slots.next.add(1);
            value
        }
    };
}

/// Writes just the result's own field. A copy of a whole slot would have to wait until the
/// narrower store before it had left the processor's queue.
macro_rules! give {
    ($slots:ident . $field:ident = $value:expr) => {{
        let value = $value;
        // SAFETY: every call has a first slot, for its result.
        unsafe { (*$slots.result).$field = value };
        Outcome::Value
    }};
}

impl Slots {
    #[inline(always)]
    pub fn give_text(&mut self, text: TextView) -> Outcome {
        give!(self.text = text)
    }
}

pub(super) trait Body<Args>: Copy {
    const PARAMETERS: &'static [DataType];
    type Output: Output;

    fn run(self, slots: &mut Slots) -> Self::Output;
}

macro_rules! bodies {
    ($(($($arg:ident),*))*) => {$(
        impl<F, R, $($arg: Argument),*> Body<($($arg,)*)> for F
        where
            F: Copy + Fn($($arg),*) -> R,
            R: Output,
        {
            const PARAMETERS: &'static [DataType] = &[$($arg::TYPE),*];
            type Output = R;

            #[inline]
            fn run(self, _slots: &mut Slots) -> R {
                self($($arg::read(_slots)),*)
            }
        }
    )*};
}

bodies! { () (A) (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) (A, B, C, D, E, G) (A, B, C, D, E, G, H) }

pub(super) trait Argument {
    const TYPE: DataType;

    fn read(slots: &mut Slots) -> Self;
}

pub(super) trait Output {
    const TYPE: DataType;
    const MAY_BE_NULL: bool = false;
    const MAY_FAIL: bool = false;

    /// Makes it the result of the call.
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome>;
}

/// Types that fill one field of a slot: how each is made from it, and turned into it.
macro_rules! plain_types {
    ($($rust:ty: $sql:ident in $field:ident, $from:expr, $into:expr;)*) => {$(
        impl Argument for $rust {
            const TYPE: DataType = DataType::$sql;

            #[inline]
            fn read(slots: &mut Slots) -> Self {
                $from(next_slot!(slots.$field))
            }
        }

        impl Output for $rust {
            const TYPE: DataType = DataType::$sql;

            #[inline(always)]
            fn store(self, slots: &mut Slots, _: &mut Context) -> Result<Outcome> {
                Ok(give!(slots.$field = $into(self)))
            }
        }
    )*};
}

plain_types! {
    bool: Boolean in int, |int| int != 0, i64::from;
    i16: SmallInt in int, |int| int as i16, i64::from;
    i32: Integer in int, |int| int as i32, i64::from;
    i64: BigInt in int, i64::from, i64::from;
    f32: Real in float, |float| float as f32, f64::from;
    f64: Double in float, f64::from, f64::from;
    Date: Date in int, |int| Date(int as i32), Date::days;
    Timestamp: Timestamp in int, Timestamp, |timestamp: Timestamp| timestamp.0;
    Interval: Interval in interval, Interval::from, Interval::from;
    Time: Time in int, Time, |time: Time| time.0;
    TimestampTz: TimestampTz in int, |int| TimestampTz(Timestamp(int)), |at: TimestampTz| at.0.0;
}

/// Types that are held as text, around whichever Rust type holds that.
macro_rules! held_as_text {
    ($($(#[$doc:meta])* $name:ident: $sql:expr;)*) => {$(
        $(#[$doc])*
        pub(super) struct $name<T>(pub T);

        impl Argument for $name<&str> {
            const TYPE: DataType = $sql;

            #[inline]
            fn read(slots: &mut Slots) -> Self {
                Self(Argument::read(slots))
            }
        }

        impl<T: Output> Output for $name<T> {
            const TYPE: DataType = $sql;
            const MAY_FAIL: bool = T::MAY_FAIL;

            #[inline(always)]
            fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
                self.0.store(slots, context)
            }
        }
    )*};
}

held_as_text! {
    Bytea: DataType::Bytea;
    Uuid: DataType::Uuid;
    /// An array of the type that the call's arrays and elements have in common.
    Array: ANY_ARRAY;
    /// A value of that element type or NULL, passed as an array of one.
    Element: ANY_ELEMENT;
    TextArray: DataType::Text.array();
    IntArray: DataType::Integer.array();
}

/// The element type that a call's arrays have in common. The binder adds it as a last argument.
pub(super) struct ElementType(pub DataType);

impl Argument for ElementType {
    const TYPE: DataType = ELEMENT_TYPE;

    #[inline]
    fn read(slots: &mut Slots) -> Self {
        Self(DataType::read(slots))
    }
}

/// Passed as an array of one, so that NULL reaches the function.
impl Argument for Option<Cow<'_, str>> {
    const TYPE: DataType = NULLABLE_TEXT;

    #[inline]
    fn read(slots: &mut Slots) -> Self {
        crate::array::elements(Argument::read(slots)).next()?.text()
    }
}

/// A type, which the binder passes as a literal of its code.
impl Argument for DataType {
    const TYPE: DataType = DataType::BigInt;

    #[inline]
    fn read(slots: &mut Slots) -> Self {
        Self::of_code(i64::read(slots) as u32)
    }
}

thread_local! {
    static SPARE: Cell<String> = const { Cell::new(String::new()) };
}

/// Larger results are too rare to keep their memory for.
const LARGEST_SPARE: usize = 64 << 10;

/// An empty string in which to build a result. It has the memory of the last result, so that
/// most calls allocate nothing.
#[inline]
pub(super) fn buffer() -> String {
    SPARE.take()
}

/// Keeps a text's memory for the next [`buffer`].
#[inline]
pub(super) fn recycle(mut text: String) {
    if text.capacity() <= LARGEST_SPARE {
        text.clear();
        SPARE.set(text);
    }
}

impl Argument for &str {
    const TYPE: DataType = DataType::Text;

    #[inline]
    fn read(slots: &mut Slots) -> Self {
        let view = next_slot!(slots.text);
        // SAFETY: the caller keeps arguments alive, and a body cannot keep one past the call.
        unsafe { view.as_str() }
    }
}

/// A constant or a part of an argument, which is not copied.
impl Output for &str {
    const TYPE: DataType = DataType::Text;

    #[inline(always)]
    fn store(self, slots: &mut Slots, _: &mut Context) -> Result<Outcome> {
        Ok(slots.give_text(TextView::new(self)))
    }
}

impl Output for String {
    const TYPE: DataType = DataType::Text;

    #[inline(always)]
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
        let text = context.scratch.keep(&self)?;
        recycle(self);
        Ok(slots.give_text(text))
    }
}

impl Output for Cow<'_, str> {
    const TYPE: DataType = DataType::Text;

    #[inline(always)]
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
        match self {
            Cow::Borrowed(text) => text.store(slots, context),
            Cow::Owned(text) => text.store(slots, context),
        }
    }
}

/// Pieces of text to be joined.
impl<const N: usize> Output for [&str; N] {
    const TYPE: DataType = DataType::Text;
    const MAY_FAIL: bool = true;

    #[inline(always)]
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
        Ok(slots.give_text(joined(self.into_iter(), context)?))
    }
}

impl Argument for Decimal {
    const TYPE: DataType = ANY_DECIMAL;

    #[inline]
    fn read(slots: &mut Slots) -> Self {
        Self { units: next_slot!(slots.wide), scale: i32::read(slots) as u8 }
    }
}

/// Takes the scale of the type that [`Definition::returning`] gave.
impl Output for Decimal {
    const TYPE: DataType = ANY_DECIMAL;
    const MAY_FAIL: bool = true;

    #[inline(always)]
    fn store(self, slots: &mut Slots, _: &mut Context) -> Result<Outcome> {
        Ok(give!(slots.wide = self.rescaled(i32::read(slots) as u8)?))
    }
}

impl<const PRECISION: u8, const SCALE: u8> Output for Fixed<PRECISION, SCALE> {
    const TYPE: DataType = DataType::Decimal { precision: PRECISION, scale: SCALE };

    #[inline(always)]
    fn store(self, slots: &mut Slots, _: &mut Context) -> Result<Outcome> {
        Ok(give!(slots.wide = self.0))
    }
}

impl<T: Output> Output for Result<T, Error> {
    const TYPE: DataType = T::TYPE;
    const MAY_BE_NULL: bool = T::MAY_BE_NULL;
    const MAY_FAIL: bool = true;

    #[inline(always)]
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
        self?.store(slots, context)
    }
}

impl<T: Output> Output for Option<T> {
    const TYPE: DataType = T::TYPE;
    const MAY_BE_NULL: bool = true;
    const MAY_FAIL: bool = T::MAY_FAIL;

    #[inline(always)]
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
        match self {
            Some(value) => value.store(slots, context),
            None => Ok(Outcome::Null),
        }
    }
}

/// The last argument of a specialized entry.
pub(super) struct Prepared<'a, T>(pub &'a T);

impl<T> Argument for Prepared<'_, T> {
    /// Specialized entries are not in the table, so nothing reads this.
    const TYPE: DataType = DataType::BigInt;

    #[inline]
    fn read(slots: &mut Slots) -> Self {
        let pointer = next_slot!(slots.prepared);
        // SAFETY: it points into the `Arc<T>` that was specialized together with this entry.
        Self(unsafe { &*pointer.cast() })
    }
}
