//! Matches the columns of several files by name, and gives each one type.

use std::mem::discriminant;

use rustc_hash::{FxHashMap, FxHashSet};
use shardlift_builtins::text_form;
use shardlift_plan::{ColumnDef, DataType, Error, Result, SqlState, Value};

use super::list::partition;
use super::location::Location;
use super::options::{Options, check_listed, is_listed};
use super::text::{Evidence, Profile, Spelling};
use super::types::common_type;
use super::{Column, Description, Input, Kind, Layout, Origin, invalid_option};

const MAX_COLUMNS: usize = 10_000;

/// What files show of a column.
#[derive(Clone)]
pub enum Found {
    /// It has no type, only NULLs.
    Nothing,
    Type(Result<DataType>),
    Text(Box<Profile>),
}

pub struct Merger<'a> {
    options: &'a Options,
    declared: Option<&'a [ColumnDef]>,
    inputs: Vec<Input>,
    columns: Vec<(String, Found)>,
    /// The columns of each name, in lower case.
    named: FxHashMap<String, Vec<usize>>,
}

impl<'a> Merger<'a> {
    pub fn new(options: &'a Options, declared: Option<&'a [ColumnDef]>) -> Self {
        let (inputs, columns, named) = Default::default();
        Self { options, declared, inputs, columns, named }
    }

    pub fn add(
        &mut self,
        location: Location,
        Description { kind, fields, .. }: Description,
    ) -> Result<()> {
        if let Some(first) = self.inputs.first()
            && discriminant(&first.kind) != discriminant(&kind)
        {
            let (first, other) = (&first.location.name, &location.name);
            let message = format!("files \"{first}\" and \"{other}\" have different formats");
            return Err(invalid_option(message).with_hint("Use a pattern such as '*.parquet'."));
        }
        let mut origins = Vec::new();
        for (field, (name, found)) in fields.into_iter().enumerate() {
            let is_free = |at: &usize| !matches!(origins.get(*at), Some(Origin::Field(_)));
            let same = self.named.get(&name.to_lowercase()).into_iter().flatten().copied();
            let position = same.filter(is_free).min_by_key(|&at| self.columns[at].0 != name);
            let position = position.map_or_else(|| self.push(name), Ok)?;
            let (name, known) = &mut self.columns[position];
            known.merge(found, name, &location.name);
            origins.resize(origins.len().max(position + 1), Origin::Constant(Value::Null));
            origins[position] = Origin::Field(field);
        }
        self.inputs.push(Input { location, kind, origins });
        Ok(())
    }

    fn push(&mut self, name: String) -> Result<usize> {
        if self.columns.len() == MAX_COLUMNS {
            let message = format!("the files have more than {MAX_COLUMNS} columns");
            return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message));
        }
        self.named.entry(name.to_lowercase()).or_default().push(self.columns.len());
        self.columns.push((name, Found::Nothing));
        Ok(self.columns.len() - 1)
    }

    pub fn finish(mut self, notices: &mut Vec<String>) -> Result<Layout> {
        let Self { options, .. } = self;
        check_listed(&options.text_columns, self.columns.iter().map(|(name, _)| &**name))?;
        let profiles = self.columns.iter().filter_map(|(_, found)| match found {
            Found::Text(profile) => Some(&**profile),
            _ => None,
        });
        let delimiter = self.inputs.iter().find_map(|input| match &input.kind {
            Kind::Text(file) => file.delimiter(),
            _ => None,
        });
        let mut evidence = Evidence::of(profiles, options, delimiter);
        let columns = std::mem::take(&mut self.columns).into_iter().map(|(name, found)| {
            let (ty, spelling) = match found {
                Found::Text(_) if options.all_text || is_listed(&options.text_columns, &name) => {
                    (Ok(DataType::Text), Spelling::default())
                }
                Found::Text(profile) => evidence.decide(&name, &profile),
                Found::Type(ty) => (ty, Spelling::declared(options)),
                Found::Nothing => (Ok(DataType::Text), Spelling::default()),
            };
            Column { name, ty, spelling }
        });
        let uses_statistics = options.statistics != Some(false);
        let mut layout =
            Layout { columns: columns.collect(), inputs: self.inputs, uses_statistics };
        notices.extend(evidence.notices());
        for input in &mut layout.inputs {
            input.origins.resize(layout.columns.len(), Origin::Constant(Value::Null));
        }
        if options.hive_partitioning != Some(false) {
            layout.add_partitions(self.declared)?;
        }
        if options.filename {
            let names =
                layout.inputs.iter().map(|it| Value::Text(it.location.name.as_str().into()));
            layout.add_constants("filename".to_owned(), DataType::Text, names.collect());
        }
        match self.declared {
            Some(declared) => layout.arranged_as(declared),
            None if layout.columns.is_empty() => {
                let message = format!("file \"{}\" is empty", layout.inputs[0].location.name);
                Err(Error::new(SqlState::BAD_FILE_FORMAT, message))
            }
            None => Ok(layout),
        }
    }
}

