//! Gives a kernel a second loop, which takes four rows at a time in vectors of 128 bits.
//!
//! The new loop is a translation of the usual way through the first, so no operator knows of it.
//! It handles nothing rare. If one of four rows would fail or leave the usual way, the first loop
//! takes over from the first of them to the end of the batch, and writes their output again.
//!
//! A kernel that calls, skips rows, keeps a total or reads anything but its own row's items stays as
//! it is.

mod arithmetic;
mod forms;

use std::collections::BTreeMap;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64X2};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, InstructionData, Opcode, Value};
use rustc_hash::FxHashMap;

use self::forms::{Form, Pair};

const ROWS: i64 = 4;

/// A longer loop would take more time to compile than it is likely to save.
const MOST_INSTRUCTIONS: usize = 400;

/// The parts of a kernel's loop.
pub struct Loop {
    /// The jump to `top`.
    pub entry: Inst,
    pub top: Block,
    pub next_row: Block,
    pub slots: Value,
    pub start: Value,
    pub end: Value,
}

struct Lanes<'a> {
    scalar: &'a Function,
    cursor: FuncCursor<'a>,
    slots: Value,
    /// Of the values that the first loop makes.
    forms: FxHashMap<Value, Form>,
    /// Flags, and masks with a lane for two of the rows, that must be true for the results to count.
    required_flags: Vec<Value>,
    required_masks: Option<Value>,
    /// For a number of bits, what must not have a higher one set.
    confined: BTreeMap<u32, Value>,
}

/// The kernel with both loops, if it can have them. It must write nothing but its row's output.
pub fn widened(scalar: &Function, parts: &Loop) -> Option<Function> {
    let &[scalar_row] = scalar.dfg.block_params(parts.top) else { return None };
    if scalar.dfg.num_insts() > 8 * MOST_INSTRUCTIONS {
        return None;
    }
    let mut function = scalar.clone();
    let [body, next] = [(); 2].map(|()| function.dfg.make_block());
    [body, next].into_iter().for_each(|block| function.layout.insert_block(block, parts.top));
    let row = function.dfg.append_block_param(body, scalar.dfg.value_type(scalar_row));

    // The last row is always left to the first loop, which cannot run zero times.
    let mut cursor = FuncCursor::new(&mut function).at_inst(parts.entry);
    let limit = cursor.ins().iadd_imm_s(parts.end, -ROWS);
    let go_on = |cursor: &mut FuncCursor, row: Value| {
        let has_more = cursor.ins().icmp(IntCC::SignedLessThan, row, limit);
        cursor.ins().brif(has_more, body, &[row.into()], parts.top, &[row.into()]);
    };
    go_on(&mut cursor, parts.start);
    cursor.remove_inst();
    cursor.goto_bottom(next);
    let following = cursor.ins().iadd_imm_s(row, ROWS);
    go_on(&mut cursor, following);

    let mut lanes = Lanes {
        scalar,
        cursor: cursor.at_bottom(body),
        slots: parts.slots,
        forms: [(scalar_row, Form::Scalar { first: row, step: 1 })].into_iter().collect(),
        required_flags: Vec::new(),
        required_masks: None,
        confined: BTreeMap::new(),
    };
    lanes.follow(parts)?;
    let is_usual = lanes.all_is_usual();
    lanes.cursor.ins().brif(is_usual, next, &[], parts.top, &[row.into()]);
    Some(function)
}

