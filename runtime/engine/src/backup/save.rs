//! BACKUP.

use std::sync::Arc;

use shardlift_builtins::account::Claim;
use shardlift_storage::{MANIFEST, Relation, Snapshot, StoredTable};

use super::Backup;
use super::manifest::{Manifest, Part, SavedTable};
use super::part::Encoder;
use crate::planner::all_rows;
use crate::{Done, Error, Metrics, Result};

/// The files of one backup.
struct Files {
    /// Is in each part's name, so that two backups that find a folder empty do not mix.
    id: u64,
    names: Vec<String>,
}

impl Backup<'_> {
    pub fn save(&self, snapshot: &Arc<Snapshot>, mut metrics: Metrics) -> Result<Done> {
        self.deadline.beside(|_| self.objects.check_empty())?;
        let mut files = Files { id: rand::random(), names: Vec::new() };
        let saved = self.save_all(snapshot, &mut files, &mut metrics).inspect_err(|_| {
            // The manifest goes first. What cannot be removed is no backup without it.
            let remove = |name: &String| self.objects.delete(name);
            let removal = |_: &_| files.names.iter().rev().try_for_each(remove);
            _ = crate::wait::Deadline::NEVER.beside(removal);
        });
        Ok(Done::new(format!("BACKUP {}", saved?), metrics))
    }

    /// Gives the number of rows.
    fn save_all(
        &self,
        snapshot: &Arc<Snapshot>,
        files: &mut Files,
        metrics: &mut Metrics,
    ) -> Result<u64> {
        let mut manifest = Manifest {
            schemas: snapshot.schemas().map(String::from).collect(),
            tables: Vec::new(),
            views: Vec::new(),
            accounts: snapshot.accounts().clone(),
            resource_groups: snapshot.groups().all().cloned().collect(),
        };
        for (_, relation) in snapshot.relations() {
            match relation {
                Relation::Table(table) => {
                    manifest.tables.push(self.save_table(snapshot, table, files, metrics)?);
                }
                Relation::View(view) => manifest.views.push(view.clone()),
            }
        }
        self.put(MANIFEST.to_owned(), &manifest.encode()?, files).map(|()| manifest.rows())
    }

    fn save_table(
        &self,
        snapshot: &Arc<Snapshot>,
        stored: &StoredTable,
        files: &mut Files,
        metrics: &mut Metrics,
    ) -> Result<SavedTable> {
        let table = stored.table().clone();
        let mut run =
            self.plan(snapshot, Vec::new(), move |planner| planner.read(all_rows(&table)))?;
        let mut saved = SavedTable { definition: stored.definition().clone(), parts: Vec::new() };
        let (mut open, mut claim) = (None, Claim::empty(&self.memory));
        while let Some(batch) = self.deadline.wait(run.fetch())? {
            self.deadline.check()?;
            let encoder = match &mut open {
                Some(encoder) => encoder,
                None => open.insert(Encoder::new(batch.schema_ref()).map_err(Error::internal)?),
            };
            encoder.add(&batch).map_err(Error::internal)?;
            claim.grow_to(encoder.bytes())?;
            if let Some(full) = open.take_if(|encoder| encoder.is_full()) {
                saved.parts.push(self.save_part(full, files)?);
            }
        }
        metrics.add(&self.deadline.wait(run.finish())?);
        saved.parts.extend(open.map(|last| self.save_part(last, files)).transpose()?);
        match saved.rows() == stored.rows()? {
            true => Ok(saved),
            false => Err(Error::internal("a table gave other rows than the catalog counts")),
        }
    }

    fn save_part(&self, encoder: Encoder, files: &mut Files) -> Result<Part> {
        let (rows, bytes) = (encoder.rows, encoder.finish().map_err(Error::internal)?);
        let name = format!("{:016x}-{}.arrows", files.id, files.names.len());
        self.put(name.clone(), &bytes, files)?;
        Ok(Part { name, rows, bytes: bytes.len() as u64, crc32: crc32fast::hash(&bytes) })
    }

    fn put(&self, name: String, mut bytes: &[u8], files: &mut Files) -> Result<()> {
        let size = bytes.len() as u64;
        // A put that fails may still have arrived.
        let name = &*files.names.push_mut(name);
        self.deadline.beside(|stop| self.objects.put(name, &mut bytes, size, stop))
    }
}
