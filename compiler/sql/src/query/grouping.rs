//! GROUP BY and HAVING.
//!
//! What comes after grouping is first bound over the ungrouped rows. Then each part of it that
//! equals a key is replaced by the key's column, and no ungrouped column may remain.

use std::mem::take;

use rustc_hash::FxHashSet;
use shardlift_plan::{Column, ColumnId, Error, Expr, Result, SqlState};
use sqlparser::ast::{self, GroupByExpr};

use super::Projection;
use super::grouping_sets::{self, Set};
use super::items::{Item, Written};
use super::order::referenced_items;
use crate::binder::{Binder, Level};
use crate::expr::Step;
use crate::rows::Rows;
use crate::scope;

use crate::syntax::distinct_keys;
use crate::typing::Operand;

#[derive(Default)]
pub(super) struct Grouping<'t> {
    /// All different.
    keys: Vec<Expr>,
    /// The ways in which keys are written, with their positions.
    spellings: Vec<(Written<'t>, usize)>,
    /// None without GROUP BY.
    sets: Vec<Set>,
    /// The condition, and the steps that it needs.
    pub having: Option<(Expr, Vec<Step>)>,
}

impl<'t> Grouping<'t> {
    fn add(&mut self, written: Written<'t>, key: Expr) -> Result<usize> {
        let position = self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        });
        if !self.spellings.contains(&(written, position)) {
            self.spellings.push((written, position));
        }
        super::check_width(self.spellings.len()).map(|()| position)
    }

    /// A column needs no grouping where every set has its table's primary key. It becomes a key of
    /// its own, which divides no group.
    fn add_determined(&mut self, level: &Level) -> Result<()> {
        for table in &level.scope.keyed {
            let is_in_all = |at| self.sets.iter().all(|set| set.contains(&at));
            if !table.key.iter().all(|&column| self.position(column).is_some_and(is_in_all)) {
                continue;
            }
            let mentioned: FxHashSet<_> = level.mentions.iter().map(|(id, _)| *id).collect();
            for &column in table.columns.iter().filter(|it| mentioned.contains(&it.id)) {
                if self.position(column).is_none() {
                    let position = self.add(Written::Column(column), column.into())?;
                    self.sets.iter_mut().for_each(|set| _ = set.insert(position));
                }
            }
        }
        Ok(())
    }

    /// The position of the key that is written so.
    fn spelled(&self, written: Written<'t>) -> Option<usize> {
        self.spellings.iter().find(|(own, _)| *own == written).map(|(_, position)| *position)
    }

    fn position(&self, column: Column) -> Option<usize> {
        self.keys.iter().position(|key| key.as_column() == Some(column))
    }
}

