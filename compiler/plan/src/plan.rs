//! A plan is a tree of operators.

use serde::{Deserialize, Serialize};

use crate::tree::{Tree, sent_flat};
use crate::{AggregateFunction, Column, Exchange, Expr, FrameBound, Join, JoinKind, Operator};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub operator: Operator,
    pub inputs: Vec<Plan>,
    pub estimate: Estimate,
    pub notes: Notes,
}

/// What is said about an operator without changing its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// Its line in EXPLAIN ANALYZE. Only operators that have one count their rows.
    pub line: Option<u32>,
    /// Of a scan: the placement hash of all the rows that pass its filter.
    pub shard: Option<u64>,
    /// Of an aggregate: whether it has two phases because a key is too common for one node.
    pub is_skewed: bool,
    /// Of an exchange: the share of its estimated rows that join filters are thought to drop.
    pub dropped: f32,
}

/// The optimizer's guesses, over all nodes. They steer choices and never remove a check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub rows: f64,
    /// Bytes per row.
    pub width: f64,
    /// Of this operator and all below it.
    pub cost: f64,
}

impl Plan {
    pub fn new(operator: Operator, inputs: Vec<Plan>) -> Self {
        Self { operator, inputs, estimate: Estimate::default(), notes: Notes::default() }
    }

    /// Puts `operator` on top of this plan.
    pub fn then(self, operator: Operator) -> Self {
        Self::new(operator, vec![self])
    }

    pub fn join(self, kind: JoinKind, right: Plan, condition: Vec<Expr>) -> Self {
        Self::new(Operator::Join(Join { kind, keys: Vec::new(), condition }), vec![self, right])
    }

    /// The output columns, in order.
    pub fn columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        self.for_each_output(&mut |column| columns.push(column));
        columns
    }

    pub fn for_each_output(&self, visit: &mut impl FnMut(Column)) {
        fn defined<T>(pairs: &[(Column, T)]) -> impl Iterator<Item = Column> {
            pairs.iter().map(|(column, _)| *column)
        }
        match &self.operator {
            Operator::Scan(scan) => defined(&scan.columns).for_each(visit),
            Operator::Project(outputs) => defined(outputs).for_each(visit),
            Operator::Aggregate(aggregate) => {
                defined(&aggregate.keys).chain(defined(&aggregate.calls)).for_each(visit);
            }
            Operator::Repeat(repeat) => {
                self.inputs[0].for_each_output(visit);
                defined(&repeat.elements).chain([repeat.index]).for_each(visit);
            }
            Operator::Window(window) => {
                self.inputs[0].for_each_output(visit);
                defined(&window.calls).for_each(visit);
            }
            Operator::Values { columns, .. }
            | Operator::UnionAll { columns, .. }
            | Operator::Recursion { columns, .. }
            | Operator::WorkingTable { columns }
            | Operator::Receive { columns, .. } => columns.iter().copied().for_each(visit),
            Operator::Join(join) => {
                if join.kind.outputs_left() {
                    self.inputs[0].for_each_output(visit);
                }
                if join.kind.outputs_right() {
                    self.inputs[1].for_each_output(visit);
                }
                join.kind.mark().into_iter().for_each(visit);
            }
            Operator::Filter(_)
            | Operator::Sort(_)
            | Operator::Limit(_)
            | Operator::Cte(_)
            | Operator::Exchange(_) => {
                self.inputs[0].for_each_output(visit);
            }
        }
    }

    /// The bytes that the operator is thought to hold, over all nodes, if it holds any.
    pub fn estimated_bytes(&self) -> Option<f64> {
        /// A hash table's or a sort's bytes per row, beside the columns.
        const ROW_OVERHEAD: f64 = 16.0;
        /// An exchange's buffers, roughly.
        const EXCHANGE_MEMORY: f64 = (2 << 20) as f64;
        let held = match &self.operator {
            Operator::Join(_) => self.inputs[1].estimate,
            Operator::Aggregate(_) | Operator::Sort(_) | Operator::Window(_) => self.estimate,
            Operator::Exchange(Exchange::Gather { .. }) => return None,
            Operator::Scan(_) => self.inputs.first()?.estimate,
            Operator::Exchange(_) => return Some(EXCHANGE_MEMORY),
            _ => return None,
        };
        Some(held.rows * (held.width + ROW_OVERHEAD))
    }

    /// How often it reads the working table of a recursion around it.
    pub fn working_tables(&self) -> usize {
        match self.operator {
            Operator::WorkingTable { .. } => 1,
            Operator::Recursion { .. } => 0,
            _ => self.inputs.iter().map(Self::working_tables).sum(),
        }
    }

    /// Makes the estimated rows those of one of so many nodes. Each has all the rows of a leaf that
    /// `is_whole`, and of what is made of such alone. Says whether it has all of this plan's.
    pub fn divide_estimates(
        &mut self,
        nodes: usize,
        is_whole: &impl Fn(&Operator) -> bool,
    ) -> bool {
        let mut has_all = !self.inputs.is_empty() || is_whole(&self.operator);
        for input in &mut self.inputs {
            has_all &= input.divide_estimates(nodes, is_whole);
        }
        if !has_all {
            self.estimate.rows /= nodes as f64;
        }
        has_all
    }

    /// Visits this operator and then those below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Plan)) {
        visit(self);
        self.inputs.iter().for_each(|input| input.walk(visit));
    }
}

