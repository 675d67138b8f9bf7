//! How one driver keeps its memory in bounds: by the size of its batches, and by saying when its
//! sink should spill.

use std::sync::Arc;

use shardlift_builtins::account::{Account, Claim, LEAST_SPILLED, is_too_much};
use shardlift_builtins::memory::{Allocator, Memory};
use shardlift_codegen::Sink;
use shardlift_plan::{Result, Settings};

use crate::run::PipelineRun;

/// About how much text one batch should compute or copy.
const TEXT_PER_BATCH: usize = 1 << 20;

pub(crate) struct Pressure {
    /// Of what the sink keeps, with its text.
    pub kept: Arc<Account>,
    /// What an empty sink takes.
    empty_bytes: usize,
    output: Claim,
    full_output_bytes: usize,
    /// The rows of the next batch, and the most that any may have.
    pub batch_rows: usize,
    most_rows: usize,
    text_bytes: usize,
    batches: u64,
    has_spilled: bool,
}

impl Pressure {
    pub fn new(memory: &Memory, settings: &Settings) -> Self {
        let (most_rows, room) =
            (settings.batch_rows.clamp(1, Settings::MAX_BATCH_ROWS), memory.room());
        Self {
            kept: Account::new(memory.clone(), None),
            empty_bytes: 0,
            output: Claim::empty(memory),
            full_output_bytes: (room / 128).max(128 << 10),
            // Nothing is known yet of how much text a row makes.
            batch_rows: if room == usize::MAX { most_rows } else { 1 },
            most_rows,
            text_bytes: 0,
            batches: 0,
            has_spilled: false,
        }
    }

    pub fn note_empty_sink(&mut self) {
        self.empty_bytes = self.kept.used();
    }

    pub fn note_spill(&mut self) {
        self.has_spilled = true;
    }

    /// After a batch of `rows`, with the bytes of text that the driver has made in all so far.
    pub fn note_batch(&mut self, rows: usize, text_bytes: usize) {
        let made = text_bytes - std::mem::replace(&mut self.text_bytes, text_bytes);
        let affordable = (rows * TEXT_PER_BATCH).checked_div(made).unwrap_or(usize::MAX);
        self.batch_rows = affordable.min(8 * self.batch_rows).clamp(1, self.most_rows);
        self.batches += 1;
    }

    /// Counts the output that waits in the driver, and says whether it should be passed on.
    pub fn hold_output(&mut self, bytes: usize) -> Result<bool> {
        self.output.shrink_to(bytes);
        self.output.grow_to(bytes).map(|()| bytes >= self.full_output_bytes)
    }

    pub fn should_spill(&self, run: &PipelineRun) -> bool {
        let sink = &run.pipeline().sink;
        if !run.fragment.environment.can_spill || !sink.can_spill() {
            return false;
        } else if run.fragment.environment.settings.forced_spills > 0 {
            return self.batches.is_power_of_two() && self.batches > 2;
        }
        let bytes = self.kept.used().saturating_sub(self.empty_bytes);
        // Groups that gather their values may all double within one batch.
        let leap = 1 + usize::from(matches!(sink, Sink::Aggregate(it, _) if it.keeps_order()));
        // Groups shrink and runs are fewer if more is kept. Other rows would only wait.
        let only_waits = matches!(sink, Sink::Build { .. } | Sink::Sort { window: Some(_), .. });
        bytes > LEAST_SPILLED && is_too_much(self.kept.used() * run.drivers * leap, &*self.kept)
            || self.has_spilled
                && only_waits
                && bytes > (self.kept.room() / 16).clamp(LEAST_SPILLED, 16 * LEAST_SPILLED)
    }
}
