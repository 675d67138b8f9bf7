//! The state that one fragment instance's pipelines share, and each pipeline's start and end.

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shardlift_builtins::call::TextArena;
use shardlift_builtins::column::TableData;
use shardlift_builtins::join::JoinTable;
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::memory::Memory;
use shardlift_builtins::scan::Predicate;
use shardlift_builtins::workers::Workers;
use shardlift_codegen::{
    Code, Compiler, Inputs, Pipeline, PipelineId, Program, Sink, Source, generate, split,
};
use shardlift_plan::{
    ColumnFacts, ColumnId, JoinFilterId, Operator, Plan, Result, Settings, TableId,
};

use crate::sink::{Partial, Product};
use crate::source::Morsels;

/// What a host provides.
#[derive(Clone)]
pub struct Environment {
    pub compiler: Arc<Compiler>,
    pub memory: Memory,
    pub settings: Settings,
    /// The most drivers that run one pipeline.
    pub drivers: usize,
    /// Of the columns that arrive in batches.
    pub facts: FxHashMap<ColumnId, ColumnFacts>,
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
    programs: Vec<OnceLock<Program>>,
    /// What each finished pipeline made, and how many pipelines have yet to take it.
    products: Mutex<Vec<(Option<Product>, usize)>>,
    /// The computed and received text that rows point to.
    texts: Mutex<Vec<TextArena>>,
    compile_nanos: AtomicU64,
    foreign_filters: Mutex<FxHashMap<JoinFilterId, KeySet>>,
    /// For each pipeline, if they are told apart.
    accounts: OnceLock<Vec<Memory>>,
}

/// A compiled pipeline, and what its drivers share.
pub struct PipelineRun {
    pub(crate) fragment: Arc<FragmentRun>,
    pub(crate) id: PipelineId,
    pub(crate) code: Vec<Arc<Code>>,
    pub(crate) needed: Vec<(PipelineId, Product)>,
    pub(crate) morsels: Morsels,
    /// For each stage that is a limit, the rows that have reached it.
    pub(crate) limits: Vec<AtomicU64>,
    pub(crate) is_satisfied: AtomicBool,
    pub(crate) drivers: usize,
}

struct Known<'a> {
    fragment: &'a FragmentRun,
    needed: &'a [(PipelineId, Product)],
}

