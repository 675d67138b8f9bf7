//! Control flow within a row's code.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder};

use super::{Emitter, Flag, Word};

impl Emitter<'_> {
    /// Goes on to the next row unless `wanted`.
    pub fn skip_unless(&mut self, wanted: Flag) {
        self.may_skip = true;
        let rest = self.builder.create_block();
        self.builder.ins().brif(wanted.0, rest, &[], self.next_row, &[]);
        self.enter(rest);
    }

    /// Runs `rare` unless `usual` holds, and keeps its code out of the loop's way. Words made inside
    /// must not be used after it.
    pub fn rarely_unless(&mut self, usual: Flag, rare: impl FnOnce(&mut Self)) {
        let [inside, after] = [(); 2].map(|()| self.builder.create_block());
        self.builder.set_cold_block(inside);
        self.builder.ins().brif(usual.0, after, &[], inside, &[]);
        self.enter(inside);
        rare(self);
        self.builder.ins().jump(after, &[]);
        self.enter(after);
    }

    /// The integer that `work` makes, run only if the mask allows. Otherwise zero.
    pub fn if_active(&mut self, work: impl FnOnce(&mut Self) -> Word) -> Word {
        let Some(active) = self.active() else { return work(self) };
        let [inside, after] = [(); 2].map(|()| self.builder.create_block());
        let (zero, result) = (self.int(0), self.builder.append_block_param(after, I64));
        self.builder.ins().brif(active.0, inside, &[], after, &[zero.0.into()]);
        self.enter(inside);
        let made = self.unmasked(work);
        self.builder.ins().jump(after, &[made.0.into()]);
        self.enter(after);
        Word(result)
    }

    /// Runs one of the two. Words made inside must not be used after it.
    pub fn if_else(
        &mut self,
        condition: Flag,
        yes: impl FnOnce(&mut Self),
        no: impl FnOnce(&mut Self),
    ) {
        let [first, second, after] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().brif(condition.0, first, &[], second, &[]);
        self.enter(first);
        yes(self);
        self.leave_for(after, []);
        self.enter(second);
        no(self);
        self.leave_for(after, []);
        self.enter(after);
    }

    /// The integers that `usual` makes if the mask allows and all `conditions` hold. Otherwise
    /// those of `rare`, whose code is kept out of the loop's way.
    pub fn usually<const N: usize>(
        &mut self,
        conditions: &[Flag],
        usual: impl FnOnce(&mut Self) -> [Word; N],
        rare: impl FnOnce(&mut Self) -> [Word; N],
    ) -> [Word; N] {
        let [aside, after] = [(); 2].map(|()| self.builder.create_block());
        self.builder.set_cold_block(aside);
        let results = [(); N].map(|()| Word(self.builder.append_block_param(after, I64)));
        for condition in self.active().iter().chain(conditions) {
            let rest = self.builder.create_block();
            self.builder.ins().brif(condition.0, rest, &[], aside, &[]);
            self.enter(rest);
        }
        let made = self.unmasked(usual);
        self.leave_for(after, made);
        self.enter(aside);
        let made = rare(self);
        self.leave_for(after, made);
        self.enter(after);
        results
    }

    fn leave_for<const N: usize>(&mut self, block: Block, words: [Word; N]) {
        self.builder.ins().jump(block, &words.map(|word| BlockArg::from(word.0)));
    }
}
