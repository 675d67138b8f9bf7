//! The settings that shape a statement's plan and execution.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Allotment, DEFAULT_GROUP, DEFAULT_SCHEMA, ResourceGroup};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub join_distribution: JoinDistribution,
    pub aggregate_phases: AggregatePhases,
    pub schedule: Schedule,
    /// How long a scan waits for the join filters of other fragments before it does without.
    pub join_filter_wait: Duration,
    pub explain_perf_mode: ExplainMode,
    /// Whether nodes report the times and the code of the pipelines that count their rows.
    pub traces: bool,
    /// Whether to make the rewrites that only serve speed. Tests compare the answers without them.
    pub optimizer: bool,
    /// Whether kernels are kept for later statements and taken from earlier ones.
    pub code_cache: bool,
    /// Bytes that may wait at one receiver for each sender.
    pub exchange_buffer: u64,
    pub statement_timeout: Option<Duration>,
    /// How long a query's next rows may go unread.
    pub stalled_reader_timeout: Timeout,
    /// How long a transaction block may wait for its next statement.
    pub idle_in_transaction_session_timeout: Timeout,
    /// The group that the session has asked for.
    pub resource_group: Arc<str>,
    /// Of the group that the statement really runs in. The coordinator sets it when it deploys.
    pub allotment: Allotment,
    /// Whether the query is thought to be long. The coordinator sets that too.
    pub is_heavy: bool,
    /// The most rows that a kernel sees at once. Tests make it tiny to reach every boundary.
    pub batch_rows: usize,
    /// Whether pipelines are compiled as for many rows, however few they have. Tests need that to
    /// reach the code that large tables get.
    pub assume_many_rows: bool,
    /// How many times over operators spill however much memory there is. Tests need that to reach
    /// the code that runs when it is short. After two, rows count as too skewed to divide.
    pub forced_spills: u8,
    /// Which of a query's requests for memory on each node fails, from 1. Tests try each in turn.
    pub failing_reservation: u32,
    /// The most drivers of one pipeline on a node. With one, a scan keeps the order of its rows.
    pub max_drivers: usize,
    /// The schemas in which a name without one is looked for. The first that exists gets new ones.
    pub search_path: Arc<[String]>,
    #[serde(skip)]
    pub client: Arc<ClientSettings>,
}

/// The settings that only the coordinator needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientSettings {
    pub application_name: String,
    /// The lowest level of notices that the client wants.
    pub least_message: &'static str,
    /// Whether transactions are read-only unless they say otherwise.
    pub is_read_only: bool,
    /// The time zone as SHOW gives it, and as kernels look it up. `None` stands for UTC.
    pub zone_name: String,
    pub zone: Option<Arc<str>>,
    /// The names of those that SET LOCAL has changed, and their values after the transaction.
    pub shadowed: Vec<(&'static str, String)>,
}

impl Default for ClientSettings {
    fn default() -> Self {
        Self {
            application_name: String::new(),
            least_message: "notice",
            is_read_only: false,
            zone_name: "UTC".into(),
            zone: None,
            shadowed: Vec::new(),
        }
    }
}

impl Settings {
    pub const MAX_BATCH_ROWS: usize = 2048;
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            join_distribution: JoinDistribution::Auto,
            aggregate_phases: AggregatePhases::Auto,
            schedule: Schedule::AllAtOnce,
            join_filter_wait: Duration::from_secs(10),
            explain_perf_mode: ExplainMode::Pretty,
            traces: false,
            optimizer: true,
            code_cache: true,
            exchange_buffer: 4 << 20,
            statement_timeout: None,
            stalled_reader_timeout: Timeout::Auto,
            idle_in_transaction_session_timeout: Timeout::Auto,
            resource_group: DEFAULT_GROUP.into(),
            allotment: ResourceGroup::new(DEFAULT_GROUP).allotment,
            is_heavy: false,
            batch_rows: Self::MAX_BATCH_ROWS,
            assume_many_rows: false,
            forced_spills: 0,
            failing_reservation: 0,
            max_drivers: usize::MAX,
            search_path: Arc::new([DEFAULT_SCHEMA.to_owned()]),
            client: Arc::default(),
        }
    }
}

/// How long a session may hold on to something without using it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timeout {
    /// Depends on whose session it is.
    Auto,
    Never,
    After(Duration),
}

/// How a join's inputs meet, wherever that way is legal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinDistribution {
    Auto,
    Broadcast,
    Redistribute,
}

/// How an aggregate is spread over the nodes, wherever that way is legal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AggregatePhases {
    Auto,
    /// Redistribute, aggregate.
    One,
    /// Aggregate, redistribute, aggregate.
    Two,
    /// Aggregate, gather, aggregate.
    Gather,
}

/// When a query's fragments start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Schedule {
    AllAtOnce,
    /// Each when its rows are asked for, and build sides first.
    Phased,
}

/// How EXPLAIN lays out its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExplainMode {
    /// A table, with the details below it.
    Pretty,
    /// An indented tree.
    Normal,
}
