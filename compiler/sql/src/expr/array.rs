//! Arrays: constructors, subscripts, ANY and ALL, and concatenation.

use shardlift_builtins::array;
use shardlift_builtins::function::{call_as, element_at, singleton};
use shardlift_plan::{
    Arithmetic, Comparison, DataType, Error, Expr, ExprKind, Result, SqlState, Value,
};
use sqlparser::ast::{self, AccessExpr, BinaryOperator, Subscript};

use super::operator::{comparison, infix};
use crate::binder::Binder;
use crate::typing::{
    self, Operand, arithmetic, call, common_type, comparable, convert, integer, literal_like,
    not_if, null, untyped_elements,
};

impl<'t> Binder<'t, '_, '_> {
    /// `ARRAY[...]`, or DuckDB's `[...]`. Under a cast, each element is cast to `element`.
    pub(super) fn array(
        &mut self,
        array: &'t ast::Array,
        element: Option<DataType>,
    ) -> Result<Expr> {
        let items = self.operands(&array.elem)?;
        if items.iter().any(|item| item.ty().is_array()) {
            return Err(too_many_dimensions());
        }
        if items.is_empty() && element.is_none() {
            let hint = "Cast it to the type that you want, as in ARRAY[]::integer[].";
            let message = "cannot determine type of empty array";
            return Err(Error::new(SqlState::INDETERMINATE_TYPE, message).with_hint(hint));
        }
        let ty = element.map_or_else(|| common_type("ARRAY", items.iter()), Ok)?;
        let typed = if element.is_some() { typing::cast } else { convert };
        Ok(array_of(items.into_iter().map(|item| typed(item, ty)).collect::<Result<_>>()?, ty))
    }

    /// `root[index]` or `root[first:last]`, where the root may be a qualified name.
    pub(super) fn subscript(
        &mut self,
        root: &'t ast::Expr,
        chain: &'t [AccessExpr],
    ) -> Result<Expr> {
        let unsupported = || Error::unsupported("selecting a field");
        if let [AccessExpr::Dot(ast::Expr::Identifier(field))] = chain {
            // `_pg_expandarray` gives its record as an array.
            let (pair, position) =
                (self.operand(root)?.expr, ["x", "n"].iter().position(|it| *it == field.value));
            let is_pair = self.shared.system.has_pairs && pair.ty == DataType::BigInt.array();
            let position = position.filter(|_| is_pair).ok_or_else(unsupported)?;
            return Ok(element_at(pair, integer(position as i128 + 1), DataType::BigInt));
        }
        let Some((AccessExpr::Subscript(subscript), path)) = chain.split_last() else {
            return Err(unsupported());
        };
        let array = if path.is_empty() {
            self.operand(root)?.expr
        } else {
            let name = |expr: &ast::Expr| match expr {
                ast::Expr::Identifier(name) => Ok(name.clone()),
                _ => Err(unsupported()),
            };
            let names = path.iter().map(|access| match access {
                AccessExpr::Dot(field) => name(field),
                AccessExpr::Subscript(_) => Err(too_many_dimensions()),
            });
            let names = names.collect::<Result<Vec<_>>>()?;
            self.qualified_column(&[vec![name(root)?], names].concat())?
        };
        let (Operand { expr: array, .. }, first) = self.as_array(array.into())?;
        let ty = array.ty;
        let element = ty.element().ok_or_else(|| {
            let message = format!("cannot subscript type {ty} because it is not an array");
            Error::new(SqlState::TYPE_MISMATCH, message)
        })?;
        match subscript {
            Subscript::Index { index } => Ok(element_at(array, self.index(index, first)?, element)),
            Subscript::Slice { lower_bound, upper_bound, stride: None } => {
                let mut bound = |bound: &'t Option<ast::Expr>, default: i32| {
                    bound
                        .as_ref()
                        .map_or(Ok(integer(default.into())), |bound| self.index(bound, first))
                };
                let args = vec![array, bound(lower_bound, 1)?, bound(upper_bound, i32::MAX)?];
                Ok(call_as("array_slice", args, ty))
            }
            Subscript::Slice { .. } => Err(Error::unsupported("a slice with a stride")),
        }
    }

    /// A subscript that counts from `first`, as one that counts from 1.
    fn index(&mut self, expr: &'t ast::Expr, first: i128) -> Result<Expr> {
        let index = match self.operand(expr)? {
            index if index.untyped || index.ty().is_numeric() => as_integer(index)?,
            _ => {
                return Err(Error::new(
                    SqlState::TYPE_MISMATCH,
                    "array subscript must have type integer",
                ));
            }
        };
        if first == 1 {
            Ok(index)
        } else {
            arithmetic(Arithmetic::Add, index.into(), integer(1 - first).into())
        }
    }

    /// `left <operator> ANY (array)`, or `ALL`.
    pub(super) fn quantified_over_array(
        &mut self,
        left: &'t ast::Expr,
        operator: &BinaryOperator,
        array: &'t ast::Expr,
        all: bool,
    ) -> Result<Expr> {
        let (left, array) = (self.operand(left)?, self.operand(array)?);
        let (array, _) = self.as_array(array)?;
        if !array.untyped && !array.ty().is_array() {
            let message = "ANY and ALL need an array or a subquery on their right side";
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        }
        let Some(test) = comparison(operator) else {
            return self.against_each(left, operator, array, all);
        };
        let test = if all { test.negated() } else { test };
        let array = array.typed_like(left.ty().array())?;
        let element = array.ty.element().unwrap_or(array.ty);
        let left = left.typed_like(element)?;
        if test == Comparison::Equal
            && let Some(list) = as_list(&array, left.ty)
        {
            return Ok(not_if(all, Expr::predicate(ExprKind::InList(list.into()), vec![left])));
        }
        // This reports types that cannot be compared.
        comparable(null(left.ty).into(), null(element).into())?;
        let (left, array) = match (left.ty, element) {
            (DataType::Real, other) | (other, DataType::Real) if other != DataType::Real => {
                (convert(left.into(), DataType::Double)?, array)
            }
            _ => (left, array),
        };
        let args = [left, array, integer(test as i128)].map(Operand::from);
        Ok(not_if(all, call("compare_any", args.into())?))
    }

    /// Any other operator is applied to each element of a constant array.
    fn against_each(
        &mut self,
        left: Operand,
        operator: &BinaryOperator,
        array: Operand,
        all: bool,
    ) -> Result<Expr> {
        let items = match (array.expr.as_literal(), array.ty().element()) {
            (Some(Value::Text(text)), None) => untyped_elements(text)?,
            (Some(Value::Text(held)), Some(ty)) => {
                array::values(held, ty).map(|value| Expr::literal(value, ty).into()).collect()
            }
            _ => {
                let what =
                    format_args!("{operator} with ANY or ALL of an array that is no constant");
                return Err(Error::unsupported(what));
            }
        };
        let left = self.repeatable(left)?;
        let mut terms = vec![Expr::boolean(all)];
        for item in items {
            terms.push(Operand::from(infix(self.repeat(&left)?, operator, item)?).boolean("ANY")?);
        }
        Ok(Expr::predicate(if all { ExprKind::And } else { ExprKind::Or }, terms))
    }

    /// `array_cat`, `array_append` or `array_prepend`, for which a NULL array is an empty one.
    pub(super) fn join_arrays(&mut self, name: &str, args: Vec<Operand>) -> Result<Expr> {
        let mut joined = call(name, args)?;
        let ty = joined.ty;
        let empty = Expr::literal(array::of([]), ty);
        if name != "array_cat" {
            let array = &mut joined.args[usize::from(name == "array_prepend")];
            *array =
                Expr::new(ExprKind::Coalesce, vec![std::mem::replace(array, null(ty)), empty], ty);
            return Ok(joined);
        }
        // Two NULLs give NULL.
        let mut choices = Vec::new();
        for arg in &mut joined.args {
            let array = self.repeatable(std::mem::replace(arg, null(ty)).into())?;
            choices.push(self.repeat(&array)?.expr);
            *arg = array.expr;
        }
        choices.insert(0, joined);
        Ok(Expr::new(ExprKind::Coalesce, choices, ty))
    }
}