/// Defines a visitor of an operator's expressions, for shared or for mutable references.
macro_rules! expression_visitor {
    ($name:ident, $iter:ident $(, $mutable:tt)?) => {
        pub fn $name<'a>(&'a $($mutable)? self, mut visit: impl FnMut(&'a $($mutable)? Expr)) {
            match self {
                Self::Scan(scan) => scan.filter.$iter().for_each(visit),
                Self::Filter(terms) => terms.$iter().for_each(visit),
                Self::Project(outputs) => outputs.$iter().for_each(|(_, expr)| visit(expr)),
                Self::Join(join) => {
                    for key in join.keys.$iter() {
                        visit(&$($mutable)? key.left);
                        visit(&$($mutable)? key.right);
                    }
                    join.condition.$iter().for_each(visit);
                }
                Self::Aggregate(aggregate) => {
                    aggregate.keys.$iter().for_each(|(_, expr)| visit(expr));
                    for (_, call) in aggregate.calls.$iter() {
                        call.args.$iter().chain(call.filter.$iter()).for_each(&mut visit);
                    }
                }
                Self::Window(window) => {
                    for (_, call) in window.calls.$iter() {
                        call.args.$iter().for_each(&mut visit);
                        for bound in call.frame.bounds.$iter() {
                            if let FrameBound::Value(expr) = bound {
                                visit(expr);
                            }
                        }
                    }
                }
                Self::Values { .. }
                | Self::Sort(_)
                | Self::Limit(_)
                | Self::UnionAll { .. }
                | Self::Cte(_)
                | Self::Repeat(_)
                | Self::Recursion { .. }
                | Self::WorkingTable { .. }
                | Self::Exchange(_)
                | Self::Receive { .. } => {}
            }
        }
    };
}

impl Operator {
    expression_visitor!(for_each_expr, iter);
    expression_visitor!(for_each_expr_mut, iter_mut, mut);

    /// Whether two evaluations over the same rows may give different ones.
    pub fn may_vary(&self) -> bool {
        use AggregateFunction::{Concat, Moments};
        let mut varies = match self {
            Self::Limit(_) | Self::Window(_) => true,
            Self::Sort(sort) => sort.limit.is_some(),
            Self::Aggregate(aggregate) => aggregate.calls.iter().any(|(column, call)| {
                column.ty.is_float() || matches!(call.function, Concat | Moments)
            }),
            _ => false,
        };
        self.for_each_expr(|expr| varies = varies || expr.is_volatile());
        varies
    }
}

impl Tree for Plan {
    type Label = (Operator, Estimate, Notes);

    fn label(&self) -> Self::Label {
        (self.operator.clone(), self.estimate, self.notes)
    }

    fn children(&self) -> &[Self] {
        &self.inputs
    }

    fn assemble((operator, estimate, notes): Self::Label, inputs: Vec<Self>) -> Self {
        Self { operator, inputs, estimate, notes }
    }
}

sent_flat!(Plan);
