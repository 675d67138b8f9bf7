//! The relational operators. One set serves from binding to execution; the forms that only the
//! binder makes, and that the optimizer lowers, say so.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Column, ColumnId, Expr, FragmentId, Promise, Promised, Site, TableId, Value, Window};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    Scan(Scan),
    /// Literal rows. With no rows it is the empty relation; one row of no columns is what a
    /// SELECT without FROM reads.
    Values {
        columns: Vec<Column>,
        rows: Arc<[Vec<Value>]>,
    },
    /// Keeps the rows for which every term is true. Terms are tried in order.
    Filter(Vec<Expr>),
    /// Outputs exactly these columns. One that passes through keeps its id.
    Project(Vec<(Column, Expr)>),
    /// Has two inputs. The left one streams past a table built from the right one.
    Join(Join),
    Aggregate(Aggregate),
    Window(Window),
    Sort(Sort),
    Limit(Limit),
    /// Output `columns[i]` is `inputs[n][i]` of input `n`, and of exactly the same type.
    UnionAll {
        columns: Vec<Column>,
        inputs: Vec<Vec<ColumnId>>,
    },
    /// Marks its input as one use of a WITH query that mentions no outer column. Lowered by the
    /// optimizer.
    Cte(Cte),
    Repeat(Repeat),
    /// Has two inputs, whose columns are matched as by `UnionAll`. Outputs the rows of the first,
    /// and then rounds of the second until one has no rows. With `distinct`, a row that has come
    /// out before is dropped.
    Recursion {
        columns: Vec<Column>,
        inputs: Vec<Vec<ColumnId>>,
        distinct: bool,
    },
    /// In the second input of the nearest `Recursion`: the rows of its previous round.
    WorkingTable {
        columns: Vec<Column>,
    },
    /// Moves rows between nodes. Cutting a plan into fragments replaces it with `Receive`.
    Exchange(Exchange),
    /// The rows that another fragment sends here. With an `order`, each sender's rows are sorted
    /// by it and are merged.
    Receive {
        from: FragmentId,
        columns: Vec<Column>,
        order: Vec<SortKey>,
    },
}

/// Identifies a WITH query within one statement. The column with this number has its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CteId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cte {
    pub id: CteId,
    pub name: String,
    /// Whether its uses must share one evaluation, whatever that costs.
    pub materialized: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub source: Source,
    /// The source's name, for EXPLAIN.
    pub name: String,
    /// The columns read, each with its position in the source. After a table's last column comes
    /// a BIGINT that identifies the row within the snapshot.
    pub columns: Vec<(Column, usize)>,
    /// Terms that rows must pass, the most selective first.
    pub filter: Vec<Expr>,
    /// Filters from joins above, the most selective first. The scan starts when they are built,
    /// and is free to ignore them.
    pub join_filters: Vec<JoinFilter>,
    /// Only files make one.
    pub promise: Option<Arc<Promise>>,
}

impl Scan {
    /// A scan without filters.
    pub fn new(source: Source, name: &str, columns: Vec<(Column, usize)>) -> Self {
        let (filter, join_filters, promise) = Default::default();
        Self { source, name: name.into(), columns, filter, join_filters, promise }
    }

    /// About the column at this position in the source.
    pub fn promised(&self, position: usize) -> Option<&Promised> {
        self.promise.as_ref()?.columns.get(&position)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    Table(TableId),
    /// Files that every node can read, as storage has described them. The nodes divide them.
    Files(Arc<[u8]>),
    /// A generated TPC-H table. Each node makes its own part.
    Tpch {
        table: String,
        scale: Value,
    },
    /// The rows of a WITH query that is computed once, on the node where they were made. Until
    /// the plan is cut, one of its scans has that query's plan as an input.
    Shared {
        id: CteId,
        site: Site,
    },
    /// Batches in the coordinator's process, by their position among those of the session.
    Arrow(u32),
}

/// Identifies a join filter within one statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JoinFilterId(pub u32);

/// Drops rows whose `column` is NULL or not among the values of a join's build key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinFilter {
    pub id: JoinFilterId,
    pub column: ColumnId,
    /// Whether each instance of the join has all the keys. If not, a scan in another fragment
    /// needs those of all instances.
    pub is_whole: bool,
}

/// Two rows *match* when all keys are equal and all terms of the condition are true.
///
/// As bound, the right input may mention columns of the left one, or of any query around it, and
/// is then evaluated for each left row. The optimizer removes all such correlation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    /// Empty as bound: the optimizer finds the keys in the condition.
    pub keys: Vec<JoinKey>,
    pub condition: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// The right rows that have a match.
    RightSemi,
    /// The right rows that have none.
    RightAnti,
    /// A scalar subquery: like `Left`, but a second match is an error.
    Single,
    /// EXISTS: each left row, and a column that says whether it has a match. Never NULL.
    Mark(Column),
    /// IN and ANY: like `Mark`, but NULL when there is no match and the condition is NULL for
    /// some right row. Lowered by the optimizer.
    Any(Column),
}

