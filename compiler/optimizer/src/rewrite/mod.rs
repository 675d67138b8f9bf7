//! Rewrites that need no estimates, because they always pay.

pub(crate) mod aggregates;
mod casts;
mod distinct_scans;
pub(crate) mod filters;
pub(crate) mod fold;
pub(crate) mod grouping_sets;
mod implied;
pub(crate) mod limits;
pub(crate) mod outer_joins;
mod plain_scans;
pub(crate) mod projections;
pub(crate) mod prune;
pub(crate) mod raise;
mod set_scans;
pub(crate) mod simplify;
pub(crate) mod union_groups;
pub(crate) mod whole_partitions;