impl Inputs for Known<'_> {
    fn drivers(&self) -> usize {
        self.fragment.environment.drivers
    }

    fn settings(&self) -> &Settings {
        &self.fragment.environment.settings
    }

    fn data(&self, table: TableId) -> &TableData {
        &self.fragment.tables[&table]
    }

    fn program(&self, pipeline: PipelineId) -> &Program {
        self.fragment.program(pipeline)
    }

    fn join_table(&self, pipeline: PipelineId) -> Option<&JoinTable> {
        product(self.needed, pipeline)?.join_table()
    }

    fn foreign_filter(&self, id: JoinFilterId) -> Option<KeySet> {
        self.fragment.foreign_filters.lock().get(&id).cloned()
    }

    fn facts(&self, column: ColumnId) -> Option<ColumnFacts> {
        self.fragment.environment.facts.get(&column).copied()
    }

    fn kept_rows(&self, pipeline: PipelineId) -> Option<u64> {
        product(self.needed, pipeline).map(Product::rows)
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

pub(crate) fn product(needed: &[(PipelineId, Product)], pipeline: PipelineId) -> Option<&Product> {
    needed.iter().find(|(id, _)| *id == pipeline).map(|(_, product)| product)
}

impl FragmentRun {
    /// `table` gives the data of each table that `plan` scans.
    pub fn new(
        plan: &Plan,
        environment: Environment,
        table: impl Fn(TableId) -> Result<TableData>,
    ) -> Result<Arc<Self>> {
        let pipelines = split(plan)?;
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
        Ok(Arc::new(Self {
            repeats: repeats.into(),
            first_round: None,
            environment,
            programs: pipelines.iter().map(|_| OnceLock::new()).collect(),
            pipelines: pipelines.into(),
            tables,
            products: Mutex::new(products),
            texts: Mutex::default(),
            compile_nanos: AtomicU64::new(0),
            foreign_filters: Mutex::default(),
            accounts: OnceLock::new(),
        }))
    }

    /// Lets the scans that are prepared from now on use a filter from another fragment.
    pub fn accept_filter(&self, id: JoinFilterId, keys: KeySet) {
        self.foreign_filters.lock().insert(id, keys);
    }

    /// The filters that a pipeline has built, until the last pipeline that needs it is prepared.
    pub fn built_filters(&self, id: PipelineId) -> Vec<(JoinFilterId, KeySet)> {
        let products = self.products.lock();
        let table = products[id].0.as_ref().and_then(Product::join_table);
        let (Sink::Build { join, .. }, Some(table)) = (&self.pipelines[id].sink, table) else {
            return Vec::new();
        };
        join.keys.iter().filter_map(|key| key.filter).zip(table.filters.iter().cloned()).collect()
    }

    /// Gives each pipeline memory of its own, before any has started.
    pub fn keep_accounts(&self, accounts: Vec<Memory>) {
        _ = self.accounts.set(accounts);
    }

    pub(crate) fn memory(&self, id: PipelineId) -> &Memory {
        self.accounts.get().map_or(&self.environment.memory, |accounts| &accounts[id])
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
            texts: Mutex::default(),
            compile_nanos: AtomicU64::new(0),
            foreign_filters: Mutex::default(),
            accounts: OnceLock::new(),
        })
    }

    /// Whether a pipeline has to run, which all do but in the later rounds of a recursion.
    pub fn is_due(&self, id: PipelineId) -> bool {
        self.first_round.is_none() || self.repeats[id]
    }

    /// A program holds for all rounds unless it was compiled against tables that repeat.
    fn program_cell(&self, id: PipelineId) -> &OnceLock<Program> {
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

    pub(crate) fn generate(&self, id: PipelineId, needed: &[(PipelineId, Product)]) -> &Program {
        let inputs = Known { fragment: self, needed };
        self.program_cell(id).get_or_init(|| {
            self.timed(|| generate(id, &self.pipelines[id], &inputs, &self.environment.compiler))
        })
    }

    /// Takes what a pipeline needs. A product is freed with the last pipeline that uses it.
    fn take_needed(&self, id: PipelineId) -> Vec<(PipelineId, Product)> {
        let mut products = self.products.lock();
        let take = |&needed: &PipelineId| {
            let (product, takers) = &mut products[needed];
            *takers -= 1;
            Some((needed, if *takers == 0 { product.take() } else { product.clone() }?))
        };
        self.pipelines[id].needs.iter().filter_map(take).collect()
    }

    /// Compiles a pipeline against the tables that it needs, which must have been finished.
    pub async fn prepare(
        self: &Arc<Self>,
        id: PipelineId,
        workers: &dyn Workers,
    ) -> Result<Arc<PipelineRun>> {
        let needed = self.take_needed(id);
        let (pipeline, program) = (&self.pipelines[id], self.generate(id, &needed));
        let morsels = Morsels::new(self, &pipeline.source, &needed);
        let is_idle = program.is_fruitless || morsels.count() == Some(0);
        let this = self.clone();
        let compile = move |kernel: usize| {
            let Environment { compiler, settings, .. } = &this.environment;
            this.timed(|| compiler.compile(&this.program(id).kernels[kernel], settings.code_cache))
        };
        let code = workers.map(if is_idle { 0 } else { program.kernels.len() }, compile).await?;
        let most = if pipeline.is_ordered || is_idle { 1 } else { self.environment.drivers };
        Ok(Arc::new(PipelineRun {
            fragment: self.clone(),
            id,
            code,
            needed,
            drivers: morsels.useful_drivers().clamp(1, most),
            morsels,
            limits: program.stages.iter().map(|_| AtomicU64::new(0)).collect(),
            is_satisfied: AtomicBool::new(is_idle),
        }))
    }

    /// Makes what later pipelines need out of the drivers' parts, of which there is at least one.
    pub async fn finish(
        &self,
        run: Arc<PipelineRun>,
        parts: Vec<Partial>,
        workers: &dyn Workers,
    ) -> Result<()> {
        let id = run.id;
        drop(run);
        let (states, texts): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.state, part.texts)).unzip();
        let mut texts = texts.into_iter().flatten().collect();
        let product =
            Product::of(&self.program(id).sink, states, &mut texts, self.memory(id), workers)
                .await?;
        self.texts.lock().extend(texts);
        self.products.lock()[id].0 = product;
        Ok(())
    }
}

impl PipelineRun {
    /// How many drivers are worth starting.
    pub fn drivers(&self) -> usize {
        self.drivers
    }

    /// Rows that fail these need not be fed.
    pub fn predicates(&self) -> &[Predicate] {
        &self.program().file_predicates
    }

    /// The scan of a table that it starts with, and the share of it that is done.
    pub fn scanned(&self) -> Option<(&shardlift_plan::Scan, f64)> {
        Some((self.fragment.pipelines()[self.id].source.sieved()?.0, self.morsels.taken()?))
    }

    /// Whether more rows from the source would change nothing.
    pub fn is_satisfied(&self) -> bool {
        self.is_satisfied.load(Relaxed)
    }

    pub(crate) fn program(&self) -> &Program {
        self.fragment.program(self.id)
    }

    pub(crate) fn join_table(&self, build: PipelineId) -> &JoinTable {
        product(&self.needed, build)
            .and_then(Product::join_table)
            .expect("a pipeline needs the tables that it probes")
    }
}
