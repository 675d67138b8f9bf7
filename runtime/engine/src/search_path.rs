//! The text form of `search_path`: names with commas between them, in double quotes where needed.

use std::sync::Arc;

pub(crate) fn print(schemas: &[String]) -> String {
    let is_plain = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_')
    };
    let names = schemas.iter().map(|name| match is_plain(name) {
        true => name.clone(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    });
    names.collect::<Vec<_>>().join(", ")
}

pub(crate) fn parse(text: &str) -> Arc<[String]> {
    let mut is_quoted = false;
    let items = text.split(|next| {
        is_quoted ^= next == '"';
        next == ',' && !is_quoted
    });
    let names = items.map(str::trim).map(|item| {
        let quoted = item.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        quoted.map_or_else(|| item.to_ascii_lowercase(), |name| name.replace("\"\"", "\""))
    });
    names.filter(|name| !name.is_empty()).collect()
}
