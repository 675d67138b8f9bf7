//! A typed layer over Cranelift: a kernel's loop, its output and its slots.

mod branches;
mod calls;
mod instructions;
mod lanes;
mod masks;

use std::any::Any;
use std::sync::Arc;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{F64, I64, I128};
use cranelift_codegen::ir::{
    AbiParam, Block, Function, Inst, InstBuilder, MemFlagsData, Signature, StackSlot, UserFuncName,
    Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use shardlift_builtins::memory::Address;
use shardlift_plan::Error;

use crate::compiler::{Compiler, Effort, KernelIr};
use crate::program::{Frame, Slot, SlotContent};

/// An integer or address of 64 bits, an integer of 128, or a double.
#[derive(Clone, Copy, PartialEq)]
pub struct Word(Value);

/// True or false.
#[derive(Clone, Copy, PartialEq)]
pub struct Flag(Value);

/// A sum that a kernel keeps in a register. It starts each batch at zero.
#[derive(Clone, Copy)]
pub struct Total(cranelift_frontend::Variable);

pub struct Emitter<'a> {
    builder: FunctionBuilder<'a>,
    pub frame: &'a mut Frame,
    /// A guess of how often the code being emitted will run.
    pub expected_rows: f64,
    slots: Value,
    context: Value,
    /// Ends the block before the loop.
    preamble_end: Inst,
    hoisted: Vec<(Slot, Word)>,
    next_row: Block,
    /// The first row of the batch, the current one, and the end.
    rows: [Word; 3],
    output: Total,
    may_skip: bool,
    /// Whether every row is put out, so that they need no count of their own.
    is_in_step: bool,
    /// Whether it should also get a loop over [several rows at a time](lanes).
    wants_lanes: bool,
    /// Whether the first row's code does the work of all.
    takes_whole_batch: bool,
    masks: Vec<Flag>,
    /// The block for each way to fail: an error, or `None` for the one in the context.
    failures: Vec<(Option<Error>, Block)>,
    call_slots: Option<StackSlot>,
    #[expect(clippy::type_complexity)]
    after_loop: Vec<Box<dyn FnOnce(&mut Emitter)>>,
}

/// More slots than there are registers gain nothing by being read before the loop.
const MOST_HOISTED: usize = 16;

/// Makes a kernel that runs `body` with the number of each row of its batch.
pub fn kernel<R>(
    name: String,
    effort: Effort,
    compiler: &Compiler,
    frame: &mut Frame,
    body: impl FnOnce(&mut Emitter, Word) -> R,
) -> (KernelIr, R) {
    let isa = compiler.isa(effort);
    let mut signature = Signature::new(isa.default_call_conv());
    signature.params = vec![AbiParam::new(I64); 4];
    signature.returns = vec![AbiParam::new(I64)];
    let mut function = Function::with_name_signature(UserFuncName::default(), signature);
    let mut building = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut building);

    let [preamble, top, next_row, done] = [(); 4].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(preamble);
    let [slots, start, end, context] = [0, 1, 2, 3].map(|i| builder.block_params(preamble)[i]);
    builder.switch_to_block(preamble);
    builder.seal_block(preamble);
    // A batch is never empty, so the test can stand at the loop's end.
    let preamble_end = builder.ins().jump(top, &[start.into()]);
    let row = builder.append_block_param(top, I64);
    builder.switch_to_block(top);
    let output = Total(builder.declare_var(I64));
    let mut e = Emitter {
        builder,
        frame,
        expected_rows: 0.0,
        slots,
        context,
        preamble_end,
        hoisted: Vec::new(),
        next_row,
        rows: [start, row, end].map(Word),
        output,
        may_skip: false,
        is_in_step: false,
        wants_lanes: false,
        takes_whole_batch: false,
        masks: Vec::new(),
        failures: Vec::new(),
        call_slots: None,
        after_loop: Vec::new(),
    };
    let result = body(&mut e, Word(row));
    e.builder.ins().jump(next_row, &[]);
    e.enter(next_row);
    let following = if e.takes_whole_batch { Word(end) } else { e.add_int(Word(row), 1) };
    let more = e.below(following, Word(end));
    e.builder.ins().brif(more.0, top, &[following.0.into()], done, &[]);
    e.builder.seal_block(top);
    e.enter(done);
    let wants_lanes = e.wants_lanes && e.after_loop.is_empty();
    let errors = e.finish();
    e.builder.finalize(isa.frontend_config());
    let parts = lanes::Loop { entry: preamble_end, top, next_row, slots, start, end };
    let function =
        wants_lanes.then(|| lanes::widened(&function, &parts)).flatten().unwrap_or(function);
    (KernelIr { name, function, effort, errors }, result)
}

