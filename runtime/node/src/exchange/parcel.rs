//! A batch on its way: as it is within a process, and as Arrow IPC between processes.

use std::collections::HashMap;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::read_record_batch;
use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use arrow_ipc::{MetadataVersion, root_as_message};
use arrow_schema::SchemaRef;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState};

use crate::message::Cargo;

/// What the widest value needs, and what allocators give.
const ALIGNMENT: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub rows: u64,
    /// How much of a receiver's buffer it takes up.
    pub bytes: u64,
    /// The IPC message that describes an encoded body. Both ends know the schema from the plan.
    header: Vec<u8>,
    #[serde(skip)]
    cargo: Cargo<RecordBatch>,
}

impl Parcel {
    pub fn local(batch: RecordBatch, bytes: u64) -> Self {
        let rows = batch.num_rows() as u64;
        Self { rows, bytes, header: Vec::new(), cargo: Cargo::Local(batch) }
    }

    pub fn encode(batch: &RecordBatch) -> Result<Self> {
        let encode = || {
            let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
            let (mut dictionaries, mut scratch) =
                (DictionaryTracker::new(true), Default::default());
            IpcDataGenerator::default().encode(batch, &mut dictionaries, &options, &mut scratch)
        };
        let (_, encoded) = encode().map_err(Error::internal)?;
        Ok(Self {
            rows: batch.num_rows() as u64,
            bytes: (encoded.ipc_message.len() + encoded.arrow_data.len()) as u64,
            header: encoded.ipc_message,
            cargo: Cargo::Encoded(encoded.arrow_data.into()),
        })
    }

    pub fn body(&mut self) -> Option<&mut Bytes> {
        match &mut self.cargo {
            Cargo::Local(_) => None,
            Cargo::Encoded(body) => Some(body),
        }
    }

    /// Validates what came from another process.
    pub fn open(self, schema: &SchemaRef) -> Result<RecordBatch> {
        let body = match self.cargo {
            Cargo::Local(batch) => return Ok(batch),
            Cargo::Encoded(body) => Buffer::from(body),
        };
        let decode = || {
            let message = root_as_message(&self.header).ok()?;
            let (layout, version) = (message.header_as_record_batch()?, message.version());
            read_record_batch(&body, layout, schema.clone(), &HashMap::new(), None, &version).ok()
        };
        decode().filter(|batch| batch.num_rows() as u64 == self.rows).ok_or_else(|| {
            Error::new(SqlState::PROTOCOL_VIOLATION, "another node sent malformed rows")
        })
    }
}
