//! Reads some columns of a file, a row group at a time, and gives the rows that pass.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::CompressionCodec;
use parquet::file::metadata::ColumnChunkMetaData;
use shardlift_builtins::account::Claim;
use shardlift_builtins::column::BLOCK_ROWS;
use shardlift_builtins::memory::Memory;
use shardlift_builtins::scan::Predicate;
use shardlift_plan::{DataType, Error, Result};

use super::ParquetFile;
use super::pages::PagedGroup;
use super::prune::Pruner;
use super::types::{convert, decoded_type};
use crate::feed::{Batch, Batches, Pieces};
use crate::files::{Contents, Warden};
use crate::sieve::Sieve;

pub(super) const BATCH_ROWS: usize = 4 * BLOCK_ROWS;

/// Batches of wide rows are shorter.
const BATCH_BYTES: u64 = 4 << 20;
/// Writers end a dictionary and a page at about a megabyte each.
const UNPACKED_BYTES: u64 = 2 << 20;

/// A column of the file that a scan reads.
#[derive(Clone)]
pub(crate) struct ScanField {
    pub position: usize,
    pub ty: DataType,
    /// If not, only predicates read it.
    pub is_used: bool,
    /// Turns its texts into codes, if it has any.
    pub warden: Option<Arc<Warden>>,
}

pub(crate) struct ParquetScan {
    pub(super) file: Arc<ParquetFile>,
    /// The footer, with the types in which to decode.
    pub(super) footer: ArrowReaderMetadata,
    pub(super) fields: Vec<ScanField>,
    predicates: Vec<Predicate>,
    pruner: Pruner,
    memory: Memory,
    /// The positions of `fields` without repeats, ascending: the order of a decoded batch.
    decoded: Vec<usize>,
}

type Reader = Box<dyn FnMut() -> Result<Option<Batch>> + Send>;

impl ScanField {
    /// Decoded values in the form in which the scan passes them on.
    pub(super) fn finish(&self, array: &ArrayRef, file: &ParquetFile) -> Result<ArrayRef> {
        let array =
            convert(array, self.ty, &file.columns[self.position].name, &file.location.name)?;
        match &self.warden {
            Some(warden) => warden.encode(array, &file.location),
            None => Ok(array),
        }
    }
}

impl ParquetScan {
    pub fn new(
        file: Arc<ParquetFile>,
        fields: Vec<ScanField>,
        predicates: &[Predicate],
        prunes: bool,
        memory: Memory,
    ) -> Result<Self> {
        let mut schema = file.footer.schema().fields().to_vec();
        let stored = file.footer.parquet_schema().root_schema().get_fields();
        for &ScanField { position, ty, .. } in &fields {
            if file.columns.get(position).map(|column| column.ty.clone()).transpose()? != Some(ty) {
                return Err(file.location.changed());
            }
            let field = Field::clone(&schema[position]);
            let decoded = decoded_type(&field, &stored[position]);
            schema[position] = Arc::new(field.with_data_type(decoded));
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(schema)));
        let metadata = file.footer.metadata().clone();
        let footer = file.decode(|| ArrowReaderMetadata::try_new(metadata, options))?;

