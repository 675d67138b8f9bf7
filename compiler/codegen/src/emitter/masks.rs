//! Masks, and the ways in which a kernel fails.
//!
//! Expressions do not branch. What a guard excludes is computed all the same, under a *mask* that
//! keeps it from failing or calling anything, and its result is never used.

use cranelift_codegen::ir::InstBuilder;
use shardlift_plan::Error;

use super::{Emitter, Flag, Word};

impl Emitter<'_> {
    /// Emits `work` whose result only counts if `mask` is true or absent.
    pub fn masked<R>(&mut self, mask: Option<Flag>, work: impl FnOnce(&mut Self) -> R) -> R {
        let depth = self.masks.len();
        self.masks.extend(mask);
        let result = work(self);
        self.masks.truncate(depth);
        result
    }

    /// Emits `work` whose result only counts if `null` is false or absent.
    pub fn unless<R>(&mut self, null: Option<Flag>, work: impl FnOnce(&mut Self) -> R) -> R {
        let mask = null.map(|null| self.not(null));
        self.masked(mask, work)
    }

    pub fn unmasked<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let masks = std::mem::take(&mut self.masks);
        let result = work(self);
        self.masks = masks;
        result
    }

    /// Whether the mask allows; absent if there is none.
    pub fn active(&mut self) -> Option<Flag> {
        self.masks.clone().into_iter().reduce(|a, b| self.and(a, b))
    }

    /// Ends the kernel with `error` if `condition` holds and the mask allows.
    pub fn fail_if(&mut self, condition: Flag, error: Error) {
        let condition = self.active().map_or(condition, |active| self.and(active, condition));
        self.leave_if(condition, Some(error));
    }

    /// As `fail_if`, for a condition that is rare under any mask. The loop need not compute that.
    pub fn fail_if_rarely(&mut self, condition: Flag, error: Error) {
        if self.masks.is_empty() {
            return self.fail_if(condition, error);
        }
        let usual = self.not(condition);
        self.rarely_unless(usual, |e| {
            let always = e.flag(true);
            e.fail_if(always, error);
        });
    }

    /// Ends the kernel with the error that a call has left in the context, if it `failed`.
    pub fn fail_as_called(&mut self, failed: Flag) {
        self.leave_if(failed, None);
    }

    fn leave_if(&mut self, condition: Flag, error: Option<Error>) {
        let known =
            self.failures.iter().find(|(known, _)| *known == error).map(|(_, block)| *block);
        let failure = known.unwrap_or_else(|| {
            let block = self.builder.create_block();
            self.builder.set_cold_block(block);
            self.failures.push((error, block));
            block
        });
        let rest = self.builder.create_block();
        self.builder.ins().brif(condition.0, failure, &[], rest, &[]);
        self.enter(rest);
    }

    /// In debug builds, fails unless `index` is at most `last`.
    pub fn check_index(&mut self, index: Word, last: u64) {
        if cfg!(debug_assertions) {
            let last = self.int(last as i64);
            let outside = self.below(last, index);
            self.fail_if(outside, Error::internal("a kernel went out of bounds"));
        }
    }
}
