//! Where one driver's rows end, and what a pipeline makes of all of its drivers' rows.

use std::any::Any;
use std::sync::Arc;

use shardlift_builtins::account::{Account, Claim, is_too_much};
use shardlift_builtins::call::TextArena;
use shardlift_builtins::collector::{Collected, Collector};
use shardlift_builtins::group::{DirectGroups, GroupSpec, HashedGroups};
use shardlift_builtins::join::JoinTable;
use shardlift_builtins::memory::{Address, Memory};
use shardlift_builtins::row::read;
use shardlift_builtins::simd::fetch;
use shardlift_builtins::sort::{Intake, Sorted};
use shardlift_builtins::workers::Workers;
use shardlift_codegen::{GroupTable, Sink, SinkProgram, Stage};
use shardlift_plan::{Bounds, Result, SqlState};

use crate::fragment::Environment;
use crate::needed::Texts;
use crate::output::Output;
use crate::run::PipelineRun;

/// About how many rows one partition of a hashed group table should get.
const ROWS_PER_PARTITION: usize = 32_768;
const MOST_PARTITIONS: usize = 256;

/// A window owes its rows no order, and so many are read much faster as they lie.
const LEAST_UNORDERED: usize = 1 << 16;

pub(crate) enum SinkState {
    /// A sort that can spill holds a claim on what its end will take, so that it spills in time.
    Rows {
        collector: Collector,
        intake: Intake,
        later: Option<Claim>,
    },
    /// The rows of all drivers, for which a join table would be too large.
    Collected(Arc<Collected>),
    Direct(DirectGroups),
    Hashed(HashedGroups),
    Output(Output),
    Nothing,
}

/// What one driver leaves behind.
pub struct Partial {
    pub(crate) state: SinkState,
    pub(crate) texts: Texts,
}

impl SinkState {
    pub fn new(run: &PipelineRun, slots: &mut [usize], memory: &Memory) -> Result<Self> {
        let environment = &run.fragment.environment;
        let rows = |stride| Self::Rows {
            collector: Collector::new(memory, stride),
            intake: Intake::default(),
            later: environment.can_spill.then(|| Claim::empty(memory)),
        };
        Ok(match (&run.program().sink, &run.pipeline().sink) {
            (SinkProgram::Build { spec, .. }, _) => rows(spec.stride),
            (SinkProgram::Sort { spec, threshold, .. }, _) => {
                slots[threshold.0] = usize::MAX;
                rows(spec.stride)
            }
            (SinkProgram::Groups { table: GroupTable::Direct { words, rows }, spec }, _) => {
                let groups = DirectGroups::new(spec, *words, memory)?;
                slots[rows.0] = groups.address();
                Self::Direct(groups)
            }
            (SinkProgram::Groups { table: GroupTable::Hashed, .. }, _) => {
                let by_size =
                    run.morsels.rows().map_or(MOST_PARTITIONS, |rows| rows / ROWS_PER_PARTITION);
                // A join may make many more rows than the source has.
                let is_joined =
                    run.program().stages.iter().any(|it| matches!(it, Stage::Lookup { .. }));
                let least = (4 * (run.drivers - 1)).max(if is_joined { 16 } else { 1 });
                let partitions = by_size.min(MOST_PARTITIONS).max(least);
                Self::Hashed(HashedGroups::new(partitions.next_power_of_two(), memory)?)
            }
            (SinkProgram::Output(vectors), Sink::Output { columns, .. }) => {
                Self::Output(Output::new(columns, vectors, environment.settings.batch_rows))
            }
            _ => Self::Nothing,
        })
    }

    /// See [`Intake::cutoff`].
    pub fn cutoff(&self, sink: &SinkProgram) -> Option<Bounds> {
        match (self, sink) {
            (Self::Rows { intake, .. }, SinkProgram::Sort { spec, .. }) => intake.cutoff(spec),
            _ => None,
        }
    }

    /// Makes room for the last kernel to put out `count` rows.
    pub fn reserve(&mut self, sink: &SinkProgram, slots: &mut [usize], count: usize) -> Result<()> {
        if let (Self::Output(output), SinkProgram::Output(vectors)) = (&mut *self, sink) {
            output.reserve(vectors, slots, count);
        }
        if let (
            Self::Rows { collector, .. },
            SinkProgram::Build { words, rows, .. } | SinkProgram::Sort { words, rows, .. },
        ) = (self, sink)
        {
            (slots[words.0], slots[rows.0]) = collector.reserve(count)?;
        }
        Ok(())
    }

    /// # Safety
    /// The last kernel must just have put out `count` rows.
    pub unsafe fn commit(
        &mut self,
        sink: &SinkProgram,
        slots: &mut [usize],
        count: usize,
    ) -> Result<()> {
        match (self, sink) {
            (
                Self::Rows { collector, intake, later },
                SinkProgram::Sort { spec, threshold, .. },
            ) => {
                // SAFETY: the caller's promise.
                unsafe { intake.commit(spec, collector, count)? };
                slots[threshold.0] = intake.threshold() as usize;
                let bytes = (collector.len() * Sorted::BYTES_PER_ROW).next_multiple_of(1 << 16);
                later.iter_mut().try_for_each(|claim| claim.grow_to(bytes))?;
            }
            // SAFETY: the caller's promise.
            (Self::Rows { collector, .. }, _) => unsafe { collector.commit(count) },
            // SAFETY: the caller's promise.
            (Self::Output(output), SinkProgram::Output(vectors)) => unsafe {
                output.append(vectors, slots, count)?
            },
            _ => {}
        }
        Ok(())
    }

