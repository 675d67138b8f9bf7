//! How far a query has got: the share of its sources' rows that its scans have passed.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_plan::{ColumnId, Fragment, Operator, Scan, Source};

use crate::message::Route;

/// A query that ends sooner says nothing of its progress.
const BETWEEN_REPORTS: Duration = Duration::from_millis(250);

/// One scan of a query, on one of the nodes that run it.
#[derive(Serialize, Deserialize)]
pub(crate) struct ScanSize {
    /// Tells it from the others, unless it reads no column.
    first_column: Option<ColumnId>,
    /// Its share of all rows that the query scans.
    share: f64,
}

/// The progress of one query, as the coordinator last heard of it. By member.
#[derive(Default)]
pub struct Gauge(Mutex<Vec<f64>>);

/// One node's scans for one query.
pub(crate) struct Scans {
    /// The fraction of each that is done, and when the coordinator was last told.
    state: Mutex<(Vec<f64>, Instant)>,
    /// On the coordinator only.
    pub gauge: OnceLock<Arc<Gauge>>,
}

fn first_column(scan: &Scan) -> Option<ColumnId> {
    scan.columns.first().map(|(column, _)| column.id)
}

pub(crate) fn sizes(
    fragments: &[Fragment],
    routes: &[Route],
    rows_of: impl Fn(&Source) -> u64,
) -> Vec<ScanSize> {
    let (mut sizes, mut total) = (Vec::new(), 0.0);
    for (fragment, route) in fragments.iter().zip(routes) {
        fragment.plan.walk(&mut |plan| match &plan.operator {
            Operator::Scan(scan) if !matches!(scan.source, Source::Shared { .. }) => {
                let rows = rows_of(&scan.source).max(1) as f64;
                let share = rows / route.senders.len() as f64;
                total += rows;
                sizes.push(ScanSize { first_column: first_column(scan), share });
            }
            _ => {}
        });
    }
    sizes.iter_mut().for_each(|size| size.share /= total);
    sizes
}

impl Gauge {
    /// From 0 to 1. `None` before any node has told, and for a query that scans nothing.
    pub fn fraction(&self) -> Option<f64> {
        self.0.lock().iter().copied().reduce(|sum, share| sum + share).map(|sum| sum.min(1.0))
    }

    pub(crate) fn set(&self, member: usize, share: f64) {
        let mut shares = self.0.lock();
        let members = shares.len().max(member + 1);
        shares.resize(members, 0.0);
        shares[member] = shares[member].max(share);
    }
}

impl Scans {
    pub fn new(sizes: &[ScanSize]) -> Self {
        Self { state: Mutex::new((vec![0.0; sizes.len()], Instant::now())), gauge: OnceLock::new() }
    }

    /// Notes how far a scan has got. Gives the share of the whole query that this node has done,
    /// if it is time to tell that.
    pub fn advance(&self, sizes: &[ScanSize], scanned: Option<(&Scan, f64)>) -> Option<f64> {
        // Another driver is at it, and this one will be back.
        let mut state = self.state.try_lock().filter(|_| !sizes.is_empty())?;
        let (fractions, told) = &mut *state;
        if let Some((scan, fraction)) = scanned {
            let all = sizes.iter().zip(fractions.iter_mut());
            let own = all.filter(|(size, _)| size.first_column == first_column(scan));
            own.for_each(|(_, done)| *done = done.max(fraction));
        }
        (told.elapsed() > BETWEEN_REPORTS).then(|| {
            *told = Instant::now();
            sizes.iter().zip(fractions).map(|(size, done)| size.share * *done).sum()
        })
    }
}
