//! Operations on four rows.
//!
//! Vectors have no overflow flags, no division of integers and only a slow product of 64 bits. But
//! most integers are small. So operands are required to be small enough that the result cannot
//! overflow, or is exact as a double. Rows with larger ones are left to the first loop.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, F64X2, I8, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, Opcode, Value};
use shardlift_builtins::row::NARROW;
use shardlift_plan::{Arithmetic, Bounds};

use super::Lanes;
use super::forms::{Form, Pair};
use crate::bounds::bounds_of;

/// What a term and a factor may have, so that several such results can be added without a check.
const TERM_BITS: u32 = 60;
const FACTOR_BITS: u32 = 31;

/// The doubles around this one are consecutive integers, and so are their bits.
const ANCHOR: f64 = (3_u64 << 51) as f64;
const ANCHORED_BITS: u32 = 52;

impl Lanes<'_> {
    /// The form of the first result of an instruction that neither loads nor stores.
    pub(super) fn operation(&mut self, inst: Inst) -> Option<Form> {
        use Opcode::*;
        let dfg = &self.scalar.dfg;
        let (data, args, results) = (dfg.insts[inst], dfg.inst_args(inst), dfg.inst_results(inst));
        let (opcode, ty) = (data.opcode(), self.ty(results[0]));
        Some(match (opcode, args) {
            (Icmp | Fcmp, &[a, b]) => self.compare(data, a, b)?,
            (Band | Bor, &[a, b]) if ty == I8 => self.combine(opcode, a, b)?,
            // Only to be stored.
            (Ireduce, &[word]) => Form::Words(self.words(word)?.0, NARROW),
            (Fdemote, &[double]) => self.words(double).map(|(pair, _)| self.demote(pair))?,
            _ if ty != I64 && ty != F64 => return None,
            (Uextend | Sextend | Fpromote, &[item]) => match self.form(item) {
                Form::Packed(reals) if opcode == Fpromote => self.promote(reals),
                Form::Packed(items) => self.extend(items, self.ty(item), opcode == Sextend)?,
                masks @ Form::Masks(_) => masks,
                _ => return None,
            },
            (Bitcast, &[word]) => {
                let (pair, to) = (self.words(word)?.0, ty.by(2)?);
                Form::Words(pair.map(|half| self.cast(to, half)), NARROW)
            }
            (Select, &[flag, yes, no]) if ty == I64 => {
                let (masks, yes, no) = (self.masks(flag)?, self.words(yes)?, self.words(no)?);
                let select = |i: usize| self.cursor.ins().bitselect(masks[i], yes.0[i], no.0[i]);
                Form::Words([0, 1].map(select), yes.1.union(no.1))
            }
            (Iadd | Isub | Imul, &[a, b]) => self.wrapping(arithmetic(opcode), a, b)?,
            (SaddOverflow | SsubOverflow | SmulOverflow, &[a, b]) => {
                let first = self.cursor.ins().iconst(I8, 0);
                self.forms.insert(results[1], Form::Scalar { first, step: 0 });
                self.exact(arithmetic(opcode), a, b)?
            }
            (Sdiv | Srem, &[a, b]) => self.divide(opcode, a, b)?,
            (FcvtFromSint, &[int]) => Form::Words(self.doubles_of(int)?, NARROW),
            (FcvtToSintSat, &[double]) => self.truncate(double)?,
            (Band | Bor | Bxor | Fadd | Fsub | Fmul | Fdiv, &[a, b]) => {
                let (a, b) = (self.words(a)?.0, self.words(b)?.0);
                Form::Words(self.binary(opcode, a, b), NARROW)
            }
            (Fcopysign, &[magnitude, sign]) => {
                let (magnitude, sign, bit) =
                    (self.words(magnitude)?.0, self.words(sign)?.0, self.splat(i64::MIN));
                let bit = self.cast(F64X2, bit);
                Form::Words(
                    [0, 1].map(|i| self.cursor.ins().bitselect(bit, sign[i], magnitude[i])),
                    NARROW,
                )
            }
            (Bnot | Fabs | Sqrt | Nearest | Floor | Ceil | Trunc, &[word]) => {
                Form::Words(self.words(word).map(|(pair, _)| self.unary(opcode, pair))?, NARROW)
            }
            _ => return None,
        })
    }

    fn unary(&mut self, opcode: Opcode, pair: Pair) -> Pair {
        let ty = self.cursor.func.dfg.value_type(pair[0]);
        pair.map(|half| {
            let (inst, dfg) = self.cursor.ins().Unary(opcode, ty, half);
            dfg.first_result(inst)
        })
    }

    fn binary(&mut self, opcode: Opcode, a: Pair, b: Pair) -> Pair {
        let ty = self.cursor.func.dfg.value_type(a[0]);
        [0, 1].map(|i| {
            let (inst, dfg) = self.cursor.ins().Binary(opcode, ty, a[i], b[i]);
            dfg.first_result(inst)
        })
    }

    /// AND or OR of flags.
    fn combine(&mut self, opcode: Opcode, a: Value, b: Value) -> Option<Form> {
        if let Some((a, b)) = self.packed_flags(a).zip(self.packed_flags(b)) {
            let (inst, dfg) = self.cursor.ins().Binary(opcode, I32, a, b);
            return Some(Form::Packed(dfg.first_result(inst)));
        }
        let (a, b) = (self.masks(a)?, self.masks(b)?);
        Some(Form::Masks(self.binary(opcode, a, b)))
    }

    fn compare(&mut self, data: InstructionData, a: Value, b: Value) -> Option<Form> {
        let with_zero = data.cond_code().filter(|_| self.constant(b) == Some(0));
        Some(match (self.form(a), with_zero) {
            (masks @ Form::Masks(_), Some(IntCC::NotEqual)) => masks,
            (Form::Masks(pair), Some(IntCC::Equal)) => Form::Masks(self.unary(Opcode::Bnot, pair)),
            (Form::Packed(_), Some(IntCC::Equal)) => {
                let bytes = self.packed_flags(a)?;
                Form::Packed(self.cursor.ins().bxor_imm_u(bytes, 0x0101_0101))
            }
            _ if ![I64, F64].contains(&self.ty(a)) => return None,
            _ => {
                let (a, b) = (self.words(a)?.0, self.words(b)?.0);
                let mut compare = |i: usize| match data.fp_cond_code() {
                    Some(condition) => Some(self.cursor.ins().fcmp(condition, a[i], b[i])),
                    None => Some(self.cursor.ins().icmp(data.cond_code()?, a[i], b[i])),
                };
                Form::Masks([compare(0)?, compare(1)?])
            }
        })
    }

    /// Requires an integer to fit so many bits, unless it is known to. A constant must.
    fn confine(&mut self, value: Value, bits: u32) -> Option<()> {
        let (pair, bounds) = self.words(value)?;
        if !bounds.within(of_bits(bits)) {
            let bounds = bounds.intersection(of_bits(bits))?;
            self.require_bits(pair, bits);
            if let Form::Words(..) = self.form(value) {
                let value = self.scalar.dfg.resolve_aliases(value);
                self.forms.insert(value, Form::Words(pair, bounds));
            }
        }
        Some(())
    }

    /// Makes sure that the operation does not overflow.
    fn exact(&mut self, operation: Arithmetic, a: Value, b: Value) -> Option<Form> {
        let bounds = [self.words(a)?.1, self.words(b)?.1];
        if bounds_of(operation, bounds[0], bounds[1]).is_some_and(|it| it.within(NARROW)) {
            return self.wrapping(operation, a, b);
        }
        for (operand, own, other) in [(a, bounds[0], b), (b, bounds[1], a)] {
            match (operation, self.constant(other)) {
                (Arithmetic::Multiply, Some(factor)) => {
                    // Rounded, so that similar factors share one requirement.
                    let taken = (factor.unsigned_abs().max(1).ilog2() + 1).next_multiple_of(4);
                    self.confine(operand, TERM_BITS.checked_sub(taken).filter(|&it| it > 0)?)?
                }
                (Arithmetic::Multiply, None) if self.constant(operand).is_some() => {}
                (Arithmetic::Multiply, None) if own.within(of_bits(32)) => {}
                (Arithmetic::Multiply, None) => self.confine(operand, FACTOR_BITS)?,
                _ if own.within(of_bits(TERM_BITS + 2)) => {}
                _ => self.confine(operand, TERM_BITS)?,
            }
        }
        self.wrapping(operation, a, b)
    }

    fn wrapping(&mut self, operation: Arithmetic, a: Value, b: Value) -> Option<Form> {
        let sparse = |factor: &i64| *factor > 0 && factor.count_ones() <= 2;
        let factors = [b, a].map(|operand| self.constant(operand).filter(sparse));
        let ((a, a_bounds), (b, b_bounds)) = (self.words(a)?, self.words(b)?);
        let pair = match (operation, factors) {
            (Arithmetic::Add, _) => self.binary(Opcode::Iadd, a, b),
            (Arithmetic::Subtract, _) => self.binary(Opcode::Isub, a, b),
            (_, [Some(factor), _]) => self.multiply_by_shifts(a, factor),
            (_, [_, Some(factor)]) => self.multiply_by_shifts(b, factor),
            _ if a_bounds.union(b_bounds).within(of_bits(32)) => self.multiply_halves(a, b),
            _ => self.binary(Opcode::Imul, a, b),
        };
        let bounds = bounds_of(operation, a_bounds, b_bounds).filter(|it| it.within(NARROW));
        Some(Form::Words(pair, bounds.unwrap_or(NARROW)))
    }

    /// By a factor with one or two bits set.
    fn multiply_by_shifts(&mut self, pair: Pair, factor: i64) -> Pair {
        let [low, high] = [factor.trailing_zeros(), factor.ilog2()]
            .map(|bit| pair.map(|half| self.cursor.ins().ishl_imm_u(half, i64::from(bit))));
        if factor.count_ones() == 1 { low } else { self.binary(Opcode::Iadd, low, high) }
    }

    /// Of factors that fit 32 bits, in the form that becomes one multiplication for each vector.
    fn multiply_halves(&mut self, a: Pair, b: Pair) -> Pair {
        let [a, b] = [a, b].map(|pair| {
            let halves = self.pick(pair, 4, 8);
            let halves = self.cast(I32X4, halves);
            [self.cursor.ins().swiden_low(halves), self.cursor.ins().swiden_high(halves)]
        });
        self.binary(Opcode::Imul, a, b)
    }

    fn doubles_of(&mut self, int: Value) -> Option<Pair> {
        self.confine(int, ANCHORED_BITS)?;
        let (pair, anchor) = (self.words(int)?.0, self.splat(ANCHOR.to_bits() as i64));
        let near = self.binary(Opcode::Iadd, pair, [anchor; 2]).map(|half| self.cast(F64X2, half));
        let anchor = self.cast(F64X2, anchor);
        Some(self.binary(Opcode::Fsub, near, [anchor; 2]))
    }

    /// Of whole doubles. Unless they fit the anchored bits, the integers do not fit them either.
    fn integers_of(&mut self, whole: Pair) -> Pair {
        let bits = self.splat(ANCHOR.to_bits() as i64);
        let anchor = self.cast(F64X2, bits);
        let near = self.binary(Opcode::Fadd, whole, [anchor; 2]).map(|half| self.cast(I64X2, half));
        self.binary(Opcode::Isub, near, [bits; 2])
    }

    fn truncate(&mut self, double: Value) -> Option<Form> {
        let whole = self.words(double).map(|(pair, _)| self.unary(Opcode::Trunc, pair))?;
        let integers = self.integers_of(whole);
        self.require_bits(integers, ANCHORED_BITS);
        Some(Form::Words(integers, of_bits(ANCHORED_BITS)))
    }

    /// The divisor is not zero. With operands this small, rounding the quotient to a double moves
    /// it by less than its distance from the next integer.
    fn divide(&mut self, opcode: Opcode, a: Value, b: Value) -> Option<Form> {
        let (dividend, divisor) = (self.doubles_of(a)?, self.doubles_of(b)?);
        let quotient = self.binary(Opcode::Fdiv, dividend, divisor);
        let mut whole = self.unary(Opcode::Trunc, quotient);
        let mut limit = self.words(a)?.1;
        if opcode == Opcode::Srem {
            let multiple = self.binary(Opcode::Fmul, whole, divisor);
            (whole, limit) = (self.binary(Opcode::Fsub, dividend, multiple), self.words(b)?.1);
        }
        let most = limit.min.abs().max(limit.max.abs());
        let bounds = Bounds::new(-most, most).intersection(NARROW)?;
        Some(Form::Words(self.integers_of(whole), bounds))
    }
}

fn arithmetic(opcode: Opcode) -> Arithmetic {
    match opcode {
        Opcode::Iadd | Opcode::SaddOverflow => Arithmetic::Add,
        Opcode::Isub | Opcode::SsubOverflow => Arithmetic::Subtract,
        _ => Arithmetic::Multiply,
    }
}

/// The integers of so many bits, of which one is the sign.
fn of_bits(bits: u32) -> Bounds {
    Bounds::new(-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
}
