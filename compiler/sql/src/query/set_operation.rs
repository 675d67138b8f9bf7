//! UNION, INTERSECT and EXCEPT.

use shardlift_plan::{
    Column, ColumnId, DataType, Error, Expr, ExprKind, JoinKind, Operator, Result, SqlState,
};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::{Bound, Output};
use crate::binder::Binder;
use crate::rows::Rows;
use crate::typing::{Operand, common_type, convert};

impl<'t> Binder<'t, '_, '_> {
    /// Binds a chain of operations from the left. A run of equal unions is one operator, however
    /// long it is.
    pub(super) fn set_operations(&mut self, mut first: &'t SetExpr) -> Result<Bound> {
        let mut chain = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = first {
            let all = match set_quantifier {
                SetQuantifier::All => true,
                SetQuantifier::Distinct | SetQuantifier::None => false,
                _ => return Err(Error::unsupported(format_args!("{op} BY NAME"))),
            };
            chain.push(((op, all), &**right));
            first = left;
        }
        chain.reverse();
        let mut result = self.ordered(first, &[])?;
        for run in chain.chunk_by(|a, b| a.0 == b.0 && *a.0.0 == SetOperator::Union) {
            let ((operator, all), mut inputs) = (run[0].0, vec![result]);
            for (_, body) in run {
                inputs.push(self.ordered(body, &[])?);
            }
            let mut inputs = self.in_common_types(&operator.to_string(), inputs)?;
            result = match operator {
                SetOperator::Union => self.union(inputs, all)?,
                SetOperator::Intersect => {
                    self.matching(inputs.remove(0), JoinKind::Semi, inputs.remove(0), all)?
                }
                SetOperator::Except | SetOperator::Minus => {
                    self.matching(inputs.remove(0), JoinKind::Anti, inputs.remove(0), all)?
                }
            };
        }
        Ok(result)
    }

    pub(super) fn in_common_types(
        &mut self,
        operator: &str,
        inputs: Vec<Bound>,
    ) -> Result<Vec<Bound>> {
        let width = inputs[0].outputs.len();
        if inputs.iter().any(|input| input.outputs.len() != width) {
            let message = format!("each {operator} query must have the same number of columns");
            return Err(Error::new(SqlState::SYNTAX_ERROR, message));
        }
        let column_type = |index: usize| {
            let operands: Vec<Operand> =
                inputs.iter().map(|it| it.outputs[index].operand()).collect();
            common_type(operator, operands.iter())
        };
        let types = (0..width).map(column_type).collect::<Result<Vec<_>>>()?;
        inputs.into_iter().map(|input| self.converted(input, &types)).collect()
    }

    pub(super) fn converted(
        &mut self,
        Bound { rows, outputs }: Bound,
        types: &[DataType],
    ) -> Result<Bound> {
        let exprs = outputs
            .iter()
            .zip(types)
            .map(|(it, &ty)| Ok((it.name.clone(), convert(it.operand(), ty)?)));
        let mut bound = self.projected(rows, exprs.collect::<Result<_>>()?)?;
        bound.outputs.iter_mut().zip(&outputs).for_each(|(new, old)| new.any_case = old.any_case);
        Ok(bound)
    }

    pub(super) fn union(&mut self, inputs: Vec<Bound>, all: bool) -> Result<Bound> {
        let Bound { rows, outputs } =
            self.combined(inputs, |columns, inputs| Operator::UnionAll { columns, inputs })?;
        Ok(Bound { rows: if all { rows } else { rows.distinct()? }, outputs })
    }

    /// Puts inputs of the same types under an operator, which is given its columns and theirs.
    pub(super) fn combined(
        &mut self,
        inputs: Vec<Bound>,
        operator: impl FnOnce(Vec<Column>, Vec<Vec<ColumnId>>) -> Operator,
    ) -> Result<Bound> {
        let renewed = |it: &Output| Output {
            column: self.new_column(it.name.clone(), it.column.ty),
            ..it.clone()
        };
        let outputs: Vec<Output> = inputs[0].outputs.iter().map(renewed).collect();
        let ids = |input: &Bound| input.outputs.iter().map(|output| output.column.id).collect();
        let operator = operator(columns(&outputs), inputs.iter().map(ids).collect());
        let rows = Rows::new(operator, inputs.into_iter().map(|input| input.rows).collect())?;
        Ok(Bound { rows, outputs })
    }

    /// The left rows that have an equal on the right, or that have none. Under ALL, each side's
    /// equal rows are numbered, and the nth on the left can only match the nth on the right.
    fn matching(&mut self, left: Bound, kind: JoinKind, right: Bound, all: bool) -> Result<Bound> {
        let mut keyed = |rows: Rows, mut keys: Vec<Column>| {
            if !all {
                return Ok((rows, keys));
            }
            let (rows, number) = rows.numbered(keys.clone(), Vec::new(), &mut self.shared.ids)?;
            keys.push(number);
            Ok::<_, Error>((rows, keys))
        };
        let (left_rows, left_keys) = keyed(left.rows, columns(&left.outputs))?;
        let (right_rows, right_keys) = keyed(right.rows, columns(&right.outputs))?;
        let same = |(a, b): (Column, Column)| {
            Expr::predicate(ExprKind::NotDistinct, vec![a.into(), b.into()])
        };
        let rows = left_rows.join(
            kind,
            right_rows,
            left_keys.into_iter().zip(right_keys).map(same).collect(),
        )?;
        let rows = if all { rows.keep(columns(&left.outputs))? } else { rows.distinct()? };
        Ok(Bound { rows, outputs: left.outputs })
    }
}

fn columns(outputs: &[Output]) -> Vec<Column> {
    outputs.iter().map(|output| output.column).collect()
}
