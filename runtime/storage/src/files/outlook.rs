//! What the coordinator expects of a set of Parquet files, from their footers and a few pages:
//! estimates for the optimizer, and a promise for the kernels.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use shardlift_plan::{
    Bounds, ColumnFacts, ColumnStats, DataType, Promise, Promised, Scan, TableStats, Value,
};

use super::{FileSet, Input, Kind, Origin};
use crate::parquet::{ParquetFile, Summary};
use crate::statistics::fixed_width;

/// A text column with more values than these is not coded.
const MOST_ENTRIES: usize = 2048;
/// How many bytes of dictionary pages are read to find a column's values. A page counts for more.
const DICTIONARY_BUDGET: u64 = 1 << 20;

const SAMPLE_ROWS: usize = 1024;
const SAMPLED_GROUPS: u64 = 4;
/// A sample may decompress this share of its columns, and in any case [`SAMPLE_BYTES`].
const SAMPLED_SHARE: u64 = 100;
const SAMPLE_BYTES: u64 = 512 << 10;

/// One column of a set.
pub(super) struct Outlook {
    stats: ColumnStats,
    promised: Promised,
    /// Whether its values depend on the row group, so that a few groups are no sample of them.
    is_clustered: bool,
}

/// One file's part of a column.
enum Part<'a> {
    Field(&'a Arc<ParquetFile>, usize),
    Constant(&'a Value, u64),
}

impl FileSet {
    /// Only the number of rows. See [`examine`](Self::examine).
    pub fn stats(&self) -> TableStats {
        let unknown =
            |ty| ColumnStats { width: fixed_width(ty).unwrap_or(16.0), ..ColumnStats::default() };
        let columns =
            self.layout.columns.iter().map(|it| unknown(it.ty.clone().unwrap_or(DataType::Text)));
        TableStats { rows: self.rows, exact: false, columns: columns.collect() }
    }

    /// Statistics of the columns that `scan` reads, and what the files promise about them.
    pub fn examine(&self, scan: &Scan) -> (TableStats, Option<Promise>) {
        let mut stats = self.stats();
        let mut promise = Promise { rows: self.rows, columns: Default::default() };
        let mut filtered = FxHashSet::default();
        scan.filter
            .iter()
            .for_each(|term| term.for_each_column(&mut |it| _ = filtered.insert(it.id)));
        let mut sampled = Vec::new();
        for &(column, position) in &scan.columns {
            let outlook = self.outlooks[position].get_or_init(|| self.outlook(position, column.ty));
            let Some(outlook) = outlook else { continue };
            stats.columns[position] = outlook.stats.clone();
            promise.columns.insert(position, outlook.promised.clone());
            if filtered.contains(&column.id) && !outlook.is_clustered {
                sampled.push((position, column.ty));
            }
        }
        for (&(position, _), values) in
            sampled.iter().zip(self.sample(&sampled).unwrap_or_default())
        {
            stats.columns[position].sample = values;
        }
        let is_promised = self.layout.uses_statistics && self.has_all_footers();
        (stats, is_promised.then_some(promise))
    }

    fn has_all_footers(&self) -> bool {
        self.footers.len() == self.layout.inputs.len()
    }

    /// Of the files whose footers are kept. `None` for one that has the column in another type.
    fn parts(&self, position: usize, ty: DataType) -> impl Iterator<Item = Option<Part<'_>>> {
        self.footers.iter().zip(&self.layout.inputs).map(
            move |(file, Input { kind, origins, .. })| match (&origins[position], kind) {
                (Origin::Constant(value), _) => Some(Part::Constant(value, file.rows())),
                (&Origin::Field(field), Kind::Parquet(shape)) if shape.types[field] == Some(ty) => {
                    Some(Part::Field(file, field))
                }
                _ => None,
            },
        )
    }

    fn outlook(&self, position: usize, ty: DataType) -> Option<Outlook> {
        let parts =
            self.parts(position, ty).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())?;
        let mut groups = Vec::new();
        for part in &parts {
            match *part {
                Part::Field(file, field) => groups.extend(file.summaries(field, ty)?),
                Part::Constant(value, rows) => groups.push(Summary::of_constant(value, rows)),
            }
        }
        let seen = groups.iter().fold(0_u64, |rows, group| rows.saturating_add(group.rows));
        let nulls: f64 =
            groups.iter().map(|group| group.nulls.unwrap_or(0).min(group.rows) as f64).sum();
        let nullable = groups.iter().any(|group| group.nulls != Some(0));
        groups.retain(|group| !group.is_all_null());
        let bounds =
            groups.iter().map(|group| group.bounds).reduce(|a, b| Some(a?.union(b?))).flatten();
        let is_clustered =
            groups.first().zip(groups.last()).is_some_and(|(a, b)| a.is_apart_from(b));

        let dictionary = ty.is_text().then(|| dictionary(&parts)).flatten();
        let distinct = dictionary.as_ref().map(|entries| entries.len() as f64);
        let distinct = distinct.or_else(|| distinct_values(&parts, &groups, bounds, self.rows));
        let bytes: f64 = groups.iter().map(|group| group.bytes as f64).sum();
        let stats = ColumnStats {
            nulls: (nulls * self.rows as f64 / seen.max(1) as f64) as u64,
            bounds: bounds.filter(|_| self.has_all_footers()),
            distinct,
            width: fixed_width(ty).unwrap_or((bytes / (seen as f64 - nulls).max(1.0)).max(1.0)),
            sample: Vec::new(),
        };
        let bounds = bounds.filter(|_| ty != DataType::Boolean);
        let promised = Promised { facts: ColumnFacts { bounds, nullable }, dictionary };
        Some(Outlook { stats, promised, is_clustered })
    }

    /// The values of these columns in rows that are spread over a few row groups, if those are cheap.
    fn sample(&self, columns: &[(usize, DataType)]) -> Option<Vec<Vec<Value>>> {
        let mut groups = Vec::new();
        for (file, input) in self.footers.iter().zip(&self.layout.inputs) {
            let field = |&(position, ty): &(usize, DataType)| match input.origins[position] {
                Origin::Field(field) => Some((field, ty)),
                Origin::Constant(_) => None,
            };
            let fields: Arc<[_]> = columns.iter().map(field).collect::<Option<_>>()?;
            groups.extend((0..file.groups().len()).map(|group| (file, group, fields.clone())));
        }
        let (first, _, fields) =
            groups.first().filter(|it| !columns.is_empty() && it.0.is_local())?;
        let each = first.unpacked_bytes(0, fields.iter().map(|it| it.0)).max(1);
        let budget = SAMPLE_BYTES.max(each.saturating_mul(groups.len() as u64) / SAMPLED_SHARE);
        let count = ((budget / each).min(SAMPLED_GROUPS) as usize).min(groups.len());
        let mut sample = vec![Vec::new(); columns.len()];
        for number in 0..count {
            let (file, group, fields) = &groups[(2 * number + 1) * groups.len() / (2 * count)];
            if !file.is_local()
                || file.unpacked_bytes(*group, fields.iter().map(|it| it.0)) > 2 * budget
            {
                return None;
            }
            let values = file.sample(*group, fields, SAMPLE_ROWS / count)?;
            sample.iter_mut().zip(values).for_each(|(all, own)| all.extend(own));
        }
        Some(sample)
    }
}

