//! Takes batches through a pipeline's stages, depth first, and can stop between any two of them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arrow_array::{ArrayRef, RecordBatch};
use shardlift_builtins::account::with_workspace;
use shardlift_builtins::call::{Context, TextArena};
use shardlift_builtins::join::{Lookup, Pairs};
use shardlift_builtins::memory::{Address, Arena, Memory};
use shardlift_builtins::simd::fetch;
use shardlift_codegen::{Program, SlotContent, Stage};
use shardlift_plan::{Error, Limit, Result, Settings};

use crate::bits::select;
use crate::feed::Reader;
use crate::needed::Texts;
use crate::pressure::Pressure;
use crate::run::PipelineRun;
use crate::sink::{Partial, SinkState};

/// How long a driver works before it lets its host look up, and how often it reads the clock.
const TURN: Duration = Duration::from_micros(500);
const STEPS_BETWEEN_CLOCKS: usize = 4;

pub struct Driver<'a> {
    run: &'a PipelineRun,
    program: &'a Program,
    memory: Memory,
    pressure: Pressure,
    /// Bytes of output so far.
    flushed: usize,
    slots: Vec<usize>,
    _buffers: Arena,
    reader: Reader<'a>,
    /// The rows that the reader has set up and that have not gone through the stages yet.
    unread: Range<usize>,
    /// For each stage.
    contexts: Vec<Context>,
    lookups: Vec<Option<Lookup>>,
    /// The look-up stages that have pairs left, the deepest last.
    open: Vec<usize>,
    sink: SinkState,
    /// The text that reading groups has made.
    merged: Vec<Arc<Texts>>,
}

/// Why a driver has stopped.
pub enum Progress {
    /// It can go on at once.
    Paused,
    Output(RecordBatch),
    /// Its sink holds too much. The host should [take](Driver::take_kept) that before it goes on.
    Crowded,
    /// Its source has ended or, if the host feeds it, has been used up.
    Drained,
}

/// The first `len` items of the buffer at `address`.
///
/// # Safety
/// The buffer must have that many, which nothing else uses during `'a`.
unsafe fn buffer<'a, T>(address: Address, len: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(address as *mut T, len) }
}

impl<'a> Driver<'a> {
    pub fn new(run: &'a PipelineRun) -> Result<Self> {
        let (program, environment) = (run.program(), &run.fragment.environment);
        let memory = run.fragment.memory(run.id);
        let (mut buffers, mut pressure) =
            (Arena::new(&memory), Pressure::new(&memory, &environment.settings));
        let slot = |content: &SlotContent| match *content {
            SlotContent::Constant(address) => Ok(address),
            // The gap keeps the buffers from competing for the same cache sets.
            SlotContent::Buffer(bytes) => {
                Ok(buffers.take(bytes * Settings::MAX_BATCH_ROWS + 128)?.next_multiple_of(64))
            }
            SlotContent::Zeroed(bytes) => buffers.take_zeroed(bytes),
            SlotContent::Variable => Ok(0),
        };
        let mut slots = program.frame.slots.iter().map(slot).collect::<Result<Vec<_>>>()?;
        let lookup = |stage: &Stage| match stage {
            Stage::Lookup { mode, .. } => Some(Lookup::new(*mode)),
            _ => None,
        };
        let kept: Memory = pressure.kept.clone();
        let sink = SinkState::new(run, &mut slots, &kept)?;
        pressure.note_empty_sink();
        let mut reader = Reader::new(&program.feed);
        if let Reader::Rows { list, .. } = &mut reader {
            list.texts = TextArena::new(&memory);
        }
        let context = |_| Context::new(&memory, &kept, &environment.stop);
        Ok(Self {
            run,
            program,
            pressure,
            flushed: 0,
            sink,
            slots,
            _buffers: buffers,
            reader,
            unread: 0..0,
            contexts: program.stages.iter().map(context).collect(),
            lookups: program.stages.iter().map(lookup).collect(),
            open: Vec::new(),
            merged: Vec::new(),
            memory,
        })
    }

    /// Gives a [drained](Progress::Drained) driver its next batch.
    pub fn feed(&mut self, batch: RecordBatch) -> Result<()> {
        let (_, arrays, rows) = batch.into_parts();
        self.feed_columns(arrays, rows)
    }

