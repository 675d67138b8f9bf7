//! Resident memory as Linux counts it, which is the one measure that all engines share.

use std::fs;

/// A process and its descendants. On other systems there are no figures.
pub struct Resident(Vec<u32>);

impl Resident {
    pub fn of_family(ancestor: u32) -> Self {
        let (mut family, mut visited) = (vec![ancestor], 0);
        while let Some(process) = family.get(visited) {
            let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten();
            for thread in threads.flatten() {
                let ids = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                family.extend(ids.split_whitespace().filter_map(|id| id.parse::<u32>().ok()));
            }
            visited += 1;
        }
        Self(family)
    }

    pub fn now(&self) -> Option<u64> {
        self.total("VmRSS:")
    }

    /// Does `work`, and gives the sum of the processes' peaks during it.
    pub fn peak_during<T>(&self, work: impl FnOnce() -> T) -> (T, Option<u64>) {
        let reset_peak = |process| fs::write(format!("/proc/{process}/clear_refs"), "5").is_ok();
        let was_reset = self.0.iter().all(reset_peak);
        (work(), self.total("VmHWM:").filter(|_| was_reset))
    }

    fn total(&self, field: &str) -> Option<u64> {
        let bytes = |process| {
            let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
            let kilobytes = status.split_once(field)?.1.split_whitespace().next()?;
            Some(kilobytes.parse::<u64>().ok()? << 10)
        };
        self.0.iter().map(bytes).sum()
    }
}