/// All values of a text column, in order, if they are few and its dictionary pages have them all.
fn dictionary(parts: &[Part]) -> Option<Arc<[Arc<str>]>> {
    let mut budget = DICTIONARY_BUDGET;
    for part in parts {
        if let Part::Field(file, field) = *part {
            budget = budget.checked_sub(file.dictionary_cost(field)?)?;
        }
    }
    let mut entries = BTreeSet::<Arc<str>>::new();
    let mut add = |text: &str| {
        if !entries.contains(text) {
            entries.insert(text.into());
        }
        entries.len() <= MOST_ENTRIES
    };
    let are_few = parts.iter().all(|part| match *part {
        Part::Field(file, field) => file.visit_dictionaries(field, &mut add).is_some(),
        Part::Constant(value, _) => value.as_text().is_none_or(&mut add),
    });
    (are_few && !entries.is_empty()).then(|| entries.into_iter().collect())
}

/// From the count in one row group, if that either has the column's values to itself or has
/// probably seen them all.
fn distinct_values(
    parts: &[Part],
    groups: &[Summary],
    bounds: Option<Bounds>,
    rows: u64,
) -> Option<f64> {
    /// A row group with this many rows for each different value has probably seen them all.
    const REPEATS: u64 = 10;
    let Part::Field(file, field) = *parts.first()? else { return None };
    let (count, own_rows) = file.distinct_in_first_group(field)?;
    let is_local =
        groups.first()?.bounds.zip(bounds).is_some_and(|(own, all)| own.span() < all.span() / 2);
    if is_local || own_rows == rows || groups.len() == 2 && groups[0].is_apart_from(&groups[1]) {
        return Some(count as f64 * rows as f64 / own_rows.max(1) as f64);
    }
    (count <= own_rows / REPEATS).then_some(count as f64)
}
