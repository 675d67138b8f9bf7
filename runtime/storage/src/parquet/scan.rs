//! Reads some columns of a file, a row group at a time.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use shardlift_builtins::column::BLOCK_ROWS;
use shardlift_builtins::scan::Predicate;
use shardlift_plan::Result;

use super::pages::PagedGroup;
use super::types::{convert, decoded_type};
use super::{ParquetFile, changed, damaged, decode};
use crate::feed::{Batches, Pieces, Projection};

pub(super) const BATCH_ROWS: usize = 4 * BLOCK_ROWS;

/// Batches of wide rows are shorter, to stay far from the 2 GB of text that an array can hold.
const BATCH_BYTES: usize = 16 << 20;

pub(crate) struct ParquetScan {
    pub(super) file: ParquetFile,
    /// The footer, with the types in which to decode.
    pub(super) footer: ArrowReaderMetadata,
    pub(super) columns: Projection,
    pub(super) predicates: Vec<Predicate>,
    /// For each row group, whether its statistics say that no row passes.
    is_excluded: Vec<bool>,
    /// The positions in `columns` without repeats, ascending: the order of a decoded batch.
    decoded: Vec<usize>,
}

impl ParquetScan {
    pub fn new(path: &str, columns: Projection, predicates: &[Predicate]) -> Result<Self> {
        let file = ParquetFile::open(path)?;
        let mut fields = file.footer.schema().fields().to_vec();
        let stored = file.footer.parquet_schema().root_schema().get_fields();
        for &(position, ty) in &columns {
            if file.columns.get(position).map(|column| column.ty.clone()).transpose()? != Some(ty) {
                return Err(changed(path));
            }
            let field = Field::clone(&fields[position]);
            let decoded = decoded_type(&field, &stored[position]);
            fields[position] = Arc::new(field.with_data_type(decoded));
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let metadata = file.footer.metadata().clone();
        let footer = decode(path, || ArrowReaderMetadata::try_new(metadata, options))?;

        let mut decoded: Vec<_> = columns.iter().map(|&(position, _)| position).collect();
        decoded.sort_unstable();
        decoded.dedup();
        let mut is_excluded = vec![false; footer.metadata().num_row_groups()];
        for Predicate { column, test } in predicates {
            let (position, ty) = columns[*column];
            let ranges = decode(path, || file.group_bounds(&file.columns[position].name, ty));
            for (is_excluded, bounds) in is_excluded.iter_mut().zip(ranges.unwrap_or_default()) {
                *is_excluded |= test.excludes(bounds);
            }
        }
        Ok(Self { file, footer, columns, predicates: predicates.to_vec(), is_excluded, decoded })
    }

    fn watched(
        self: Arc<Self>,
        mut read: impl FnMut() -> Result<Option<(usize, Vec<ArrayRef>)>> + Send + 'static,
    ) -> Batches {
        Box::new(std::iter::from_fn(move || match read() {
            Ok(Some(batch)) => Some(Ok(batch)),
            // A change under way may have caused the failure, or have gone unnoticed.
            end => self.file.reopen().and(end).transpose(),
        }))
    }

    fn convert(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let columns = self.columns.iter().map(|&(position, ty)| {
            let array = batch.column(self.decoded.partition_point(|&other| other < position));
            convert(array, ty, &self.file.columns[position].name, &self.file.path)
        });
        columns.collect()
    }
}

impl Pieces for ParquetScan {
    fn count(&self) -> usize {
        self.footer.metadata().num_row_groups()
    }

    fn read(self: Arc<Self>, piece: usize) -> Result<Batches> {
        if self.is_excluded[piece] {
            return Ok(Box::new(std::iter::empty()));
        }
        let group = self.footer.metadata().row_group(piece);
        let rows = group.num_rows() as usize;
        let chunks = group.columns().iter();
        let text = chunks.filter_map(|chunk| chunk.unencoded_byte_array_data_bytes());
        let row_bytes = text.fold(group.total_byte_size(), i64::max) as usize / rows.max(1);

        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS);
        if let Some(mut group) = PagedGroup::open(&self, piece, batch_rows)? {
            return Ok(self.watched(move || group.read()));
        }

        let file = self.file.reopen()?;
        let reader = decode(&self.file.path, || {
            let mask = ProjectionMask::roots(self.footer.parquet_schema(), self.decoded.clone());
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.footer.clone())
                .with_row_groups(vec![piece])
                .with_projection(mask)
                .with_batch_size(batch_rows)
                .build()
        })?;
        let mut group = RowGroup { scan: self.clone(), reader, rows_left: rows };
        Ok(self.watched(move || group.read()))
    }
}

struct RowGroup {
    scan: Arc<ParquetScan>,
    reader: ParquetRecordBatchReader,
    rows_left: usize,
}

impl RowGroup {
    fn read(&mut self) -> Result<Option<(usize, Vec<ArrayRef>)>> {
        let path = &self.scan.file.path;
        match decode(path, || self.reader.next().transpose())? {
            Some(batch) if batch.num_rows() <= self.rows_left => {
                self.rows_left -= batch.num_rows();
                Ok(Some((batch.num_rows(), self.scan.convert(&batch)?)))
            }
            None if self.rows_left == 0 => Ok(None),
            _ => Err(damaged(path, "A row group does not have the rows that the footer says")),
        }
    }
}
