//! What a file's footer and a few of its pages say about a column. Where they are damaged they say
//! nothing, and the scan reports it.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{Encoding, SortOrder, Type as PhysicalType};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use shardlift_builtins::arrow::value_at;
use shardlift_builtins::memory::{Heap, Memory};
use shardlift_plan::{Bounds, DataType, Value};

use super::pages::{PagedGroup, Pages, Plain};
use super::types::convert;
use super::{ParquetFile, ParquetScan, ScanField};
use crate::files::Contents;

/// What opening a dictionary page takes, as a number of its bytes.
const PAGE_COST: u64 = 256;
/// A longer dictionary page has too many entries to be worth reading for them.
const LONGEST_DICTIONARY: u64 = 16 << 10;

/// One column of one row group.
#[derive(Default)]
pub struct Summary<'a> {
    pub rows: u64,
    pub nulls: Option<u64>,
    pub bounds: Option<Bounds>,
    /// No text is less than the first or greater than the second.
    pub texts: Option<(&'a [u8], &'a [u8])>,
    /// Of its values, about.
    pub bytes: u64,
}

impl<'a> Summary<'a> {
    pub fn of_constant(value: &'a Value, rows: u64) -> Self {
        let text = value.as_text().map(str::as_bytes);
        Self {
            rows,
            nulls: Some(if value.is_null() { rows } else { 0 }),
            bounds: value.as_int().map(Bounds::point),
            texts: text.zip(text),
            bytes: rows.saturating_mul(text.map_or(0, <[u8]>::len) as u64),
        }
    }

    pub fn is_all_null(&self) -> bool {
        self.nulls == Some(self.rows) || self.rows == 0
    }

    pub fn is_apart_from(&self, other: &Self) -> bool {
        self.bounds.zip(other.bounds).is_some_and(|(a, b)| a.intersection(b).is_none())
            || self.texts.zip(other.texts).is_some_and(|(a, b)| a.1 < b.0 || b.1 < a.0)
    }
}

