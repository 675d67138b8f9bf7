//! The coordinator's look at a text file: its layout, and a sample of its values.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use shardlift_plan::{ColumnDef, Result};

use super::chunks::{self, CHUNK_BYTES, Chunk, Chunks, MAX_RECORD_BYTES, line_breaks};
use super::delimited::{Dialect, Shape};
use super::sniff::{self, Row};
use super::{Profile, Syntax, TextFile, at_line, json, malformed, shown};
use crate::files::columns::Found;
use crate::files::list::partition;
use crate::files::location::Location;
use crate::files::options::{Compression, Format, Header, Options, check_listed, is_listed};
use crate::files::{Description, Kind, Sampling};

const SAMPLE_BYTES: usize = 1 << 20;
const LEAST_SAMPLE_BYTES: usize = 16 << 10;
/// About how much longer text is than its compressed form.
const COMPRESSION_RATIO: u64 = 4;

/// How much to sample of each of so many files.
pub fn sample_bytes(sampling: Sampling, files: usize) -> usize {
    match sampling {
        Sampling::Start => (SAMPLE_BYTES / files).max(LEAST_SAMPLE_BYTES),
        Sampling::Whole => usize::MAX,
    }
}

pub struct Survey<'a> {
    pub options: &'a Options,
    pub declared: Option<&'a [ColumnDef]>,
    pub sample_bytes: usize,
}

/// A file's first lines.
struct Head {
    bytes: Vec<u8>,
    is_whole: bool,
    is_compressed: bool,
}

impl Head {
    /// Its whole lines. Fails if the file is evidently not text.
    fn lines(&self, location: &Location, guesses: bool) -> Result<Chunk> {
        let end = match chunks::last_line_end(&self.bytes) {
            _ if self.is_whole => self.bytes.len(),
            end => end.ok_or_else(|| chunks::too_long(&at_line(location, 1)))?,
        };
        let bytes = self.bytes[..end].to_vec();
        if guesses && bytes.iter().take(4).any(|&byte| byte == 0)
            || bytes.starts_with(b"PK\x03\x04")
        {
            let message = format!("file \"{}\" is not text in UTF-8", location.name);
            return Err(malformed(message).with_hint(
                "Save a workbook as CSV, and unpack an archive. \
                 For UTF-16, use the option encoding => 'utf-16le'.",
            ));
        }
        Ok(Chunk { is_first: true, is_last: self.is_whole, bytes, lines_before: 0 })
    }
}

