//! PRIMARY KEY and UNIQUE. There is no index: a query looks for the new keys among all.

use std::sync::Arc;

use shardlift_builtins::arrow::value_at;
use shardlift_builtins::text_form;
use shardlift_plan::{
    Aggregate, AggregateCall, AggregateFunction, AggregatePhase, Column, ColumnIds, Comparison,
    Constraint, Expr, ExprKind, JoinKind, Limit, Operator, Settings, Table, TableId, Value,
};
use shardlift_sql::Query;
use shardlift_storage::Draft;

use crate::database::Engine;
use crate::planner::{Planner, query, scan};
use crate::wait::Deadline;
use crate::{DataType, Error, Result, SqlState};

/// Fails if a row that `draft` adds to table `id` has the key of another row.
pub(crate) fn check(
    engine: &Arc<Engine>,
    draft: &Draft,
    id: TableId,
    settings: &Settings,
    deadline: &Deadline,
) -> Result<()> {
    // The transaction may have dropped the table since.
    let Ok(table) = draft.snapshot().table(id) else { return Ok(()) };
    let earlier = draft.base().table(id).ok().map(|earlier| &**earlier);
    let added = table.since(earlier, engine.catalog.new_table_id())?;
    if added.rows()? == 0 || table.rows()? == 1 {
        return Ok(());
    }
    let only_among = (added.rows()? < table.rows()?).then(|| added.table().clone());
    let snapshot = draft.snapshot().with(added);
    for key in table.definition().keys() {
        let query = repeated(table.table(), &key.columns, only_among.as_deref());
        let (snapshot, settings) = (snapshot.clone(), settings.clone());
        let activity = deadline.activity().cloned();
        let start = move |engine: &Engine| {
            Planner::new(engine, &settings, snapshot).on_behalf_of(activity).read(query)
        };
        let mut run = engine.on_worker(deadline, start)?;
        while let Some(batch) = deadline.wait(run.fetch())? {
            if batch.num_rows() > 0 {
                let columns = batch.columns().iter().zip(&key.columns);
                let values = columns.map(|(array, &at)| {
                    let ty = table.table().columns[at].ty;
                    text_form::to_string(&value_at(array, 0, ty), ty)
                });
                return Err(violation(table.table(), key, values.collect()));
            }
        }
        deadline.wait(run.finish())?;
    }
    Ok(())
}

/// One key without NULLs that two rows of `table` have, and a row of `only_among` if that is given.
fn repeated(table: &Table, key: &[usize], only_among: Option<&Table>) -> Query {
    let mut ids = ColumnIds::default();
    let all = scan(table, key.iter().copied(), &mut ids);
    let keys = all.columns();
    let candidates = if let Some(added) = only_among {
        let added = scan(added, key.iter().copied(), &mut ids);
        let equal = |(own, new): (&Column, Column)| {
            Expr::compare(Comparison::Equal, (*own).into(), new.into())
        };
        let condition = keys.iter().zip(added.columns()).map(equal).collect();
        all.join(JoinKind::Semi, added, condition)
    } else {
        let is_null = |key: &Column| Expr::predicate(ExprKind::IsNull, vec![(*key).into()]);
        let terms = keys.iter().map(|key| Expr::predicate(ExprKind::Not, vec![is_null(key)]));
        all.then(Operator::Filter(terms.collect()))
    };
    let count = ids.add("count", DataType::BigInt);
    let function = AggregateFunction::Count;
    let call = AggregateCall { function, args: Vec::new(), distinct: false, filter: None };
    let groups = Aggregate {
        keys: keys.iter().map(|&key| (key, key.into())).collect(),
        calls: vec![(count, call)],
        phase: AggregatePhase::Complete,
        leading_keys: None,
    };
    let one = Expr::literal(Value::Int(1), DataType::BigInt);
    let plan = candidates
        .then(Operator::Aggregate(groups))
        .then(Operator::Filter(vec![Expr::compare(Comparison::Greater, count.into(), one)]))
        .then(Operator::Limit(Limit { offset: 0, count: Some(1) }));
    query(plan, ids)
}

fn violation(table: &Table, key: &Constraint, values: Vec<String>) -> Error {
    let names: Vec<_> = key.columns.iter().map(|&at| &*table.columns[at].name).collect();
    let message = format!("duplicate key value violates unique constraint \"{}\"", key.name);
    let detail = format!("Key ({})=({}) already exists.", names.join(", "), values.join(", "));
    Error::new(SqlState::UNIQUE_VIOLATION, message).with_detail(detail)
}
