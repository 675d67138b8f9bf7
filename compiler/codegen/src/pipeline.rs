//! A pipeline: a source, the steps that its rows stream through, and a sink.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Aggregate, Column, ColumnId, DataType, Expr, Join, Limit, Operator, Plan, Scan, SortKey,
    TableId, Value, Window,
};

/// A position in a fragment's list of pipelines.
pub type PipelineId = usize;

#[derive(Clone)]
pub struct Pipeline {
    pub source: Source,
    pub steps: Vec<Step>,
    pub sink: Sink,
    /// The join filters of its scan: each a column, the pipeline that builds a set, and which set.
    pub filters: Vec<(ColumnId, PipelineId, usize)>,
    /// The pipelines that must have finished before this one starts.
    pub needs: Vec<PipelineId>,
    /// Whether its rows must keep their order, which takes a single driver.
    pub is_ordered: bool,
}

#[derive(Clone)]
pub enum Source {
    /// The optimizer expects `rows` to pass.
    Table {
        table: TableId,
        scan: Scan,
        rows: f64,
    },
    /// Arrow batches from outside the fragment, of which the optimizer expects `rows`.
    External {
        operator: Operator,
        columns: Vec<Column>,
        rows: f64,
    },
    Values {
        columns: Vec<Column>,
        rows: Arc<[Vec<Value>]>,
    },
    /// Arrow batches from the pipelines whose sink names this union. They run alongside.
    Union {
        number: usize,
        columns: Vec<Column>,
        rows: f64,
        /// What the host makes of the batches before the pipeline gets them.
        growth: Option<Growth>,
    },
    /// Arrow batches that the host makes of an operator's spilled rows. See [`crate::spilling`].
    Resumed {
        columns: Vec<Column>,
        rows: f64,
    },
    /// The groups or the sorted rows of an earlier pipeline.
    Kept(PipelineId),
    /// The rows of a join table that have had a match, or those that have not.
    Marked {
        build: PipelineId,
        matched: bool,
    },
}

/// An operator that makes more batches of those that it gets.
#[derive(Clone)]
pub enum Growth {
    /// The last column is each row's number of copies, and gives way to their index. The arrays
    /// before it give way to their elements, which have these types.
    Repeat(Vec<DataType>),
    /// `round` outputs exactly the source's columns.
    Recursion { round: Arc<Plan>, distinct: bool },
}

#[derive(Clone)]
pub enum Step {
    /// With the optimizer's guess of the rows that pass.
    Filter(Vec<Expr>, f64),
    Project(Vec<(Column, Expr)>),
    /// With the optimizer's guess of the rows that come out.
    Probe {
        build: PipelineId,
        join: Join,
        rows: f64,
        /// The columns that its condition and all that follows use of its input, and of its output.
        used: Arc<[Vec<Column>; 2]>,
    },
    Limit(Limit),
    /// Counts the rows for this line of EXPLAIN ANALYZE.
    Count(u32),
}

#[derive(Clone)]
pub enum Sink {
    /// `probed` lists the tables whose rows may be looked up or filtered.
    Build {
        join: Join,
        columns: Vec<Column>,
        probed: Vec<TableId>,
        probes: f64,
    },
    /// With the optimizer's guess of the number of groups.
    Aggregate(Aggregate, f64),
    Sort {
        keys: Vec<SortKey>,
        /// With a window: the greatest rank that is wanted. Rows beyond it may be left out.
        limit: Option<u64>,
        columns: Vec<Column>,
        window: Option<Window>,
    },
    /// To a union, or out of the fragment.
    Output {
        columns: Vec<Column>,
        union: Option<usize>,
        /// Whether texts may go out [`Coded`](shardlift_builtins::arrow::Coded).
        keeps_codes: bool,
    },
    Nothing,
}