impl Survey<'_> {
    pub(in crate::files) fn describe(
        &self,
        location: &Location,
        format: Format,
        notices: &mut Vec<String>,
    ) -> Result<Description> {
        let head = self.head(location, format)?;
        let declared = self.declared.map(|columns| self.stored(columns, location));
        let declared_names =
            declared.as_ref().map(|it| it.iter().map(|it| it.name.clone()).collect());
        let (syntax, names, start) = if format == Format::Json {
            self.options.refuse_those_of_delimited()?;
            (Syntax::Json(json::Shape::new(&head.bytes, declared_names)), Vec::new(), 0)
        } else {
            let (shape, names, start) =
                self.lay_out(location, format, &head, declared_names, notices)?;
            (Syntax::Delimited(shape), names, start)
        };
        let skipped = (start as u64, line_breaks(&head.bytes[..start]));
        let (encoding, is_compressed) = (self.options.encoding.clone(), head.is_compressed);
        let file = TextFile { encoding, is_compressed, skipped, syntax };
        let Some(declared) = declared else { return self.sample(location, file, names, notices) };
        let rows =
            estimate(location, &file, line_breaks(&head.bytes), head.bytes.len(), head.is_whole);
        let fields = declared.iter().map(|it| (it.name.clone(), Found::Type(Ok(it.ty)))).collect();
        Ok(Description {
            kind: Kind::Text(Arc::new(file)),
            fields,
            rows,
            is_partial: false,
            footer: None,
        })
    }

    /// Those of the loaded columns that are in the file, not in its path.
    fn stored<'c>(&self, columns: &'c [ColumnDef], location: &Location) -> Vec<&'c ColumnDef> {
        let mut keys: Vec<_> = partition(&location.name).into_iter().map(|(key, _)| key).collect();
        keys.retain(|_| self.options.hive_partitioning != Some(false));
        columns.iter().filter(|column| !is_listed(&keys, &column.name)).collect()
    }

    fn head(&self, location: &Location, format: Format) -> Result<Head> {
        let (stored, compression) = location.stream()?;
        let (mut input, mut bytes) =
            (chunks::decoded(stored, self.options.encoding.as_deref()), Vec::new());
        let lines = sniff::ROWS.saturating_add(self.options.skip.unwrap_or(0)) as u64;
        let is_enough = |bytes: &[u8]| match format {
            Format::Json => json::Shape::is_shown_by(bytes),
            _ => line_breaks(bytes) > lines,
        };
        let mut has_more = true;
        while has_more && !is_enough(&bytes) && bytes.len() <= MAX_RECORD_BYTES {
            let wanted = bytes.len().max(LEAST_SAMPLE_BYTES);
            has_more =
                chunks::fill(&mut input, &mut bytes, wanted).map_err(|it| location.failed(&it))?;
        }
        if !has_more && bytes.last().is_some_and(|last| !b"\r\n".contains(last)) {
            bytes.push(b'\n');
        }
        Ok(Head { bytes, is_whole: !has_more, is_compressed: compression != Compression::None })
    }

    /// Gives the names of the columns, and where the first row starts.
    fn lay_out(
        &self,
        location: &Location,
        format: Format,
        head: &Head,
        declared: Option<Vec<String>>,
        notices: &mut Vec<String>,
    ) -> Result<(Shape, Vec<String>, usize)> {
        let (options, file) = (self.options, &location.name);
        let guesses = declared.is_none() && format == Format::Csv;
        let chunk = head.lines(location, guesses)?;
        let skipped = skip_lines(chunk.text(location)?, options.skip.unwrap_or(0));
        let text = &chunk.bytes[skipped..];

        let mut dialect = Dialect::new(options, format, file)?;
        dialect.trim = options.trim.unwrap_or(guesses);
        if declared.is_none() && options.null.is_some() && !dialect.backslashes {
            dialect.nulls.push(String::new());
        }
        if guesses && options.delimiter.is_none() {
            dialect.delimiter =
                sniff::delimiter(&dialect, text, head.is_whole).unwrap_or(dialect.delimiter);
        }
        let rows = sniff::rows(&dialect, text, head.is_whole);
        let may_have_title =
            guesses && options.skip.is_none() && options.header != Some(Header::Absent);
        let (title, rows) =
            rows.split_at(if may_have_title { sniff::title_rows(&rows) } else { 0 });
        if let Some(first) = title.first() {
            let (lines, title) = (line_breaks(&text[..rows[0].start]), shown(&first.fields[0]));
            notices.push(format!(
                "the header of \"{file}\" was found at line {}, below {title}; the option skip says otherwise",
                lines + 1
            ));
        }
        let has_header = self.has_header(format, declared.as_deref(), rows);
        if guesses && options.header.is_none() && !has_header && !rows.is_empty() {
            notices.push(format!(
                "the first row of \"{file}\" was taken for data; the option header => true makes it the header"
            ));
        }
        let header = rows.first().filter(|_| has_header);
        let body = &rows[usize::from(header.is_some())..];
        let names = match declared {
            Some(names) => self.check_header(header, &names, file).map(|()| names)?,
            None => names(header, body),
        };
        let start = skipped + header.map_or(0, |header| header.end);
        Ok((self.shape(dialect, &names, body, guesses)?, names, start))
    }

    fn has_header(&self, format: Format, declared: Option<&[String]>, rows: &[Row]) -> bool {
        match (self.options.header, declared) {
            (Some(header), _) => header != Header::Absent,
            _ if format != Format::Csv => false,
            (None, None) => sniff::has_header(rows),
            // Without FORMAT, COPY writes a header. So it knows one when it sees it.
            (None, Some(names)) => rows.first().is_some_and(|first| {
                let mut pairs = names.iter().zip(&first.fields);
                self.options.format.is_none()
                    && first.used() == names.len()
                    && pairs.all(|(own, found)| own.eq_ignore_ascii_case(found))
            }),
        }
    }

    fn shape(
        &self,
        dialect: Dialect,
        names: &[String],
        body: &[Row],
        guesses: bool,
    ) -> Result<Shape> {
        let positions = |list: &[String]| {
            check_listed(list, names.iter().map(|name| &**name))
                .map(|()| (0..names.len()).filter(|&at| is_listed(list, &names[at])).collect())
        };
        Ok(Shape {
            dialect,
            width: names.len(),
            padded_width: sniff::mode(body.iter().map(|row| row.fields.len())).0.max(1),
            null_padding: self.options.null_padding,
            skip_blank_rows: self.options.skip_blank_rows.unwrap_or(guesses),
            force_null: positions(&self.options.force_null)?,
            force_not_null: positions(&self.options.force_not_null)?,
        })
    }

    fn check_header(&self, header: Option<&Row>, names: &[String], file: &str) -> Result<()> {
        let found = header.map_or(&[][..], |row| &row.fields[..row.used()]);
        if self.options.header == Some(Header::Match) && found != names {
            let detail =
                format!("It has {}, where {} are expected.", found.join(", "), names.join(", "));
            return Err(
                malformed(format!("the header of \"{file}\" does not match")).with_detail(detail)
            );
        }
        Ok(())
    }

    fn sample(
        &self,
        location: &Location,
        mut file: TextFile,
        mut names: Vec<String>,
        notices: &mut Vec<String>,
    ) -> Result<Description> {
        let limit = if self.options.sample_all { usize::MAX } else { self.sample_bytes };
        let mut chunks = Chunks::open(location, Arc::new(file.clone()))?;
        let (mut profiles, mut bytes, mut rows, mut blank_rows) = (Vec::new(), 0, 0, 0);
        let mut see = |column: usize, text: &str, kind| {
            profiles.resize_with(profiles.len().max(column + 1), Profile::default);
            profiles[column].add(text, kind, self.options.date_order);
        };
        while bytes < limit
            && let Some(chunk) = chunks.next(limit.min(CHUNK_BYTES))?
        {
            let (read, blank) = match &mut file.syntax {
                Syntax::Delimited(shape) if shape.width == 0 => break,
                Syntax::Delimited(shape) => shape.explore(&chunk, location, &mut see)?,
                Syntax::Json(shape) => (shape.explore(&chunk, location, &mut see)?, 0),
            };
            bytes += chunk.bytes.len();
            rows += read;
            blank_rows += blank;
        }
        if blank_rows > 0 {
            notices.push(format!(
                "rows of \"{}\" with only empty fields are skipped; the option skip_blank_rows => false keeps them",
                location.name
            ));
        }
        if let Syntax::Json(shape) = &file.syntax {
            names.clone_from(&shape.keys);
        }
        profiles.resize_with(names.len(), Profile::default);
        let is_partial = !chunks.has_ended();
        let found = profiles.into_iter().map(|it| Found::Text(Box::new(it.of_part(is_partial))));
        let (fields, rows) = (
            names.into_iter().zip(found).collect(),
            estimate(location, &file, rows, bytes, !is_partial),
        );
        Ok(Description { kind: Kind::Text(Arc::new(file)), fields, rows, is_partial, footer: None })
    }
}

