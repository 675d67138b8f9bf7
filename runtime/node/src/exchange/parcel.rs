//! A batch on its way: as it is within a process, and as Arrow IPC between processes.

use std::collections::HashMap;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_ipc::reader::read_record_batch;
use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use arrow_ipc::{MetadataVersion, root_as_message};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardlift_builtins::arrow::schema_of;
use shardlift_plan::{Error, Result, SqlState};

use super::narrow::{Offsets, narrow};
use super::repeated::{self, Texts, spelled_out};
use crate::message::Cargo;

/// What the widest value needs, and what allocators give.
pub(crate) const ALIGNMENT: usize = 16;

/// Several times what a sender puts into one parcel. A few bytes must not stand for more.
const MOST_ROWS_SENT: u64 = 1 << 21;
const MOST_BYTES_SENT: u64 = 1 << 31;

#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    pub rows: u64,
    /// How much of a receiver's buffer it takes up.
    pub bytes: u64,
    /// The IPC message that describes an encoded body. Both ends know the schema from the plan.
    header: Vec<u8>,
    /// For each column of an encoded body.
    codings: Vec<Coding>,
    #[serde(skip)]
    cargo: Cargo<RecordBatch>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Coding {
    Plain,
    Offsets(Offsets),
    Texts(Texts),
}

impl Coding {
    fn encode(array: &ArrayRef) -> Result<(ArrayRef, Self), ArrowError> {
        let of_texts = |(array, texts)| (array, Self::Texts(texts));
        if let Some(kept) = repeated::keep_codes(array) {
            return Ok(of_texts(kept));
        }
        let array = spelled_out(array)?;
        let narrowed = narrow(&array).map(|(array, it)| (array, Self::Offsets(it)));
        Ok(narrowed
            .or_else(|| repeated::code(&array).map(of_texts))
            .unwrap_or((array, Self::Plain)))
    }

    /// What travels for a column of type `ty`.
    fn data_type(&self, ty: &DataType) -> DataType {
        match self {
            Self::Plain => ty.clone(),
            Self::Offsets(offsets) => offsets.data_type(),
            Self::Texts(texts) => texts.data_type(),
        }
    }

    fn decode(&self, array: &ArrayRef, ty: &DataType) -> Option<ArrayRef> {
        match self {
            Self::Plain => Some(array.clone()),
            Self::Offsets(offsets) => offsets.widen(array, ty),
            Self::Texts(texts) => texts.decode(array).filter(|_| *ty == DataType::Utf8),
        }
    }

    fn bytes(&self) -> usize {
        if let Self::Texts(texts) = self { texts.bytes() } else { 0 }
    }
}

impl Parcel {
    pub fn local(batch: RecordBatch, bytes: u64) -> Self {
        let rows = batch.num_rows() as u64;
        Self { rows, bytes, header: Vec::new(), codings: Vec::new(), cargo: Cargo::Local(batch) }
    }

    pub fn encode(batch: &RecordBatch) -> Result<Self> {
        let coded = batch.columns().iter().map(Coding::encode).collect::<Result<_, _>>();
        let (arrays, codings): (Vec<_>, Vec<_>) = coded.map_err(Error::internal)?;
        let encode = || {
            let batch = &assemble(arrays, batch.num_rows())?;
            let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
            let (mut dictionaries, mut scratch) =
                (DictionaryTracker::new(true), Default::default());
            IpcDataGenerator::default().encode(batch, &mut dictionaries, &options, &mut scratch)
        };
        let (_, encoded) = encode().map_err(Error::internal)?;
        Ok(Self {
            rows: batch.num_rows() as u64,
            bytes: (encoded.ipc_message.len()
                + encoded.arrow_data.len()
                + codings.iter().map(Coding::bytes).sum::<usize>()) as u64,
            header: encoded.ipc_message,
            codings,
            cargo: Cargo::Encoded(encoded.arrow_data.into()),
        })
    }

    /// In the form that can leave the process, but counting as the same bytes as before.
    pub fn encoded(self) -> Result<Self> {
        match &self.cargo {
            Cargo::Local(batch) => Ok(Self { bytes: self.bytes, ..Self::encode(batch)? }),
            Cargo::Encoded(_) => Ok(self),
        }
    }

    pub fn body(&mut self) -> Option<&mut Bytes> {
        match &mut self.cargo {
            Cargo::Local(_) => None,
            Cargo::Encoded(body) => Some(body),
        }
    }

    /// Whether its figures can be counted on while it waits to be opened.
    pub fn is_plausible(&self) -> bool {
        let Cargo::Encoded(body) = &self.cargo else { return true };
        self.rows <= MOST_ROWS_SENT && (body.len() as u64..=MOST_BYTES_SENT).contains(&self.bytes)
    }

    /// Validates what came from another process.
    pub fn open(self, schema: &SchemaRef) -> Result<RecordBatch> {
        let batch = self.open_coded(schema)?;
        let arrays = batch.columns().iter().map(spelled_out).collect::<Result<_, _>>();
        arrays
            .and_then(|arrays| with_schema(schema.clone(), arrays, batch.num_rows()))
            .map_err(|_| malformed())
    }

    /// As `open`, but texts that came as codes stay [`Coded`](shardlift_builtins::arrow::Coded).
    pub fn open_coded(self, schema: &SchemaRef) -> Result<RecordBatch> {
        let body = match self.cargo {
            Cargo::Local(batch) => return Ok(batch),
            Cargo::Encoded(body) => Buffer::from(body),
        };
        let decode = || {
            let message = root_as_message(&self.header).ok()?;
            let (layout, version) = (message.header_as_record_batch()?, message.version());
            // Both would have memory allocated on the header's word.
            (layout.compression().is_none() && layout.length() as u64 == self.rows).then_some(())?;
            let columns = schema.fields().iter().map(|field| field.data_type()).zip(&self.codings);
            let sent = columns.clone().map(|(ty, coding)| coding.data_type(ty));
            let batch =
                read_record_batch(&body, layout, schema_of(sent), &HashMap::new(), None, &version)
                    .ok()?;
            let arrays =
                columns.zip(batch.columns()).map(|((ty, coding), array)| coding.decode(array, ty));
            let arrays: Vec<_> = arrays.collect::<Option<_>>()?;
            (arrays.len() == schema.fields().len()).then_some(())?;
            assemble(arrays, batch.num_rows()).ok()
        };
        decode().ok_or_else(malformed)
    }
}

fn malformed() -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, "another node sent malformed rows")
}

/// With the arrays' own types.
fn assemble(arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, ArrowError> {
    let schema = schema_of(arrays.iter().map(|array| array.data_type().clone()));
    with_schema(schema, arrays, rows)
}

fn with_schema(
    schema: SchemaRef,
    arrays: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema, arrays, &options)
}
