//! What work costs, in nanoseconds of one core.

/// A term of a scan on one row.
pub(crate) const SCAN_TERM: f64 = 0.2;
/// A join filter on one row.
pub(crate) const JOIN_FILTER: f64 = 0.5;
/// Passing a row on, or evaluating an expression on it.
pub(crate) const ROW: f64 = 1.0;
/// Turning a row into Arrow and back, as unions and right outer joins do.
pub(crate) const BATCHED_ROW: f64 = 10.0;
/// Generating the code of one operator.
pub(crate) const COMPILING: f64 = 100_000.0;
/// Deploying a fragment and opening its streams.
const EXCHANGE_START: f64 = 100_000.0;

/// A join filter that lets more rows through is not worth having.
pub(crate) const USEFUL_FILTER_SHARE: f64 = 0.75;

/// Rises from 0 to 1 as a table outgrows the caches. `half` is where half its accesses miss.
fn misses(entries: f64, half: f64) -> f64 {
    entries / (entries + half)
}

pub(crate) fn build(rows: f64, width: f64) -> f64 {
    rows * (5.0 + width / 8.0)
}

pub(crate) fn probe(rows: f64, entries: f64) -> f64 {
    rows * (2.0 + 6.0 * misses(entries, 500_000.0))
}

pub(crate) fn aggregate(rows: f64, groups: f64) -> f64 {
    rows * (2.0 + 10.0 * misses(groups, 200_000.0))
}

/// A sort that keeps only the first `kept` rows.
pub(crate) fn sort(rows: f64, kept: f64) -> f64 {
    rows * 2.0 + kept * 5.0 * (kept + 1.0).log2()
}

pub(crate) fn exchange(rows: f64, width: f64) -> f64 {
    EXCHANGE_START + rows * sending(width)
}

/// Rows are encoded once for all nodes, and need not be hashed or divided.
pub(crate) fn broadcast(rows: f64, width: f64, nodes: f64) -> f64 {
    EXCHANGE_START + rows * (sending(width) / 2.0 + nodes * (5.0 + 1.3 * width))
}

/// What an exchange spends on one row.
pub(crate) fn sending(width: f64) -> f64 {
    10.0 + 2.5 * width
}

/// Bringing a join filter's keys from the nodes that have them to all.
pub(crate) fn merging_filter(keys: f64, nodes: f64) -> f64 {
    keys * nodes * 6.0
}

/// Keeping rows as batches, and reading them so many times.
pub(crate) fn sharing(rows: f64, width: f64, readers: usize) -> f64 {
    rows * (BATCHED_ROW + width / 4.0) * (1.0 + readers as f64 / 2.0)
}
