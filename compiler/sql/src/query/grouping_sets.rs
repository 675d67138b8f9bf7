//! ROLLUP, CUBE, GROUPING SETS and `grouping`.
//!
//! Each row is joined with one literal row for each set. An ordinary aggregate then groups by the
//! set's number, and by each key where that set has it. The number keeps real NULLs apart.

use std::collections::BTreeSet;

use shardlift_plan::{
    AggregateCall, AggregateFunction, Arithmetic, Column, DataType, Error, Expr, ExprKind,
    JoinKind, Result, SqlState, Value,
};
use sqlparser::ast;

use crate::binder::Binder;
use crate::rows::Rows;
use crate::syntax::{plain_call, unnested};
use crate::typing::{integer, only_when, or_zero};

/// As in PostgreSQL.
const MAX_SETS: usize = 4096;
const MAX_GROUPING_ARGUMENTS: usize = 31;

/// The positions of a set's keys.
pub(super) type Set = BTreeSet<usize>;

/// The sets that a GROUP BY clause stands for. `key` binds a key and gives its position.
pub(super) fn expand<'t>(
    list: &'t [ast::Expr],
    key: &mut dyn FnMut(&'t ast::Expr) -> Result<usize>,
) -> Result<Vec<Set>> {
    list.iter().try_fold(vec![Set::new()], |sets, entry| product(sets, &sets_of(entry, key)?))
}

fn sets_of<'t>(
    entry: &'t ast::Expr,
    key: &mut dyn FnMut(&'t ast::Expr) -> Result<usize>,
) -> Result<Vec<Set>> {
    use ast::Expr::{Cube, Function, GroupingSets, Rollup, Tuple};
    let (is_cube, units): (_, Vec<&[ast::Expr]>) = match unnested(entry) {
        Tuple(entries) => return expand(entries, key),
        GroupingSets(lists) => {
            let mut sets = Vec::new();
            for list in lists {
                sets.extend(expand(list, key)?);
                check_count(sets.len())?;
            }
            return Ok(sets);
        }
        Rollup(units) | Cube(units) => {
            (matches!(entry, Cube(_)), units.iter().map(Vec::as_slice).collect())
        }
        // Inside GROUPING SETS the parser takes these for functions.
        Function(call)
            if let Some(units) =
                plain_call(call, "rollup").or_else(|| plain_call(call, "cube")) =>
        {
            (
                plain_call(call, "cube").is_some(),
                units.into_iter().map(std::slice::from_ref).collect(),
            )
        }
        single => return Ok(vec![Set::from([key(single)?])]),
    };
    let mut sets = vec![Set::new()];
    for unit in units {
        let unit: Set = expand(unit, key)?.into_iter().flatten().collect();
        match is_cube {
            true => sets = product(sets, &[unit, Set::new()])?,
            false => sets.insert(0, &sets[0] | &unit),
        }
        check_count(sets.len())?;
    }
    Ok(sets)
}

fn product(mut sets: Vec<Set>, others: &[Set]) -> Result<Vec<Set>> {
    if let [only] = others {
        sets.iter_mut().for_each(|set| set.extend(only));
        return Ok(sets);
    }
    check_count(sets.len() * others.len())?;
    Ok(sets.iter().flat_map(|set| others.iter().map(move |other| set | other)).collect())
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS {
        return Err(Error::new(
            SqlState::TOO_COMPLEX,
            format!("a query can have at most {MAX_SETS} grouping sets"),
        ));
    }
    Ok(())
}

fn typed(kind: ExprKind, args: Vec<Expr>) -> Expr {
    let ty = args[args.len() - 1].ty;
    Expr::new(kind, args, ty)
}

/// What `grouping` gives for the keys at these positions, in the rows of the set with `number`.
pub(super) fn grouping_value(keys: &[usize], sets: &[Set], number: Option<Column>) -> Expr {
    let Some(number) = number else { return integer(0) };
    let bits = keys.iter().rev().zip(0..).filter_map(|(key, bit)| {
        let lacking = sets.iter().zip(0..).filter(|(set, _)| !set.contains(key));
        let lacking: Vec<Value> = lacking.map(|(_, number)| Value::Int(number)).collect();
        let test = (!lacking.is_empty())
            .then(|| Expr::predicate(ExprKind::InList(lacking.into()), vec![number.into()]))?;
        Some(typed(ExprKind::Case, vec![test, integer(1 << bit), integer(0)]))
    });
    bits.reduce(|a, b| typed(ExprKind::Arithmetic(Arithmetic::Add), vec![a, b]))
        .unwrap_or_else(|| integer(0))
}

