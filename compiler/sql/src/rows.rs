//! A plan under construction, which knows its depth and so never grows past the limit.

use shardlift_plan::{
    Aggregate, AggregateCall, AggregatePhase, Column, ColumnIds, DataType, Expr, ExprKind,
    JoinKind, Limit, MAX_DEPTH, Operator, Plan, Result, SortKey, Value, Window,
};

use crate::error::too_deep;

pub struct Rows {
    pub plan: Plan,
    depth: usize,
}

impl Rows {
    pub fn new(operator: Operator, inputs: Vec<Rows>) -> Result<Self> {
        let depth = 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0);
        let mut fits = depth <= MAX_DEPTH;
        operator.for_each_expr(|expr| fits &= is_within_depth(expr, MAX_DEPTH));
        let plan = Plan::new(operator, inputs.into_iter().map(|input| input.plan).collect());
        if fits { Ok(Self { plan, depth }) } else { Err(too_deep()) }
    }

    /// A plan that was changed by other means.
    pub fn of(plan: Plan) -> Result<Self> {
        Self::new(plan.operator, plan.inputs.into_iter().map(Self::of).collect::<Result<_>>()?)
    }

    pub fn values(columns: Vec<Column>, rows: Vec<Vec<Value>>) -> Self {
        let operator = Operator::Values { columns, rows: rows.into() };
        Self { plan: Plan::new(operator, Vec::new()), depth: 1 }
    }

    /// One row of no columns, which is what a SELECT without FROM reads.
    pub fn one() -> Self {
        Self::values(Vec::new(), vec![Vec::new()])
    }

    pub fn then(self, operator: Operator) -> Result<Self> {
        Self::new(operator, vec![self])
    }

    pub fn join(self, kind: JoinKind, right: Rows, condition: Vec<Expr>) -> Result<Self> {
        let join = shardlift_plan::Join { kind, keys: Vec::new(), condition };
        Self::new(Operator::Join(join), vec![self, right])
    }

    pub fn filter(self, predicate: Expr) -> Result<Self> {
        self.then(Operator::Filter(conjuncts(predicate)))
    }

    /// Outputs exactly these of the columns.
    pub fn keep(self, columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        self.project(columns.into_iter().map(|column| (column, column.into())).collect())
    }

    pub fn project(self, outputs: Vec<(Column, Expr)>) -> Result<Self> {
        let passes = |(column, expr): &(Column, Expr)| expr.as_column() == Some(*column);
        if outputs.iter().all(passes) && outputs.iter().map(|it| it.0).eq(self.plan.columns()) {
            return Ok(self);
        }
        self.then(Operator::Project(outputs))
    }

    /// Adds computed columns.
    pub fn extend(self, added: Vec<(Column, Expr)>) -> Result<Self> {
        let passed = self.plan.columns().into_iter().map(|column| (column, column.into()));
        self.project(passed.chain(added).collect())
    }

    pub fn aggregate(
        self,
        keys: Vec<(Column, Expr)>,
        calls: Vec<(Column, AggregateCall)>,
    ) -> Result<Self> {
        let phase = AggregatePhase::Complete;
        self.then(Operator::Aggregate(Aggregate { keys, calls, phase, leading_keys: None }))
    }

    pub fn distinct(self) -> Result<Self> {
        let keys: Vec<_> = self.plan.columns().into_iter().map(|key| (key, key.into())).collect();
        if keys.is_empty() {
            // An aggregate without keys would make a row out of none.
            return self.then(Operator::Limit(Limit { offset: 0, count: Some(1) }));
        }
        self.aggregate(keys, Vec::new())
    }

    /// Adds a column that numbers the rows of each partition from 1.
    pub fn numbered(
        self,
        partition: Vec<Column>,
        order: Vec<SortKey>,
        ids: &mut ColumnIds,
    ) -> Result<(Self, Column)> {
        let number = ids.add("row_number", DataType::BigInt);
        Ok((self.then(Operator::Window(Window::numbering(partition, order, number)))?, number))
    }

    /// Calls `visit` for every expression at any depth.
    pub fn for_each_expr<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        self.plan.walk(&mut |plan| plan.operator.for_each_expr(&mut visit));
    }
}

/// The terms of a predicate that must all be true.
pub fn conjuncts(predicate: Expr) -> Vec<Expr> {
    let (mut terms, mut pending) = (Vec::new(), vec![predicate]);
    while let Some(term) = pending.pop() {
        match term.kind {
            ExprKind::And => pending.extend(term.args.into_iter().rev()),
            _ => terms.push(term),
        }
    }
    terms
}

pub fn is_within_depth(expr: &Expr, depth: usize) -> bool {
    depth > 0 && expr.args.iter().all(|arg| is_within_depth(arg, depth - 1))
}

/// The keys that a query's rows are sorted by, which become columns of it.
pub fn expose_order(plan: &mut Plan) -> Vec<SortKey> {
    match &mut plan.operator {
        Operator::Sort(sort) => sort.keys.clone(),
        Operator::Limit(_) | Operator::Filter(_) => expose_order(&mut plan.inputs[0]),
        Operator::Project(columns) => {
            let keys = expose_order(&mut plan.inputs[0]);
            for SortKey { column, .. } in &keys {
                if columns.iter().all(|(other, _)| other != column) {
                    columns.push((*column, (*column).into()));
                }
            }
            keys
        }
        _ => Vec::new(),
    }
}