impl Emitter<'_> {
    fn enter(&mut self, block: Block) {
        self.builder.seal_block(block);
        self.builder.switch_to_block(block);
    }

    fn finish(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.after_loop).into_iter().for_each(|action| action(self));
        let [start, _, end] = self.rows;
        let count = if self.is_in_step { self.sub(end, start) } else { self.output_row() };
        self.builder.ins().return_(&[count.0]);
        let mut errors = Vec::new();
        for (error, block) in std::mem::take(&mut self.failures) {
            self.enter(block);
            let status = self.int(if error.is_some() { -2 - errors.len() as i64 } else { -1 });
            self.builder.ins().return_(&[status.0]);
            errors.extend(error);
        }
        errors
    }

    /// Emits `action` after the loop.
    pub fn after_loop(&mut self, action: impl FnOnce(&mut Emitter) + 'static) {
        self.after_loop.push(Box::new(action));
    }

    /// How many rows the kernel has put out so far.
    pub fn output_row(&mut self) -> Word {
        self.total(self.output)
    }

    /// Says that the kernel does nothing more with its row than to write it and put it out.
    pub fn will_put_out(&mut self) {
        // Only an optimized kernel gains by it.
        self.is_in_step = !self.may_skip && self.expected_rows >= 100_000.0;
        self.wants_lanes = self.repays_lanes();
    }

    /// Whether no row has been skipped, and enough are expected to repay a loop over vectors.
    pub fn repays_lanes(&self) -> bool {
        !self.may_skip && self.expected_rows >= 1_000_000.0
    }

    /// Whether some rows may not get this far.
    pub fn may_skip(&self) -> bool {
        self.may_skip
    }

    /// Ends the loop after its first row, and gives the number of rows in the batch.
    pub fn take_whole_batch(&mut self) -> Word {
        self.takes_whole_batch = true;
        self.sub(self.rows[2], self.rows[0])
    }

    /// The current row's place in its batch.
    pub fn row(&self) -> Word {
        self.rows[1]
    }

    /// The place of the row being put out, in a slot's array of items of `stride` bytes.
    pub fn output_place(&mut self, array: Slot, stride: usize) -> Word {
        let first = self.slot(array);
        if !self.is_in_step {
            let index = self.output_row();
            return self.item(first, index, stride);
        }
        let [start, row, _] = self.rows;
        let is_hoisted = self.hoisted.contains(&(array, first));
        let block = self.builder.current_block().expect("a row's code is in a block");
        let cursor = FuncCursor::new(self.builder.func);
        let mut cursor =
            if is_hoisted { cursor.at_inst(self.preamble_end) } else { cursor.at_bottom(block) };
        let before = cursor.ins().imul_imm_s(start.0, stride as i64);
        let of_row_zero = Word(cursor.ins().isub(first.0, before));
        self.item(of_row_zero, row, stride)
    }

    /// Counts the row just written as put out, if `wanted` is true or absent.
    pub fn put_out(&mut self, wanted: Option<Flag>) {
        if self.is_in_step {
            return;
        }
        let step = match wanted {
            Some(wanted) => self.flag_to_int(wanted),
            None => self.int(1),
        };
        self.add_to(self.output, step);
    }

    /// A new total, of the same kind as `like`.
    pub fn new_total(&mut self, like: Word) -> Total {
        let ty = self.builder.func.dfg.value_type(like.0);
        Total(self.builder.declare_var(ty))
    }

    pub fn total(&mut self, total: Total) -> Word {
        Word(self.builder.use_var(total.0))
    }

    pub fn add_to(&mut self, total: Total, amount: Word) {
        let before = self.total(total);
        let after = self.add(before, amount);
        self.builder.def_var(total.0, after.0);
    }

    pub fn is_wide(&self, word: Word) -> bool {
        self.builder.func.dfg.value_type(word.0) == I128
    }

    fn is_float(&self, word: Word) -> bool {
        self.builder.func.dfg.value_type(word.0) == F64
    }

    /// What a slot holds. It must not change while the kernel runs.
    pub fn slot(&mut self, slot: Slot) -> Word {
        if let Some((_, word)) = self.hoisted.iter().find(|(known, _)| *known == slot) {
            return *word;
        } else if self.hoisted.len() == MOST_HOISTED {
            return self.load(Word(self.slots), 8 * slot.0, 8);
        }
        let mut cursor = FuncCursor::new(self.builder.func).at_inst(self.preamble_end);
        let word =
            Word(cursor.ins().load(I64, MemFlagsData::trusted(), self.slots, 8 * slot.0 as i32));
        self.hoisted.push((slot, word));
        word
    }

    /// The address of a slot in which the kernel keeps something between rows and batches.
    pub fn slot_address(&mut self, slot: Slot) -> Word {
        self.add_int(Word(self.slots), 8 * slot.0 as i64)
    }

    /// An address in something that outlives the program. It goes through a slot, so that the
    /// code holds no pointer to data.
    pub fn address(&mut self, address: Address) -> Word {
        let slot = self.frame.add(SlotContent::Constant(address));
        self.slot(slot)
    }

    /// An address in `owner`, which the program keeps alive.
    pub fn address_in(&mut self, address: Address, owner: Arc<dyn Any + Send + Sync>) -> Word {
        self.frame.owners.push(owner);
        self.address(address)
    }

    /// Item `index` of a table made at compile time.
    pub fn look_up<T: Send + Sync + 'static>(&mut self, table: Vec<T>, index: Word) -> Word {
        self.check_index(index, table.len() as u64 - 1);
        let first = self.address_in(table.as_ptr() as Address, Arc::new(table));
        let item = self.item(first, index, size_of::<T>());
        self.load(item, 0, size_of::<T>())
    }

    pub fn context(&self) -> Word {
        Word(self.context)
    }
}
