//! Folders that take long to fill and are kept between runs: data, peers and their databases.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct Cache(PathBuf);

impl Cache {
    pub fn new(root: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(root)?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The folder `name`, filled anew unless it was completed before from the same `inputs`.
    pub fn folder(
        &self,
        name: &str,
        inputs: &str,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.path(name);
        let stamp = folder.join("inputs.txt");
        if fs::read_to_string(&stamp).is_ok_and(|earlier| earlier == inputs) {
            return Ok(folder);
        }
        eprintln!("Preparing {}", folder.display());
        let refill = || {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir_all(&folder)?;
            fill(&folder)?;
            // Last, so that a folder left half full is not trusted.
            anyhow::Ok(fs::write(&stamp, inputs)?)
        };
        refill().with_context(|| format!("could not prepare {}", folder.display()))?;
        Ok(folder)
    }
}
