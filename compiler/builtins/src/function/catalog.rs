//! What the functions of `pg_catalog` are made of. A kernel cannot reach the catalog, so the binder
//! hands each call the part that it needs, as a literal [`dictionary`].

use shardlift_plan::{DataType, Error, Expr, PostgresType, Result, SqlState, Value};

use super::{Definition, define};
use crate::array;

pub(super) const FUNCTIONS: &[Definition] = &[
    define("look_up", look_up).internal(),
    define("name_of_oid", name_of_oid).internal(),
    define("oid_if_any", oid_if_any).internal(),
    define("oid_of_name", oid_of_name).internal(),
    define("type_name", type_name).internal(),
    define("json_string", json_string).internal(),
    define("pg_size_pretty", size_text),
];

/// No key is then the start of another.
fn prefixed(key: &str) -> String {
    format!("{}:{key}", key.len())
}

/// Texts by their keys, as a sorted array. Of equal keys the first counts.
pub fn dictionary(entries: impl IntoIterator<Item = (String, String)>) -> Expr {
    let mut entries = Vec::from_iter(entries.into_iter().map(|(key, text)| (prefixed(&key), text)));
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|a, b| a.0 == b.0);
    let mut held = String::new();
    entries.into_iter().for_each(|(key, text)| array::push_text(&mut held, &(key + &text)));
    Expr::literal(Value::Text(held.into()), DataType::Text.array())
}

/// Bisects the entries, each of which ends at its only zero byte.
fn look_up(key: &str, mut entries: &str) -> Option<String> {
    let key = prefixed(key);
    loop {
        let first_half = &entries.as_bytes()[..entries.len() / 2];
        let start = memchr::memrchr(0, first_half).map_or(0, |end| end + 1);
        let mut rest = array::elements(&entries[start..]);
        let entry = rest.next()?.text()?;
        if let Some(text) = entry.strip_prefix(&key) {
            return Some(text.to_owned());
        }
        entries = if *entry < *key { rest.rest() } else { &entries[..start] };
    }
}

fn name_of_oid(oid: i64, names: &str) -> String {
    let digits = if oid == 0 { "-".to_owned() } else { oid.to_string() };
    look_up(&digits, names).unwrap_or(digits)
}

/// The key of a name with these parts.
pub fn name_key(parts: &[&str]) -> String {
    parts.join("\0")
}

/// The key of a name as SQL writes it. A type's length or precision is left out.
fn written_key(name: &str) -> String {
    let (mut key, mut is_quoted, mut is_skipped) = (String::new(), false, false);
    let mut letters = name.trim().chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '"' if is_quoted && letters.next_if_eq(&'"').is_some() => key.push('"'),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => key.push(letter),
            '(' | ')' => is_skipped = letter == '(',
            _ if is_skipped => {}
            '.' => key.push('\0'),
            _ => key.push(letter.to_ascii_lowercase()),
        }
    }
    key
}

fn oid_if_any(name: &str, oids: &str) -> Option<i64> {
    look_up(&written_key(name), oids)?.parse().ok()
}

/// An OID's digits stand for it too. `noun` says what the name is of.
fn oid_of_name(name: &str, oids: &str, noun: &str) -> Result<i64> {
    let given = if name == "-" { Some(0) } else { name.parse::<u32>().ok().map(i64::from) };
    given.or_else(|| oid_if_any(name, oids)).ok_or_else(|| {
        let code = match noun {
            "relation" => SqlState::UNDEFINED_TABLE,
            "schema" => SqlState::UNDEFINED_SCHEMA,
            "function" => SqlState::UNDEFINED_FUNCTION,
            _ => SqlState::UNDEFINED_OBJECT,
        };
        Error::new(code, format!("{noun} \"{name:.200}\" does not exist"))
    })
}

/// What `format_type` gives.
pub fn type_name(oid: i64, modifier: i32) -> String {
    let Some((oid, found)) =
        u32::try_from(oid).ok().and_then(|it| Some((it, PostgresType::find(it)?)))
    else {
        return if oid == 0 { "-" } else { "???" }.to_owned();
    };
    match DataType::of_oid(oid, modifier) {
        Some(ty) if modifier >= 0 && ty.modifier() == modifier => ty.to_string(),
        _ => [found.sql_name, if oid == found.array { "[]" } else { "" }].concat(),
    }
}

fn json_string(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '"' | '\\' | '\n' | '\r' | '\t' => letter.escape_default().to_string(),
        '\0'..' ' => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

/// In the first unit in which it is below 10,240.
fn size_text(bytes: i64) -> String {
    let (mut count, mut unit) = (bytes.unsigned_abs(), "bytes");
    for (larger, shift) in ["kB", "MB", "GB", "TB", "PB"].into_iter().zip((9..).step_by(10)) {
        if count >= 10_240 {
            (count, unit) = ((bytes.unsigned_abs() >> shift).div_ceil(2), larger);
        }
    }
    format!("{}{count} {unit}", if bytes < 0 { "-" } else { "" })
}