fn too_many_dimensions() -> Error {
    Error::unsupported("an array of more than one dimension")
}

fn as_integer(index: Operand) -> Result<Expr> {
    if index.ty().is_integer() { Ok(index.expr) } else { convert(index, DataType::Integer) }
}

/// The function that `left || right` stands for, if either is an array.
pub(super) fn concatenation(left: &Operand, right: &Operand) -> Option<&'static str> {
    match (left.ty().is_array(), right.ty().is_array()) {
        (false, false) => None,
        (true, false) if !right.untyped => Some("array_append"),
        (false, true) if !left.untyped => Some("array_prepend"),
        _ => Some("array_cat"),
    }
}

/// The array of these elements, which are alike to `element`. It is joined by halves, so that the
/// expression stays shallow.
pub(super) fn array_of(mut items: Vec<Expr>, element: DataType) -> Expr {
    let ty = element.array();
    if let Some(values) = items.iter().map(Expr::as_literal).collect::<Option<Vec<_>>>() {
        return Expr::literal(array::of(values), ty);
    }
    if items.len() == 1 {
        return singleton(items.remove(0));
    }
    let second = array_of(items.split_off(items.len() / 2), element);
    call_as("array_cat", vec![array_of(items, element), second], ty)
}

/// The elements of a constant array as an IN list for an operand of type `ty`, if they make one.
fn as_list(array: &Expr, ty: DataType) -> Option<Vec<Value>> {
    let element = array.ty.element()?;
    let literal = |value| match literal_like(&Expr::literal(value, element), ty)?.kind {
        ExprKind::Literal(value) if !value.is_null() => Some(value),
        _ => None,
    };
    let list = array::values(array.as_literal()?.as_text()?, element).map(literal);
    list.collect::<Option<Vec<_>>>().filter(|list| !list.is_empty())
}
