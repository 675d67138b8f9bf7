//! The state that one fragment instance's pipelines share.

use std::any::Any;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shardlift_builtins::account::Account;
use shardlift_builtins::column::{Dictionary, TableData};
use shardlift_builtins::join::JoinTable;
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::memory::Memory;
use shardlift_builtins::workers::Stop;
use shardlift_codegen::{
    Code, Compiler, Inputs, Pipeline, PipelineId, Program, Sink, Source, generate, split,
};
use shardlift_plan::{
    ColumnFacts, ColumnId, JoinFilterId, Operator, Plan, Result, Settings, TableId,
};

use crate::needed::{Finished, Needed, Texts};
use crate::sink::Product;

/// What a host provides.
#[derive(Clone)]
pub struct Environment {
    pub compiler: Arc<Compiler>,
    pub memory: Memory,
    /// Whether the host takes rows off a [crowded](crate::Progress::Crowded) driver.
    pub can_spill: bool,
    pub stop: Stop,
    pub settings: Settings,
    /// The most drivers that run one pipeline.
    pub drivers: usize,
    /// Of the columns that arrive in batches.
    pub facts: FxHashMap<ColumnId, ColumnFacts>,
    /// Each has all texts of a column that arrives in batches, and at least one.
    pub dictionaries: FxHashMap<ColumnId, Arc<Dictionary>>,
}

pub struct FragmentRun {
    pub environment: Environment,
    pipelines: Arc<[Pipeline]>,
    /// For each pipeline, whether it depends on the working table of a recursion.
    repeats: Arc<[bool]>,
    /// In a later round of a recursion, the first one, which keeps all that does not repeat.
    first_round: Option<Arc<Self>>,
    tables: FxHashMap<TableId, TableData>,
    /// Kept to the end, because rows point into their constants.
    programs: Vec<OnceLock<Arc<Program>>>,
    /// What each finished pipeline made, and how many pipelines have yet to take it.
    products: Mutex<Vec<(Option<Finished>, usize)>>,
    compile_nanos: AtomicU64,
    foreign_filters: Mutex<FxHashMap<JoinFilterId, KeySet>>,
    /// For each pipeline.
    accounts: Arc<[Arc<Account>]>,
}

struct Known<'a> {
    fragment: &'a FragmentRun,
    needed: &'a Needed,
}

impl Inputs for Known<'_> {
    fn drivers(&self) -> usize {
        self.fragment.environment.drivers
    }

    fn settings(&self) -> &Settings {
        &self.fragment.environment.settings
    }

    fn room(&self) -> usize {
        self.fragment.environment.memory.room()
    }

    fn data(&self, table: TableId) -> &TableData {
        &self.fragment.tables[&table]
    }

    fn program(&self, pipeline: PipelineId) -> &Program {
        self.fragment.program(pipeline)
    }

    fn join_table(&self, pipeline: PipelineId) -> Option<&JoinTable> {
        self.needed.join_table(pipeline)
    }

    fn foreign_filter(&self, id: JoinFilterId) -> Option<KeySet> {
        self.fragment.foreign_filters.lock().get(&id).cloned()
    }

    fn facts(&self, column: ColumnId) -> Option<ColumnFacts> {
        self.fragment.environment.facts.get(&column).copied()
    }

    fn dictionary(&self, column: ColumnId) -> Option<Arc<Dictionary>> {
        self.fragment.environment.dictionaries.get(&column).cloned()
    }

    fn kept_rows(&self, pipeline: PipelineId) -> Option<u64> {
        self.needed.product(pipeline).map(Product::rows)
    }
}

fn repeating(pipelines: &[Pipeline]) -> Vec<bool> {
    let (mut repeats, mut unions) = (vec![false; pipelines.len()], Vec::new());
    for (id, pipeline) in pipelines.iter().enumerate() {
        repeats[id] = match &pipeline.source {
            Source::External { operator, .. } => matches!(operator, Operator::WorkingTable { .. }),
            Source::Union { number, .. } => unions.contains(number),
            Source::Kept(earlier) | Source::Marked { build: earlier, .. } => repeats[*earlier],
            _ => false,
        };
        if let (true, Sink::Output { union, .. }) = (repeats[id], &pipeline.sink) {
            unions.extend(union);
        }
    }
    repeats
}

