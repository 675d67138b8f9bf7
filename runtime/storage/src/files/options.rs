//! The options of the functions that read files, and of COPY.

use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, FileOption, Result};

use super::invalid_option;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// `COPY ... FROM`
    Load,
    /// `COPY ... TO`
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Arrow,
    Csv,
    /// PostgreSQL's, with tabs and backslashes.
    Text,
    /// dbgen's: `|` after each field, and no quotes.
    Tbl,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Snappy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    #[default]
    Mdy,
    Dmy,
    Ymd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    /// It must name the columns that are loaded.
    Match,
}

/// `None` leaves a choice to the format, or to what the file looks like.
#[derive(Default)]
pub struct Options {
    pub format: Option<Format>,
    pub delimiter: Option<u8>,
    /// The inner `None` turns quoting off.
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub header: Option<Header>,
    pub skip: Option<usize>,
    pub null: Option<Vec<String>>,
    pub encoding: Option<String>,
    pub trim: Option<bool>,
    pub null_padding: bool,
    pub skip_blank_rows: Option<bool>,
    pub decimal_comma: Option<bool>,
    pub date_order: Option<DateOrder>,
    pub all_text: bool,
    pub text_columns: Vec<String>,
    pub sample_all: bool,
    pub force_null: Vec<String>,
    pub force_not_null: Vec<String>,
    pub force_quote: Vec<String>,
    pub spreadsheet_safe: bool,
    pub filename: bool,
    pub hive_partitioning: Option<bool>,
    pub statistics: Option<bool>,
    pub compression: Option<Compression>,
    pub partition_by: Vec<String>,
    /// The first option given that only delimited files take, and that only text files take.
    of_delimited: Option<&'static str>,
    of_text: Option<&'static str>,
}

/// The formats that take an option.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Formats {
    All,
    Text,
    Delimited,
}

type Setter = fn(&mut Options, &FileOption) -> Result<()>;

const ANY: &[Purpose] = &[Purpose::Read, Purpose::Load, Purpose::Write];
const IN: &[Purpose] = &[Purpose::Read, Purpose::Load];
const READ: &[Purpose] = &[Purpose::Read];
const LOAD: &[Purpose] = &[Purpose::Load];
const OUT: &[Purpose] = &[Purpose::Write];

const FORMATS: &[(&str, Format)] = &[
    ("parquet", Format::Parquet),
    ("arrow", Format::Arrow),
    ("csv", Format::Csv),
    ("text", Format::Text),
    ("tbl", Format::Tbl),
    ("json", Format::Json),
];
const COMPRESSIONS: &[(&str, Compression)] = &[
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("zstd", Compression::Zstd),
    ("snappy", Compression::Snappy),
];
const ORDERS: &[(&str, DateOrder)] =
    &[("mdy", DateOrder::Mdy), ("dmy", DateOrder::Dmy), ("ymd", DateOrder::Ymd)];

/// Other programs' names for options.
const SYNONYMS: [(&str, &str); 4] = [
    ("sep", "delimiter"),
    ("delim", "delimiter"),
    ("nullstr", "null"),
    ("all_varchar", "all_text"),
];

macro_rules! options {
    ($($name:literal, $purposes:ident, $formats:ident, $field:ident = $read:expr;)*) => {
        const OPTIONS: &[(&str, &[Purpose], Formats, Setter)] = &[$(
            ($name, $purposes, Formats::$formats, |options, given| {
                options.$field = $read(given)?.into();
                Ok(())
            }),
        )*];
    };
}

options! {
    "format", ANY, All, format = |it| choice(it, FORMATS);
    "delimiter", ANY, Delimited, delimiter = character;
    "quote", ANY, Delimited, quote = quote;
    "escape", ANY, Delimited, escape = character;
    "header", ANY, Delimited, header = header;
    "null", ANY, Delimited, null = list;
    "encoding", ANY, Text, encoding = encoding;
    "skip", IN, Delimited, skip = count;
    "trim", IN, Delimited, trim = flag;
    "null_padding", IN, Delimited, null_padding = flag;
    "skip_blank_rows", IN, Delimited, skip_blank_rows = flag;
    "decimal_separator", IN, Delimited, decimal_comma = |it| choice(it, &[(".", false), (",", true)]);
    "date_order", IN, Text, date_order = |it| choice(it, ORDERS);
    "all_text", READ, Text, all_text = flag;
    "text_columns", READ, Text, text_columns = list;
    "sample", READ, Text, sample_all = |it| choice(it, &[("start", false), ("all", true)]);
    "filename", READ, All, filename = flag;
    "hive_partitioning", IN, All, hive_partitioning = flag;
    "statistics", IN, All, statistics = flag;
    "force_null", LOAD, Delimited, force_null = list;
    "force_not_null", LOAD, Delimited, force_not_null = list;
    "force_quote", OUT, Delimited, force_quote = list;
    "spreadsheet_safe", OUT, Delimited, spreadsheet_safe = flag;
    "compression", OUT, All, compression = |it| choice(it, COMPRESSIONS);
    "partition_by", OUT, All, partition_by = list;
}

