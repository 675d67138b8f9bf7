//! Removes the segment files that nothing needs.

use rustc_hash::FxHashSet;
use shardlift_plan::Result;

use super::{Catalog, Snapshot, Unpinned, folder, record};
use crate::disk;
use crate::piece::PieceId;

impl Catalog {
    /// Has `notify` called whenever there is new garbage, on whatever thread lets go of it.
    pub fn on_garbage(&self, notify: impl Fn() + Send + Sync + 'static) {
        self.shared.on_garbage.get_or_init(|| Box::new(notify));
    }

    /// Removes the files that have lost their last pin. `release` must tell the nodes.
    pub fn collect_garbage(&self, release: impl FnOnce(Unpinned)) {
        let _alone = self.collecting.lock();
        let mut unpinned = std::mem::take(&mut *self.shared.garbage.lock());
        let files = unpinned.files.clone();
        // Local nodes have their files in this folder.
        if self.snapshot().layout().is_none() {
            unpinned.files.clear();
        }
        if !unpinned.is_empty() {
            release(unpinned);
        }
        files.into_iter().filter_map(|id| self.home.path(id)).for_each(|it| _ = disk::remove(&it));
    }

    /// Whether a snapshot, a transaction or a commit in doubt has this file. Tables that were not
    /// read since the opening do not count.
    pub fn is_pinned(&self, file: PieceId) -> bool {
        self.shared.pinned_files.lock().contains(&file)
    }

    /// Removes what earlier processes have left, such as the files of a load that was killed.
    /// `opened` is the snapshot from before the first commit.
    pub fn sweep_earlier(&self, opened: &Snapshot) -> Result<()> {
        self.sweep(opened, |id| id.opening != self.home.opening)
    }

    /// Removes all that the latest version lacks. Nothing may be reading or writing.
    pub fn sweep_all(&self) -> Result<()> {
        self.sweep(&self.snapshot(), |_| true)
    }

    fn sweep(&self, snapshot: &Snapshot, may_go: impl Fn(PieceId) -> bool) -> Result<()> {
        // The members of a configured cluster are swept one by one, on the coordinator's order.
        let (Some(file), None) = (&self.shared.file, snapshot.layout()) else { return Ok(()) };
        let folder = file.folder.segments();
        let names = folder::names(&folder)?;
        let mut unneeded: FxHashSet<_> =
            names.iter().filter_map(|name| PieceId::of_file(name.to_str()?)).collect();
        let mut is_whole = true;
        for table in snapshot.tables() {
            record::files_of(file, table)?.iter().for_each(|id| is_whole &= unneeded.remove(id));
        }
        // If files are missing, then this catalog may not be the one that the others belong to.
        if is_whole && !file.is_in_doubt() {
            for id in unneeded.into_iter().filter(|&id| may_go(id)) {
                disk::remove(&folder.join(id.file_name()));
            }
        }
        Ok(())
    }
}
