//! JOIN with ON, USING and NATURAL.

use rustc_hash::FxHashSet;
use shardlift_plan::{
    Column, ColumnId, Comparison, Error, Expr, ExprKind, JoinKind, Result, SqlState,
};
use sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator};

use crate::binder::Binder;
use crate::error::error;
use crate::expr::Step;
use crate::rows::{Rows, conjuncts};
use crate::scope::{self, Field};
use crate::syntax::offset;
use crate::typing::{Operand, common_type, compare, convert};

/// Where the fields of a join's two sides start in the scope.
#[derive(Clone, Copy)]
struct Sides {
    left: usize,
    right: usize,
}

/// The join's kind, and its constraint unless it is a CROSS JOIN.
fn read(join: &ast::Join) -> Result<(JoinKind, Option<&JoinConstraint>)> {
    use JoinOperator::*;
    Ok(match &join.join_operator {
        _ if join.global => return Err(Error::unsupported("GLOBAL JOIN")),
        CrossJoin(JoinConstraint::None) => (JoinKind::Inner, None),
        Join(constraint) | Inner(constraint) => (JoinKind::Inner, Some(constraint)),
        Left(constraint) | LeftOuter(constraint) => (JoinKind::Left, Some(constraint)),
        Right(constraint) | RightOuter(constraint) => (JoinKind::Right, Some(constraint)),
        FullOuter(constraint) => (JoinKind::Full, Some(constraint)),
        _ => return Err(Error::unsupported("this kind of join")),
    })
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn joined(&mut self, item: &'t ast::TableWithJoins) -> Result<Rows> {
        let start = self.level().scope.fields.len();
        let first = self.factor(&item.relation)?;
        item.joins.iter().try_fold(first, |left, join| self.join(left, start, join))
    }

    fn join(&mut self, left: Rows, start: usize, join: &'t ast::Join) -> Result<Rows> {
        let (kind, constraint) = read(join)?;
        let sides = Sides { left: start, right: self.level().scope.fields.len() };
        let mentioned = self.level().mentions.len();
        let right = self.factor(&join.relation)?;
        if matches!(kind, JoinKind::Right | JoinKind::Full) {
            let (level, left) = (self.level(), ids(&left));
            if let Some((_, at)) =
                level.mentions[mentioned..].iter().find(|it| left.contains(&it.0))
            {
                let message = "a LATERAL reference needs an INNER or LEFT join";
                return Err(error(SqlState::INVALID_COLUMN_REFERENCE, *at, message));
            }
        }
        let (condition, merged) = match constraint {
            None => (Vec::new(), Vec::new()),
            Some(JoinConstraint::On(condition)) => (self.on(condition, sides)?, Vec::new()),
            Some(JoinConstraint::Using(names)) => self.using(&using_names(names)?, kind, sides)?,
            Some(JoinConstraint::Natural) => {
                let names = common_names(&self.level().scope.fields, sides);
                self.using(&names, kind, sides)?
            }
            Some(JoinConstraint::UsingAlias(..)) => {
                return Err(Error::unsupported("an alias of USING"));
            }
            Some(JoinConstraint::None) => {
                return Err(Error::new(SqlState::SYNTAX_ERROR, "JOIN needs ON or USING"));
            }
        };
        let steps = self.take_steps();
        let rows = match kind {
            JoinKind::Inner if !steps.is_empty() => {
                Step::apply_all(steps, left.join(kind, right, Vec::new())?)?
                    .filter(Expr::all(condition))?
            }
            JoinKind::Right => {
                self.with_steps([right, left], JoinKind::Left, condition, steps, start)?
            }
            _ => self.with_steps([left, right], kind, condition, steps, start)?,
        };
        if merged.is_empty() { Ok(rows) } else { rows.extend(merged) }
    }

    /// Joins two inputs after giving each step of the condition to a side that can compute it. The
    /// right side of a left join can compute any, because it may mention the left one.
    fn with_steps(
        &mut self,
        [mut left, mut right]: [Rows; 2],
        kind: JoinKind,
        condition: Vec<Expr>,
        steps: Vec<Step>,
        first_field: usize,
    ) -> Result<Rows> {
        let mut steps = steps.into_iter();
        while let Some(step) = steps.next() {
            let (left_ids, right_ids) = (ids(&left), ids(&right));
            let (mut needs_left, mut needs_right) = (false, false);
            step.for_each_column(|column| {
                needs_left |= left_ids.contains(&column.id);
                needs_right |= right_ids.contains(&column.id);
            });
            match (needs_left, needs_right) {
                (true, true) if kind == JoinKind::Full => {
                    let steps = [step].into_iter().chain(steps).collect();
                    return self.full_join_by_pairs([left, right], condition, steps, first_field);
                }
                (true, false) => left = step.apply(left)?,
                _ => right = step.apply(right)?,
            }
        }
        left.join(kind, right, condition)
    }

    fn on(&mut self, condition: &'t ast::Expr, sides: Sides) -> Result<Vec<Expr>> {
        self.level().scope.first_visible = sides.left;
        let condition = self.condition(condition, "JOIN/ON")?;
        self.level().scope.first_visible = 0;
        Ok(conjuncts(condition))
    }

    /// Puts a merged field for each name before the join's others. Gives the condition, and those
    /// merged columns that must be computed.
    fn using(&mut self, names: &[Ident], kind: JoinKind, sides: Sides) -> Result<UsingParts> {
        let (mut condition, mut computed, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            let scope = &mut self.level().scope.fields;
            let (left, right) = scope[sides.left..].split_at_mut(sides.right - sides.left);
            let (left, right) = (merge(left, name)?, merge(right, name)?);
            let [first, second] = [&left, &right].map(|it| Operand::from(Expr::from(it.column)));
            let ty = common_type("JOIN/USING", [&first, &second].into_iter())?;
            condition.push(compare(Comparison::Equal, first.clone(), second.clone())?);
            let (first, second) = (convert(first, ty)?, convert(second, ty)?);
            let value = match kind {
                JoinKind::Full => Expr::new(ExprKind::Coalesce, vec![first, second], ty),
                JoinKind::Right => second,
                _ => first,
            };
            let column = value.as_column().unwrap_or_else(|| {
                let column = self.new_column(left.name.clone(), ty);
                computed.push((column, value));
                column
            });
            fields.push(Field { any_case: left.any_case, ..Field::new(left.name, column) });
        }
        self.level().scope.fields.splice(sides.left..sides.left, fields);
        Ok((condition, computed))
    }
}

