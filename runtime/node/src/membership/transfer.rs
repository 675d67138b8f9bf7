//! Copies segment files from other members. That serves a write's second copy, a rebuild and a
//! repair alike.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use shardlift_plan::{Error, Result, SqlState};
use shardlift_storage::{Bytes, PieceId, SegmentFile};

use super::{Call, Wanted, ask};
use crate::node::Node;

/// Of one reply.
const CHUNK_BYTES: u64 = 2 << 20;

/// Enough that some travel while others wait for the disk.
const FILES_AT_ONCE: usize = 4;

impl Node {
    /// When this returns, the files are durable here. One that cannot be had stops no other.
    pub(crate) async fn fetch(self, Wanted { mut files, sources, verifies }: Wanted) -> Result<()> {
        let (store, disk) = (self.store().clone(), self.disk());
        let missing = move || {
            files.retain(|&file| !store.has(file, verifies));
            Ok(files)
        };
        let copies = stream::iter(disk.run(missing).await?).map(|it| self.fetch_one(it, &sources));
        let outcomes: Vec<_> = copies.buffer_unordered(FILES_AT_ONCE).collect().await;
        let store = self.store().clone();
        disk.run(move || store.sync_folder()).await.and(outcomes.into_iter().collect())
    }

    /// That a source lacks the file says least of why it cannot be had.
    async fn fetch_one(&self, file: SegmentFile, sources: &[Arc<str>]) -> Result<()> {
        let mut first: Option<Error> = None;
        for source in sources.iter().filter(|&source| source != self.name()) {
            match self.fetch_from(file, source).await {
                Ok(()) => return Ok(()),
                Err(error) => {
                    first = first.filter(|it| it.code() != SqlState::UNDEFINED_FILE).or(Some(error))
                }
            }
        }
        Err(first.unwrap_or_else(|| {
            Error::new(SqlState::DATA_CORRUPTED, format!("segment {} has no other copy", file.id))
        }))
    }

    async fn fetch_from(&self, file: SegmentFile, source: &str) -> Result<()> {
        let (link, store, disk) = (self.link_to(source).await?, self.store().clone(), self.disk());
        let mut arrival = disk.run(move || store.receive(file)).await?;
        while let Some(offset) = arrival.next_offset() {
            let bytes = ask(&link, &Call::Read { file: file.id, offset }).await?;
            arrival = disk.run(move || arrival.append(&bytes).map(|()| arrival)).await?;
        }
        disk.run(|| arrival.finish()).await
    }

    pub(super) async fn read(self, file: PieceId, offset: u64) -> Result<Bytes> {
        let store = self.store().clone();
        self.disk().run(move || store.read(file, offset, CHUNK_BYTES)).await
    }

    pub(crate) async fn inventory(self) -> Result<Vec<PieceId>> {
        let store = self.store().clone();
        self.disk().run(move || store.inventory()).await
    }

    pub(crate) async fn remove(self, files: Vec<PieceId>) -> Result<()> {
        let store = self.store().clone();
        let remove = move || {
            store.remove(&files);
            Ok(())
        };
        self.disk().run(remove).await
    }
}
