//! Resident memory as Linux counts it, which is the one measure that all engines share.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use crate::report::Anonymous;

/// Linux keeps no peak of anonymous memory alone.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(1);

/// What one process holds of the system.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub anonymous_bytes: u64,
    pub mappings: usize,
    pub threads: usize,
    pub descriptors: usize,
}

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

    /// Of each process, the ancestor first.
    pub fn anonymous(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map_while(|&process| bytes(process, "RssAnon:"))
    }

    /// Does `work`, and raises each process's peak in `memory` to what it sees meanwhile.
    pub fn sample_during<T>(&self, work: impl FnOnce() -> T, memory: &mut [Anonymous]) -> T {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    thread::sleep(BETWEEN_SAMPLES);
                    let samples = memory.iter_mut().zip(self.anonymous());
                    samples.for_each(|(it, now)| it.peak_bytes = it.peak_bytes.max(now));
                }
            });
            let outcome = work();
            is_over.store(true, Relaxed);
            outcome
        })
    }

    pub fn footprints(&self) -> Vec<Footprint> {
        let footprint = |(process, anonymous_bytes)| {
            let entries =
                |folder| Some(fs::read_dir(format!("/proc/{process}/{folder}")).ok()?.count());
            let mappings =
                fs::read_to_string(format!("/proc/{process}/maps")).ok()?.lines().count();
            let (threads, descriptors) = (entries("task")?, entries("fd")?);
            Some(Footprint { anonymous_bytes, mappings, threads, descriptors })
        };
        self.0.iter().zip(self.anonymous()).map_while(footprint).collect()
    }

    /// Whether a thread whose name starts with `name` is running or ready to.
    pub fn has_running_thread(&self, name: &str) -> bool {
        let folders =
            self.0.iter().flat_map(|process| fs::read_dir(format!("/proc/{process}/task")));
        let threads = folders.flatten().flatten();
        let mut states = threads.flat_map(|it| fs::read_to_string(it.path().join("stat")));
        states.any(|state| state.contains(&format!("({name}")) && state.contains(") R "))
    }

    fn total(&self, field: &str) -> Option<u64> {
        self.0.iter().map(|&process| bytes(process, field)).sum()
    }
}

fn bytes(process: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kilobytes = status.split_once(field)?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<u64>().ok()? << 10)
}
