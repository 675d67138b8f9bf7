//! What the code generator makes of a pipeline: its stages, and how a driver must feed them.
//!
//! Each driver has an array of *slots*, one word each, through which kernels reach all data.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use shardlift_builtins::column::Dictionary;
use shardlift_builtins::group::GroupSpec;
use shardlift_builtins::join::{JoinSpec, LookupMode};
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::Packing;
use shardlift_builtins::scan::{Predicate, Sift};
use shardlift_builtins::sort::SortSpec;
use shardlift_builtins::window::WindowSpec;
use shardlift_plan::{Limit, SortKey};

use crate::compiler::KernelIr;
use crate::operators::Stored;
use crate::pipeline::PipelineId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

#[derive(Clone, Copy, Debug)]
pub enum SlotContent {
    Constant(Address),
    /// The address of the driver's own buffer, with so many bytes for each row of a batch.
    Buffer(usize),
    /// The address of so many bytes of the driver's own, which are zero at first.
    Zeroed(usize),
    /// Zero at first. The feed, the sink or a kernel sets it.
    Variable,
}

#[derive(Default)]
pub struct Frame {
    pub slots: Vec<SlotContent>,
    /// What constant slots point into.
    pub owners: Vec<Arc<dyn Any + Send + Sync>>,
    /// The slot of each counting step.
    pub counters: Vec<Slot>,
}

impl Frame {
    pub fn add(&mut self, content: SlotContent) -> Slot {
        self.slots.push(content);
        Slot(self.slots.len() - 1)
    }

    pub fn variable(&mut self) -> Slot {
        self.add(SlotContent::Variable)
    }

    pub fn buffer(&mut self, bytes_per_row: usize) -> Slot {
        self.add(SlotContent::Buffer(bytes_per_row))
    }
}

pub struct Program {
    pub frame: Frame,
    pub feed: Feed,
    /// What a reader of files must deliver.
    pub sift: Sift,
    pub stages: Vec<Stage>,
    pub kernels: Vec<KernelIr>,
    pub sink: SinkProgram,
    /// Whether an empty join table lets no row reach the sink.
    pub is_fruitless: bool,
    /// How later pipelines read what the sink keeps.
    pub(crate) stored: Stored,
}

/// One column of a batch.
#[derive(Clone, Debug)]
pub struct Vector {
    pub packing: Packing,
    pub values: Slot,
    /// A byte of 1 for each NULL, and 0 for each other row.
    pub nulls: Option<Slot>,
    /// Added to each integer, where batches differ in that.
    pub base: Option<Slot>,
}

/// The slots that the source sets for each batch.
pub enum Feed {
    Table {
        columns: Vec<ScanColumn>,
        predicates: Vec<Predicate>,
        /// The numbers of the rows that passed, as `u16`. Absent if none is tested.
        selection: Option<Slot>,
        /// The column that a sort with a limit starts by. The sink tells which values it still wants.
        top: Option<(usize, SortKey)>,
        /// The positions of the segments to read, if the others cannot change the result.
        only_segments: Option<BTreeSet<usize>>,
    },
    /// For each column of an Arrow batch, its vector if kernels read it.
    Batches(Vec<Option<Vector>>),
    /// The addresses of the rows that an earlier pipeline kept, and for groups their words.
    Rows { rows: Slot, words: Slot },
}

pub struct ScanColumn {
    /// In the table.
    pub position: usize,
    pub dictionary: Option<Arc<Dictionary>>,
    /// Absent if only predicates read it.
    pub vector: Option<Vector>,
}

/// Each stage takes a range of the rows that the one before put out.
pub enum Stage {
    /// By its position among the program's kernels.
    Kernel(usize),
    Lookup {
        table: PipelineId,
        mode: LookupMode,
        words: Slot,
        valid: Option<Slot>,
        probe_rows: Slot,
        table_rows: Slot,
        /// Set by the next kernel while it needs no more candidates for its current probe row.
        satisfied: Option<Slot>,
    },
    /// Lists as `u16` the rows for which the kernel before has put out a byte of 1.
    Select {
        flags: Slot,
        rows: Slot,
    },
    /// Fetches the addresses in a buffer.
    Prefetch(Slot),
    /// Finds the sink's group for each key.
    FindGroups {
        keys: Slot,
        groups: Slot,
    },
    Limit(Limit),
}

/// Where the last kernel puts its rows.
pub enum SinkProgram {
    /// Before each batch, the slots get room for its words and rows.
    Build {
        words: Slot,
        rows: Slot,
        spec: JoinSpec,
    },
    /// As `Build`. Rows whose word is greater than `threshold` are not wanted.
    Sort {
        words: Slot,
        rows: Slot,
        threshold: Slot,
        spec: SortSpec,
        window: Option<WindowSpec>,
    },
    Groups {
        table: GroupTable,
        spec: GroupSpec,
    },
    /// Buffers in the layout of [`Packing::arrow`].
    Output(Vec<Vector>),
    /// The pipeline only marks the rows of a join table.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub enum GroupTable {
    /// An array with a row for each word, whose address goes into the slot.
    Direct {
        words: usize,
        rows: Slot,
    },
    Hashed,
}