impl Source {
    pub fn name(&self) -> &str {
        match self {
            Self::Table { scan, .. } | Self::External { operator: Operator::Scan(scan), .. } => {
                &scan.name
            }
            Self::External { operator: Operator::WorkingTable { .. }, .. } => "working table",
            Self::External { .. } => "exchange",
            Self::Values { .. } => "values",
            Self::Union { .. } => "union",
            Self::Resumed { .. } => "spilled rows",
            Self::Kept(_) | Self::Marked { .. } => "kept rows",
        }
    }

    /// A scan that tests predicates and join filters before any kernel, and its expected rows.
    pub fn sieved(&self) -> Option<(&Scan, f64)> {
        match self {
            Self::Table { scan, rows, .. } => Some((scan, *rows)),
            Self::External { operator: Operator::Scan(scan), rows, .. } => {
                matches!(scan.source, shardlift_plan::Source::Files(_)).then_some((scan, *rows))
            }
            _ => None,
        }
    }

    /// The columns of a source that arrives as Arrow batches.
    pub fn batch_columns(&self) -> Option<&[Column]> {
        match self {
            Self::External { columns, .. }
            | Self::Values { columns, .. }
            | Self::Resumed { columns, .. }
            | Self::Union { columns, .. } => Some(columns),
            _ => None,
        }
    }
}

impl Pipeline {
    pub(crate) fn from(source: Source) -> Self {
        let needs = match &source {
            Source::Kept(earlier) | Source::Marked { build: earlier, .. } => vec![*earlier],
            _ => Vec::new(),
        };
        Self {
            source,
            steps: Vec::new(),
            sink: Sink::Nothing,
            filters: Vec::new(),
            needs,
            is_ordered: false,
        }
    }

    /// The first key and the limit of its sort, if rows that cannot be among the first need not be
    /// read at all.
    pub(crate) fn top(&self) -> Option<(SortKey, u64)> {
        let Sink::Sort { keys, limit, window: None, .. } = &self.sink else { return None };
        let has_limit = self.steps.iter().any(|step| matches!(step, Step::Limit(_)));
        keys.first().copied().zip(*limit).filter(|_| !has_limit)
    }

    /// Whether a user could see the order of its source's rows.
    pub fn shows_order(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Limit(_)))
            || match &self.sink {
                Sink::Aggregate(aggregate, _) => aggregate.keeps_order(),
                other => matches!(other, Sink::Output { .. }),
            }
    }

    pub(crate) fn source_union(&self) -> Option<usize> {
        match self.source {
            Source::Union { number, .. } => Some(number),
            _ => None,
        }
    }

    pub(crate) fn then(mut self, step: Step) -> Self {
        // A limit goes before projections, which then never see the rows that it drops.
        let skipped =
            |earlier: &&Step| matches!((earlier, &step), (Step::Project(_), Step::Limit(_)));
        let position = self.steps.len() - self.steps.iter().rev().take_while(skipped).count();
        self.steps.insert(position, step);
        self
    }

    /// The columns of the source, if they are batches that go to the output as they are.
    pub fn forwarded(&self) -> Option<Vec<usize>> {
        let has_filters = self
            .source
            .sieved()
            .is_some_and(|(scan, _)| scan.filter.len() + scan.join_filters.len() > 0);
        let columns = self.source.batch_columns().filter(|_| !has_filters)?;
        let Sink::Output { columns: outputs, .. } = &self.sink else { return None };
        let mut positions: FxHashMap<ColumnId, usize> =
            columns.iter().map(|column| column.id).zip(0..).collect();
        for step in &self.steps {
            let Step::Project(projected) = step else { return None };
            let position = |(column, expr): &(Column, Expr)| {
                Some((
                    column.id,
                    positions[&expr.as_column().filter(|input| input.ty == column.ty)?.id],
                ))
            };
            positions = projected.iter().map(position).collect::<Option<_>>()?;
        }
        Some(outputs.iter().map(|column| positions[&column.id]).collect())
    }
}
