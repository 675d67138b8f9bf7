//! Rows as Parquet row groups.

use std::io;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StringArray};
use arrow_schema::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::Compression as Codec;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use shardlift_builtins::arrow::{array_of, export, value_at};
use shardlift_builtins::text_form;
use shardlift_plan::{DataType, Error, Result};

use super::Column;
use super::target::Output;
use crate::files::options::Compression;

/// A column with more different values than this is soon written without a dictionary.
const DICTIONARY_BYTES: usize = 128 << 10;

pub struct ParquetEncoder {
    types: Vec<DataType>,
    schema: SchemaRef,
    properties: WriterProperties,
    factory: ArrowRowGroupWriterFactory,
}

pub struct ParquetWriter(SerializedFileWriter<Output>);

impl ParquetEncoder {
    pub fn new(columns: Vec<Column>, compression: Option<Compression>) -> Result<Self> {
        let fields = columns.iter().map(|(name, ty)| {
            Field::new(name, exported(&array_of([].iter(), *ty), *ty).data_type().clone(), true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let properties = WriterProperties::builder()
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Page)
            .set_compression(match compression.unwrap_or(Compression::Snappy) {
                Compression::None => Codec::UNCOMPRESSED,
                Compression::Gzip => Codec::GZIP(Default::default()),
                Compression::Zstd => Codec::ZSTD(Default::default()),
                Compression::Snappy => Codec::SNAPPY,
            })
            .build();
        let (_, factory) = open(io::sink(), &schema, &properties).map_err(Error::internal)?;
        Ok(Self {
            types: columns.into_iter().map(|(_, ty)| ty).collect(),
            schema,
            properties,
            factory,
        })
    }

    pub fn start(&self, output: Output) -> io::Result<ParquetWriter> {
        Ok(ParquetWriter(open(output, &self.schema, &self.properties).map_err(cause)?.0))
    }

    pub fn encode(&self, batches: &[RecordBatch]) -> Result<Vec<ArrowColumnChunk>> {
        let encode = || {
            // No type that is written has more than one leaf.
            let writers = self.factory.create_column_writers(0)?.into_iter().enumerate();
            let chunks = writers.map(|(position, mut writer)| {
                for batch in batches {
                    let array = exported(batch.column(position), self.types[position]);
                    writer.write(&compute_leaves(self.schema.field(position), &array)?[0])?;
                }
                writer.close()
            });
            chunks.collect::<Result<_, ParquetError>>()
        };
        encode().map_err(Error::internal)
    }
}

impl ParquetWriter {
    pub fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> io::Result<()> {
        let mut group = self.0.next_row_group().map_err(cause)?;
        chunks
            .into_iter()
            .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
            .map_err(cause)?;
        group.close().map(drop).map_err(cause)
    }

    pub fn finish(self) -> io::Result<Output> {
        self.0.into_inner().map_err(cause)
    }
}

/// Arrow's schema is left out, since not every reader knows its narrow decimals.
fn open<W: io::Write + Send>(
    output: W,
    schema: &SchemaRef,
    properties: &WriterProperties,
) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory), ParquetError> {
    let options = ArrowWriterOptions::new().with_properties(properties.clone());
    ArrowWriter::try_new_with_options(
        output,
        schema.clone(),
        options.with_skip_arrow_metadata(true),
    )?
    .into_serialized_writer()
}

fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => {
            inner.downcast().map_or_else(io::Error::other, |error| *error)
        }
        other => io::Error::other(other),
    }
}

/// A column in the Arrow type that other programs expect.
fn exported(column: &ArrayRef, ty: DataType) -> ArrayRef {
    match ty {
        // Parquet's own interval has neither a sign nor microseconds.
        DataType::Interval | DataType::Uuid => {
            let values = (0..column.len()).map(|row| value_at(column, row, ty));
            let texts = values.map(|it| (!it.is_null()).then(|| text_form::to_string(&it, ty)));
            Arc::new(StringArray::from_iter(texts))
        }
        DataType::Bytea => export::binaries(column),
        DataType::Array(element) => {
            let (offsets, items) = export::elements(column, element.ty());
            let items = exported(&items, element.ty());
            let field = Arc::new(Field::new("element", items.data_type().clone(), true));
            Arc::new(ListArray::new(field, offsets, items, column.nulls().cloned()))
        }
        _ => column.clone(),
    }
}