/// The rows of a file whose first `bytes` have `rows`.
fn estimate(location: &Location, file: &TextFile, rows: u64, bytes: usize, is_whole: bool) -> u64 {
    let ratio = if file.is_compressed { COMPRESSION_RATIO } else { 1 };
    let all = location.size().saturating_mul(ratio) as f64 / bytes.max(1) as f64 * rows as f64;
    if is_whole { rows } else { rows.max(all as u64) }
}

/// Where the text goes on after so many lines.
fn skip_lines(text: &str, lines: usize) -> usize {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    text.split_inclusive(end).take(lines).map(str::len).sum()
}

/// A name for each column, all different. Delimiters at the end of every row make no column.
fn names(header: Option<&Row>, body: &[Row]) -> Vec<String> {
    let Some(first) = header.or(body.first()) else { return Vec::new() };
    let width = body.iter().map(Row::used).fold(first.used(), usize::max).min(first.fields.len());
    let mut taken = FxHashSet::default();
    let name = |position: usize| {
        let given = header.map(|row| row.fields[position].clone()).filter(|name| !name.is_empty());
        let mut name = given.unwrap_or_else(|| format!("column{}", position + 1));
        while !taken.insert(name.to_lowercase()) {
            name = format!("{name}_{}", position + 1);
        }
        name
    };
    (0..width).map(name).collect()
}
