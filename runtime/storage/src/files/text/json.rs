//! JSON objects as rows: one on each line, or any sequence or array of them.

use std::borrow::Cow;
use std::fmt;

use rustc_hash::FxHashMap;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shardlift_plan::{Error, Result, SqlState};

use super::chunks::{Chunk, Cut, last_line_end, line_breaks};
use super::{Cell, CellKind, Table, as_misfit, at_line, malformed, shown};
use crate::files::location::Location;

/// More keys than this are data rather than the names of columns.
const MAX_KEYS: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Shape {
    pub keys: Vec<String>,
    /// Whether COPY chose the keys. It matches them in any letter case, and ignores others.
    is_declared: bool,
    /// Whether objects may span lines.
    is_free: bool,
    is_array: bool,
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members as written, in order.
struct Members<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl Shape {
    pub fn new(head: &[u8], declared: Option<Vec<String>>) -> Self {
        let head = head.trim_ascii_start();
        let lines = head.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
        let is_whole =
            |line: &[u8]| line.is_empty() || line.starts_with(b"{") && line.ends_with(b"}");
        let is_array = head.starts_with(b"[");
        let is_free = is_array || !lines.take(2).all(is_whole);
        Self {
            is_declared: declared.is_some(),
            keys: declared.unwrap_or_default(),
            is_free,
            is_array,
        }
    }

    pub fn cut(&self, bytes: &[u8]) -> Cut {
        if !self.is_free {
            return Cut::At(last_line_end(bytes).unwrap_or(0));
        }
        // A chunk ends before an object, so that the last one has the array's end.
        let (mut depth, mut opened, mut in_string, mut is_escaped) = (0_usize, 0, false, false);
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' if in_string => is_escaped = true,
                b'"' => in_string = !in_string,
                b'{' if !in_string => {
                    opened = if depth == 0 { at } else { opened };
                    depth += 1;
                }
                b'}' if !in_string => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        if depth > 0 { Cut::Open { end: opened, opened } } else { Cut::At(opened) }
    }

    /// Whether a file that ends with these bytes lacks the end of its array.
    pub fn is_cut_short(&self, last: &[u8]) -> bool {
        self.is_array && !last.trim_ascii_end().ends_with(b"]")
    }

    /// Whether `head` is enough for [`new`](Self::new).
    pub fn is_shown_by(head: &[u8]) -> bool {
        let head = head.trim_ascii_start();
        head.starts_with(b"[") || line_breaks(head) >= 2
    }

    /// Learns the new keys, and shows `see` each value with the position of its key. Gives the
    /// number of objects.
    pub(super) fn explore(
        &mut self,
        chunk: &Chunk,
        location: &Location,
        mut see: impl FnMut(usize, &str, CellKind),
    ) -> Result<u64> {
        let mut positions: FxHashMap<String, usize> = self.keys.iter().cloned().zip(0..).collect();
        let (mut keys, mut text, mut objects) = (self.keys.clone(), String::new(), 0);
        self.for_each_object(chunk, 0, usize::MAX, location, |start, members| {
            for (Text(key), value) in members {
                let position = positions.get(&**key).copied().unwrap_or(keys.len());
                if position == MAX_KEYS {
                    let message = format!(
                        "the objects of \"{}\" have more than {MAX_KEYS} keys",
                        location.name
                    );
                    return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message));
                } else if position == keys.len() {
                    positions.insert(key.to_string(), position);
                    keys.push(key.to_string());
                }
                text.clear();
                let place = || at_line(location, chunk.line_at(start));
                let cell = cell(value.get(), &mut text)
                    .map_err(|error| invalid(&error, value.get(), place()))?;
                see(position, &text, cell.kind);
            }
            objects += 1;
            Ok(())
        })?;
        self.keys = keys;
        Ok(objects)
    }

    /// Reads the objects from the offset `from` on.
    pub(super) fn table(
        &self,
        chunk: &Chunk,
        from: usize,
        wanted: &[usize],
        location: &Location,
    ) -> Result<Table> {
        let (mut table, most_rows) = (Table::new(wanted.len()), Table::most_rows(wanted.len()));
        let positions: FxHashMap<&str, usize> =
            self.keys.iter().map(|key| &**key).zip(0..).collect();
        let position = |index: usize, key: &str| match self.keys.get(index) {
            Some(expected) if expected == key => Some(index),
            _ if self.is_declared && !positions.contains_key(key) => {
                self.keys.iter().position(|own| own.eq_ignore_ascii_case(key))
            }
            _ => positions.get(key).copied(),
        };
        // For each key, its value and the start of the last object that had one.
        let mut values = vec![(usize::MAX, ""); self.keys.len()];
        table.rest = self.for_each_object(chunk, from, most_rows, location, |start, members| {
            let place = || at_line(location, chunk.line_at(start));
            for (index, (Text(key), value)) in members.iter().enumerate() {
                match position(index, key) {
                    Some(at) if values[at].0 != start => values[at] = (start, value.get()),
                    Some(_) => {
                        return Err(malformed(format!(
                            "key {} comes twice at {}",
                            shown(key),
                            place()
                        )));
                    }
                    None if self.is_declared => {}
                    None => {
                        let message = format!("key {} at {} is not a column", shown(key), place());
                        return Err(as_misfit(malformed(message)));
                    }
                }
            }
            table.starts.push(start as u32);
            for (&at, cells) in wanted.iter().zip(&mut table.columns) {
                let value = if values[at].0 == start { values[at].1 } else { "null" };
                cells.push(
                    cell(value, &mut table.text)
                        .map_err(|error| invalid(&error, value, place()))?,
                );
            }
            Ok(())
        })?;
        Ok(table)
    }

    /// Visits at `most` so many from the offset `from` on, and gives the offset of the next.
    fn for_each_object<'a>(
        &self,
        chunk: &'a Chunk,
        from: usize,
        mut most: usize,
        location: &Location,
        mut visit: impl FnMut(usize, &[(Text<'a>, &'a RawValue)]) -> Result<()>,
    ) -> Result<Option<usize>> {
        let text = chunk.text(location)?;
        let mut rest = text[from..].trim_ascii_start();
        if self.is_array && chunk.is_first && from == 0 {
            rest = rest.strip_prefix('[').unwrap_or(rest).trim_ascii_start();
        }
        while !(rest.is_empty() || self.is_array && rest.trim_ascii_end() == "]") {
            let start = text.len() - rest.len();
            if most == 0 {
                return Ok(Some(start));
            }
            most -= 1;
            let place = || at_line(location, chunk.line_at(start));
            let mut objects = serde_json::Deserializer::from_str(rest).into_iter::<Members>();
            let Some(object) = objects.next() else { break };
            visit(start, &object.map_err(|error| invalid(&error, rest, place()))?.0)?;
            rest = rest[objects.byte_offset()..].trim_ascii_start();
            rest = rest.strip_prefix(',').unwrap_or(rest).trim_ascii_start();
        }
        Ok(None)
    }
}

/// An object or an array is its text.
fn cell(value: &str, text: &mut String) -> serde_json::Result<Cell> {
    let start = text.len() as u32;
    let kind = match value.as_bytes()[0] {
        b'n' => return Ok(Cell::default()),
        b'"' => CellKind::String,
        _ => CellKind::Plain,
    };
    match kind {
        CellKind::String if value.contains('\\') => {
            text.push_str(&serde_json::from_str::<Text>(value)?.0)
        }
        CellKind::String => text.push_str(&value[1..value.len() - 1]),
        _ => text.push_str(value),
    }
    Ok(Cell { start, end: text.len() as u32, kind })
}

/// `text` is what the library was given.
fn invalid(error: &serde_json::Error, text: &str, place: String) -> Error {
    // The library counts lines from the object's start.
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or("");
    let found = shown(&line[line.floor_char_boundary(error.column().saturating_sub(1))..]);
    malformed(format!("invalid JSON in the object at {place}: {cause:.200}, at {found}"))
}