impl Found {
    fn merge(&mut self, other: Self, column: &str, file: &str) {
        match (&mut *self, other) {
            (Self::Text(own), Self::Text(other)) => own.merge(*other),
            (Self::Type(Ok(own)), Self::Type(Ok(other))) => {
                let differing = || {
                    let message = format!(
                        "column \"{column}\" is of type {other} in \"{file}\", but {own} in earlier files"
                    );
                    Error::new(SqlState::TYPE_MISMATCH, message)
                        .with_hint("Read the files separately, and cast the column.")
                };
                *self = Self::Type(common_type(*own, other).ok_or_else(differing));
            }
            (Self::Type(Err(_)), _) | (_, Self::Nothing) => {}
            (_, other) => *self = other,
        }
    }
}

impl Layout {
    fn position(&self, name: &str) -> Option<usize> {
        let names = || self.columns.iter().map(|column| &column.name);
        let exact = names().position(|own| own == name);
        exact.or_else(|| names().position(|own| own.eq_ignore_ascii_case(name)))
    }

    /// `values` has one for each file.
    fn add_constants(&mut self, name: String, ty: DataType, values: Vec<Value>) {
        self.columns.push(Column { name, ty: Ok(ty), spelling: Spelling::default() });
        for (input, value) in self.inputs.iter_mut().zip(values) {
            input.origins.push(Origin::Constant(value));
        }
    }

    /// A file that holds a column itself does not take it from its path.
    fn add_partitions(&mut self, declared: Option<&[ColumnDef]>) -> Result<()> {
        let paths: Vec<_> = self.inputs.iter().map(|it| partition(&it.location.name)).collect();
        let (keys, mut seen) = (paths.iter().flatten().map(|(key, _)| key), FxHashSet::default());
        for key in keys.filter(|key| seen.insert(key.to_ascii_lowercase())) {
            let texts = paths.iter().map(|path| {
                path.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(key))?.1.as_deref()
            });
            let mut declared = declared.into_iter().flatten();
            let declared = declared.find(|it| it.name.eq_ignore_ascii_case(key)).map(|it| it.ty);
            let position = self.position(key).unwrap_or_else(|| {
                let ty = declared.unwrap_or_else(|| partition_type(texts.clone().flatten()));
                self.add_constants(key.clone(), ty, vec![Value::Null; paths.len()]);
                self.columns.len() - 1
            });
            let Ok(own) = self.columns[position].ty else { continue };
            let ty = declared.filter(|_| own == DataType::Text).unwrap_or(own);
            let rounded = texts.clone().flatten().find(|text| is_rounded(text, ty));
            if let Some(text) = rounded.filter(|_| declared != Some(ty)) {
                let message = format!("folder \"{key}={text}\" does not fit the files' type {ty}");
                self.columns[position].ty = Err(Error::new(SqlState::TYPE_MISMATCH, message));
                continue;
            }
            match self.fill_in(position, ty, texts) {
                Err(error) if declared.is_none() => self.columns[position].ty = Err(error),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Gives a column its value in each file that lacks it, and has one of `texts`.
    fn fill_in<'a>(
        &mut self,
        position: usize,
        ty: DataType,
        texts: impl Iterator<Item = Option<&'a str>>,
    ) -> Result<()> {
        for (input, text) in self.inputs.iter_mut().zip(texts) {
            if let (Origin::Constant(value), Some(text)) = (&mut input.origins[position], text) {
                *value = text_form::parse(text, ty)?;
            }
        }
        Ok(())
    }

    /// Only the columns that COPY loads, in its order. Text is read as the declared type.
    fn arranged_as(mut self, declared: &[ColumnDef]) -> Result<Self> {
        let (mut positions, mut columns) = (Vec::new(), Vec::new());
        for ColumnDef { name, ty, .. } in declared {
            let position = self.position(name).ok_or_else(|| {
                let file = &self.inputs[0].location.name;
                let message = format!("file \"{file}\" has no column \"{name}\"");
                Error::new(SqlState::UNDEFINED_COLUMN, message)
                    .with_hint("List the columns to load after the table's name.")
            })?;
            let mut column = self.columns[position].clone();
            column.ty = column.ty.map(|own| if own == DataType::Text { *ty } else { own });
            positions.push(position);
            columns.push(column);
        }
        for input in &mut self.inputs {
            input.origins = positions.iter().map(|&at| input.origins[at].clone()).collect();
        }
        Ok(Self { columns, ..self })
    }
}

/// Whether reading the text as `ty` would drop digits, or a time of day.
fn is_rounded(text: &str, ty: DataType) -> bool {
    let digits = text.split_once('.').map_or(0, |(_, it)| it.trim_end_matches('0').len());
    ty.is_decimal() && digits > usize::from(ty.scale())
        || ty == DataType::Date && text.contains(':')
}

/// An integer or a date if each text is exactly how such a value is written, and otherwise text.
fn partition_type<'a>(texts: impl Iterator<Item = &'a str> + Clone) -> DataType {
    let is_exactly = |text: &str, ty| {
        text_form::parse(text, ty).is_ok_and(|value| text_form::to_string(&value, ty) == text)
    };
    let fitting = [DataType::BigInt, DataType::Date].into_iter();
    let mut fitting = fitting.filter(|&ty| texts.clone().all(|text| is_exactly(text, ty)));
    fitting.next().filter(|_| texts.clone().next().is_some()).unwrap_or(DataType::Text)
}
