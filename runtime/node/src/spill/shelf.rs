//! Rows that wait for a reader: in memory while there is room, and else on disk.

use std::sync::{Arc, Weak};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use shardlift_builtins::account::{Account, Claim};
use shardlift_builtins::memory::{Allocator, Memory};
use shardlift_plan::{Result, Settings};

use super::file::{Block, Space, SpillFile};
use crate::exchange::Parcel;

pub(crate) struct Shelf {
    account: Arc<Account>,
    space: Space,
    /// The one being filled. Each goes with the last of its parcels.
    file: Mutex<Weak<SpillFile>>,
    /// Bytes that stay in memory even when it is short, or `None` if all must spill.
    least: Option<usize>,
}

pub(crate) struct Shelved(Place);

enum Place {
    Memory(Parcel, #[expect(dead_code, reason = "held until it is dropped")] Claim),
    Disk(Arc<SpillFile>, Block),
}

#[derive(Clone)]
pub(crate) struct ShelvedBatch(SchemaRef, Arc<Shelved>);

impl Shelf {
    /// `least` is what waits in the normal flow of rows, which is not worth writing.
    pub fn new(memory: Memory, space: Space, settings: &Settings, least: usize) -> Self {
        Self {
            account: Account::new(memory, None),
            space,
            file: Mutex::default(),
            least: (settings.forced_spills == 0).then_some(least),
        }
    }

    pub fn peak_memory(&self) -> usize {
        self.account.peak()
    }

    fn file(&self) -> Arc<SpillFile> {
        let mut last = self.file.lock();
        let open = last.upgrade().filter(|file| !file.is_long());
        let file = open.unwrap_or_else(|| SpillFile::new(self.space.clone()).into());
        *last = Arc::downgrade(&file);
        file
    }

    pub fn put(&self, parcel: Parcel) -> Result<Shelved> {
        let (bytes, memory): (_, Memory) = (parcel.bytes as usize, self.account.clone());
        // These rows are cheaper to spill than an operator's, so they get less.
        let has_room =
            |least: usize| self.account.used() + bytes <= least.max(self.account.room() / 2);
        let claim =
            self.least.filter(|&it| has_room(it)).and_then(|_| Claim::new(&memory, bytes).ok());
        Ok(Shelved(match claim {
            Some(claim) => Place::Memory(parcel, claim),
            None => {
                let file = self.file();
                let block = file.write(parcel)?;
                Place::Disk(file, block)
            }
        }))
    }

    pub fn put_batch(&self, batch: RecordBatch) -> Result<ShelvedBatch> {
        let (schema, bytes) = (batch.schema(), batch.get_array_memory_size() as u64);
        Ok(ShelvedBatch(schema, self.put(Parcel::local(batch, bytes))?.into()))
    }
}

impl Shelved {
    pub fn take(self) -> Result<Parcel> {
        match self.0 {
            Place::Memory(parcel, _) => Ok(parcel),
            Place::Disk(file, block) => file.read(block),
        }
    }
}

impl ShelvedBatch {
    pub fn get(&self) -> Result<RecordBatch> {
        let parcel = match &self.1.0 {
            Place::Memory(parcel, _) => parcel.clone(),
            Place::Disk(file, block) => file.read(*block)?,
        };
        parcel.open(&self.0)
    }
}
