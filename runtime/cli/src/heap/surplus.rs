//! Says when freed memory should go back to the system: when much of it has not been needed for a
//! second. What the next query needs again stays, since fresh pages cost more than filling them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The clock is only read when the demand passes a multiple of this.
const NOTICED: isize = 1 << 20;
const TOLERATED: isize = 64 << 20;
const PERIOD: Duration = Duration::from_secs(1);

/// In bytes.
pub struct Demand {
    used: AtomicIsize,
    /// The most used in this period.
    recent: AtomicIsize,
    /// When the period began, and the most used since memory last went back.
    period: Mutex<Option<(Instant, isize)>>,
}

impl Demand {
    pub const fn new() -> Self {
        Self { used: AtomicIsize::new(0), recent: AtomicIsize::new(0), period: Mutex::new(None) }
    }

    /// Counts a change in the bytes used, and says whether to give back what is free.
    pub fn leaves_surplus(&self, change: isize, now: impl FnOnce() -> Instant) -> bool {
        let before = self.used.fetch_add(change, Relaxed);
        let used = before.wrapping_add(change);
        if before / NOTICED == used / NOTICED {
            return false;
        }
        self.recent.fetch_max(used, Relaxed);
        let now = now();
        let Ok(mut period) = self.period.try_lock() else { return false };
        let (start, held) = period.get_or_insert((now, 0));
        if now - *start < PERIOD {
            return false;
        }
        let recent = self.recent.swap(used, Relaxed);
        // Only this change ends the period, so a long one has ended in a pause.
        let needed = if now - *start < 2 * PERIOD { recent } else { used };
        let most = recent.max(*held);
        let is_surplus = most.saturating_sub(needed) > TOLERATED;
        (*start, *held) = (now, if is_surplus { used } else { most });
        is_surplus
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which memory goes back, when in each so many megabytes are used and freed.
    fn returns(megabytes: &[isize]) -> Vec<u32> {
        let (demand, start) = (Demand::new(), Instant::now());
        let gives_back = |&(second, &megabytes): &(u32, &isize)| {
            let changes = [NOTICED, megabytes << 20, -megabytes << 20, -NOTICED];
            let now = start + PERIOD * second;
            megabytes > 0 && changes.map(|it| demand.leaves_surplus(it, || now)).contains(&true)
        };
        (0..).zip(megabytes).filter(gives_back).map(|(second, _)| second).collect()
    }

    #[test]
    fn memory_goes_back_once_much_of_it_has_lain_unused() {
        assert_eq!(returns(&[500, 480, 500, 450, 500]), [0; 0]);
        assert_eq!(returns(&[60, 1, 1, 1, 1]), [0; 0]);
        assert_eq!(returns(&[500, 10, 10, 10, 10]), [2]);
        assert_eq!(returns(&[500, 460, 420, 380, 340]), [3]);
        assert_eq!(returns(&[500, 0, 0, 500]), [3]);
    }
}
