//! The vocabulary that every other crate speaks: types, values, expressions, plans, fragments,
//! table metadata and errors.
//!
//! This crate describes and never acts. It must not know SQL syntax, Arrow, machine code or I/O.

mod definition;
mod error;
mod expr;
mod files;
mod fragment;
mod measure;
mod oid;
mod operator;
mod plan;
mod resources;
mod settings;
mod table;
mod tree;
mod types;
mod user;
mod value;
mod window;

pub use definition::{
    Constraint, DEFAULT_SCHEMA, RelationName, Rule, TableDefinition, Use, ViewDefinition,
};
pub use error::{Error, Result, SqlState};
pub use expr::{Arithmetic, Column, ColumnId, ColumnIds, Comparison, Expr, ExprKind, Function};
pub use files::{FileOption, FileRequest, Promise, Promised, shown_path};
pub use fragment::{ColumnFacts, Destination, Fragment, FragmentId, Placement, Site};
pub use measure::{Actual, KernelCode, PipelineCode, Trace};
pub use oid::{POSTGRES_TYPES, PostgresType};
pub use operator::{
    Aggregate, AggregateCall, AggregateFunction, AggregatePhase, Cte, CteId, Exchange, Join,
    JoinFilter, JoinFilterId, JoinKey, JoinKind, Limit, Operator, Repeat, Scan, Skewed, Sort,
    SortKey, Source,
};
pub use plan::{Estimate, Notes, Plan};
pub use resources::{Allotment, DEFAULT_GROUP, ResourceGroup};
pub use settings::{
    AggregatePhases, ClientSettings, ExplainMode, JoinDistribution, Schedule, Settings, Timeout,
};
pub use table::{ColumnDef, ColumnStats, Distribution, Table, TableId, TableStats};
pub use tree::MAX_DEPTH;
pub use types::{Bounds, DataType, Element, Held, MAX_PRECISION, power_of_ten};
pub use user::{Account, DEFAULT_USER, Role, User};
pub use value::{Interval, Value};
pub use window::{Exclusion, Frame, FrameBound, Window, WindowCall, WindowFunction};
