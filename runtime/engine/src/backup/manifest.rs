//! The file that says what a backup holds. It is written last, so a folder without it is no backup.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shardlift_plan::{Account, ResourceGroup, TableDefinition, ViewDefinition};

use crate::{Error, Result, SqlState};

/// Rises when an older program would misread a backup.
const FORMAT: u32 = 1;

/// It is stored under the names of its fields.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub schemas: Vec<String>,
    pub tables: Vec<SavedTable>,
    pub views: Vec<Arc<ViewDefinition>>,
    pub accounts: BTreeMap<Arc<str>, Account>,
    pub resource_groups: Vec<Arc<ResourceGroup>>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedTable {
    pub definition: Arc<TableDefinition>,
    pub parts: Vec<Part>,
}

/// A file of rows.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
    pub crc32: u32,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    /// Of the text of `contents`.
    crc32: u32,
    #[serde(borrow)]
    contents: &'a RawValue,
}

impl SavedTable {
    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).sum()
    }
}

impl Manifest {
    pub fn rows(&self) -> u64 {
        self.tables.iter().map(SavedTable::rows).sum()
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let contents = &*serde_json::value::to_raw_value(self).map_err(Error::internal)?;
        let crc32 = crc32fast::hash(contents.get().as_bytes());
        serde_json::to_vec(&Envelope { format: FORMAT, crc32, contents }).map_err(Error::internal)
    }

    pub fn decode(bytes: &[u8], place: &str) -> Result<Self> {
        let malformed = |_| damaged(place, "its manifest is malformed");
        let Envelope { format, crc32, contents } =
            serde_json::from_slice(bytes).map_err(malformed)?;
        if format != FORMAT {
            let message = format!(
                "backup \"{place}\" is of format {format}, and this version reads format {FORMAT}"
            );
            return Err(Error::new(SqlState::NOT_SUPPORTED, message));
        } else if crc32fast::hash(contents.get().as_bytes()) != crc32 {
            return Err(damaged(place, "its manifest fails its checksum"));
        }
        serde_json::from_str(contents.get()).map_err(malformed)
    }
}

pub fn damaged(place: &str, fault: impl std::fmt::Display) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, format!("backup \"{place}\" is damaged: {fault}"))
}