impl FragmentRun {
    /// `table` gives the data of each table that `plan` scans.
    pub fn new(
        plan: &Plan,
        environment: Environment,
        table: impl Fn(TableId) -> Result<TableData>,
    ) -> Result<Arc<Self>> {
        Self::with_output(plan, false, environment, table)
    }

    /// As `new`. With `keeps_codes`, the output's texts may be
    /// [`Coded`](shardlift_builtins::arrow::Coded).
    pub fn with_output(
        plan: &Plan,
        keeps_codes: bool,
        environment: Environment,
        table: impl Fn(TableId) -> Result<TableData>,
    ) -> Result<Arc<Self>> {
        let pipelines = split(plan, keeps_codes)?;
        let (mut tables, mut products) = (FxHashMap::default(), vec![(None, 0); pipelines.len()]);
        for pipeline in &pipelines {
            pipeline.needs.iter().for_each(|&needed| products[needed].1 += 1);
            let scanned = match pipeline.source {
                Source::Table { table, .. } => Some(table),
                _ => None,
            };
            // Those that the rounds of a recursion scan are not among this run's sources.
            let probed = match &pipeline.sink {
                Sink::Build { probed, .. } => &probed[..],
                _ => &[],
            };
            for &id in scanned.iter().chain(probed) {
                if let Entry::Vacant(place) = tables.entry(id) {
                    place.insert(table(id)?);
                }
            }
        }
        let repeats = repeating(&pipelines);
        for (pipeline, _) in pipelines.iter().zip(&repeats).filter(|(_, repeats)| **repeats) {
            // The later rounds are takers that never come.
            pipeline.needs.iter().filter(|&&id| !repeats[id]).for_each(|&id| products[id].1 += 1);
        }
        let account = |pipeline: &Pipeline| {
            Account::new(environment.memory.clone(), Some(pipeline.sink.operator()))
        };
        Ok(Arc::new(Self {
            accounts: pipelines.iter().map(account).collect(),
            repeats: repeats.into(),
            first_round: None,
            environment,
            programs: pipelines.iter().map(|_| OnceLock::new()).collect(),
            pipelines: pipelines.into(),
            tables,
            products: Mutex::new(products),
            compile_nanos: AtomicU64::new(0),
            foreign_filters: Mutex::default(),
        }))
    }

    /// Lets the scans that are prepared from now on use a filter from another fragment.
    pub fn accept_filter(&self, id: JoinFilterId, keys: KeySet) {
        self.foreign_filters.lock().insert(id, keys);
    }

    /// The filters that a pipeline was to build, until the last pipeline that needs it is prepared.
    /// One that has spilled has no keys to give.
    pub fn built_filters(&self, id: PipelineId) -> Vec<(JoinFilterId, Option<KeySet>)> {
        let Sink::Build { join, .. } = &self.pipelines[id].sink else { return Vec::new() };
        let products = self.products.lock();
        let table = products[id].0.as_ref().and_then(|finished| finished.product.join_table());
        let filters = join.keys.iter().filter_map(|key| key.filter).enumerate();
        filters.map(|(set, id)| (id, table.map(|table| table.filters[set].clone()))).collect()
    }

    pub fn account(&self, id: PipelineId) -> &Arc<Account> {
        &self.accounts[id]
    }

    pub fn memory(&self, id: PipelineId) -> Memory {
        self.accounts[id].clone()
    }

