//! The pipelines that stand in for others when a sink's rows do not fit in memory.
//!
//! The sink's rows are [read back](Pipeline::unloading) as Arrow batches, which the host puts on
//! disk. It runs the operator again on each part of them, and feeds the results to
//! [what was to follow](Pipeline::resumed). For a join it needs the other input too, so the probing
//! pipeline is [cut in two](Pipeline::cut_at_probe).

use shardlift_plan::{Column, ColumnId, Join, JoinKey};

use crate::pipeline::{Pipeline, PipelineId, Sink, Source, Step};

/// Where the spilled rows of a join's left and right input have a key's value. No plan has so many
/// columns that it could use these ids.
pub fn key_columns(position: usize, key: &JoinKey) -> [Column; 2] {
    let id = |side| ColumnId(u32::MAX - 2 * position as u32 - side);
    [Column { id: id(0), ty: key.left.ty }, Column { id: id(1), ty: key.right.ty }]
}

/// The columns of spilled rows.
#[derive(Clone)]
pub struct Layout {
    pub columns: Vec<Column>,
    /// Rows that agree in these must stay together.
    pub keys: Vec<Column>,
}

impl Layout {
    fn of_join(join: &Join, side: usize, columns: &[Column]) -> Self {
        let keys = join.keys.iter().enumerate().map(|(at, key)| key_columns(at, key)[side]);
        Self {
            columns: columns.iter().copied().chain(keys.clone()).collect(),
            keys: keys.collect(),
        }
    }
}

impl Sink {
    /// Whether dividing its rows can make it take less memory.
    pub fn can_spill(&self) -> bool {
        match self {
            Self::Build { .. } | Self::Sort { .. } => true,
            Self::Aggregate(aggregate, _) => !aggregate.keys.is_empty(),
            Self::Output { .. } | Self::Nothing => false,
        }
    }

    /// Of the rows that it keeps. An aggregate's are its groups so far.
    pub fn layout(&self) -> Layout {
        match self {
            Self::Build { join, columns, .. } => Layout::of_join(join, 1, columns),
            Self::Aggregate(aggregate, _) => {
                let keys: Vec<_> = aggregate.keys.iter().map(|(column, _)| *column).collect();
                let calls = aggregate.calls.iter().map(|(column, _)| *column);
                Layout { columns: keys.iter().copied().chain(calls).collect(), keys }
            }
            Self::Sort { columns, window, .. } => Layout {
                columns: columns.clone(),
                keys: window.iter().flat_map(|window| &window.partition).copied().collect(),
            },
            Self::Output { .. } | Self::Nothing => Layout { columns: Vec::new(), keys: Vec::new() },
        }
    }

    /// As EXPLAIN names its operator.
    pub fn operator(&self) -> &'static str {
        match self {
            Self::Build { join, .. } if join.keys.is_empty() => "Nested Loop",
            Self::Build { .. } | Self::Nothing => "Hash Join",
            Self::Aggregate(aggregate, _) if aggregate.keys.is_empty() => "Aggregate",
            Self::Aggregate(..) => "HashAggregate",
            Self::Sort { window: Some(_), .. } => "WindowAgg",
            Self::Sort { .. } => "Sort",
            Self::Output { .. } => "Result",
        }
    }
}

impl Pipeline {
    /// Puts out, in its [layout](Sink::layout), what the sink of this pipeline has kept.
    pub fn unloading(&self, id: PipelineId) -> Self {
        let sink =
            Sink::Output { columns: self.sink.layout().columns, union: None, keeps_codes: false };
        Self { sink, is_ordered: true, ..Self::from(Source::Kept(id)) }
    }

    /// The steps from `first` on and the sink, over about so many `rows` from the host.
    pub fn resumed(&self, first: usize, columns: Vec<Column>, rows: f64) -> Self {
        let steps = self.steps[first..].to_vec();
        let builds = steps.iter().filter_map(|step| match step {
            Step::Probe { build, .. } => Some(*build),
            _ => None,
        });
        Self {
            needs: builds.collect(),
            steps,
            sink: self.sink.clone(),
            is_ordered: self.is_ordered,
            ..Self::from(Source::Resumed { columns, rows })
        }
    }

    /// The pipeline that puts out the rows that reach a probe, their layout, and the pipeline that
    /// takes the join's output.
    pub fn cut_at_probe(&self, position: usize) -> (Self, Layout, Self) {
        let Step::Probe { join, rows, used, .. } = &self.steps[position] else {
            unreachable!("only a probe has a table that spills");
        };
        let (layout, mut before) = (Layout::of_join(join, 0, &used[0]), self.clone());
        let passed = used[0].iter().map(|&column| (column, column.into()));
        let keys = layout.keys.iter().zip(&join.keys).map(|(&it, key)| (it, key.left.clone()));
        before.steps.truncate(position);
        before.steps.push(Step::Project(passed.chain(keys).collect()));
        before.sink =
            Sink::Output { columns: layout.columns.clone(), union: None, keeps_codes: false };
        (before, layout, self.resumed(position + 1, used[1].clone(), *rows))
    }
}
