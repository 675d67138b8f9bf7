//! WITH RECURSIVE.

use shardlift_builtins::function::decimal_type;
use shardlift_plan::{
    Column, DataType, Error, JoinKind, MAX_PRECISION, Operator, Plan, Result, SqlState,
};
use sqlparser::ast::{self, Ident, SetExpr, SetOperator, SetQuantifier, TableAlias};

use super::with::rename;
use super::{Bound, Cte, Output, bare_body};
use crate::binder::Binder;
use crate::error::{error, unsupported};
use crate::rows::Rows;
use crate::syntax::offset;
use crate::typing::common_type;

/// How often a recursive term is bound before the types of its columns must have settled.
const MOST_ATTEMPTS: usize = 4;

/// What the name of a recursive WITH query means before that is bound.
#[derive(Clone)]
pub(super) enum Pending {
    /// In the WITH queries before it.
    Later,
    /// In its own query, but outside the recursive term.
    NotYet,
    WorkingTable(Vec<Output>),
}

impl<'t> Binder<'t, '_, '_> {
    /// A query under WITH RECURSIVE, which need not mention itself.
    pub(super) fn recursive_query(
        &mut self,
        alias: &'t TableAlias,
        query: &'t ast::Query,
    ) -> Result<Bound> {
        let outer = self.ctes.len();
        self.ctes.push(Cte::pending(alias, query, Pending::NotYet));
        let mut body = &*query.body;
        while let SetExpr::Query(inner) = body
            && let Some(inner) = bare_body(inner)
        {
            body = inner;
        }
        let bound = match body {
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier:
                    all @ (SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None),
                right,
            } if super::has_only_with(query) => {
                self.define_ctes(query.with.as_ref())?;
                let mut first = self.ordered(left, &[])?;
                rename(&mut first.outputs, alias)?;
                self.recursion(outer, (alias, query), first, right, *all == SetQuantifier::All)?
            }
            _ => self.query(query)?,
        };
        self.ctes.truncate(outer);
        Ok(bound)
    }

    /// The types are those of `first`. But a decimal or a text has a modifier here even where it
    /// has none in PostgreSQL, so those grow until they hold the recursive term's values.
    fn recursion(
        &mut self,
        own: usize,
        (alias, query): (&'t TableAlias, &'t ast::Query),
        mut first: Bound,
        term: &'t SetExpr,
        all: bool,
    ) -> Result<Bound> {
        let name = &alias.name;
        for _ in 0..MOST_ATTEMPTS {
            self.ctes[own] =
                Cte::pending(alias, query, Pending::WorkingTable(first.outputs.clone()));
            let round = self.ordered(term, &[])?;
            if round.rows.plan.working_tables() == 0 {
                let inputs = self.in_common_types("UNION", vec![first, round])?;
                return self.union(inputs, all);
            }
            check_position(&round.rows.plan, name)?;
            if round.outputs.len() != first.outputs.len() {
                return Err(Error::new(
                    SqlState::SYNTAX_ERROR,
                    "each UNION query must have the same number of columns",
                ));
            }
            let pairs = first.outputs.iter().zip(&round.outputs);
            let types = pairs
                .map(|(first, later)| column_type(first, later, name))
                .collect::<Result<Vec<_>>>()?;
            let is_settled =
                first.outputs.iter().map(|output| output.column.ty).eq(types.iter().copied());
            first = self.converted(first, &types)?;
            if is_settled {
                let inputs = vec![first, self.converted(round, &types)?];
                return self.combined(inputs, |columns, inputs| Operator::Recursion {
                    columns,
                    inputs,
                    distinct: !all,
                });
            }
        }
        let what = "a recursive query whose decimals gain digits in each round";
        Err(unsupported(offset(name.span), what)
            .with_hint("Cast the result of the recursive term."))
    }

    /// `is_nested` says that another recursive query is being bound inside the one of this name.
    pub(super) fn use_pending(
        &mut self,
        name: &Ident,
        meaning: Pending,
        is_nested: bool,
    ) -> Result<Bound> {
        let mut outputs = match meaning {
            Pending::Later => {
                return Err(unsupported(offset(name.span), "a reference to a later WITH query"));
            }
            Pending::NotYet => {
                let hint = "Write: non-recursive term UNION [ALL] recursive term, without ORDER BY or LIMIT.";
                return Err(misplaced(name, "outside its recursive term").with_hint(hint));
            }
            Pending::WorkingTable(_) if is_nested => {
                return Err(unsupported(
                    offset(name.span),
                    "a recursive reference inside another WITH RECURSIVE",
                ));
            }
            Pending::WorkingTable(outputs) => outputs,
        };
        for output in &mut outputs {
            (output.column, output.untyped) =
                (self.new_column(output.name.clone(), output.column.ty), None);
        }
        let columns: Vec<Column> = outputs.iter().map(|output| output.column).collect();
        Ok(Bound { rows: Rows::new(Operator::WorkingTable { columns }, Vec::new())?, outputs })
    }
}

fn misplaced(name: &Ident, place: &str) -> Error {
    let message =
        format!("recursive reference to query \"{}\" must not appear {place}", name.value);
    error(SqlState::INVALID_RECURSION, offset(name.span), message)
}

fn column_type(first: &Output, later: &Output, name: &Ident) -> Result<DataType> {
    let ty = first.column.ty;
    match common_type("UNION", [first.operand(), later.operand()].iter())? {
        common if common == ty => Ok(ty),
        common if ty.is_decimal() && common.is_decimal() => {
            Ok(decimal_type(MAX_PRECISION - common.scale(), common.scale()))
        }
        common if ty.is_decimal() || ty.is_text() => Ok(common),
        common => {
            let message = format!(
                "recursive query \"{}\" column \"{}\" has type {ty} in non-recursive term but type {common} overall",
                name.value, first.name
            );
            Err(error(SqlState::TYPE_MISMATCH, offset(name.span), message)
                .with_hint("Cast the output of the non-recursive term to the correct type."))
        }
    }
}

/// More rows in the working table must never mean fewer rows from the term.
fn check_position(round: &Plan, name: &Ident) -> Result<()> {
    if round.working_tables() > 1 {
        return Err(misplaced(name, "more than once"));
    }
    let Some(side) = round.inputs.iter().position(|input| input.working_tables() > 0) else {
        return Ok(());
    };
    match (&round.operator, side) {
        (Operator::Join(join), _) if join.kind == JoinKind::Full => {
            Err(misplaced(name, "within an outer join"))
        }
        (Operator::Join(join), 1) if join.kind != JoinKind::Inner => {
            Err(misplaced(name, "within a subquery, an outer join, INTERSECT or EXCEPT"))
        }
        _ => check_position(&round.inputs[side], name),
    }
}
