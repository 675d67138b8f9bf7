//! Errors that many parts of the binder raise.

use std::fmt::Display;

use shardlift_plan::{Error, MAX_DEPTH, Result, SqlState};

pub fn error(code: SqlState, at: usize, message: impl Into<String>) -> Error {
    Error::new(code, message).at(at)
}

pub fn unsupported(at: usize, what: impl Display) -> Error {
    Error::unsupported(what).at(at)
}

/// Refuses the first of the clauses that is present.
pub fn refuse<const N: usize>(at: usize, clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.into_iter().find(|(present, _)| *present) {
        Some((_, what)) => Err(unsupported(at, what)),
        None => Ok(()),
    }
}

pub fn too_deep() -> Error {
    Error::new(SqlState::TOO_COMPLEX, "statement is nested too deeply")
        .with_detail(format!("Expressions, joins and subqueries may nest {MAX_DEPTH} levels deep."))
}

/// "`kind` `name` does not exist", with the closest of the `known` names as a hint.
pub fn unknown_name<'a>(
    code: SqlState,
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Error {
    const LONGEST_COMPARED: usize = 100;
    let error = Error::new(code, format!("{kind} \"{name}\" does not exist"));
    let (wanted, tolerance) = (name.to_lowercase(), name.len().div_ceil(3).min(3));
    let closest = known
        .into_iter()
        .filter(|it| it.len() <= LONGEST_COMPARED && it.len().abs_diff(name.len()) <= tolerance)
        .map(|it| (strsim::osa_distance(&it.to_lowercase(), &wanted), it))
        .filter(|&(distance, _)| distance <= tolerance && distance < name.len())
        .min();
    match closest {
        Some((_, closest)) => error.with_hint(format!("Did you mean \"{closest}\"?")),
        None => error,
    }
}