impl Options {
    pub fn parse(given: &[FileOption], purpose: Purpose) -> Result<Self> {
        let (mut options, mut seen) = (Self::default(), Vec::new());
        let known = || OPTIONS.iter().filter(|option| option.1.contains(&purpose));
        for option in given {
            let synonym = SYNONYMS.iter().find(|(other, _)| *other == option.name);
            let name = synonym.map_or(&*option.name, |(_, own)| own);
            let Some(&(name, _, formats, set)) = known().find(|option| option.0 == name) else {
                let names: Vec<_> = known().map(|option| option.0).collect();
                return Err(invalid_option(format!("option \"{name}\" is not recognized"))
                    .with_hint(format!("The options here are {}.", names.join(", "))));
            };
            if seen.contains(&name) {
                return Err(invalid_option(format!("option \"{name}\" is given more than once")));
            }
            seen.push(name);
            set(&mut options, option)?;
            options.of_text = options.of_text.or((formats != Formats::All).then_some(name));
            let is_delimited = formats == Formats::Delimited;
            options.of_delimited = options.of_delimited.or(is_delimited.then_some(name));
        }
        Ok(options)
    }

    pub fn refuse_those_of_text(&self) -> Result<()> {
        refuse(self.of_text, "Parquet and Arrow")
    }

    pub fn refuse_those_of_delimited(&self) -> Result<()> {
        refuse(self.of_delimited, "JSON")
    }
}

fn refuse(option: Option<&str>, formats: &str) -> Result<()> {
    option.map_or(Ok(()), |name| {
        Err(invalid_option(format!("option \"{name}\" does not apply to {formats} files")))
    })
}

/// Whether an option's list has this column. `*` stands for all.
pub fn is_listed(list: &[String], column: &str) -> bool {
    list.iter().any(|name| name == "*" || name.eq_ignore_ascii_case(column))
}

/// Checks that an option's list has only names of `columns`.
pub fn check_listed<'a>(
    list: &[String],
    columns: impl Iterator<Item = &'a str> + Clone,
) -> Result<()> {
    let exists = |name: &str| columns.clone().any(|column| name.eq_ignore_ascii_case(column));
    list.iter().find(|name| *name != "*" && !exists(name)).map_or(Ok(()), |name| {
        let message = format!("column \"{name}\", which an option names, does not exist");
        Err(Error::new(shardlift_plan::SqlState::UNDEFINED_COLUMN, message))
    })
}

impl Format {
    /// What a file's name says, with or without the suffix of a compression.
    pub fn of_name(path: &str) -> Option<Self> {
        Some(match &*extension(path) {
            "parquet" | "parq" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            "csv" | "tsv" => Self::Csv,
            "tbl" => Self::Tbl,
            "json" | "jsonl" | "ndjson" => Self::Json,
            _ => return None,
        })
    }
}

/// In lower case, and before the suffix of a compression.
pub fn extension(path: &str) -> String {
    let path = path.to_ascii_lowercase();
    let plain = path.trim_end_matches(".gz").trim_end_matches(".zst");
    plain.rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}

fn takes(option: &FileOption, what: &str) -> Error {
    invalid_option(format!("option \"{}\" takes {what}", option.name))
}

fn single(option: &FileOption) -> Result<&str> {
    match &option.values[..] {
        [value] => Ok(value),
        _ => Err(takes(option, "one value")),
    }
}

fn list(option: &FileOption) -> Result<Vec<String>> {
    if option.values.is_empty() { Err(takes(option, "a value")) } else { Ok(option.values.clone()) }
}

fn choice<T: Copy>(option: &FileOption, choices: &[(&str, T)]) -> Result<T> {
    let value = single(option)?;
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("'{name}'")).collect();
        takes(option, &names.join(" or "))
    })
}

fn flag(option: &FileOption) -> Result<bool> {
    if option.values.is_empty() {
        return Ok(true);
    }
    match &*single(option)?.to_ascii_lowercase() {
        "true" | "on" | "1" => Ok(true),
        "false" | "off" | "0" => Ok(false),
        _ => Err(takes(option, "true or false")),
    }
}

fn header(option: &FileOption) -> Result<Header> {
    choice(option, &[("match", Header::Match)])
        .or_else(|_| Ok(if flag(option)? { Header::Present } else { Header::Absent }))
}

fn count(option: &FileOption) -> Result<usize> {
    single(option)?.parse().map_err(|_| takes(option, "a number of lines"))
}

fn character(option: &FileOption) -> Result<u8> {
    match single(option)?.as_bytes() {
        b"\\t" => Ok(b'\t'),
        &[byte] if byte != b'\n' && byte != b'\r' => Ok(byte),
        _ => Err(takes(option, "one ASCII character that does not end a line")),
    }
}

fn quote(option: &FileOption) -> Result<Option<u8>> {
    if single(option)?.is_empty() { Ok(None) } else { character(option).map(Some) }
}

/// `None` for UTF-8, which is checked rather than decoded.
fn encoding(option: &FileOption) -> Result<Option<String>> {
    let label = single(option)?.to_ascii_lowercase().replace("win12", "windows-12");
    let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
    let encoding = encoding.ok_or_else(|| takes(option, "an encoding, such as 'windows-1252'"))?;
    Ok((encoding != encoding_rs::UTF_8).then_some(label))
}
