//! Evaluates a statement's constant expressions, all in one kernel.

use shardlift_builtins::arrow::value_at;
use shardlift_builtins::workers::{Caller, complete};
use shardlift_plan::{Column, ColumnId, Error, Expr, Operator, Plan, Result, SqlState, Value};

use crate::{Driver, Environment, FragmentRun, Progress, values_batch};

/// The value of each expression, or `None` for one that fails.
pub fn evaluate(constants: &[Expr], environment: &Environment) -> Result<Vec<Option<Value>>> {
    match evaluate_all(constants, environment) {
        Ok(values) => Ok(values.into_iter().map(Some).collect()),
        Err(error) if error.code() == SqlState::INTERNAL => Err(error),
        Err(_) if constants.len() == 1 => Ok(vec![None]),
        Err(_) => {
            let (first, second) = constants.split_at(constants.len() / 2);
            Ok([evaluate(first, environment)?, evaluate(second, environment)?].concat())
        }
    }
}

/// Fails if any of them does.
pub fn evaluate_all(constants: &[Expr], environment: &Environment) -> Result<Vec<Value>> {
    let outputs = constants
        .iter()
        .zip(0..)
        .map(|(expr, id)| (Column { id: ColumnId(id), ty: expr.ty }, expr.clone()));
    let one_row =
        Plan::new(Operator::Values { columns: Vec::new(), rows: [Vec::new()].into() }, Vec::new());
    let plan = one_row.then(Operator::Project(outputs.collect()));
    let fragment = FragmentRun::new(&plan, environment.clone(), |_| {
        Err(Error::internal("a constant reads a table"))
    })?;
    let run = complete(fragment.prepare(0, &Caller))?;
    let mut driver = Driver::new(&run)?;
    driver.feed(values_batch(&[], &[Vec::new()])?)?;
    let batch = loop {
        match driver.run()? {
            Progress::Output(batch) => break Some(batch),
            Progress::Drained => break driver.flush()?,
            Progress::Paused | Progress::Crowded => {}
        }
    };
    let batch = batch.ok_or_else(|| Error::internal("constants gave no row"))?;
    Ok(batch
        .columns()
        .iter()
        .zip(constants)
        .map(|(array, expr)| value_at(array, 0, expr.ty))
        .collect())
}
