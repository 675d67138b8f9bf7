//! WITH queries. Each use is bound as a copy, and the optimizer decides which copies become one
//! again.

use rustc_hash::FxHashSet;
use shardlift_plan::{self as plan, CteId, DataType, Operator, Result, SqlState};
use sqlparser::ast::{self, CteAsMaterialized, Ident, TableAlias};

use super::recursion::Pending;
use super::{Bound, Output};
use crate::binder::Binder;
use crate::error::{error, refuse, unsupported};
use crate::syntax::{offset, simple_name};

/// Every name in FROM is looked for among them.
const MAX_CTES: usize = 4096;

pub struct Cte<'t> {
    alias: &'t TableAlias,
    query: &'t ast::Query,
    /// How many queries stood around its definition.
    levels: usize,
    /// It is bound where it is defined, so that a mistake shows even if nothing uses it. The first
    /// use takes that copy.
    unused: Option<Bound>,
    volatile: bool,
    /// What stands above each use, if the uses may share one evaluation.
    mark: Option<plan::Cte>,
    /// Whether it is defined under RECURSIVE.
    recursive: bool,
    /// What its name stands for until it is bound.
    pending: Option<Pending>,
}

impl<'t> Cte<'t> {
    pub(super) fn pending(alias: &'t TableAlias, query: &'t ast::Query, meaning: Pending) -> Self {
        Self {
            alias,
            query,
            levels: 0,
            unused: None,
            volatile: false,
            recursive: true,
            pending: Some(meaning),
            mark: None,
        }
    }
}

impl<'t> Binder<'t, '_, '_> {
    pub fn define_ctes(&mut self, with: Option<&'t ast::With>) -> Result<()> {
        let Some(&ast::With { with_token: _, recursive, ref cte_tables }) = with else {
            return Ok(());
        };
        let mut names = FxHashSet::default();
        // Under RECURSIVE each name is in scope from the start, and so hides a table.
        for ast::Cte { alias, query, .. } in cte_tables.iter().filter(|_| recursive) {
            self.ctes.push(Cte::pending(alias, query, Pending::Later));
        }
        for ast::Cte { alias, query, from, materialized, closing_paren_token: _ } in cte_tables {
            let (name, at) = (simple_name(&alias.name)?, offset(alias.name.span));
            refuse(at, [(from.is_some(), "FROM after a WITH query")])?;
            if !names.insert(name) {
                let message = format!("WITH query name \"{name}\" specified more than once");
                return Err(error(SqlState::DUPLICATE_ALIAS, at, message));
            }
            if self.ctes.len() >= MAX_CTES {
                let message = format!("at most {MAX_CTES} WITH queries can be in scope at once");
                return Err(error(SqlState::TOO_COMPLEX, at, message));
            }
            let (bound, mut volatile) = (self.cte_copy(alias, query, recursive)?, false);
            bound.rows.for_each_expr(|expr| volatile |= expr.is_volatile());
            let levels = self.levels.len();
            let is_inlined = *materialized == Some(CteAsMaterialized::NotMaterialized) && !volatile;
            let mark = (!is_inlined
                && !self.is_correlated(&bound)
                && bound.rows.plan.working_tables() == 0)
                .then(|| plan::Cte {
                    id: CteId(self.new_column(name, DataType::Boolean).id.0),
                    name: name.to_owned(),
                    materialized: *materialized == Some(CteAsMaterialized::Materialized),
                });
            self.ctes.push(Cte {
                alias,
                query,
                levels,
                unused: Some(bound),
                volatile,
                mark,
                recursive,
                pending: None,
            });
        }
        Ok(())
    }

    /// Whether `bound` mentions a column of a query around it.
    fn is_correlated(&self, bound: &Bound) -> bool {
        let outer = self.levels.iter().flat_map(|level| level.scope.visible());
        let outer: FxHashSet<_> = outer.map(|field| field.column.id).collect();
        let mut found = false;
        bound.rows.for_each_expr(|expr| {
            expr.for_each_column(&mut |column| found |= outer.contains(&column.id));
        });
        found
    }

    fn cte_copy(
        &mut self,
        alias: &'t TableAlias,
        query: &'t ast::Query,
        recursive: bool,
    ) -> Result<Bound> {
        let mut bound = if recursive {
            self.nested(|this| this.recursive_query(alias, query))?
        } else {
            self.query(query)?
        };
        rename(&mut bound.outputs, alias)?;
        Ok(bound)
    }

    /// A copy of the innermost WITH query of this name, if there is one.
    pub(super) fn use_cte(&mut self, name: &Ident) -> Result<Option<Bound>> {
        let Some(index) = self.ctes.iter().rposition(|cte| cte.alias.name.value == name.value)
        else {
            return Ok(None);
        };
        if let Some(pending) = self.ctes[index].pending.clone() {
            let is_nested = self.ctes[index + 1..]
                .iter()
                .any(|cte| matches!(cte.pending, Some(Pending::NotYet | Pending::WorkingTable(_))));
            return self.use_pending(name, pending, is_nested).map(Some);
        }
        let mut bound = self.next_copy(index, name)?;
        if let Some(mark) = &self.ctes[index].mark {
            bound.rows = bound.rows.then(Operator::Cte(mark.clone()))?;
        }
        Ok(Some(bound))
    }

    fn next_copy(&mut self, index: usize, name: &Ident) -> Result<Bound> {
        let Cte { alias, query, levels, volatile, recursive, ref mut unused, ref mark, pending: _ } =
            self.ctes[index];
        if let Some(bound) = unused.take() {
            return Ok(bound);
        }
        if volatile && mark.is_none() {
            let what = "a second use of a correlated WITH query that calls a volatile function";
            return Err(unsupported(offset(name.span), what));
        }
        // The query sees the names that were in scope where it was defined.
        let (later_ctes, inner_levels) =
            (self.ctes.split_off(index), self.levels.split_off(levels));
        let bound = self.cte_copy(alias, query, recursive)?;
        self.ctes.extend(later_ctes);
        self.levels.extend(inner_levels);
        Ok(bound)
    }
}

/// Gives the leading outputs the names that an alias lists.
pub(super) fn rename(outputs: &mut [Output], alias: &TableAlias) -> Result<()> {
    let TableAlias { name, columns, at: index_alias, explicit: _ } = alias;
    let at = offset(name.span);
    let typed = columns.iter().any(|column| column.data_type.is_some());
    refuse(at, [(index_alias.is_some(), "AT after an alias"), (typed, "a type in an alias")])?;
    if columns.len() > outputs.len() {
        let (has, listed) = (outputs.len(), columns.len());
        let message =
            format!("\"{}\" has {has} columns available but {listed} specified", name.value);
        return Err(error(SqlState::INVALID_COLUMN_REFERENCE, at, message));
    }
    for (output, column) in outputs.iter_mut().zip(columns) {
        *output = Output::new(simple_name(&column.name)?.into(), output.column);
    }
    Ok(())
}