impl JoinKind {
    pub fn outputs_left(self) -> bool {
        !matches!(self, Self::RightSemi | Self::RightAnti)
    }

    pub fn outputs_right(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti | Self::Mark(_) | Self::Any(_))
    }

    pub fn mark(self) -> Option<Column> {
        match self {
            Self::Mark(column) | Self::Any(column) => Some(column),
            _ => None,
        }
    }
}

impl std::fmt::Display for JoinKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Inner => "Inner",
            Self::Left => "Left",
            Self::Right => "Right",
            Self::Full => "Full",
            Self::Semi => "Semi",
            Self::Anti => "Anti",
            Self::RightSemi => "Right Semi",
            Self::RightAnti => "Right Anti",
            Self::Single => "Single",
            Self::Mark(_) => "Mark",
            Self::Any(_) => "Any",
        })
    }
}

/// An equality between an expression over each input, of alike types.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinKey {
    pub left: Expr,
    pub right: Expr,
    /// Whether NULL equals NULL.
    pub null_safe: bool,
    /// Set when scans below the left input use the values of `right` as a filter. Only for keys
    /// that are not null-safe and whose type has bounds.
    pub filter: Option<JoinFilterId>,
}

/// Outputs the keys, then the calls. Without keys it has exactly one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    /// A key that is an input column may keep that column's id.
    pub keys: Vec<(Column, Expr)>,
    pub calls: Vec<(Column, AggregateCall)>,
    pub phase: AggregatePhase,
    /// How many leading keys are thought to tell the groups apart. All keys are compared, but
    /// only these need be hashed. `None` means all.
    pub leading_keys: Option<usize>,
}

impl Aggregate {
    /// Whether the order of its input shows in a result. SQL leaves that open, but users count on
    /// `array_agg` over a sorted subquery.
    pub fn keeps_order(&self) -> bool {
        self.calls.iter().any(|(_, call)| call.function == AggregateFunction::Concat)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AggregatePhase {
    /// Each group comes out once.
    Complete,
    /// Another aggregate merges this one's output, so a group may come out more than once.
    Partial,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    /// Rows in which the argument is NULL are skipped. `count(*)` has none.
    pub args: Vec<Expr>,
    /// Lowered by the optimizer.
    pub distinct: bool,
    /// Lowered by the optimizer.
    pub filter: Option<Expr>,
}

impl AggregateCall {
    /// The call that merges this one's results, which are in `partial`.
    pub fn merging(&self, partial: Expr) -> Self {
        let function = match self.function {
            AggregateFunction::Count => AggregateFunction::Sum,
            same => same,
        };
        Self { function, args: vec![partial], distinct: false, filter: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AggregateFunction {
    Count,
    /// Of a float, or of an exact number with the result's scale.
    Sum,
    Min,
    Max,
    /// Lowered by the optimizer.
    Avg,
    /// Joins texts in the order in which they come. Aggregates that need all of their values are
    /// scalar functions of this.
    Concat,
    /// Text that holds what statistics need to know of one DOUBLE PRECISION, or of pairs of them.
    /// Of such texts, it merges them.
    Moments,
    /// The bits that are in all of some integers, and in any.
    BitAnd,
    BitOr,
    /// Text that holds a sketch of the different values whose entries it is given. Of such texts,
    /// it merges them.
    Sketch,
}

/// Outputs copies of each row in turn, with the elements and then the index added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeat {
    /// A BIGINT. There are no copies where it is NULL or negative.
    pub count: Column,
    /// Each new column has the element of an array at the index, and NULL past its end.
    pub elements: Vec<(Column, Column)>,
    /// Counts a row's copies from 0.
    pub index: Column,
}

/// Filters, projections and limits above a sort keep its order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sort {
    pub keys: Vec<SortKey>,
    /// Only so many leading rows come out.
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub column: Column,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub offset: u64,
    pub count: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exchange {
    /// To the coordinator. With an `order`, the input is sorted by it on each node and stays so.
    Gather {
        order: Vec<SortKey>,
    },
    /// To the node that owns the placement hash of these columns. With none, to any node.
    Redistribute(Vec<ColumnId>),
    /// To every node.
    Broadcast,
    Skewed(Skewed),
}

/// A redistribution on one key, some of whose values are too common for one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skewed {
    pub key: ColumnId,
    /// Literals of a type alike to the key's. If one is NULL, rows without a key go to any node.
    pub hot: Vec<Expr>,
    /// Whether the rows with the other values go to every node, or else to any one.
    pub are_copied: bool,
}