type UsingParts = (Vec<Expr>, Vec<(Column, Expr)>);

pub(super) fn ids(rows: &Rows) -> FxHashSet<ColumnId> {
    rows.plan.columns().into_iter().map(|column| column.id).collect()
}

fn using_names(names: &[ast::ObjectName]) -> Result<Vec<Ident>> {
    let mut seen = FxHashSet::default();
    let name = |name: &ast::ObjectName| match name.0.as_slice() {
        [ast::ObjectNamePart::Identifier(name)] if seen.insert(name.value.clone()) => {
            Ok(name.clone())
        }
        [ast::ObjectNamePart::Identifier(name)] => {
            let message = format!("column \"{}\" appears more than once in USING", name.value);
            Err(error(SqlState::DUPLICATE_COLUMN, offset(name.span), message))
        }
        _ => Err(Error::new(SqlState::SYNTAX_ERROR, "USING takes names without a table")),
    };
    names.iter().map(name).collect()
}

fn common_names(fields: &[Field], sides: Sides) -> Vec<Ident> {
    let names = |fields: &[Field]| -> Vec<String> {
        let name =
            |it: &Field| if it.any_case { it.name.to_lowercase() } else { it.name.to_string() };
        fields.iter().filter(|field| !field.merged).map(name).collect()
    };
    let (left, right) = (names(&fields[sides.left..sides.right]), names(&fields[sides.right..]));
    left.into_iter().filter(|name| right.contains(name)).map(Ident::new).collect()
}

/// Marks one side's field of this name as merged, and gives it.
fn merge(side: &mut [Field], name: &Ident) -> Result<Field> {
    let Some(index) = scope::find(side, None, name)? else {
        return Err(scope::unknown_column(name, side.iter().map(|field| &*field.name)));
    };
    side[index].merged = true;
    Ok(side[index].clone())
}