    /// As `feed`. The arrays have the engine's own layouts, or those that are read in place.
    pub fn feed_columns(&mut self, arrays: Vec<ArrayRef>, rows: usize) -> Result<()> {
        let columns = self.run.pipeline().source.batch_columns().unwrap_or(&[]);
        match &mut self.reader {
            Reader::Batches(reader) if reader.takes(&arrays, rows, columns) => {
                reader.push(arrays.into_iter(), rows);
            }
            _ => {
                return Err(Error::internal(
                    "a pipeline was given a batch of other types than its own",
                ));
            }
        }
        Ok(())
    }

    /// Runs until it is drained, and gives all the output at once: its arrays and their length.
    /// It has room for `expected` rows from the start.
    pub fn collect(&mut self, expected: usize) -> Result<(Vec<ArrayRef>, usize)> {
        if let SinkState::Output(output) = &mut self.sink {
            output.gather(expected);
        }
        while !matches!(self.run()?, Progress::Drained) {}
        Ok(match &mut self.sink {
            SinkState::Output(output) => {
                self.flushed += output.bytes();
                output.take_arrays()
            }
            _ => (Vec::new(), 0),
        })
    }

    pub fn run(&mut self) -> Result<Progress> {
        with_workspace(&self.memory.clone(), || self.take_turn())
    }

    fn take_turn(&mut self) -> Result<Progress> {
        let mut start = None;
        for step in 1.. {
            let rows = if let Some(&stage) = self.open.last() {
                self.resume(stage)?
            } else if self.run.is_satisfied() {
                return Ok(Progress::Drained);
            } else if self.unread.is_empty() {
                self.reader.narrow(|| self.sink.cutoff(&self.program.sink));
                let Some(rows) = self.reader.next(&self.run.morsels, &mut self.slots)? else {
                    return Ok(Progress::Drained);
                };
                self.unread = 0..rows;
                0
            } else {
                let first = self.unread.start;
                self.unread.start = self.unread.end.min(first + self.pressure.batch_rows);
                self.push(0, first..self.unread.start)?;
                self.unread.start - first
            };
            if rows > 0
                && let Some(progress) = self.after_batch(rows)?
            {
                return Ok(progress);
            }
            if step % STEPS_BETWEEN_CLOCKS == 0
                && start.get_or_insert_with(Instant::now).elapsed() > TURN
            {
                break;
            }
        }
        self.run.fragment.environment.stop.check().map(|()| Progress::Paused)
    }

    /// Why the driver should stop after a batch of so many rows, if it should.
    fn after_batch(&mut self, rows: usize) -> Result<Option<Progress>> {
        let texts: usize =
            self.contexts.iter().map(|it| it.scratch.taken() + it.kept.taken()).sum();
        let SinkState::Output(output) = &self.sink else {
            self.pressure.note_batch(rows, texts);
            return Ok(self.pressure.should_spill(self.run).then_some(Progress::Crowded));
        };
        let bytes = output.bytes();
        self.pressure.note_batch(rows, texts + self.flushed + bytes);
        if self.pressure.hold_output(bytes)? || output.is_full() {
            return Ok(Some(self.flush()?.map_or(Progress::Paused, Progress::Output)));
        }
        Ok(None)
    }

    /// The output that does not fill a batch yet.
    pub fn flush(&mut self) -> Result<Option<RecordBatch>> {
        let SinkState::Output(output) = &mut self.sink else { return Ok(None) };
        self.flushed += output.bytes();
        output.take()
    }

    /// What the sink has kept so far. The driver must be [restarted](Self::restart) to go on.
    pub fn take_kept(&mut self) -> Partial {
        self.pressure.note_spill();
        let own = self.contexts.iter_mut().map(|context| context.kept.split_off()).collect();
        let state = std::mem::replace(&mut self.sink, SinkState::Nothing);
        if let Reader::Rows { list, .. } = &mut self.reader {
            // Rows that are still to come point into these too.
            self.merged
                .push(Texts { own: vec![list.texts.split_off()], earlier: Vec::new() }.into());
        }
        let earlier =
            [self.run.needed.texts_for(self.run.pipeline()), self.merged.clone()].concat();
        Partial { state, texts: Texts { own, earlier } }
    }

    /// Gives the driver an empty sink, best when the last one has been freed.
    pub fn restart(&mut self) -> Result<()> {
        let kept: Memory = self.pressure.kept.clone();
        self.sink = SinkState::new(self.run, &mut self.slots, &kept)?;
        self.pressure.note_empty_sink();
        Ok(())
    }