fn key_positions(args: &[Expr], keys: &[(Column, Expr)]) -> Result<Vec<usize>> {
    let positions = args.iter().map(|arg| keys.iter().position(|(_, key)| key == arg));
    let message =
        "arguments to GROUPING must be grouping expressions of the associated query level";
    positions.collect::<Option<_>>().ok_or_else(|| Error::new(SqlState::GROUPING_ERROR, message))
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn group_by(
        &mut self,
        clause: &'t GroupByExpr,
        items: &[Item<'t>],
    ) -> Result<Grouping<'t>> {
        let mut grouping = Grouping::default();
        grouping.sets = match clause {
            GroupByExpr::Expressions(list, modifiers)
                if modifiers.is_empty() && list.is_empty() =>
            {
                Vec::new()
            }
            GroupByExpr::Expressions(list, modifiers) if modifiers.is_empty() => {
                let (is_distinct, list) = distinct_keys(list);
                let mut sets = grouping_sets::expand(list, &mut |entry| {
                    self.key(entry, items, &mut grouping)
                })?;
                let mut seen = FxHashSet::default();
                sets.retain(|set| !is_distinct || seen.insert(set.clone()));
                sets
            }
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                self.group_by_all(items, &mut grouping)?
            }
            _ => return Err(Error::unsupported("WITH after GROUP BY")),
        };
        Ok(grouping)
    }

    /// Binds an entry of GROUP BY, and gives its position among the keys.
    fn key(
        &mut self,
        entry: &'t ast::Expr,
        items: &[Item<'t>],
        grouping: &mut Grouping<'t>,
    ) -> Result<usize> {
        // Here, unlike in ORDER BY, a column of the input wins over an output of its name.
        let fields = self.level().scope.visible();
        let referenced = match entry {
            ast::Expr::Identifier(name) if scope::find(fields, None, name)?.is_some() => Vec::new(),
            _ => referenced_items(entry, items, "GROUP BY")?,
        };
        let written = referenced.first().map_or(Written::Expr(entry), |&index| items[index].value);
        if let ast::Expr::Identifier(name) = entry
            && referenced.iter().any(|&it| items[it].value != written)
        {
            return Err(scope::ambiguous(name));
        }
        let key = self.in_clause("GROUP BY", |this| this.grouped_operand(written, grouping))?.expr;
        grouping.add(written, key)
    }

    /// Groups by the outputs that depend on the row alone.
    fn group_by_all(
        &mut self,
        items: &[Item<'t>],
        grouping: &mut Grouping<'t>,
    ) -> Result<Vec<Set>> {
        let mut set = Set::new();
        for item in items {
            let (steps, series) = (self.level().steps.len(), self.level().series.len());
            let (key, level) = (self.written_operand(item.value)?.expr, self.level());
            let (mut varies, mut is_late) = (key.is_volatile(), false);
            let mut note = |column: Column| {
                varies = true;
                let late = level
                    .aggregates
                    .iter()
                    .map(|it| it.0)
                    .chain(level.groupings.iter().map(|it| it.0));
                is_late |= late.into_iter().any(|late| late == column);
            };
            key.for_each_column(&mut note);
            level.steps[steps..].iter().for_each(|step| step.for_each_column(&mut note));
            is_late |= level.steps[steps..].iter().any(|step| matches!(step, Step::Window(_)));
            if varies && !is_late {
                set.insert(grouping.add(item.value, key)?);
            } else {
                level.steps.truncate(steps);
                level.series.truncate(series);
            }
        }
        Ok(if set.is_empty() { Vec::new() } else { vec![set] })
    }

    /// Binds an expression that is evaluated after grouping. One written just as a key is that key,
    /// even if it holds a subquery, which never binds to the same column twice.
    pub(super) fn grouped_operand(
        &mut self,
        written: Written<'t>,
        grouping: &Grouping<'t>,
    ) -> Result<Operand> {
        match grouping.spelled(written) {
            Some(key) => Ok(grouping.keys[key].clone().into()),
            None => self.written_operand(written),
        }
    }

    /// Groups the rows if anything asks for that, and makes them ready for `exprs`.
    pub(super) fn group(
        &mut self,
        rows: Rows,
        mut grouping: Grouping<'t>,
        items: &[Item<'t>],
        exprs: &mut [Expr],
    ) -> Result<Rows> {
        let (mut steps, mut having, level) =
            (self.take_steps(), grouping.having.take(), self.level());
        let (calls, groupings) = (take(&mut level.aggregates), take(&mut level.groupings));
        if grouping.sets.is_empty() && having.is_none() && calls.is_empty() && groupings.is_empty()
        {
            return Step::apply_all(steps, rows);
        }
        grouping.add_determined(level)?;
        let rows = Step::apply_all(take(&mut level.aggregate_steps), rows)?;
        let (mut check, has_sets) =
            (self.key_columns(&rows, &grouping, items), grouping.sets.len() > 1);
        for (item, expr) in items.iter().zip(&mut *exprs) {
            // A constant is NULL in the sets that lack it only if it is that very key.
            if has_sets
                && expr.as_literal().is_some()
                && let Some(key) = grouping.spelled(item.value)
            {
                *expr = check.keys[key].0.into();
            }
        }
        exprs.iter_mut().for_each(|expr| check.expr(expr));
        steps.iter_mut().for_each(|step| check.step(step));
        if let Some((condition, steps)) = &mut having {
            check.expr(condition);
            steps.iter_mut().for_each(|step| check.step(step));
        }
        if let Some(column) = check.offender {
            return Err(self.ungrouped(column));
        }
        let (keys, sets) = (check.keys, grouping.sets);
        let positions = groupings.iter().map(|(_, args)| key_positions(args, &keys));
        let positions = positions.collect::<Result<Vec<_>>>()?;
        let (rows, number) = match has_sets {
            true => self
                .aggregate_sets(rows, &keys, &sets, calls)
                .map(|(rows, number)| (rows, Some(number)))?,
            false => (rows.aggregate(keys, calls)?, None),
        };
        let values =
            positions.iter().map(|keys| grouping_sets::grouping_value(keys, &sets, number));
        let mut rows =
            rows.extend(groupings.iter().map(|(column, _)| *column).zip(values).collect())?;
        if let Some((condition, steps)) = having {
            rows = Step::apply_all(steps, rows)?.filter(condition)?;
        }
        Step::apply_all(steps, rows)
    }

    /// Gives each key the column that holds it after grouping.
    fn key_columns(&mut self, rows: &Rows, grouping: &Grouping<'t>, items: &[Item<'t>]) -> Check {
        let mut projection = Projection::over(rows);
        // With several sets a key is NULL in some rows, so it cannot keep the id of its input.
        let renewed = (grouping.sets.len() > 1).then(|| take(&mut projection.unused));
        for (position, key) in grouping.keys.iter().enumerate() {
            let written = grouping.spellings.iter().find(|it| it.1 == position).map(|it| it.0);
            let item = items.iter().find(|item| Some(item.value) == written);
            let name = item.map_or_else(|| "key".into(), |it| it.name.clone());
            projection.add(&name, key.clone(), self);
        }
        let Projection { columns: keys, unused } = projection;
        Check { keys, ungrouped: renewed.unwrap_or(unused), offender: None }
    }

    fn ungrouped(&mut self, id: ColumnId) -> Error {
        let level = self.level();
        let field = level.scope.fields.iter().find(|field| field.column.id == id);
        let message = format!(
            "column \"{}\" must appear in the GROUP BY clause or be used in an aggregate function",
            field.map_or("?", |field| &field.name)
        );
        let error = Error::new(SqlState::GROUPING_ERROR, message);
        match level.mentions.iter().rfind(|(mentioned, _)| *mentioned == id) {
            Some((_, at)) => error.at(*at),
            None => error,
        }
    }
}

/// Replaces keys by their columns, and notes the first ungrouped column that is left.
struct Check {
    keys: Vec<(Column, Expr)>,
    ungrouped: FxHashSet<ColumnId>,
    offender: Option<ColumnId>,
}

impl Check {
    fn expr(&mut self, expr: &mut Expr) {
        self.replace_keys(expr);
        expr.for_each_column(&mut |column| self.column(column));
    }

    /// A subquery may mention only keys that are columns.
    fn step(&mut self, step: &mut Step) {
        step.own_exprs().iter_mut().for_each(|expr| self.replace_keys(expr));
        if self.keys.iter().any(|(column, key)| key.as_column().is_some_and(|it| it != *column)) {
            step.change_subquery(&|expr| self.replace_columns(expr));
        }
        step.for_each_column(|column| self.column(column));
    }

    fn column(&mut self, column: Column) {
        if self.ungrouped.contains(&column.id) {
            self.offender.get_or_insert(column.id);
        }
    }

    fn replace_columns(&self, expr: &mut Expr) {
        match expr.as_column() {
            Some(_) => self.replace_keys(expr),
            None => expr.args.iter_mut().for_each(|arg| self.replace_columns(arg)),
        }
    }

    fn replace_keys(&self, expr: &mut Expr) {
        match self.keys.iter().find(|(_, key)| key == expr && key.as_literal().is_none()) {
            Some((column, _)) => *expr = (*column).into(),
            None => expr.args.iter_mut().for_each(|arg| self.replace_keys(arg)),
        }
    }
}