impl Lanes<'_> {
    /// Translates the instructions on the usual way from the loop's top to its end.
    fn follow(&mut self, parts: &Loop) -> Option<()> {
        let (layout, dfg) = (&self.scalar.layout, &self.scalar.dfg);
        let mut inst = layout.first_inst(parts.top)?;
        for _ in 0..MOST_INSTRUCTIONS {
            let call = match dfg.insts[inst] {
                InstructionData::Jump { destination, .. } => destination,
                InstructionData::Brif { arg, blocks, .. } => {
                    let is_rare = blocks.map(|call| layout.is_cold(call.block(&dfg.value_lists)));
                    (is_rare[0] != is_rare[1]).then_some(())?;
                    self.require(arg, is_rare[1])?;
                    blocks[usize::from(is_rare[0])]
                }
                _ => {
                    self.translate(inst)?;
                    inst = layout.next_inst(inst)?;
                    continue;
                }
            };
            let block = call.block(&dfg.value_lists);
            if !dfg.block_params(block).is_empty() {
                return None;
            } else if block == parts.next_row {
                return Some(());
            }
            inst = layout.first_inst(block)?;
        }
        None
    }

    fn translate(&mut self, inst: Inst) -> Option<()> {
        let dfg = &self.scalar.dfg;
        let (data, args) = (dfg.insts[inst], dfg.inst_args(inst));
        if let InstructionData::Store { offset, .. } = data {
            return self.store(args[0], args[1], offset.into());
        }
        let result = *dfg.inst_results(inst).first()?;
        let form = match data {
            _ if let Some(step) = self.step(inst) => return self.repeat(inst, step),
            InstructionData::Load { offset, .. } => self.load(result, args[0], offset.into())?,
            _ => self.operation(inst)?,
        };
        self.forms.insert(result, form);
        Some(())
    }

    /// By how much an instruction's result grows from row to row, if that is always the same.
    fn step(&self, inst: Inst) -> Option<i64> {
        let dfg = &self.scalar.dfg;
        let (opcode, args) = (dfg.insts[inst].opcode(), dfg.inst_args(inst));
        let step = |&arg: &Value| match self.form(arg) {
            Form::Scalar { step, .. } => Some(step),
            _ => None,
        };
        let steps: Vec<i64> = args.iter().map(step).collect::<Option<_>>()?;
        match (opcode, &steps[..]) {
            (Opcode::Load, _) => (args[0] == self.slots).then_some(0),
            _ if opcode.is_call() || opcode.can_trap() => None,
            _ if steps.iter().all(|&step| step == 0) => Some(0),
            (Opcode::Iadd, &[a, b]) => a.checked_add(b),
            (Opcode::Ishl, &[step, 0]) => step.checked_mul(1 << (self.constant(args[1])? & 63)),
            _ => None,
        }
    }

    /// Emits an instruction as it is, for the first of the rows.
    fn repeat(&mut self, inst: Inst, step: i64) -> Option<()> {
        let first = |&arg: &Value| match self.form(arg) {
            Form::Scalar { first, .. } => Some(first),
            _ => None,
        };
        let args: Vec<Value> =
            self.scalar.dfg.inst_args(inst).iter().map(first).collect::<Option<_>>()?;
        let copy = self.cursor.func.dfg.clone_inst(inst);
        self.cursor.func.dfg.overwrite_inst_values(copy, args.into_iter());
        self.cursor.insert_inst(copy);
        let copies = self.cursor.func.dfg.inst_results(copy);
        let forms = copies.iter().map(|&first| Form::Scalar { first, step });
        self.forms.extend(self.scalar.dfg.inst_results(inst).iter().copied().zip(forms));
        Some(())
    }

    /// The results only count if `flag` is as `wanted` in each row.
    fn require(&mut self, flag: Value, wanted: bool) -> Option<()> {
        if let Form::Scalar { first, step: 0 } = self.form(flag) {
            let condition = if wanted { IntCC::NotEqual } else { IntCC::Equal };
            let holds = self.cursor.ins().icmp_imm_u(condition, first, 0);
            self.required_flags.push(holds);
            return Some(());
        }
        let [a, b] = self.masks(flag)?;
        let holds = match wanted {
            true => self.cursor.ins().band(a, b),
            false => {
                let any = self.cursor.ins().bor(a, b);
                self.cursor.ins().bnot(any)
            }
        };
        self.require_mask(holds);
        Some(())
    }

    fn require_mask(&mut self, holds: Value) {
        let all = self.required_masks.map(|earlier| self.cursor.ins().band(earlier, holds));
        self.required_masks = all.or(Some(holds));
    }

    /// The results only count if these integers fit so many bits, of which one is the sign.
    fn require_bits(&mut self, words: Pair, bits: u32) {
        let bias = self.splat(1 << (bits - 1));
        for word in words {
            let biased = self.cursor.ins().iadd(word, bias);
            let all = self.confined.get(&bits).map(|&all| self.cursor.ins().bor(all, biased));
            self.confined.insert(bits, all.unwrap_or(biased));
        }
    }

    fn all_is_usual(&mut self) -> Value {
        let mut excess = None;
        for (bits, all) in std::mem::take(&mut self.confined) {
            let higher = self.cursor.ins().ushr_imm_u(all, i64::from(bits));
            excess = Some(excess.map_or(higher, |excess| self.cursor.ins().bor(excess, higher)));
        }
        if let Some(excess) = excess {
            let zero = self.splat(0);
            let fits = self.cursor.ins().icmp(IntCC::Equal, excess, zero);
            self.require_mask(fits);
        }
        if let Some(masks) = self.required_masks {
            let bits = self.cursor.ins().vhigh_bits(I8, masks);
            let all = (1 << I64X2.lane_count()) - 1;
            self.required_flags.push(self.cursor.ins().icmp_imm_u(IntCC::Equal, bits, all));
        }
        let always = self.cursor.ins().iconst(I8, 1);
        let flags = self.required_flags.iter().copied();
        flags.reduce(|a, b| self.cursor.ins().band(a, b)).unwrap_or(always)
    }
}