    /// The rows that each counting step has seen since the last call.
    pub fn take_counts(&mut self) -> impl Iterator<Item = u64> {
        self.program
            .frame
            .counters
            .iter()
            .map(|slot| std::mem::take(&mut self.slots[slot.0]) as u64)
    }

    pub fn finish(mut self) -> Partial {
        self.take_kept()
    }

    /// Takes `rows` through the stages from `first` on, as far as the next look-up.
    fn push(&mut self, first: usize, mut rows: Range<usize>) -> Result<()> {
        let Program { stages, kernels, sink, .. } = self.program;
        // Where the last kernel began.
        let mut start = 0;
        for (position, stage) in stages.iter().enumerate().skip(first) {
            let (slots, context) = (&mut self.slots[..], &mut self.contexts[position]);
            // SAFETY: the reader and the stages before have filled the slots for `rows`, which are
            // no more than a buffer holds. Only a kernel follows a limit, so others start at 0.
            unsafe {
                match stage {
                    _ if rows.is_empty() => break,
                    Stage::Kernel(kernel) => {
                        let is_last = position + 1 == stages.len();
                        if is_last {
                            self.sink.reserve(sink, slots, rows.len())?;
                        }
                        context.scratch.clear();
                        start = rows.start;
                        rows = 0..kernels[*kernel].run(
                            &self.run.code[*kernel],
                            slots,
                            rows,
                            context,
                        )?;
                        if is_last {
                            self.sink.commit(sink, slots, rows.len())?;
                        }
                    }
                    Stage::Lookup { table, words, valid, .. } => {
                        let valid = valid.map(|valid| &*buffer(slots[valid.0], rows.len()));
                        let lookup =
                            self.lookups[position].as_mut().expect("a look-up stage has a state");
                        let table = self.run.join_table(*table);
                        lookup.start(
                            table,
                            buffer(slots[words.0], rows.len() * table.spec.probe_words()),
                            valid,
                        );
                        self.open.push(position);
                        break;
                    }
                    Stage::Select { flags, rows: passing } => {
                        // Each buffer has some room to spare.
                        let passing = &mut *(slots[passing.0] as *mut _);
                        rows = 0..select(buffer(slots[flags.0], rows.len()), start, passing);
                    }
                    Stage::Prefetch(addresses) => {
                        fetch(buffer(slots[addresses.0], rows.len()).iter().copied())
                    }
                    Stage::FindGroups { keys, groups } => {
                        self.sink.find_groups(
                            sink,
                            slots[keys.0],
                            buffer(slots[groups.0], rows.len()),
                            &mut context.kept,
                        )?;
                    }
                    Stage::Limit(limit) => rows = self.limit(position, limit, rows),
                }
            }
        }
        Ok(())
    }

    /// Takes a look-up's next pairs through the stages after it, and says how many there were.
    fn resume(&mut self, position: usize) -> Result<usize> {
        let (Stage::Lookup { table, probe_rows, table_rows, satisfied, .. }, Some(lookup)) =
            (&self.program.stages[position], &mut self.lookups[position])
        else {
            unreachable!("only look-ups are left open");
        };
        if satisfied.is_some_and(|slot| self.slots[slot.0] != 0) {
            lookup.skip_candidates();
        }
        // SAFETY: these are the stage's own buffers, and no kernel is running.
        let pairs = unsafe {
            Pairs {
                probe_rows: buffer(self.slots[probe_rows.0], self.pressure.batch_rows),
                table_rows: buffer(self.slots[table_rows.0], self.pressure.batch_rows),
            }
        };
        let count = lookup.next(self.run.join_table(*table), pairs);
        match count {
            0 => _ = self.open.pop(),
            _ => self.push(position + 1, 0..count)?,
        }
        Ok(count)
    }

    /// Those of `rows` that are within the limit, counted over all drivers.
    fn limit(&mut self, position: usize, limit: &Limit, rows: Range<usize>) -> Range<usize> {
        let before = self.run.limits[position].fetch_add(rows.len() as u64, Relaxed);
        let end = limit.count.map_or(u64::MAX, |count| count.saturating_add(limit.offset));
        if before + rows.len() as u64 >= end {
            self.run.is_satisfied.store(true, Relaxed);
            self.open.clear();
        }
        let row = |number: u64| {
            rows.start + number.saturating_sub(before).min(rows.len() as u64) as usize
        };
        row(limit.offset)..row(end)
    }
}
