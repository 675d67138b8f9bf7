//! Keeps a standby's catalog the same as this one.
//!
//! A commit goes to the standby first, so no reader sees a version that a promotion could lose.
//! Each version has a random stamp. The standby takes a commit only on top of the stamp that it
//! follows, and gets the whole catalog anew whenever it has another.

use shardlift_plan::{Error, Result, SqlState};

use super::file::{CatalogFile, Edit};
use super::record::{self, Difference};
use super::{Catalog, Snapshot, Turn};

/// The way to the standby. Both calls wait.
pub trait Mirror: Send + Sync {
    /// That of the standby's version, if it has a catalog. Fails unless it will follow a catalog
    /// that has reached `version`.
    fn stamp(&self, version: u64) -> Result<Option<u64>>;

    /// Has it commit `edits` on top of the version with the stamp `base`, or else whatever it has.
    /// After a `CONNECTION_FAILURE` or a `TRANSACTION_IN_DOUBT` it may have.
    fn apply(&self, base: Option<u64>, edits: &[Edit]) -> Result<()>;
}

impl Catalog {
    /// Needed before a commit, if the layout has a standby.
    pub fn mirror_to(&self, mirror: impl Mirror + 'static) {
        self.mirror.get_or_init(|| Box::new(mirror));
    }

    fn mirror(&self) -> Result<(&dyn Mirror, &CatalogFile)> {
        let both = self.mirror.get().map(|mirror| &**mirror).zip(self.shared.file.as_ref());
        both.ok_or_else(|| Error::internal("there is no way to the standby"))
    }
}

impl Turn<'_> {
    /// Gives the standby exactly the latest version. That undoes any commit that was in doubt.
    pub fn level_standby(&mut self) -> Result<()> {
        let (mirror, file) = self.catalog.mirror()?;
        file.check_certain()?;
        let latest = self.catalog.snapshot();
        if mirror.stamp(latest.version)? != Some(latest.stamp) {
            mirror.apply(None, &record::everything(file)?)?;
        }
        self.history.doubtful.clear();
        Ok(())
    }

    /// Commits `next` on the standby, if it has one attached, and then here.
    pub(super) fn store_everywhere(
        &mut self,
        difference: &Difference,
        next: &Snapshot,
        frees_space: bool,
    ) -> Result<()> {
        if next.layout().and_then(|layout| layout.attached_standby()).is_none() {
            self.store(difference, next.version, frees_space)?;
            self.history.doubtful.clear();
            return Ok(());
        }
        self.level_standby()?;
        let unknown = [SqlState::CONNECTION_FAILURE, SqlState::TRANSACTION_IN_DOUBT];
        let (latest, mirror) = (self.catalog.snapshot(), self.catalog.mirror()?.0);
        let forward = || mirror.apply(Some(latest.stamp), &difference.edits);
        if latest.layout().and_then(|layout| layout.attached_standby()).is_none() {
            // A standby that takes itself for attached can be promoted, so it must hear last.
            return self.store(difference, next.version, frees_space).map(|()| _ = forward());
        }
        let error = match forward() {
            Err(error) if unknown.contains(&error.code()) => error,
            Err(error) => return Err(error),
            Ok(()) => match self.store(difference, next.version, frees_space) {
                Err(error) if self.level_standby().is_err() => error,
                outcome => return outcome,
            },
        };
        self.history.doubtful.extend(difference.added.iter().cloned());
        Err(Error::new(SqlState::TRANSACTION_IN_DOUBT, error.message())
            .with_detail("The transaction may or may not have been committed.")
            .with_hint("It stands only if the standby has received it and is promoted."))
    }
}
