//! Statements that run or have lately ended, and `cancel_query`. Only an administrator reaches
//! those of other users.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray};
use shardlift_plan::{User, Value};
use shardlift_sql::VirtualTable;

use super::{Field, int, or_null, table, text};
use crate::DataType::{BigInt, Boolean, Double, Text, TimestampTz};
use crate::activity::{Activity, Status};
use crate::registry::Registry;
use crate::scope::Scope;
use crate::{Column, Error, Result, Rows, SqlState, users};

/// Their answers are held in memory.
const MOST_CANCELLED: usize = 1_000_000;

type Item = (Arc<Activity>, Status);

const FIRST: &[Field<Item>] = &[
    ("id", BigInt, |(it, _)| int(it.id)),
    ("session", BigInt, |(it, _)| int(it.session.id)),
    ("user_name", Text, |(it, _)| text(&*it.session.user)),
    ("resource_group", Text, |(it, _)| text(it.group.name().clone())),
    ("state", Text, |(_, it)| text(it.state)),
    ("started", TimestampTz, |(it, _)| {
        int(it.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros())
    }),
    ("seconds", Double, |(_, it)| Value::Float(it.elapsed.as_micros() as f64 / 1e6)),
    ("estimated_memory", BigInt, |(_, it)| or_null(it.estimated_memory, int)),
    ("result_rows", BigInt, |(_, it)| int(it.rows)),
];

const RUNNING: &[Field<Item>] =
    &[("progress", Double, |(_, it)| or_null(it.progress, Value::Float))];

const ENDED: &[Field<Item>] = &[
    ("error_code", Text, |(_, it)| or_null(it.error.as_ref(), |it| text(it.code().as_str()))),
    ("error", Text, |(_, it)| {
        or_null(it.error.as_ref().map(|it| it.message()).filter(|it| !it.is_empty()), text)
    }),
];

const LAST: &[Field<Item>] = &[("query", Text, |(it, _)| text(&*it.text))];

pub(super) fn running(scope: &Scope) -> VirtualTable {
    view(scope, scope.engine.registry.running(), RUNNING)
}

pub(super) fn recent(scope: &Scope) -> VirtualTable {
    view(scope, scope.engine.registry.recent(), ENDED)
}

fn view(scope: &Scope, all: Vec<Arc<Activity>>, own: &[Field<Item>]) -> VirtualTable {
    let seen = all.into_iter().filter(|it| oversees(&scope.caller.login.user, it));
    table(seen.map(|it| (it.clone(), it.status())), &[FIRST, own, LAST].concat())
}

fn oversees(user: &User, activity: &Activity) -> bool {
    user.is_admin() || user.name == activity.session.user
}

/// Cancels the statements whose ids are `ids`, and tells for each whether it was running. If one
/// is out of the user's reach, none is cancelled.
pub(crate) fn cancel(mut ids: Rows, user: &User, registry: &Registry) -> Result<Rows> {
    let mut found = Vec::new();
    for batch in ids.by_ref() {
        let (batch, find) = (batch?, |id: i64| registry.find(id.try_into().ok()?));
        found.extend(batch.column(0).as_primitive::<Int64Type>().iter().map(|id| id.map(find)));
        if found.len() > MOST_CANCELLED {
            let message = format!("cancel_query takes at most {MOST_CANCELLED} ids at once");
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, message));
        }
    }
    let running = found.iter().flatten().flatten();
    if !running.clone().all(|activity| oversees(user, activity)) {
        return Err(users::denied(user, "cancel the statements of others"));
    }
    running.for_each(|activity| activity.cancel());
    let answers = found.iter().map(|it| it.as_ref().map(Option::is_some));
    let answers: ArrayRef = Arc::new(answers.collect::<BooleanArray>());
    let column = Column { ty: Boolean, ..ids.columns()[0].clone() };
    Ok(Rows::ready(vec![column], vec![answers], ids.metrics()))
}
