//! How the values of four rows are held, read and written.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F32X4, F64, I8, I8X16, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{Endianness, InstBuilder, InstructionData, MemFlagsData, Type, Value};
use shardlift_builtins::row::NARROW;
use shardlift_plan::Bounds;

use super::{Lanes, ROWS};
use crate::emitter::instructions::MEMORY;

/// Two vectors, each with 64 bits for two of the rows.
pub type Pair = [Value; 2];

#[derive(Clone, Copy)]
pub enum Form {
    /// The first row's value, and what each further row adds to it.
    Scalar { first: Value, step: i64 },
    /// Items of under 64 bits as they lie in memory: an integer, or a vector if they fill one.
    Packed(Value),
    /// Integers within these bounds, or doubles.
    Words(Pair, Bounds),
    /// Flags, or the integers 0 and 1, as lanes with no bit or every bit set.
    Masks(Pair),
}

impl Lanes<'_> {
    pub(super) fn form(&self, value: Value) -> Form {
        let value = self.scalar.dfg.resolve_aliases(value);
        self.forms.get(&value).copied().unwrap_or(Form::Scalar { first: value, step: 0 })
    }

    /// Of a value of the first loop.
    pub(super) fn ty(&self, value: Value) -> Type {
        self.scalar.dfg.value_type(value)
    }

    pub(super) fn constant(&self, value: Value) -> Option<i64> {
        let dfg = &self.scalar.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::UnaryImm { imm, .. } => Some(imm.bits()),
            _ => None,
        }
    }

    pub(super) fn splat(&mut self, value: i64) -> Value {
        self.vector([value; 2])
    }

    fn vector(&mut self, lanes: [i64; 2]) -> Value {
        let bytes = lanes.map(i64::to_le_bytes).concat();
        let constant = self.cursor.func.dfg.constants.insert(bytes.into());
        self.cursor.ins().vconst(I64X2, constant)
    }

    /// The same bits as a vector of another type.
    pub(super) fn cast(&mut self, ty: Type, vector: Value) -> Value {
        if self.cursor.func.dfg.value_type(vector) == ty {
            return vector;
        }
        let order = MemFlagsData::new().with_endianness(Endianness::Little);
        self.cursor.ins().bitcast(ty, order, vector)
    }

    /// The first `width` bytes of each `stride` of the two vectors, one after another.
    pub(super) fn pick(&mut self, pair: Pair, width: u8, stride: u8) -> Value {
        let places = (0..32).filter(|place| place % stride < width).cycle().take(16);
        self.shuffle(pair, places.collect())
    }

    fn shuffle(&mut self, pair: Pair, places: Vec<u8>) -> Value {
        let [a, b] = pair.map(|vector| self.cast(I8X16, vector));
        let places = self.cursor.func.dfg.immediates.push(places.into());
        self.cursor.ins().shuffle(a, b, places)
    }

    pub(super) fn words(&mut self, value: Value) -> Option<(Pair, Bounds)> {
        let ty = self.ty(value);
        Some(match self.form(value) {
            Form::Words(pair, bounds) => (pair, bounds),
            Form::Masks(pair) => {
                (pair.map(|mask| self.cursor.ins().ushr_imm_u(mask, 63)), Bounds::new(0, 1))
            }
            Form::Scalar { first, step: 0 } if ty == I64 || ty == F64 => {
                let bounds = self.constant(value).map_or(NARROW, |it| Bounds::point(it.into()));
                ([self.cursor.ins().splat(ty.by(2)?, first); 2], bounds)
            }
            _ => return None,
        })
    }

    pub(super) fn masks(&mut self, flag: Value) -> Option<Pair> {
        Some(match self.form(flag) {
            Form::Masks(pair) => pair,
            _ => {
                let bytes = self.packed_flags(flag)?;
                let copies = self.cursor.ins().splat(I32X4, bytes);
                let copies = self.cast(I64X2, copies);
                [0, 16].map(|shift| {
                    let bits = self.vector([1 << shift, 1 << (shift + 8)]);
                    let own = self.cursor.ins().band(copies, bits);
                    self.cursor.ins().icmp(IntCC::Equal, own, bits)
                })
            }
        })
    }

    /// A byte for each row, unless the flags are masks. NULLs mostly pass through in this form.
    pub(super) fn packed_flags(&mut self, flag: Value) -> Option<Value> {
        match self.form(flag) {
            _ if self.ty(flag) != I8 => None,
            Form::Packed(bytes) => Some(bytes),
            Form::Scalar { first, step: 0 } => {
                let byte = self.cursor.ins().uextend(I32, first);
                Some(self.cursor.ins().imul_imm_s(byte, 0x0101_0101))
            }
            _ => None,
        }
    }

    /// The address of the first row's item, if those of the others follow it.
    fn items(&self, address: Value, ty: Type) -> Option<Value> {
        match self.form(address) {
            Form::Scalar { first, step } if step == i64::from(ty.bytes()) && step <= 8 => {
                Some(first)
            }
            _ => None,
        }
    }

    pub(super) fn load(&mut self, item: Value, address: Value, offset: i32) -> Option<Form> {
        let ty = self.ty(item);
        let first = self.items(address, ty)?;
        let mut load = |ty, more| self.cursor.ins().load(ty, MEMORY, first, offset + more);
        Some(match ty {
            I64 | F64 => Form::Words([load(ty.by(2)?, 0), load(ty.by(2)?, 16)], NARROW),
            _ => Form::Packed(load(packed_type(ty)?, 0)),
        })
    }

    pub(super) fn store(&mut self, item: Value, address: Value, offset: i32) -> Option<()> {
        let ty = self.ty(item);
        let first = self.items(address, ty)?;
        let parts = match self.form(item) {
            _ if ty.bytes() == 8 => self.words(item)?.0.to_vec(),
            Form::Packed(items) => vec![items],
            form => {
                let items = match form {
                    Form::Scalar { first, step: 0 } => self.cursor.ins().splat(filled(ty)?, first),
                    _ => self.words(item).map(|(pair, _)| self.pick(pair, ty.bytes() as u8, 8))?,
                };
                let packed = packed_type(ty)?;
                let items = self.cast(filled(packed)?, items);
                vec![if packed.is_int() { self.cursor.ins().extractlane(items, 0) } else { items }]
            }
        };
        for (part, more) in parts.into_iter().zip([0, 16]) {
            self.cursor.ins().store(MEMORY, part, first, offset + more);
        }
        Some(())
    }

    /// Packed integers of type `ty` as words.
    pub(super) fn extend(&mut self, mut items: Value, ty: Type, signed: bool) -> Option<Form> {
        if ty != I32 {
            items = self.cursor.ins().scalar_to_vector(filled(packed_type(ty)?)?, items);
            items = self.cast(filled(ty)?, items);
        }
        for _ in ty.bytes().ilog2()..2 {
            let ins = self.cursor.ins();
            items = if signed { ins.swiden_low(items) } else { ins.uwiden_low(items) };
        }
        let (count, ins) = (1 << ty.bits(), &mut self.cursor);
        Some(match signed {
            true => Form::Words(
                [ins.ins().swiden_low(items), ins.ins().swiden_high(items)],
                Bounds::new(-count / 2, count / 2 - 1),
            ),
            false => Form::Words(
                [ins.ins().uwiden_low(items), ins.ins().uwiden_high(items)],
                Bounds::new(0, count - 1),
            ),
        })
    }

    pub(super) fn promote(&mut self, reals: Value) -> Form {
        let upper = self.shuffle([reals; 2], (8..16).chain(24..32).collect());
        let pair = [reals, self.cast(F32X4, upper)];
        Form::Words(pair.map(|half| self.cursor.ins().fvpromote_low(half)), NARROW)
    }

    pub(super) fn demote(&mut self, doubles: Pair) -> Form {
        let halves = doubles.map(|half| self.cursor.ins().fvdemote(half));
        let reals = self.pick(halves, 8, 16);
        Form::Packed(self.cast(F32X4, reals))
    }
}

/// What holds the rows' items of a type of under 64 bits.
fn packed_type(ty: Type) -> Option<Type> {
    match ty {
        I32 | F32 => ty.by(ROWS as u32),
        _ => Type::int_with_byte_size(ty.bytes() as u16 * ROWS as u16),
    }
}

/// The vector of 128 bits with lanes like those of `ty`.
fn filled(ty: Type) -> Option<Type> {
    ty.by(128 / ty.bits())
}
