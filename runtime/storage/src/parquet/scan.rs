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
use shardlift_plan::Result;

use super::types::{convert, decoded_type};
use super::{ParquetFile, changed, damaged, decode};
use crate::feed::{Batches, Pieces, Projection};

const BATCH_ROWS: usize = 4 * BLOCK_ROWS;

/// Batches of wide rows are shorter, to stay far from the 2 GB of text that an array can hold.
const BATCH_BYTES: usize = 16 << 20;

pub(crate) struct ParquetScan {
    file: ParquetFile,
    /// The footer, with the types in which to decode.
    footer: ArrowReaderMetadata,
    columns: Projection,
    /// The positions in `columns` without repeats, ascending: the order of a decoded batch.
    decoded: Vec<usize>,
}

impl ParquetScan {
    pub fn new(path: &str, columns: Projection) -> Result<Self> {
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
        Ok(Self { file, footer, columns, decoded })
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
        let group = self.footer.metadata().row_group(piece);
        let rows = group.num_rows() as usize;
        let chunks = group.columns().iter();
        let text = chunks.filter_map(|chunk| chunk.unencoded_byte_array_data_bytes());
        let row_bytes = text.fold(group.total_byte_size(), i64::max) as usize / rows.max(1);

        let file = self.file.reopen()?;
        let reader = decode(&self.file.path, || {
            let mask = ProjectionMask::roots(self.footer.parquet_schema(), self.decoded.clone());
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.footer.clone())
                .with_row_groups(vec![piece])
                .with_projection(mask)
                .with_batch_size((BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS))
                .build()
        })?;
        Ok(Box::new(RowGroup { scan: self, reader, rows_left: rows }))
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

impl Iterator for RowGroup {
    type Item = Result<(usize, Vec<ArrayRef>)>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.read() {
            Ok(Some(batch)) => Some(Ok(batch)),
            // A change under way may have caused the failure, or have gone unnoticed.
            end => self.scan.file.reopen().and(end).transpose(),
        }
    }
}
