//! Where one driver's rows end, and what a pipeline makes of all of its drivers' rows.

use std::sync::Arc;

use shardlift_builtins::arrow::schema;
use shardlift_builtins::call::TextArena;
use shardlift_builtins::collector::{Collected, Collector};
use shardlift_builtins::group::{DirectGroups, GroupSpec, HashedGroups};
use shardlift_builtins::join::JoinTable;
use shardlift_builtins::memory::{Address, Memory};
use shardlift_builtins::row::read;
use shardlift_builtins::simd::prefetch;
use shardlift_builtins::sort::Sorted;
use shardlift_builtins::workers::Workers;
use shardlift_codegen::{GroupTable, Sink, SinkProgram};
use shardlift_plan::Result;

use crate::fragment::PipelineRun;
use crate::output::Output;

/// About how many rows one partition of a hashed group table should get.
const ROWS_PER_PARTITION: usize = 32_768;
const MOST_PARTITIONS: usize = 256;

pub(crate) enum SinkState {
    Rows(Collector),
    Direct(DirectGroups),
    Hashed(HashedGroups),
    Output(Output),
    Nothing,
}

/// What one driver leaves behind.
pub struct Partial {
    pub(crate) state: SinkState,
    pub(crate) texts: Vec<TextArena>,
}

impl SinkState {
    pub fn new(run: &PipelineRun, slots: &mut [usize]) -> Result<Self> {
        let environment = &run.fragment.environment;
        let memory = run.fragment.memory(run.id);
        Ok(match (&run.program().sink, &run.fragment.pipelines()[run.id].sink) {
            (SinkProgram::Build { spec, .. }, _) => Self::Rows(Collector::new(memory, spec.stride)),
            (SinkProgram::Sort { spec, threshold, .. }, _) => {
                slots[threshold.0] = usize::MAX;
                Self::Rows(Collector::new(memory, spec.stride))
            }
            (SinkProgram::Groups { table: GroupTable::Direct { words, rows }, spec }, _) => {
                let groups = DirectGroups::new(spec, *words, memory)?;
                slots[rows.0] = groups.address();
                Self::Direct(groups)
            }
            (SinkProgram::Groups { table: GroupTable::Hashed, .. }, _) => {
                let by_size =
                    run.morsels.rows().map_or(MOST_PARTITIONS, |rows| rows / ROWS_PER_PARTITION);
                let partitions = by_size.min(MOST_PARTITIONS).max(4 * (run.drivers - 1));
                Self::Hashed(HashedGroups::new(partitions.next_power_of_two(), memory)?)
            }
            (_, Sink::Output { columns, .. }) => Self::Output(Output::new(
                schema(columns.iter().map(|column| column.ty)),
                environment.settings.batch_rows,
            )),
            _ => Self::Nothing,
        })
    }

    /// Makes room for the last kernel to put out `count` rows.
    pub fn reserve(&mut self, sink: &SinkProgram, slots: &mut [usize], count: usize) -> Result<()> {
        if let (Self::Output(output), SinkProgram::Output(vectors)) = (&mut *self, sink) {
            output.reserve(vectors, slots, count);
        }
        if let (
            Self::Rows(collector),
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
            (Self::Rows(collector), _) => {
                // SAFETY: the caller's promise.
                unsafe { collector.commit(count) };
                if let SinkProgram::Sort { spec, threshold, .. } = sink
                    && let Some(greatest) = spec.prune(collector)?
                {
                    slots[threshold.0] = greatest as usize;
                }
            }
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
                    prefetch(*group);
                }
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
}

impl Product {
    /// Adds to `texts` whatever the product's rows have come to point into.
    pub async fn of(
        sink: &SinkProgram,
        states: Vec<SinkState>,
        texts: &mut Vec<TextArena>,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Option<Self>> {
        let (mut rows, mut direct, mut hashed) = (Vec::new(), Vec::new(), Vec::new());
        for state in states {
            match state {
                SinkState::Rows(collector) => rows.push(collector),
                SinkState::Direct(groups) => direct.push(groups),
                SinkState::Hashed(groups) => hashed.push(groups),
                SinkState::Output(_) | SinkState::Nothing => {}
            }
        }
        Ok(Some(match sink {
            SinkProgram::Build { spec, .. } => {
                Self::Table(JoinTable::build(spec.clone(), rows, memory, workers).await?.into())
            }
            SinkProgram::Sort { spec, window, .. } => {
                let rows = Arc::new(Collected::new(rows, spec.stride));
                let sorted = Arc::new(Sorted::of(spec.clone(), rows, memory, workers).await?);
                if let Some(window) = window {
                    texts.extend(window.clone().evaluate(&sorted, memory, workers).await?);
                }
                Self::Sorted(sorted)
            }
            SinkProgram::Groups { table: GroupTable::Hashed, spec } => {
                Self::Hashed(spec.clone().into(), hashed.into())
            }
            SinkProgram::Groups { spec, .. } => Self::Direct(spec.clone().into(), direct.into()),
            SinkProgram::Output(_) | SinkProgram::Nothing => return Ok(None),
        }))
    }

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
            Self::Direct(_, tables) => tables[0].words(),
            Self::Hashed(_, tables) => tables.iter().map(HashedGroups::rows).sum(),
        }) as u64
    }
}
