//! LIKE as a function. Its pattern always escapes with a backslash and is valid, so that it cannot
//! fail: `like_escape` makes such a pattern from the one that the user wrote.

use std::borrow::Cow;
use std::sync::Arc;

use shardlift_plan::{Error, Expr, ExprKind, Result, SqlState};

use super::signature::Prepared;
use super::{Definition, Specialized, define, definition};
use crate::like::{Like, dangling_escape};

pub(super) const FUNCTIONS: &[Definition] =
    &[define("like", like).internal().specialized_by(prepare), define("like_escape", like_escape)];

const ESCAPE: char = '\\';

/// The operand and pattern of a LIKE with a constant pattern.
pub fn as_like(expr: &Expr) -> Option<(&Expr, Like)> {
    match (&expr.kind, expr.args.as_slice()) {
        (ExprKind::Call(function), [text, pattern]) if definition(*function).name == "like" => {
            Some((text, Like::new(pattern.as_literal()?.as_text()?, Some(ESCAPE)).ok()?))
        }
        _ => None,
    }
}

fn like(text: &str, pattern: &str) -> bool {
    if !pattern.bytes().any(|byte| byte == b'_' || char::from(byte) == ESCAPE) {
        return Like::matches_once(pattern, text);
    }
    Like::new(pattern, Some(ESCAPE)).is_ok_and(|like| like.matches(text))
}

fn prepare(call: &Expr) -> Option<Specialized> {
    fn prepared_like(text: &str, _pattern: &str, like: Prepared<Like>) -> bool {
        like.0.matches(text)
    }
    let entry = define("like", prepared_like).entry;
    Some(Specialized { entry, prepared: Arc::new(as_like(call)?.1) })
}

fn like_escape<'a>(pattern: &'a str, escape: &str) -> Result<Cow<'a, str>> {
    if escape.as_bytes() == [ESCAPE as u8] && !pattern.ends_with(ESCAPE) {
        return Ok(pattern.into());
    } else if escape.chars().nth(1).is_some() {
        let message = "the escape string must be empty or one character";
        return Err(Error::new(SqlState::INVALID_ESCAPE, message));
    }
    let (mut chars, mut rewritten) = (pattern.chars(), String::with_capacity(pattern.len()));
    while let Some(next) = chars.next() {
        match next {
            _ if escape.starts_with(next) => {
                rewritten.extend([ESCAPE, chars.next().ok_or_else(dangling_escape)?]);
            }
            ESCAPE => rewritten.extend([ESCAPE, ESCAPE]),
            _ => rewritten.push(next),
        }
    }
    Ok(rewritten.into())
}
