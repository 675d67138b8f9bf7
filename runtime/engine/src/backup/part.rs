//! A part is a compressed Arrow stream of the types in which the engine holds values, so that none
//! is converted on its way.

use std::io::Cursor;

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{ArrowError, Schema};

/// A part ends with the batch that takes it past this.
const PART_BYTES: usize = 8 << 20;

pub struct Encoder {
    stream: StreamWriter<Vec<u8>>,
    pub rows: u64,
}

impl Encoder {
    pub fn new(schema: &Schema) -> Result<Self, ArrowError> {
        let options =
            IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD))?;
        Ok(Self {
            stream: StreamWriter::try_new_with_options(Vec::new(), schema, options)?,
            rows: 0,
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), ArrowError> {
        self.rows += batch.num_rows() as u64;
        self.stream.write(batch)
    }

    pub fn bytes(&self) -> usize {
        self.stream.get_ref().len()
    }

    pub fn is_full(&self) -> bool {
        self.bytes() >= PART_BYTES
    }

    pub fn finish(self) -> Result<Vec<u8>, ArrowError> {
        self.stream.into_inner()
    }
}

/// `bytes` must have passed a checksum: lengths in them are trusted.
pub fn decode(bytes: Vec<u8>) -> Result<StreamReader<Cursor<Vec<u8>>>, ArrowError> {
    StreamReader::try_new(Cursor::new(bytes), None)
}
