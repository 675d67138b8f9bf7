//! Finds the row groups and pages in which no row can pass a scan's predicates, from statistics,
//! Bloom filters and page indexes. An index that cannot be read excludes nothing.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_schema::{DataType as ArrowType, TimeUnit};
use parquet::basic::Type as PhysicalType;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::reader::ChunkReader;
use shardlift_builtins::scan::{Predicate, Test};
use shardlift_plan::Bounds;

use super::{ParquetFile, ScanField, Summary};
use crate::files::Contents;

/// With more values than these, a Bloom filter would nearly always take one for present.
const MOST_KEYS: usize = 64;
/// A column's page indexes are left alone after so many in a row have excluded nothing.
const PATIENCE: usize = 4;

#[derive(Default)]
pub struct Pruner {
    /// The row groups that their statistics exclude.
    excluded: Vec<bool>,
    probes: Vec<Probe>,
}

/// A test of a column whose stored values are the very values that it is about.
struct Probe {
    leaf: usize,
    test: Test,
    /// All values that pass, as a Bloom filter hashes them, if they are few.
    keys: Option<Vec<Vec<u8>>>,
    fruitless: AtomicUsize,
}

impl Pruner {
    pub fn new(file: &ParquetFile, fields: &[ScanField], predicates: &[Predicate]) -> Self {
        let (mut excluded, mut probes) = (vec![false; file.groups().len()], Vec::new());
        for Predicate { column, test } in predicates {
            let ScanField { position, ty, .. } = fields[*column];
            let summaries = file.summaries(position, ty).unwrap_or_default();
            excluded
                .iter_mut()
                .zip(summaries)
                .for_each(|(it, group)| *it |= excludes(test, &group));
            probes.extend(Probe::new(file, position, test));
        }
        Self { excluded, probes }
    }

    pub fn excludes(&self, group: usize) -> bool {
        self.excluded.get(group) == Some(&true)
    }

    /// The ranges of a row group's rows in which none passes. They may overlap.
    pub fn gaps(&self, file: &ParquetFile, contents: &Contents, group: usize) -> Vec<Range<usize>> {
        let (group, mut gaps) = (&file.groups()[group], Vec::new());
        let rows = group.num_rows() as usize;
        for probe in &self.probes {
            let Some(chunk) = group.columns().get(probe.leaf) else { continue };
            if probe.is_absent(file, contents, chunk) == Some(true) {
                gaps.push(0..rows);
                break;
            }
            if probe.fruitless.fetch_add(1, Relaxed) < PATIENCE
                && let Some(own) =
                    probe.gaps(file, contents, chunk, rows).filter(|it| !it.is_empty())
            {
                probe.fruitless.store(0, Relaxed);
                gaps.extend(own);
            }
        }
        gaps
    }
}

fn excludes(test: &Test, summary: &Summary) -> bool {
    match test {
        Test::Null { wanted: true } => summary.nulls == Some(0),
        _ if summary.is_all_null() => true,
        Test::Text { test, .. } => summary.texts.is_some_and(|(min, max)| test.excludes(min, max)),
        _ => summary.bounds.is_some_and(|bounds| test.excludes(bounds)),
    }
}

impl Probe {
    fn new(file: &ParquetFile, position: usize, test: &Test) -> Option<Self> {
        use ArrowType::*;
        let leaf = file.flat_leaf(position)?;
        let stored = file.footer.parquet_schema().column(leaf).physical_type();
        let width = match (stored, file.footer.schema().field(position).data_type()) {
            (PhysicalType::INT32, Int8 | Int16 | Int32 | Date32 | Decimal128(..)) => 4,
            (PhysicalType::INT64, Int64 | Decimal128(..) | Timestamp(TimeUnit::Microsecond, _)) => {
                8
            }
            (PhysicalType::BYTE_ARRAY, Utf8) => 0,
            _ => return None,
        };
        // A key that the column is too narrow for is cut, and can only be taken for present.
        let numbers =
            |keys: Vec<i64>| keys.iter().map(|key| key.to_le_bytes()[..width].to_vec()).collect();
        let keys: Option<Vec<Vec<u8>>> = match test {
            Test::Null { .. } | Test::Compare { .. } => return None,
            Test::Text { test, .. } => {
                test.choices().map(|texts| texts.iter().map(|it| it.as_bytes().to_vec()).collect())
            }
            Test::Within { bounds, negated: false } if bounds.span() == 0 => {
                Some(numbers(vec![bounds.min as i64]))
            }
            Test::AnyOf { values, negated: false } => Some(numbers(values.clone())),
            Test::Member { set, .. } => set.keys(MOST_KEYS).map(numbers),
            _ => None,
        };
        let keys = keys.filter(|keys| keys.len() <= MOST_KEYS);
        Some(Self { leaf, test: test.clone(), keys, fruitless: AtomicUsize::new(0) })
    }

    fn is_absent(
        &self,
        file: &ParquetFile,
        contents: &Contents,
        chunk: &ColumnChunkMetaData,
    ) -> Option<bool> {
        let keys = self.keys.as_ref()?;
        let filter = file.decode(|| Sbbf::read_from_column_chunk(chunk, contents)).ok()??;
        Some(filter.num_blocks() > 0 && !keys.iter().any(|key| filter.check(key)))
    }

    fn gaps(
        &self,
        file: &ParquetFile,
        contents: &Contents,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Option<Vec<Range<usize>>> {
        let read =
            |range: Range<u64>| contents.get_bytes(range.start, (range.end - range.start) as usize);
        let (values, places) = (chunk.column_index_range()?, chunk.offset_index_range()?);
        let index =
            file.decode(|| decode_column_index(&read(values)?, chunk.column_type())).ok()?;
        let pages = 0..index.num_pages() as usize;
        let excluded: Vec<_> =
            pages.filter(|&page| excludes(&self.test, &page_summary(&index, page))).collect();
        excluded.first()?;
        let places = file.decode(|| decode_offset_index(&read(places)?)).ok()?;
        let starts = places.page_locations().iter().map(|page| page.first_row_index as usize);
        let starts: Vec<_> = starts.chain([rows]).collect();
        let is_sound = starts.is_sorted() && starts.len() == index.num_pages() as usize + 1;
        is_sound.then(|| excluded.iter().map(|&page| starts[page]..starts[page + 1]).collect())
    }
}

/// As if the page had one row.
fn page_summary(index: &ColumnIndexMetaData, page: usize) -> Summary<'_> {
    fn bounds<T: Copy + Ord + Into<i128>>(min: Option<&T>, max: Option<&T>) -> Option<Bounds> {
        let (&min, &max) = min.zip(max).filter(|(min, max)| min <= max)?;
        Some(Bounds::new(min.into(), max.into()))
    }
    // Some writers mark a page for which they have no statistics as all NULL, and count no NULL.
    let counted = index.null_counts().and_then(|counts| counts.get(page));
    let is_null = index.is_null_page(page) && counted.is_none_or(|&nulls| nulls > 0);
    let mut summary = Summary { rows: 1, nulls: is_null.then_some(1), ..Summary::default() };
    match index {
        ColumnIndexMetaData::INT32(it) => {
            summary.bounds = bounds(it.min_value(page), it.max_value(page))
        }
        ColumnIndexMetaData::INT64(it) => {
            summary.bounds = bounds(it.min_value(page), it.max_value(page))
        }
        ColumnIndexMetaData::BYTE_ARRAY(it) => {
            summary.texts = it.min_value(page).zip(it.max_value(page))
        }
        _ => {}
    }
    summary
}
