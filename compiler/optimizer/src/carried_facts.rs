//! Carries the snapshot's facts about columns to where they are read from Arrow batches, which
//! have none. With them a key stays packable, and a sum narrow, across an exchange.

use rustc_hash::FxHashMap;
use shardlift_plan::{
    AggregateFunction, Bounds, Column, ColumnFacts, ColumnId, Expr, ExprKind, JoinKind, Operator,
    Plan, Result, Scan, Source,
};

use crate::Statistics;
use crate::columns::ColumnSet;
use crate::tree::{any_operator, pads};

const UNKNOWN: ColumnFacts = ColumnFacts { bounds: None, nullable: true };

/// A column that is padded anywhere counts as nullable everywhere.
#[derive(Default)]
pub(crate) struct Facts(FxHashMap<ColumnId, ColumnFacts>);

/// Whether the operator's rows reach the next one as batches.
fn is_batched(operator: &Operator) -> bool {
    match operator {
        Operator::Exchange(_) | Operator::Receive { .. } | Operator::UnionAll { .. } => true,
        Operator::Join(join) => matches!(join.kind, JoinKind::Right | JoinKind::Full),
        Operator::Scan(scan) => matches!(scan.source, Source::Shared { .. } | Source::Arrow(_)),
        _ => false,
    }
}

/// What holds for a value of which one or the other is known.
fn either(a: ColumnFacts, b: ColumnFacts) -> ColumnFacts {
    let bounds = a.bounds.zip(b.bounds).map(|(a, b)| a.union(b));
    ColumnFacts { bounds, nullable: a.nullable || b.nullable }
}

impl Facts {
    /// `plan` is not cut yet.
    pub fn of(plan: &Plan, statistics: &dyn Statistics) -> Result<Self> {
        let mut finder = Finder {
            facts: Self::default(),
            shared: FxHashMap::default(),
            inner: ColumnSet::default(),
            statistics,
        };
        if any_operator(plan, &is_batched) {
            finder.add(plan)?;
        }
        Ok(finder.facts)
    }

    /// Those that one fragment needs.
    pub fn read_by(&self, fragment: &Plan) -> Vec<(ColumnId, ColumnFacts)> {
        let mut read = Vec::new();
        fragment.walk(&mut |plan| {
            if is_batched(&plan.operator) {
                plan.for_each_output(&mut |c| read.extend(self.0.get(&c.id).map(|&it| (c.id, it))));
            }
        });
        read
    }

    fn column(&self, id: ColumnId) -> ColumnFacts {
        self.0.get(&id).copied().unwrap_or(UNKNOWN)
    }

    fn expr(&self, expr: &Expr) -> ColumnFacts {
        match &expr.kind {
            ExprKind::Column(id) => self.column(*id),
            ExprKind::Literal(value) => {
                ColumnFacts { bounds: value.as_int().map(Bounds::point), nullable: value.is_null() }
            }
            _ => UNKNOWN,
        }
    }

    fn define(&mut self, outputs: &[(Column, Expr)]) {
        outputs.iter().for_each(|(column, expr)| _ = self.0.insert(column.id, self.expr(expr)));
    }
}

struct Finder<'a> {
    facts: Facts,
    /// By position, for each shared WITH query. Its plan stands below the first of its scans.
    shared: FxHashMap<Source, Vec<ColumnFacts>>,
    /// The columns within those plans. A scan may have the id of one, but only some of its values.
    inner: ColumnSet,
    statistics: &'a dyn Statistics,
}

impl Finder<'_> {
    fn add(&mut self, plan: &Plan) -> Result<()> {
        plan.inputs.iter().try_for_each(|input| self.add(input))?;
        let facts = &mut self.facts;
        match &plan.operator {
            Operator::Scan(scan) => self.scan(scan, plan.inputs.first())?,
            Operator::Project(outputs) => facts.define(outputs),
            Operator::Aggregate(aggregate) => {
                facts.define(&aggregate.keys);
                for (column, call) in &aggregate.calls {
                    let known = match call.function {
                        AggregateFunction::Count => ColumnFacts { bounds: None, nullable: false },
                        AggregateFunction::Min | AggregateFunction::Max => {
                            ColumnFacts { nullable: true, ..facts.expr(&call.args[0]) }
                        }
                        _ => continue,
                    };
                    facts.0.insert(column.id, known);
                }
            }
            Operator::UnionAll { columns, inputs } => {
                for (position, column) in columns.iter().enumerate() {
                    let branches = inputs.iter().map(|ids| facts.column(ids[position]));
                    let known = branches.reduce(either);
                    facts.0.extend(known.map(|known| (column.id, known)));
                }
            }
            Operator::Join(join) => {
                for (input, _) in plan.inputs.iter().zip(pads(join.kind)).filter(|it| it.1) {
                    input.for_each_output(&mut |column| {
                        facts.0.entry(column.id).and_modify(|known| known.nullable = true);
                    });
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn scan(&mut self, scan: &Scan, body: Option<&Plan>) -> Result<()> {
        if let Some(body) = body {
            let known = body.columns().iter().map(|column| self.facts.column(column.id)).collect();
            self.shared.insert(scan.source.clone(), known);
            body.walk(&mut |plan| plan.for_each_output(&mut |it| _ = self.inner.insert(it.id)));
        }
        let stats = match scan.source {
            Source::Table(_) => Some(self.statistics.describe(&scan.source)?.1),
            _ => None,
        };
        for &(column, position) in &scan.columns {
            let known = match &stats {
                Some(stats) => (stats.columns.get(position).filter(|_| stats.exact))
                    .map(|it| ColumnFacts { bounds: it.bounds, nullable: it.nulls > 0 }),
                None => self.shared.get(&scan.source).map(|known| known[position]),
            };
            let known = known.or(scan.promised(position).map(|it| it.facts));
            let inner = self.inner.contains(column.id).then(|| self.facts.column(column.id));
            let known = known.map(|known| inner.map_or(known, |inner| either(inner, known)));
            self.facts.0.extend(known.map(|known| (column.id, known)));
        }
        Ok(())
    }
}