    /// Another round of a recursion whose first round this is, and has finished. Only the
    /// pipelines that [repeat](Self::is_due) run in it.
    pub fn next_round(self: &Arc<Self>) -> Arc<Self> {
        let mut products = self.products.lock().clone();
        products.iter_mut().for_each(|(_, takers)| *takers = 0);
        for id in (0..self.pipelines.len()).filter(|&id| self.repeats[id]) {
            self.pipelines[id].needs.iter().for_each(|&needed| products[needed].1 += 1);
        }
        let mut environment = self.environment.clone();
        // The setting is about other statements' kernels. A round must find those of the last.
        environment.settings.code_cache = true;
        Arc::new(Self {
            environment,
            pipelines: self.pipelines.clone(),
            repeats: self.repeats.clone(),
            first_round: Some(self.clone()),
            tables: self.tables.clone(),
            programs: self.pipelines.iter().map(|_| OnceLock::new()).collect(),
            products: Mutex::new(products),
            compile_nanos: AtomicU64::new(0),
            foreign_filters: Mutex::default(),
            accounts: self.accounts.clone(),
        })
    }

    /// Whether a pipeline has to run, which all do but in the later rounds of a recursion.
    pub fn is_due(&self, id: PipelineId) -> bool {
        self.first_round.is_none() || self.repeats[id]
    }

    /// A program holds for all rounds unless it was compiled against tables that repeat.
    fn program_cell(&self, id: PipelineId) -> &OnceLock<Arc<Program>> {
        let is_stable =
            |_: &&Arc<Self>| self.pipelines[id].needs.iter().all(|&id| !self.repeats[id]);
        &self.first_round.as_ref().filter(is_stable).map_or(self, |first| first).programs[id]
    }

    pub fn pipelines(&self) -> &[Pipeline] {
        &self.pipelines
    }

    /// Summed over the threads that generated and compiled code.
    pub fn compile_time(&self) -> Duration {
        Duration::from_nanos(self.compile_nanos.load(Relaxed))
    }

    fn timed<R>(&self, work: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = work();
        self.compile_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        result
    }

    pub(crate) fn program(&self, id: PipelineId) -> &Program {
        self.program_cell(id).get().expect("a pipeline's program is generated before it is used")
    }

    pub(crate) fn data(&self, table: TableId) -> &TableData {
        &self.tables[&table]
    }

    pub(crate) fn generate(
        &self,
        id: PipelineId,
        pipeline: &Pipeline,
        needed: &Needed,
    ) -> &Arc<Program> {
        self.program_cell(id).get_or_init(|| self.generate_part(id, pipeline, needed))
    }

    /// A program that no later pipeline needs to know.
    pub(crate) fn generate_part(
        &self,
        id: PipelineId,
        part: &Pipeline,
        needed: &Needed,
    ) -> Arc<Program> {
        let inputs = Known { fragment: self, needed };
        self.timed(|| generate(id, part, &inputs, &self.environment.compiler)).into()
    }

    pub(crate) fn compile(&self, program: &Program, kernel: usize) -> Result<Arc<Code>> {
        let Environment { compiler, settings, .. } = &self.environment;
        self.timed(|| compiler.compile(&program.kernels[kernel], settings.code_cache))
    }

    /// Takes the results of the pipelines that one needs, which must have been finished.
    pub fn take_needed(&self, id: PipelineId) -> Needed {
        let mut products = self.products.lock();
        let take = |&needed: &PipelineId| {
            let (product, takers) = &mut products[needed];
            *takers -= 1;
            if *takers == 0 { product.take() } else { product.clone() }
        };
        Needed(self.pipelines[id].needs.iter().filter_map(take).collect())
    }

    /// Ends a pipeline whose rows the host holds. Later ones [get](Needed::spilled) `rows`.
    pub fn finish_spilled(&self, id: PipelineId, rows: Arc<dyn Any + Send + Sync>) {
        self.leave(id, Product::Spilled(rows), Texts::default());
    }

    pub(crate) fn leave(&self, id: PipelineId, product: Product, texts: Texts) {
        self.products.lock()[id].0 = Some(Finished { id, product, texts: texts.into() });
    }
}
