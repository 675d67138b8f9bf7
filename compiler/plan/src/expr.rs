//! Typed scalar expressions. They hold no subqueries: the binder turns those into joins.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::tree::{Tree, sent_flat};
use crate::{DataType, Value};

/// Names a column within one statement. Exactly one operator of a plan defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub ty: DataType,
}

/// Hands out a statement's column ids, and remembers a name for each for EXPLAIN.
#[derive(Clone, Debug, Default)]
pub struct ColumnIds {
    names: Vec<Arc<str>>,
}

impl ColumnIds {
    pub fn add(&mut self, name: impl Into<Arc<str>>, ty: DataType) -> Column {
        self.names.push(name.into());
        Column { id: ColumnId(self.names.len() as u32 - 1), ty }
    }

    pub fn name(&self, id: ColumnId) -> &Arc<str> {
        &self.names[id.0 as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub kind: ExprKind,
    pub args: Vec<Expr>,
    pub ty: DataType,
}

/// What an expression does with its arguments.
///
/// Types are *alike* when their values can be used in place of each other unchanged: all integers
/// and decimals of one scale, all text types, both floats, or twice the same type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExprKind {
    Column(ColumnId),
    Literal(Value),
    /// Two floats or two exact numbers. Exact operands have the result's scale, except that the
    /// scales of a product's operands add up to it. Only integers and floats are divided.
    /// A result outside its type is an error.
    Arithmetic(Arithmetic),
    /// Two arguments of alike types.
    Compare(Comparison),
    /// `IS NOT DISTINCT FROM`, over two arguments of alike types.
    NotDistinct,
    /// Any number of arguments.
    And,
    /// Any number of arguments.
    Or,
    Not,
    IsNull,
    /// Whether the argument is among these literals, of a type alike to it. None is NULL.
    InList(Arc<[Value]>),
    /// Pairs of condition and result, then the ELSE result. Results are alike to the expression.
    Case,
    /// Arguments are alike to the expression.
    Coalesce,
    /// Between numbers, or between booleans and integers. Other casts are calls.
    Cast,
    /// A function of the builtins' table. It is NULL when an argument is.
    Call(Function),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// One overload in the builtins' function table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub index: u16,
    /// Whether two calls with the same arguments may differ.
    pub volatile: bool,
}

impl Comparison {
    /// The comparison that means the same with its operands exchanged.
    pub fn flipped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }

    /// Whether it holds for operands in this order.
    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["=", "<>", "<", "<=", ">", ">="][*self as usize])
    }
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["+", "-", "*", "/", "%"][*self as usize])
    }
}

impl From<Column> for Expr {
    fn from(column: Column) -> Self {
        Self::new(ExprKind::Column(column.id), Vec::new(), column.ty)
    }
}

impl Expr {
    pub fn new(kind: ExprKind, args: Vec<Expr>, ty: DataType) -> Self {
        Self { kind, args, ty }
    }

    /// An expression of type BOOLEAN.
    pub fn predicate(kind: ExprKind, args: Vec<Expr>) -> Self {
        Self::new(kind, args, DataType::Boolean)
    }

    pub fn literal(value: Value, ty: DataType) -> Self {
        Self::new(ExprKind::Literal(value), Vec::new(), ty)
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(Value::Int(value.into()), DataType::Boolean)
    }

    pub fn compare(comparison: Comparison, left: Expr, right: Expr) -> Self {
        Self::predicate(ExprKind::Compare(comparison), vec![left, right])
    }

    /// The conjunction of any number of terms.
    pub fn all(mut terms: Vec<Expr>) -> Self {
        match terms.len() {
            0 => Self::boolean(true),
            1 => terms.remove(0),
            _ => Self::predicate(ExprKind::And, terms),
        }
    }

    pub fn as_column(&self) -> Option<Column> {
        match self.kind {
            ExprKind::Column(id) => Some(Column { id, ty: self.ty }),
            _ => None,
        }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        match &self.kind {
            ExprKind::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// Whether this expression or one inside it passes `test`.
    pub fn any(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    /// Calls `visit` for every mention of a column.
    pub fn for_each_column(&self, visit: &mut impl FnMut(Column)) {
        if let Some(column) = self.as_column() {
            visit(column);
        }
        self.args.iter().for_each(|arg| arg.for_each_column(visit));
    }

    pub fn is_volatile(&self) -> bool {
        self.any(&mut |expr| matches!(expr.kind, ExprKind::Call(function) if function.volatile))
    }
}

impl Tree for Expr {
    type Label = (ExprKind, DataType);

    fn label(&self) -> Self::Label {
        (self.kind.clone(), self.ty)
    }

    fn children(&self) -> &[Self] {
        &self.args
    }

    fn assemble((kind, ty): Self::Label, args: Vec<Self>) -> Self {
        Self { kind, args, ty }
    }
}

sent_flat!(Expr);
