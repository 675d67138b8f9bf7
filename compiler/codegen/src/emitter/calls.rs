//! Calls from a kernel into Rust.

use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, Signature, StackSlotData, StackSlotKind, Value,
};
use shardlift_builtins::call;
use shardlift_builtins::helpers::Helper;
use shardlift_builtins::memory::Address;

use super::{Emitter, Flag, Word};

impl Emitter<'_> {
    fn call_address(&mut self, function: Address, args: &[Value], result: AbiParam) -> Value {
        let mut signature = Signature::new(self.builder.func.signature.call_conv);
        signature.params = vec![AbiParam::new(I64); args.len()];
        signature.returns = vec![result];
        let (signature, function) =
            (self.builder.import_signature(signature), self.int(function as i64));
        let call = self.builder.ins().call_indirect(signature, function.0, args);
        self.builder.inst_results(call)[0]
    }

    /// Calls a helper if the mask allows. Otherwise gives zero.
    pub fn call<const N: usize>(&mut self, helper: impl Helper<N>, args: [Word; N]) -> Word {
        self.if_active(|e| {
            Word(e.call_address(helper.address(), &args.map(|arg| arg.0), AbiParam::new(I64)))
        })
    }

    /// Calls `entry` if the mask allows, with a slot made of the words of each argument. Returns
    /// the address of the result, which lasts until the next call, and whether it is NULL.
    pub fn call_entry(
        &mut self,
        entry: call::Entry,
        args: &[Vec<Word>],
        may_fail: bool,
    ) -> (Word, Flag) {
        const SLOT: usize = size_of::<call::Slot>();
        let room = *self.call_slots.get_or_insert_with(|| {
            self.builder.create_sized_stack_slot(StackSlotData::new(
                StackSlotKind::ExplicitSlot,
                0,
                4,
            ))
        });
        let size = &mut self.builder.func.sized_stack_slots[room].size;
        *size = (*size).max((SLOT * args.len().max(1)) as u32);
        let slots = Word(self.builder.ins().stack_addr(I64, room, 0));
        let outcome = self.if_active(|e| {
            for (position, words) in args.iter().enumerate() {
                for (half, &word) in words.iter().enumerate() {
                    e.store(
                        slots,
                        SLOT * position + 8 * half,
                        word,
                        if e.is_wide(word) { 16 } else { 8 },
                    );
                }
            }
            let outcome =
                e.call_address(entry as Address, &[e.context, slots.0], AbiParam::new(I8));
            Word(e.builder.ins().uextend(I64, outcome))
        });
        if may_fail {
            let failed = self.equals_int(outcome, call::Outcome::Failed as i64);
            self.fail_as_called(failed);
        }
        (slots, self.equals_int(outcome, call::Outcome::Null as i64))
    }
}