    /// # Safety
    /// A kernel must just have written a key at `keys` for each item of `groups`.
    pub unsafe fn find_groups(
        &mut self,
        sink: &SinkProgram,
        keys: Address,
        groups: &mut [Address],
        texts: &mut TextArena,
    ) -> Result<()> {
        match (self, sink) {
            // SAFETY: the caller's promise.
            (Self::Hashed(table), SinkProgram::Groups { spec, .. }) => unsafe {
                table.find(spec, keys, groups, texts)?
            },
            (Self::Direct(table), SinkProgram::Groups { spec, .. }) => {
                let (first, stride) = (table.address(), spec.stride());
                for (i, group) in groups.iter_mut().enumerate() {
                    // SAFETY: the caller's promise; a direct table's key is its word.
                    *group = first + stride * unsafe { read::<usize>(keys + 8 * i) };
                }
                // SAFETY: each word has a row.
                unsafe { fetch(groups.iter().copied()) };
            }
            _ => unreachable!("only an aggregate has groups"),
        }
        Ok(())
    }
}

/// What a finished pipeline leaves for later ones.
#[derive(Clone)]
pub(crate) enum Product {
    Table(Arc<JoinTable>),
    Sorted(Arc<Sorted>),
    /// The drivers' groups are merged a morsel at a time, by the pipeline that reads them.
    Direct(Arc<GroupSpec>, Arc<[DirectGroups]>),
    Hashed(Arc<GroupSpec>, Arc<[HashedGroups]>),
    /// As they were collected: with the results of a window, or on their way to disk.
    Rows(Arc<Collected>),
    /// Whatever the host has made of them there.
    Spilled(Arc<dyn Any + Send + Sync>),
}

/// How a pipeline ends.
pub(crate) enum Made {
    Product(Product),
    /// The rows must spill after all.
    Refused(Arc<Collected>),
    Nothing,
}

impl Made {
    /// Adds to `texts` whatever the product's rows have come to point into.
    pub async fn of(
        sink: &SinkProgram,
        order_shows: bool,
        states: Vec<SinkState>,
        texts: &mut Vec<TextArena>,
        account: &Arc<Account>,
        environment: &Environment,
        workers: &dyn Workers,
    ) -> Result<Self> {
        let (mut rows, mut direct, mut hashed) = (Vec::new(), Vec::new(), Vec::new());
        for state in states {
            match state {
                SinkState::Rows { collector, .. } => rows.push(collector),
                SinkState::Direct(groups) => direct.push(groups),
                SinkState::Hashed(groups) => hashed.push(groups),
                SinkState::Collected(_) | SinkState::Output(_) | SinkState::Nothing => {}
            }
        }
        let memory: Memory = account.clone();
        // What a join table or a window takes shows only in the making, which may then give up.
        let frugal = || match environment.can_spill {
            true => Account::frugal(memory.clone()),
            false => memory.clone(),
        };
        let or_refuse = |made: Result<Option<Product>>, rows| match made {
            Ok(Some(product)) => Ok(Self::Product(product)),
            Err(error) if error.code() != SqlState::OUT_OF_MEMORY || !environment.can_spill => {
                Err(error)
            }
            _ => Ok(Self::Refused(rows)),
        };
        Ok(Self::Product(match sink {
            SinkProgram::Build { spec, .. } => {
                let rows = Arc::new(Collected::new(rows, spec.stride));
                let table = JoinTable::build(spec.clone(), rows.clone(), &frugal(), workers).await;
                let is_crowded = environment.can_spill && is_too_much(account.used(), &*memory);
                let fits = |table: &JoinTable| !is_crowded || !table.keeps_rows();
                let table = table.map(|it| fits(&it).then(|| Product::Table(it.into())));
                return or_refuse(table, rows);
            }
            SinkProgram::Sort { spec, window, .. } => {
                let rows = Arc::new(Collected::new(rows, spec.stride));
                let sorted = Sorted::of(spec.clone(), rows.clone(), &memory, workers).await?;
                let Some(window) = window else {
                    return Ok(Self::Product(Product::Sorted(sorted.into())));
                };
                let (sorted, frugal) = (Arc::new(sorted), frugal());
                let made =
                    window.clone().evaluate(&sorted, &frugal, workers, &environment.stop).await;
                return or_refuse(
                    made.map(|made| {
                        texts.extend(made);
                        let is_unordered = !order_shows && sorted.len >= LEAST_UNORDERED;
                        Some(if is_unordered {
                            Product::Rows(rows.clone())
                        } else {
                            Product::Sorted(sorted)
                        })
                    }),
                    rows,
                );
            }
            SinkProgram::Groups { table: GroupTable::Hashed, spec } => {
                Product::Hashed(spec.clone().into(), hashed.into())
            }
            SinkProgram::Groups { spec, .. } => Product::Direct(spec.clone().into(), direct.into()),
            SinkProgram::Output(_) | SinkProgram::Nothing => return Ok(Self::Nothing),
        }))
    }
}

impl Product {
    pub fn join_table(&self) -> Option<&JoinTable> {
        match self {
            Self::Table(table) => Some(table),
            _ => None,
        }
    }

    /// At least as many as it gives.
    pub fn rows(&self) -> u64 {
        (match self {
            Self::Table(table) => table.len(),
            Self::Sorted(sorted) => sorted.len,
            Self::Rows(rows) => rows.len(),
            Self::Spilled(_) => 0,
            Self::Direct(_, tables) => tables[0].words(),
            Self::Hashed(_, tables) => tables.iter().map(HashedGroups::rows).sum(),
        }) as u64
    }
}
