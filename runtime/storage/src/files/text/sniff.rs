//! Finds the delimiter and the header of a file from its first rows.

use rustc_hash::FxHashMap;

use super::CellKind;
use super::delimited::Dialect;
use super::profile::Profile;
use super::records::Records;

/// Where several fit as well, the first wins: a comma is the most likely to be a part of values.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
pub const ROWS: usize = 100;
const MAX_TITLE_ROWS: usize = 30;

/// A row that is not blank.
pub struct Row {
    pub fields: Vec<String>,
    pub start: usize,
    pub end: usize,
    follows_blank: bool,
}

impl Row {
    /// The number of fields up to the last that is not empty.
    pub fn used(&self) -> usize {
        self.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
    }

    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    /// Whether no field is a number, a date or a truth value.
    fn has_only_names(&self) -> bool {
        self.fields.iter().all(|field| !Profile::of(field).is_typed())
    }
}

/// The first rows of `text`, whose last one is left out unless `is_whole`.
pub fn rows(dialect: &Dialect, text: &[u8], is_whole: bool) -> Vec<Row> {
    let (mut records, mut fields) = (Records::new(dialect, text), Vec::new());
    let (mut rows, mut start, mut follows_blank) = (Vec::new(), 0, false);
    while rows.len() < ROWS && records.next(&mut fields) {
        let texts =
            fields.iter().map(|&it| String::from_utf8_lossy(records.bytes(it)).into_owned());
        let row = Row { fields: texts.collect(), start, end: records.read, follows_blank };
        (start, follows_blank) = (row.end, row.used() == 0);
        if !follows_blank && (is_whole || row.end < text.len() || rows.is_empty()) {
            rows.push(row);
        }
    }
    rows
}

/// The most common of some numbers, the greatest among equals, and how often it comes.
pub fn mode(numbers: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = FxHashMap::<usize, usize>::default();
    numbers.for_each(|number| *counts.entry(number).or_default() += 1);
    counts.into_iter().max_by_key(|&(number, count)| (count, number)).unwrap_or((0, 0))
}

/// The delimiter that cuts most rows into the same number of fields.
pub fn delimiter(dialect: &Dialect, text: &[u8], is_whole: bool) -> Option<u8> {
    let score = |delimiter| {
        let dialect = Dialect { delimiter, ..dialect.clone() };
        let rows = rows(&dialect, text, is_whole);
        let (width, agreeing) = mode(rows.iter().map(|row| row.fields.len()));
        // A row that has this delimiter only within quotes has stray quotes when cut by another.
        let is_sound = !matches!(dialect.cut(text), super::chunks::Cut::Stray(_));
        (width > 1).then(|| ((is_sound, 100 * agreeing / rows.len()), delimiter))
    };
    let scores = DELIMITERS.into_iter().rev().filter_map(score);
    scores.max_by_key(|(score, _)| *score).map(|(_, delimiter)| delimiter)
}

/// How many rows stand above the header. They have few fields, or are set off by a blank row.
pub fn title_rows(rows: &[Row]) -> usize {
    let (usual, _) = mode(rows.iter().map(Row::used));
    let is_header = |at: usize| {
        let row = &rows[at];
        let is_title = |above: &Row| match row.follows_blank {
            true => above.used() < row.used() || above.fields.len() != row.fields.len(),
            false => above.used() == 1 || 2 * above.filled() <= row.used(),
        };
        row.used() >= usual.max(2)
            && row.has_only_names()
            && rows[..at].iter().all(is_title)
            && rows.get(at + 1).is_none_or(|next| next.fields.len() >= row.used())
    };
    // A first row that can be the header of the next ones is.
    if rows.first().is_some_and(|first| first.used() >= usual && first.fields.len() > 1)
        && rows.get(1).is_none_or(|next| !next.follows_blank)
    {
        return 0;
    }
    (1..rows.len().min(MAX_TITLE_ROWS)).find(|&at| is_header(at)).unwrap_or(0)
}

/// Whether the first row names the columns. It does unless it has values of the columns' types.
pub fn has_header(rows: &[Row]) -> bool {
    let Some((first, rest)) = rows.split_first() else { return false };
    if first.has_only_names() || are_years(first) {
        return true;
    }
    first.fields.iter().enumerate().any(|(column, name)| {
        let mut profile = Profile::default();
        let below = rest.iter().filter_map(|row| row.fields.get(column));
        below.for_each(|value| profile.add(value, CellKind::Plain, None));
        let was_typed = profile.is_typed();
        profile.add(name, CellKind::Plain, None);
        was_typed && !profile.is_typed()
    })
}

/// Tables of statistics often have a column for each year.
fn are_years(row: &Row) -> bool {
    let numbers = row.fields.iter().filter(|field| Profile::of(field).is_typed());
    let years: Vec<u32> = numbers.map(|field| field.parse().unwrap_or(0)).collect();
    years.len() > 1
        && years.iter().all(|year| (1800..2200).contains(year))
        && years.windows(2).all(|pair| pair[0] + 1 == pair[1])
}
