//! Instructions that neither branch nor fail. Integer arithmetic wraps.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I64, I128};
use cranelift_codegen::ir::{InstBuilder, InstructionData, MemFlagsData, Type};
use shardlift_plan::{Arithmetic, Bounds, Comparison};

use super::{Emitter, Flag, Word};

/// Rows are not aligned.
pub(super) const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

macro_rules! binary {
    ($kind:ident: $($name:ident = $instruction:ident),*) => {$(
        pub fn $name(&mut self, a: $kind, b: $kind) -> $kind {
            $kind(self.builder.ins().$instruction(a.0, b.0))
        }
    )*};
}

macro_rules! unary {
    ($($name:ident = $instruction:ident $(($ty:ident))?),*) => {$(
        pub fn $name(&mut self, word: Word) -> Word {
            Word(self.builder.ins().$instruction($($ty,)? word.0))
        }
    )*};
}

/// Operations with a constant, which emit nothing for the constant that changes nothing.
macro_rules! with_constant {
    ($($name:ident = $instruction:ident unless $identity:literal),*) => {$(
        pub fn $name(&mut self, word: Word, constant: i64) -> Word {
            if constant == $identity { word } else { Word(self.builder.ins().$instruction(word.0, constant)) }
        }
    )*};
}

impl Emitter<'_> {
    binary!(Flag: and = band, or = bor);
    binary!(Word: sub = isub, mul = imul, mul_high = umulhi, bit_and = band, bit_or = bor, bit_xor = bxor);
    binary!(Word: shift_left_by = ishl, shift_right_by = ushr, least_unsigned = umin);
    // These two trap on a divisor of 0 or -1.
    binary!(Word: div = sdiv, rem = srem);
    unary!(count_ones = popcnt, bit_not = bnot, magnitude = fabs, round_to_even = nearest);
    unary!(round_down = floor, round_up = ceil, round_to_zero = trunc, square_root = sqrt);
    binary!(Word: with_sign_of = fcopysign);
    unary!(int_to_float = fcvt_from_sint(F64), float_to_int = fcvt_to_sint_sat(I64));
    with_constant!(add_int = iadd_imm_s unless 0, mul_int = imul_imm_s unless 1, mask = band_imm_s unless -1);
    with_constant!(shift_left = ishl_imm_u unless 0, shift_right = ushr_imm_u unless 0);
    with_constant!(shift_right_signed = sshr_imm_u unless 0);

    pub fn int(&mut self, value: i64) -> Word {
        Word(self.builder.ins().iconst(I64, value))
    }

    pub fn wide(&mut self, value: i128) -> Word {
        let (low, high) = (self.int(value as i64), self.int((value >> 64) as i64));
        self.join_halves(low, high)
    }

    pub fn float(&mut self, value: f64) -> Word {
        Word(self.builder.ins().f64const(value))
    }

    /// The value of a float that is a constant.
    pub fn float_constant(&self, word: Word) -> Option<f64> {
        let graph = &self.builder.func.dfg;
        match graph.insts[graph.value_def(word.0).inst()?] {
            InstructionData::UnaryIeee64 { imm, .. } => Some(f64::from_bits(imm.bits())),
            _ => None,
        }
    }

    /// A number of the same kind as `like`.
    pub fn like(&mut self, like: Word, value: i128) -> Word {
        match () {
            () if self.is_wide(like) => self.wide(value),
            () if self.is_float(like) => self.float(value as f64),
            () => self.int(value as i64),
        }
    }

    pub fn flag(&mut self, value: bool) -> Flag {
        Flag(self.builder.ins().iconst(I8, i64::from(value)))
    }

    pub fn not(&mut self, flag: Flag) -> Flag {
        Flag(self.builder.ins().icmp_imm_u(IntCC::Equal, flag.0, 0))
    }

    pub fn and_not(&mut self, flag: Flag, other: Option<Flag>) -> Flag {
        let other = other.map(|other| self.not(other));
        other.map_or(flag, |other| self.and(flag, other))
    }

    /// OR, where an absent flag is false.
    pub fn either(&mut self, a: Option<Flag>, b: Option<Flag>) -> Option<Flag> {
        a.into_iter().chain(b).reduce(|a, b| self.or(a, b))
    }

    /// AND, where an absent flag is true.
    pub fn both(&mut self, a: Option<Flag>, b: Option<Flag>) -> Option<Flag> {
        a.into_iter().chain(b).reduce(|a, b| self.and(a, b))
    }

    pub fn flag_to_int(&mut self, flag: Flag) -> Word {
        Word(self.builder.ins().uextend(I64, flag.0))
    }

    pub fn is_nonzero(&mut self, word: Word) -> Flag {
        Flag(self.builder.ins().icmp_imm_s(IntCC::NotEqual, word.0, 0))
    }

    pub fn equals_int(&mut self, word: Word, value: i64) -> Flag {
        Flag(self.builder.ins().icmp_imm_s(IntCC::Equal, word.0, value))
    }

    pub fn select(&mut self, condition: Flag, yes: Word, no: Word) -> Word {
        // Cranelift's optimizer would make some of these a minimum, which it cannot lower.
        if self.is_wide(yes) {
            let (yes, no) = (self.halves(yes), self.halves(no));
            let (low, high) =
                (self.select(condition, yes.0, no.0), self.select(condition, yes.1, no.1));
            return self.join_halves(low, high);
        } else if self.is_float(yes) {
            // It would choose between floats by a branch.
            let (yes, no) = (self.reinterpret(yes), self.reinterpret(no));
            let bits = self.select(condition, yes, no);
            return self.reinterpret(bits);
        }
        Word(self.builder.ins().select(condition.0, yes.0, no.0))
    }

    /// `word`, or zero if `null` is present and true.
    pub fn zero_if(&mut self, null: Option<Flag>, word: Word) -> Word {
        let Some(null) = null else { return word };
        let zero = self.like(word, 0);
        self.select(null, zero, word)
    }

    /// Of two integers or two floats.
    pub fn add(&mut self, a: Word, b: Word) -> Word {
        if self.is_float(a) {
            return self.float_arithmetic(Arithmetic::Add, a, b);
        }
        Word(self.builder.ins().iadd(a.0, b.0))
    }

    /// Adds, subtracts or multiplies integers of one width.
    pub fn int_arithmetic(&mut self, operation: Arithmetic, a: Word, b: Word) -> Word {
        match operation {
            Arithmetic::Add => self.add(a, b),
            Arithmetic::Subtract => self.sub(a, b),
            _ => self.mul(a, b),
        }
    }

    /// As `int_arithmetic` on 64 bits, and whether it overflowed.
    pub fn overflowing(&mut self, operation: Arithmetic, a: Word, b: Word) -> (Word, Flag) {
        let (result, overflow) = match operation {
            Arithmetic::Add => self.builder.ins().sadd_overflow(a.0, b.0),
            Arithmetic::Subtract => self.builder.ins().ssub_overflow(a.0, b.0),
            _ => self.builder.ins().smul_overflow(a.0, b.0),
        };
        (Word(result), Flag(overflow))
    }

    /// Adds, subtracts, multiplies or divides.
    pub fn float_arithmetic(&mut self, operation: Arithmetic, a: Word, b: Word) -> Word {
        Word(match operation {
            Arithmetic::Add => self.builder.ins().fadd(a.0, b.0),
            Arithmetic::Subtract => self.builder.ins().fsub(a.0, b.0),
            Arithmetic::Multiply => self.builder.ins().fmul(a.0, b.0),
            _ => self.builder.ins().fdiv(a.0, b.0),
        })
    }

    /// Compares signed integers of any widths, or floats as IEEE 754 does.
    pub fn compare(&mut self, comparison: Comparison, a: Word, b: Word) -> Flag {
        let (int, float) = match comparison {
            Comparison::Equal => (IntCC::Equal, FloatCC::Equal),
            Comparison::NotEqual => (IntCC::NotEqual, FloatCC::NotEqual),
            Comparison::Less => (IntCC::SignedLessThan, FloatCC::LessThan),
            Comparison::LessOrEqual => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Comparison::Greater => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
            Comparison::GreaterOrEqual => {
                (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual)
            }
        };
        if self.is_float(a) {
            return Flag(self.builder.ins().fcmp(float, a.0, b.0));
        }
        let wide = self.is_wide(a) || self.is_wide(b);
        let (a, b) = (self.resize(a, wide), self.resize(b, wide));
        Flag(self.builder.ins().icmp(int, a.0, b.0))
    }

    /// Whether a float is not NaN.
    pub fn is_number(&mut self, float: Word) -> Flag {
        Flag(self.builder.ins().fcmp(FloatCC::Ordered, float.0, float.0))
    }

    /// `a < b`, without sign.
    pub fn below(&mut self, a: Word, b: Word) -> Flag {
        Flag(self.builder.ins().icmp(IntCC::UnsignedLessThan, a.0, b.0))
    }

    /// `bounds` must fit the word's width.
    pub fn outside(&mut self, word: Word, bounds: Bounds) -> Flag {
        let (min, span) = (self.like(word, bounds.min), self.like(word, bounds.span() as i128));
        let above_min = self.sub(word, min);
        self.below(span, above_min)
    }

    /// An integer as 128 bits, or as its low 64.
    pub fn resize(&mut self, word: Word, wide: bool) -> Word {
        match (self.is_wide(word), wide) {
            (false, true) => Word(self.builder.ins().sextend(I128, word.0)),
            (true, false) => Word(self.builder.ins().ireduce(I64, word.0)),
            _ => word,
        }
    }

    /// The low and the high 64 bits.
    pub fn halves(&mut self, word: Word) -> (Word, Word) {
        let word = self.resize(word, true);
        let (low, high) = self.builder.ins().isplit(word.0);
        (Word(low), Word(high))
    }

    fn join_halves(&mut self, low: Word, high: Word) -> Word {
        Word(self.builder.ins().iconcat(low.0, high.0))
    }

    /// The nearest REAL.
    pub fn round_to_real(&mut self, word: Word) -> Word {
        let real = self.builder.ins().fdemote(F32, word.0);
        Word(self.builder.ins().fpromote(F64, real))
    }

    /// A float's bits as an integer, or the reverse.
    pub fn reinterpret(&mut self, word: Word) -> Word {
        let ty = if self.is_float(word) { I64 } else { F64 };
        Word(self.builder.ins().bitcast(ty, MemFlagsData::new(), word.0))
    }

    /// The address of item `index` of an array.
    pub fn item(&mut self, first: Word, index: Word, stride: usize) -> Word {
        let offset = match stride.is_power_of_two() {
            true => self.shift_left(index, stride.ilog2().into()),
            false => self.mul_int(index, stride as i64),
        };
        self.add(first, offset)
    }

    /// An integer of `width` bytes, without a sign if it has under 8.
    pub fn load(&mut self, address: Word, offset: usize, width: usize) -> Word {
        let loaded = self.builder.ins().load(int_type(width), MEMORY, address.0, offset as i32);
        Word(if width < 8 { self.builder.ins().uextend(I64, loaded) } else { loaded })
    }

    pub fn load_signed(&mut self, address: Word, offset: usize, width: usize) -> Word {
        let loaded = self.builder.ins().load(int_type(width), MEMORY, address.0, offset as i32);
        Word(if width < 8 { self.builder.ins().sextend(I64, loaded) } else { loaded })
    }

    pub fn load_float(&mut self, address: Word, offset: usize, width: usize) -> Word {
        let loaded = self.builder.ins().load(
            if width == 4 { F32 } else { F64 },
            MEMORY,
            address.0,
            offset as i32,
        );
        Word(if width == 4 { self.builder.ins().fpromote(F64, loaded) } else { loaded })
    }

    /// From a byte of 0 or 1.
    pub fn load_flag(&mut self, address: Word, offset: usize) -> Flag {
        Flag(self.builder.ins().load(I8, MEMORY, address.0, offset as i32))
    }

    /// Writes an integer or a float in `width` bytes.
    pub fn store(&mut self, address: Word, offset: usize, word: Word, width: usize) {
        let value = match width {
            4 if self.is_float(word) => self.builder.ins().fdemote(F32, word.0),
            ..8 => self.builder.ins().ireduce(int_type(width), word.0),
            _ => self.resize(word, width == 16).0,
        };
        self.builder.ins().store(MEMORY, value, address.0, offset as i32);
    }

    pub fn store_flag(&mut self, address: Word, offset: usize, flag: Flag) {
        self.builder.ins().store(MEMORY, flag.0, address.0, offset as i32);
    }

    /// Adds an integer to one of `width` bytes in memory, in a form that becomes one instruction.
    pub fn add_in_place(&mut self, address: Word, offset: usize, amount: Word, width: usize) {
        let ty = int_type(width);
        let amount = if width < 8 {
            self.builder.ins().ireduce(ty, amount.0)
        } else {
            self.resize(amount, width == 16).0
        };
        let before = self.builder.ins().load(ty, MEMORY, address.0, offset as i32);
        let after = self.builder.ins().iadd(before, amount);
        self.builder.ins().store(MEMORY, after, address.0, offset as i32);
    }
}

fn int_type(width: usize) -> Type {
    Type::int_with_byte_size(width as u16).unwrap_or(I64)
}
