//! The state of binding: what one statement shares, and a level for each query being bound.

use std::sync::Arc;

use shardlift_builtins::datetime::TimestampTz;
use shardlift_plan::{
    AggregateCall, Column, ColumnId, ColumnIds, DataType, Error, Expr, MAX_DEPTH, Result, SqlState,
    Value,
};
use sqlparser::ast::{Ident, NamedWindowDefinition};

use crate::error::too_deep;
use crate::expr::{Guard, Series, Step};
use crate::names::Names;
use crate::query::Cte;
use crate::rows::is_within_depth;
use crate::scope::{self, Scope};
use crate::syntax::offset;
use crate::typing::Operand;
use crate::{Catalog, pg_catalog};

/// The most columns of a table or a query.
pub const MAX_COLUMNS: usize = 4096;

/// How far views, CTEs and repeated operands may expand a statement, in expression nodes.
const MAX_EXPANSION: usize = 500_000;

/// What a statement shares with the views that it uses.
pub struct Shared<'a> {
    pub catalog: &'a dyn Catalog,
    pub ids: ColumnIds,
    pub names: Names<'a>,
    /// The time of the statement, once something has asked for it.
    pub now: Option<TimestampTz>,
    /// What `$1` and its like stand for.
    pub arguments: Vec<Operand>,
    /// Whether they are NULLs that stand in for values to come, so that the plan will never run.
    pub is_trial: bool,
    pub system: pg_catalog::State,
    depth: usize,
    allowance: usize,
}

/// Binds the queries of one syntax tree, which lives for `'t`.
pub struct Binder<'t, 's, 'a> {
    pub shared: &'s mut Shared<'a>,
    /// The outermost first.
    pub levels: Vec<Level>,
    pub ctes: Vec<Cte<'t>>,
    /// The WINDOW clause of the innermost SELECT.
    pub named_windows: &'t [NamedWindowDefinition],
}

/// One SELECT, or something else whose expressions are evaluated for each of some rows.
#[derive(Default)]
pub struct Level {
    pub scope: Scope,
    /// The clause being bound, if aggregates are not allowed in it.
    pub bans_aggregates: Option<&'static str>,
    /// What is being bound, if it allows aggregates but no window functions.
    pub bans_windows: Option<&'static str>,
    /// The outputs that QUALIFY may name.
    pub aliases: Vec<(Arc<str>, Expr)>,
    pub aggregates: Vec<(Column, AggregateCall)>,
    /// What the expressions bound so far need added to their rows.
    pub steps: Vec<Step>,
    /// What the arguments of aggregates need, before the rows are grouped.
    pub aggregate_steps: Vec<Step>,
    /// The conditions under which the expression being bound is evaluated.
    pub guards: Vec<Guard>,
    /// The calls of `grouping`, with their arguments.
    pub groupings: Vec<(Column, Vec<Expr>)>,
    /// The calls of set-returning functions that have yet to make their rows.
    pub series: Vec<Series>,
    /// Where the scope's columns were mentioned outside aggregates.
    pub mentions: Vec<(ColumnId, usize)>,
}

impl<'a> Shared<'a> {
    pub fn new(catalog: &'a dyn Catalog, text: &str) -> Self {
        let allowance = MAX_EXPANSION + 4 * text.len();
        Self {
            catalog,
            ids: ColumnIds::default(),
            names: Names::new(catalog),
            now: None,
            arguments: Vec::new(),
            is_trial: false,
            system: pg_catalog::State::default(),
            depth: 0,
            allowance,
        }
    }
}

impl<'s, 'a> Binder<'_, 's, 'a> {
    pub fn new(shared: &'s mut Shared<'a>) -> Self {
        Self { shared, levels: Vec::new(), ctes: Vec::new(), named_windows: &[] }
    }

    pub fn new_column(&mut self, name: impl Into<Arc<str>>, ty: DataType) -> Column {
        self.shared.ids.add(name, ty)
    }

    /// Counts what is added to the plan, so that no statement expands without bound.
    pub fn spend(&mut self, nodes: usize) -> Result<()> {
        self.shared.allowance = self.shared.allowance.checked_sub(nodes).ok_or_else(|| {
            Error::new(SqlState::TOO_COMPLEX, "statement is too large once it is expanded")
                .with_detail("Each use of a view or a WITH query stands for a copy of it.")
        })?;
        Ok(())
    }

    /// Every recursion of the binder passes through here.
    pub fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.shared.depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        self.spend(1)?;
        self.shared.depth += 1;
        let bound = stacker::maybe_grow(256 << 10, 8 << 20, || bind(self));
        self.shared.depth -= 1;
        bound
    }

    pub fn in_level<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.levels.push(Level::default());
        let bound = bind(self)?;
        if self.levels.pop().is_some_and(|level| !level.series.is_empty()) {
            return Err(Series::misplaced());
        }
        Ok(bound)
    }

    pub fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("expressions are bound within a level")
    }

    /// Also gives the innermost level whose columns `bind` mentions, or else the current one.
    /// Those mentions are forgotten, because they need not be grouped.
    pub fn with_owner<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, usize)> {
        let before: Vec<usize> = self.levels.iter().map(|level| level.mentions.len()).collect();
        let bound = bind(self)?;
        let mentioned = |&index: &usize| self.levels[index].mentions.len() > before[index];
        let owner = (0..before.len()).rfind(mentioned).unwrap_or(before.len() - 1);
        self.levels[owner].mentions.truncate(before[owner]);
        Ok((bound, owner))
    }

    /// Binds a clause that may hold no aggregates.
    pub fn in_clause<T>(
        &mut self,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.level().bans_aggregates.replace(clause);
        let bound = bind(self)?;
        self.level().bans_aggregates = outer;
        Ok(bound)
    }

    /// The value of an expression on which the shape of the plan depends.
    pub fn constant(&self, expr: &Expr, what: &str) -> Result<Value> {
        if let Some(value) = expr.as_literal() {
            return Ok(value.clone());
        }
        if expr.is_volatile() || expr.any(&mut |part| part.as_column().is_some()) {
            return Err(Error::unsupported(format_args!("{what} that is not a constant")));
        }
        if !is_within_depth(expr, MAX_DEPTH) {
            return Err(too_deep());
        }
        if self.shared.is_trial { Ok(Value::Null) } else { self.shared.catalog.evaluate(expr) }
    }

    /// The column of the innermost query that has one of this name.
    pub fn resolve(&mut self, table: Option<&Ident>, name: &Ident) -> Result<Column> {
        for level in self.levels.iter_mut().rev() {
            let fields = level.scope.visible();
            if let Some(index) = scope::find(fields, table, name)? {
                let column = fields[index].column;
                level.mentions.push((column.id, offset(table.unwrap_or(name).span)));
                return Ok(column);
            }
            if table.is_some_and(|table| level.scope.has_table(table)) {
                break;
            }
        }
        let fields = self.levels.iter().flat_map(|level| level.scope.visible());
        Err(match table {
            Some(table) if !self.levels.iter().any(|level| level.scope.has_table(table)) => {
                scope::unknown_table(table, fields)
            }
            _ => {
                scope::unknown_column(name, fields.filter(|it| it.is_of(table)).map(|it| &*it.name))
            }
        })
    }
}
