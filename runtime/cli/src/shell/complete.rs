//! Completes commands, paths, keywords, and the names that the database has at that moment.

use std::path::Path;

use rustyline::Context;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use shardlift::{Lexeme, lexemes};

use super::{Assistant, keywords};
use crate::backend::Backend;
use crate::commands;
use crate::printable::is_control;

/// While a statement names no table, the columns of so many are offered.
const MAX_DESCRIBED: usize = 40;

const BEFORE_TABLES: [&str; 11] = [
    "from",
    "join",
    "into",
    "update",
    "table",
    "view",
    "copy",
    "describe",
    "summarize",
    "truncate",
    "analyze",
];

impl Completer for Assistant<'_> {
    type Candidate = Pair;

    fn complete(
        &self,
        input: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let (start, mut found) = candidates(&mut self.0.borrow_mut().backend, input, cursor)?;
        found.retain(|it| !it.replacement.contains(is_control));
        found.sort_by(|a, b| a.replacement.cmp(&b.replacement));
        found.dedup_by(|a, b| a.replacement == b.replacement);
        Ok((start, found))
    }
}

/// Where the text to replace starts, and what could stand there.
fn candidates(
    backend: &mut Backend,
    input: &str,
    cursor: usize,
) -> rustyline::Result<(usize, Vec<Pair>)> {
    let before = &input[..cursor];
    let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
    if line.starts_with('\\') && !line.contains(' ') {
        let names = commands::ALL.iter().map(|it| it.name).filter(|it| it.starts_with(line));
        return Ok((cursor - line.len(), names.map(|name| pair(name.to_owned())).collect()));
    }
    if let Some(path) = line.strip_prefix("\\i ").map(str::trim_start)
        && !path.starts_with('\'')
    {
        return Ok((cursor - path.len(), paths(path)?));
    }
    let start = match lexemes(before).last() {
        Some((Lexeme::String, range)) => {
            let path = before[range].strip_prefix('\'').filter(|path| !path.contains('\''));
            let Some(path) = path else { return Ok((cursor, Vec::new())) };
            let mut found = paths(path)?;
            found.iter_mut().for_each(|it| it.replacement = it.replacement.replace('\'', "''"));
            return Ok((cursor - path.len(), found));
        }
        Some((Lexeme::Comment, _)) => return Ok((cursor, Vec::new())),
        Some((Lexeme::Word | Lexeme::QuotedName, range)) => range.start,
        _ => cursor,
    };
    let wants_table = line.starts_with("\\d ");
    let found = words(backend, input, &input[..start], &before[start..], wants_table);
    Ok((start, found.into_iter().map(pair).collect()))
}

fn pair(text: String) -> Pair {
    Pair { display: text.clone(), replacement: text }
}

/// Inside single quotes the library escapes nothing.
fn paths(typed: &str) -> rustyline::Result<Vec<Pair>> {
    let quoted = format!("'{typed}");
    let (start, found) = FilenameCompleter::new().complete_path(&quoted, quoted.len())?;
    Ok(if start == 1 { found } else { Vec::new() })
}

/// The pieces of `text` that mean something.
fn tokens(text: &str) -> Vec<&str> {
    let meaningful = lexemes(text).filter(|(lexeme, _)| *lexeme != Lexeme::Comment);
    meaningful.map(|(_, range)| text[range].trim()).filter(|it| !it.is_empty()).collect()
}

/// The keywords and names that start with `typed`, and may follow `before`.
fn words(
    backend: &mut Backend,
    input: &str,
    before: &str,
    typed: &str,
    wants_table: bool,
) -> Vec<String> {
    let (tokens, before) = (tokens(input), tokens(before));
    let is_one_of = |token: &str, words: &[&str]| words.contains(&token.to_lowercase().as_str());
    let prefix = typed.trim_start_matches('"').to_lowercase();
    let matching = |names: Vec<String>| -> Vec<String> {
        let names = names.iter().filter(|name| name.to_lowercase().starts_with(&prefix));
        names.map(|name| spelled(name, typed.starts_with('"'))).collect()
    };
    let tables = backend.look_up("SHOW TABLES");
    let is_analyzing = before.first().is_some_and(|first| is_one_of(first, &["explain"]))
        && before.last().is_some_and(|last| is_one_of(last, &["analyze"]));
    if wants_table || !is_analyzing && before.last().is_some_and(|it| is_one_of(it, &BEFORE_TABLES))
    {
        return matching(tables);
    }

    let is_file = |token: &str| {
        let path = token.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        path.is_some_and(|path| Path::new(path).is_file())
    };
    let is_source = |token: &str| tables.contains(&meant(token)) || is_file(token);
    let mut sources: Vec<String> = match before[..] {
        // The qualifier is a table, or the alias that follows one.
        [.., qualifier, "."] => {
            let bare: Vec<_> = tokens.iter().filter(|it| !is_one_of(it, &["as"])).collect();
            let aliased = bare.windows(2).filter(|two| meant(two[1]) == meant(qualifier));
            let named = aliased.map(|two| *two[0]).chain([qualifier]);
            named.filter(|it| is_source(it)).map(String::from).collect()
        }
        _ => tokens.iter().filter(|it| is_source(it)).map(|it| it.to_string()).collect(),
    };
    if sources.is_empty() && !before.is_empty() {
        sources.extend(tables.iter().map(|table| spelled(table, true)));
    }
    sources.sort();
    sources.dedup();
    let described = sources.iter().take(MAX_DESCRIBED);
    let mut found =
        matching(described.flat_map(|it| backend.look_up(&format!("DESCRIBE {it}"))).collect());
    if before.last() != Some(&".") && !typed.is_empty() {
        found.extend(if before.is_empty() { Vec::new() } else { matching(tables) });
        let is_lower = !typed.contains(char::is_uppercase);
        let keywords = keywords::all().filter(|it| it.starts_with(&typed.to_uppercase()));
        found.extend(keywords.map(|it| if is_lower { it.to_lowercase() } else { it.to_owned() }));
    }
    found
}

/// The name that a token stands for.
fn meant(token: &str) -> String {
    match token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => token.to_lowercase(),
    }
}

/// The token that stands for a name.
fn spelled(name: &str, wants_quotes: bool) -> String {
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
        && !keywords::is_keyword(name);
    match is_plain && !wants_quotes {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}