impl ParquetFile {
    /// For each row group. `None` for a list.
    pub fn summaries(&self, position: usize, ty: DataType) -> Option<Vec<Summary<'_>>> {
        let leaf = self.flat_leaf(position)?;
        let (field, schema) = (self.footer.schema().field(position), self.footer.parquet_schema());
        let ends = ty.bounds().and_then(|_| {
            let ends = self.decode(|| {
                let stats = StatisticsConverter::from_column_index(leaf, field, schema)?;
                let mins = stats.row_group_mins(self.groups())?;
                stats.row_group_maxes(self.groups()).map(|maxes| [mins, maxes])
            });
            let [mins, maxes] = ends.ok()?.map(|ends| convert(&ends, ty, "", "").ok());
            mins.zip(maxes)
        });
        let is_required = schema.column(leaf).max_def_level() == 0;
        let summaries = self.groups().iter().enumerate().map(|(number, group)| {
            let chunk = group.columns().get(leaf)?;
            let ordered = ordered_statistics(chunk);
            let point = |ends: &ArrayRef| value_at(ends, number, ty).as_int();
            let ends = ends.as_ref().filter(|_| ordered.is_some());
            let ends = ends.and_then(|(mins, maxes)| point(mins).zip(point(maxes)));
            let texts = ordered.filter(|_| ty.is_text());
            let bytes =
                chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size());
            Some(Summary {
                rows: group.num_rows() as u64,
                nulls: is_required
                    .then_some(0)
                    .or_else(|| null_count(chunk, group.num_rows() as u64)),
                bounds: ends
                    .filter(|(min, max)| min <= max)
                    .map(|(min, max)| Bounds::new(min, max)),
                texts: texts
                    .and_then(|it| it.min_bytes_opt().zip(it.max_bytes_opt()))
                    .filter(|it| it.0 <= it.1),
                bytes: bytes.max(0) as u64,
            })
        });
        summaries.collect()
    }

    /// Of these columns in a row group.
    pub fn unpacked_bytes(&self, group: usize, positions: impl Iterator<Item = usize>) -> u64 {
        let chunks = positions.flat_map(|position| self.chunks(group, position));
        chunks.fold(0, |sum, chunk| sum.saturating_add(chunk.uncompressed_size().max(0) as u64))
    }

    /// What it takes to [visit](Self::visit_dictionaries) them, if they are short and have every value.
    pub fn dictionary_cost(&self, position: usize) -> Option<u64> {
        let leaf = self.flat_leaf(position).filter(|_| self.is_local())?;
        let costs = self.groups().iter().map(|group| {
            let bytes = dictionary_bytes(group.columns().get(leaf)?)?;
            (bytes <= LONGEST_DICTIONARY).then_some(bytes + PAGE_COST)
        });
        costs.sum()
    }

    /// Shows `visit` the entries of a text column's dictionaries. `None` if it has said to stop.
    pub fn visit_dictionaries(
        &self,
        position: usize,
        visit: &mut dyn FnMut(&str) -> bool,
    ) -> Option<()> {
        let (leaf, contents) =
            (self.flat_leaf(position)?, Contents::open(&self.location, [].into_iter()).ok()?);
        for group in self.groups() {
            let mut pages = Pages::open(self, &contents, group.columns().get(leaf)?, 0).ok()?;
            let page = self
                .decode(|| pages.reader.get_next_page())
                .ok()?
                .filter(Page::is_dictionary_page)?;
            let entries = Plain::Text.array(pages.unpack(&page)?.1, page.num_values() as usize)?;
            entries.as_string::<i32>().iter().flatten().all(&mut *visit).then_some(())?;
        }
        Some(())
    }

    /// How many different values it has, and how many rows.
    pub fn distinct_in_first_group(&self, position: usize) -> Option<(u64, u64)> {
        let group = self.groups().first()?;
        let chunk = group.columns().get(self.flat_leaf(position)?)?;
        let count = chunk.statistics().and_then(Statistics::distinct_count_opt).or_else(|| {
            dictionary_bytes(chunk).filter(|_| self.is_local())?;
            Pages::dictionary_entries(self, chunk)
        });
        Some((count?, group.num_rows() as u64))
    }

    /// The values of each field in up to `rows` rows, which are spread over a row group.
    pub fn sample(
        self: &Arc<Self>,
        group: usize,
        fields: &[(usize, DataType)],
        rows: usize,
    ) -> Option<Vec<Vec<Value>>> {
        let field = |&(position, ty)| ScanField { position, ty, is_used: true, warden: None };
        let memory: Memory = Arc::new(Heap);
        let scan =
            ParquetScan::new(self.clone(), fields.iter().map(field).collect(), &[], false, memory)
                .ok()?;
        let contents = scan.contents(group).ok()?;
        let arrays =
            PagedGroup::open(&scan, &contents, group, Vec::new(), 1).ok()??.sample(rows).ok()?;
        let values = |(array, &(_, ty)): (&ArrayRef, &(usize, DataType))| {
            (0..array.len()).map(|row| value_at(array, row, ty)).collect()
        };
        Some(arrays.iter().zip(fields).map(values).collect())
    }
}

/// Some versions of Polars count each NULL once for every page. A count that leaves no row for the
/// least value would have the whole group skipped.
fn null_count(chunk: &ColumnChunkMetaData, rows: u64) -> Option<u64> {
    let stats = chunk.statistics()?;
    let values = u64::from(stats.min_bytes_opt().is_some());
    stats.null_count_opt().filter(|nulls| nulls.saturating_add(values) <= rows)
}

/// Those whose least and greatest value mean what they say. Old writers compared everything as
/// signed numbers or signed bytes.
fn ordered_statistics(chunk: &ColumnChunkMetaData) -> Option<&Statistics> {
    let is_signed_number = chunk.column_descr().sort_order() == SortOrder::SIGNED
        && matches!(chunk.column_type(), PhysicalType::INT32 | PhysicalType::INT64);
    chunk.statistics().filter(|stats| is_signed_number || !stats.is_min_max_deprecated())
}

/// The size of the dictionary page, if the footer says that all other pages refer to it.
fn dictionary_bytes(chunk: &ColumnChunkMetaData) -> Option<u64> {
    let is_whole = match chunk.page_encoding_stats_mask() {
        Some(used) => {
            used.is_only(Encoding::RLE_DICTIONARY) || used.is_only(Encoding::PLAIN_DICTIONARY)
        }
        #[expect(deprecated)]
        None => chunk.encodings().all(|encoding| {
            use Encoding::{BIT_PACKED, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
            matches!(encoding, PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED)
        }),
    };
    let bytes = chunk.data_page_offset().checked_sub(chunk.dictionary_page_offset()?)?;
    bytes.try_into().ok().filter(|_| is_whole)
}