impl<'t> Binder<'t, '_, '_> {
    /// Like an aggregate, a call belongs to the innermost query whose columns it mentions.
    pub fn grouping_call(&mut self, args: Vec<&'t ast::Expr>) -> Result<Expr> {
        if !(1..=MAX_GROUPING_ARGUMENTS).contains(&args.len()) {
            let message = format!("GROUPING takes from 1 to {MAX_GROUPING_ARGUMENTS} arguments");
            return Err(Error::new(SqlState::TOO_MANY_ARGUMENTS, message));
        }
        let (args, owner) = self.with_owner(|this| this.operands(args))?;
        let args: Vec<Expr> = args.into_iter().map(|arg| arg.expr).collect();
        let level = &mut self.levels[owner];
        if let Some(clause) = level.bans_aggregates {
            return Err(Error::new(
                SqlState::GROUPING_ERROR,
                format!("grouping operations are not allowed in {clause}"),
            ));
        }
        if let Some((column, _)) = level.groupings.iter().find(|(_, known)| *known == args) {
            return Ok((*column).into());
        }
        let column = self.shared.ids.add("grouping", DataType::Integer);
        level.groupings.push((column, args));
        Ok(column.into())
    }

    /// Aggregates for several sets. The keys' columns must be new. Also gives the sets' number.
    pub(super) fn aggregate_sets(
        &mut self,
        rows: Rows,
        keys: &[(Column, Expr)],
        sets: &[Set],
        calls: Vec<(Column, AggregateCall)>,
    ) -> Result<(Rows, Column)> {
        self.spend(sets.len() * keys.len() / 16)?;
        let number = self.new_column("grouping_set", DataType::Integer);
        let (mut columns, mut computed, mut grouped) =
            (vec![number], Vec::new(), vec![(number, number.into())]);
        let mut table: Vec<Vec<Value>> =
            (0..sets.len()).map(|n| vec![Value::Int(n as i128)]).collect();
        for (position, (column, key)) in keys.iter().enumerate() {
            let mut value = Expr::from(key.as_column().unwrap_or_else(|| {
                let value = self.another(*column);
                computed.push((value, key.clone()));
                value
            }));
            if !sets.iter().all(|set| set.contains(&position)) {
                let is_in_set = self.new_column("is_in_set", DataType::Boolean);
                columns.push(is_in_set);
                table
                    .iter_mut()
                    .zip(sets)
                    .for_each(|(row, set)| row.push(Value::Int(set.contains(&position).into())));
                value = only_when(is_in_set.into(), value);
            }
            grouped.push((*column, value));
        }
        let rows = rows.extend(computed)?.join(
            JoinKind::Inner,
            Rows::values(columns, table),
            Vec::new(),
        )?;
        match sets.iter().any(Set::is_empty) {
            true => self.aggregate_with_totals(rows, grouped, sets, calls),
            false => Ok((rows.aggregate(grouped, calls)?, number)),
        }
    }

    /// An empty set has a row even for no input, which an outer join with its keys supplies.
    /// Joining by all keys lets the groups stay on their nodes.
    fn aggregate_with_totals(
        &mut self,
        rows: Rows,
        keys: Vec<(Column, Expr)>,
        sets: &[Set],
        mut calls: Vec<(Column, AggregateCall)>,
    ) -> Result<(Rows, Column)> {
        let columns: Vec<Column> = keys.iter().map(|(key, _)| self.another(*key)).collect();
        let totals = sets.iter().zip(0..).filter(|(set, _)| set.is_empty());
        let totals = totals.map(|(_, number)| {
            let nulls = std::iter::repeat_n(Value::Null, keys.len() - 1);
            [Value::Int(number)].into_iter().chain(nulls).collect()
        });
        let same = keys.iter().zip(&columns).map(|((a, _), &b)| {
            Expr::predicate(ExprKind::NotDistinct, vec![(*a).into(), b.into()])
        });
        let (same, number) = (same.collect(), self.another(columns[0]));
        let mut computed =
            vec![(number, typed(ExprKind::Coalesce, vec![keys[0].0.into(), columns[0].into()]))];
        for (column, _) in
            calls.iter_mut().filter(|(_, call)| call.function == AggregateFunction::Count)
        {
            let padded = self.another(*column);
            computed.push((std::mem::replace(column, padded), or_zero(padded.into())));
        }
        let totals = Rows::values(columns, totals.collect());
        Ok((
            rows.aggregate(keys, calls)?.join(JoinKind::Full, totals, same)?.extend(computed)?,
            number,
        ))
    }

    /// A new column with the name and type of `column`.
    pub(super) fn another(&mut self, column: Column) -> Column {
        self.new_column(self.shared.ids.name(column.id).clone(), column.ty)
    }
}