        let mut decoded: Vec<_> = fields.iter().map(|field| field.position).collect();
        decoded.sort_unstable();
        decoded.dedup();
        let pruner =
            if prunes { Pruner::new(&file, &fields, predicates) } else { Pruner::default() };
        Ok(Self { file, footer, fields, predicates: predicates.to_vec(), pruner, memory, decoded })
    }

    pub(super) fn sieve(&self) -> Sieve {
        Sieve::new(&self.predicates, self.fields.iter().map(|field| (field.ty, field.is_used)))
    }

    fn chunks(&self, group: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.decoded.iter().flat_map(move |&position| self.file.chunks(group, position))
    }

    pub(super) fn contents(&self, group: usize) -> Result<Contents> {
        let span = |chunk: &ColumnChunkMetaData| {
            if chunk.compression_codec() == CompressionCodec::LZO {
                let name = &self.file.location.name;
                return Err(Error::unsupported(format_args!(
                    "the compression of \"{name}\", LZO,"
                )));
            }
            let (start, length) = self.file.decode(|| Ok::<_, Error>(chunk.byte_range()))?;
            Ok(start..start.saturating_add(length))
        };
        let spans = self.chunks(group).map(span).collect::<Result<Vec<_>>>()?;
        Contents::open(&self.file.location, spans.into_iter())
    }

    /// The rows of a batch, and about how many bytes it and the unpacked pages behind it take.
    fn measure(&self, group: usize) -> (usize, usize) {
        let (rows, mut values, mut pages) =
            (self.file.groups()[group].num_rows().max(1) as u64, 0_u64, 0);
        for chunk in self.chunks(group) {
            let unpacked = chunk.uncompressed_size().max(0) as u64;
            let texts = chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(0) as u64;
            values = values.saturating_add((unpacked.max(texts) / rows).max(8));
            pages += unpacked.min(UNPACKED_BYTES);
        }
        let batch_rows = (BATCH_BYTES / values.max(1)).clamp(1, BATCH_ROWS as u64);
        (batch_rows as usize, (pages + (batch_rows.min(rows) * values).min(BATCH_BYTES)) as usize)
    }

    fn by_library(
        self: Arc<Self>,
        contents: Contents,
        group: usize,
        batch_rows: usize,
    ) -> Result<Reader> {
        let mut reader = self.file.decode(|| {
            let mask = ProjectionMask::roots(self.footer.parquet_schema(), self.decoded.clone());
            ParquetRecordBatchReaderBuilder::new_with_metadata(contents, self.footer.clone())
                .with_row_groups(vec![group])
                .with_projection(mask)
                .with_batch_size(batch_rows)
                .build()
        })?;
        let (mut sieve, mut rows_left) =
            (self.sieve(), self.file.groups()[group].num_rows() as usize);
        Ok(Box::new(move || match self.file.decode(|| reader.next().transpose())? {
            Some(batch) if batch.num_rows() <= rows_left => {
                rows_left -= batch.num_rows();
                sieve.filter((batch.num_rows(), self.finish(&batch)?)).map(Some)
            }
            None if rows_left == 0 => Ok(None),
            _ => Err(self.file.damaged("A row group does not have the rows that the footer says")),
        }))
    }

    fn finish(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let arrays = self.fields.iter().map(|field| {
            let place = self.decoded.partition_point(|&other| other < field.position);
            field.finish(batch.column(place), &self.file)
        });
        arrays.collect()
    }
}

impl Pieces for ParquetScan {
    fn count(&self) -> usize {
        self.file.groups().len()
    }

    fn read(self: Arc<Self>, group: usize) -> Result<Batches> {
        if self.pruner.excludes(group) {
            return Ok(Box::new(std::iter::empty()));
        }
        let (contents, rows) =
            (self.contents(group)?, self.file.groups()[group].num_rows() as usize);
        let gaps = self.pruner.gaps(&self.file, &contents, group);
        if gaps.contains(&(0..rows)) {
            return Ok(Box::new(std::iter::empty()));
        }
        let (batch_rows, bytes) = self.measure(group);
        let claim = Claim::new(&self.memory, bytes + contents.footprint())?;
        contents.prefetch()?;
        let mut read: Reader = match PagedGroup::open(&self, &contents, group, gaps, batch_rows)? {
            Some(mut group) => Box::new(move || group.read()),
            None => self.clone().by_library(contents.clone(), group, batch_rows)?,
        };
        Ok(Box::new(std::iter::from_fn(move || {
            let (_held, location) = (&claim, &self.file.location);
            match read() {
                Ok(Some(batch)) => Some(Ok(batch)),
                // Each of a server's replies has said which version it is from.
                Ok(None) if location.is_remote() => None,
                // A change under way may have caused the failure, or have gone unnoticed.
                end => location.check().and(end.map_err(|it| contents.cause(it))).transpose(),
            }
        })))
    }
}
