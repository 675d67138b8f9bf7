//! The code of each source, step and sink.

mod accumulate;
mod aggregate;
mod build;
mod coded_key;
mod fold;
mod predicates;
mod probe;
mod range;
mod scan;
mod sort;
mod window;

use shardlift_builtins::arrow::Coded;
use shardlift_builtins::row::{Domain, Field, Packing, RowLayout};
use shardlift_plan::{Column, ColumnFacts, ColumnId, Expr, ExprKind};

use crate::emitter::{Emitter, Word};
use crate::generate::{Flow, Generator, Resume, UNBOUNDED_ROWS, Volume};
use crate::pipeline::{Pipeline, PipelineId, Sink, Source, Step};
use crate::program::{Feed, Frame, SinkProgram, Slot, Stage, Vector};
use crate::row::{Cell, Loader, Row, field_loader, get_word, output_item, vector_loader};
use crate::split::ids;
use crate::value::Val;

/// How later pipelines read what a sink keeps.
#[derive(Default)]
pub(crate) struct Stored {
    /// Read from a row, given its address.
    in_row: Vec<(ColumnId, Loader)>,
    /// Read from a row's word.
    in_word: Vec<(ColumnId, Loader)>,
    /// A join's keys that are read from a row. Only spilling needs them.
    keys_in_row: Vec<(ColumnId, Loader)>,
    /// For a join table.
    key: Option<build::KeyForm>,
}

impl Stored {
    fn of_fields(fields: impl IntoIterator<Item = (ColumnId, Field)>) -> Self {
        let in_row = fields.into_iter().map(|(column, field)| (column, field_loader(field)));
        Self { in_row: in_row.collect(), ..Self::default() }
    }
}

impl Row {
    fn attach(&mut self, word: Word, columns: &[(ColumnId, Loader)]) {
        let handle = self.add_handle(word);
        columns
            .iter()
            .for_each(|(column, load)| self.define(*column, Cell::Lazy(handle, load.clone())));
    }
}

/// How the driver feeds the first kernel, and the start of that kernel.
pub(crate) fn source<'a>(
    g: &mut Generator<'a>,
    frame: &mut Frame,
    pipeline: &'a Pipeline,
) -> (Feed, Resume<'a>) {
    let unknown = |expected| Volume { most: UNBOUNDED_ROWS, expected };
    let inputs = g.inputs;
    let facts = |column| inputs.facts(column);
    match &pipeline.source {
        Source::Table { table, scan, rows } => {
            scan::source(g, frame, *table, scan, pipeline, *rows)
        }
        Source::External { .. } if let Some((scan, rows)) = pipeline.source.sieved() => {
            scan::files(g, frame, scan, &pipeline.filters, rows)
        }
        Source::External { columns, rows, .. } => batches(g, frame, columns, unknown(*rows), facts),
        Source::Resumed { columns, rows } => {
            // What is known of a column's final values need not hold for partial ones.
            batches(g, frame, columns, unknown(*rows), |_| None)
        }
        Source::Union { columns, rows, .. } => batches(g, frame, columns, unknown(*rows), facts),
        Source::Values { columns, rows } => {
            batches(g, frame, columns, Volume::exactly(rows.len() as u64), facts)
        }
        Source::Kept(earlier) | Source::Marked { build: earlier, .. } => {
            kept_rows(g, frame, *earlier)
        }
    }
}

fn batches<'a>(
    g: &mut Generator<'a>,
    frame: &mut Frame,
    columns: &[Column],
    volume: Volume,
    facts: impl Fn(ColumnId) -> Option<ColumnFacts>,
) -> (Feed, Resume<'a>) {
    g.volume = volume;
    g.sift.is_read_in_place = true;
    let mut vector = |column: &Column| {
        let (facts, mut packing) = (facts(column.id), Packing::arrow(column.ty));
        if let (Domain::Int(bounds), Some(known)) =
            (&mut packing.domain, facts.and_then(|it| it.bounds))
        {
            *bounds = bounds.intersection(known).unwrap_or(*bounds);
        }
        if let Some(dictionary) = g.inputs.dictionary(column.id) {
            packing = Packing::plain(Domain::Coded(dictionary), size_of::<u16>());
        }
        let nullable = facts.is_none_or(|facts| facts.nullable);
        Vector::new(frame, packing, nullable, |frame, _| frame.variable())
    };
    let vectors: Vec<_> =
        columns.iter().map(|column| g.live.contains(&column.id).then(|| vector(column))).collect();
    let used = columns
        .iter()
        .zip(&vectors)
        .filter_map(|(column, vector)| Some((column.id, vector.clone()?)));
    let loaders: Vec<_> = used.map(|(column, vector)| (column, vector_loader(vector))).collect();
    let start = move |_: &mut Generator, _: &mut Emitter, index| {
        let mut row = Row::default();
        row.attach(index, &loaders);
        Flow::On(row)
    };
    (Feed::Batches(vectors), Box::new(start))
}

fn kept_rows<'a>(
    g: &mut Generator<'a>,
    frame: &mut Frame,
    earlier: PipelineId,
) -> (Feed, Resume<'a>) {
    g.volume = Volume::exactly(g.inputs.kept_rows(earlier).unwrap_or(UNBOUNDED_ROWS));
    let (rows, words, stored) =
        (frame.variable(), frame.variable(), &g.inputs.program(earlier).stored);
    let live = g.live;
    let start = move |_: &mut Generator, e: &mut Emitter, index| {
        let mut row = Row::default();
        let Stored { in_row, in_word, keys_in_row, .. } = stored;
        for (slot, columns) in [(rows, in_row), (words, in_word), (rows, keys_in_row)] {
            if columns.iter().any(|(column, _)| live.contains(column)) {
                row.attach(get_word(e, slot, index, 8), columns);
            }
        }
        Flow::On(row)
    };
    (Feed::Rows { rows, words }, Box::new(start))
}

pub(crate) fn step<'a>(
    g: &mut Generator<'a>,
    e: &mut Emitter,
    mut row: Row,
    step: &'a Step,
) -> Flow<'a> {
    row.settle(e);
    match step {
        Step::Filter(terms, rows) => filter(g, e, row, terms, *rows),
        Step::Project(outputs) => project(e, row, outputs),
        Step::Probe { build, join, rows, .. } => probe::probe(g, e, row, *build, join, *rows),
        Step::Limit(limit) => Flow::cut(Some(Stage::Limit(*limit)), row.carry(e, g.live)),
        Step::Count(_) => {
            let slot = e.frame.variable();
            e.frame.counters.push(slot);
            let (counter, one) = (e.slot_address(slot), e.int(1));
            e.add_in_place(counter, 0, one, 8);
            Flow::On(row)
        }
    }
}

/// `passing` is a guess of how many rows pass.
fn filter<'a>(
    g: &mut Generator<'a>,
    e: &mut Emitter,
    mut row: Row,
    terms: &[Expr],
    passing: f64,
) -> Flow<'a> {
    let passes = row.test_all(e, terms, None);
    row.require(e, passes);
    let is_unpredictable = (0.02..0.95).contains(&(passing / g.volume.expected));
    let is_cut = passes.is_some() && is_unpredictable && g.volume.repays_a_cut();
    g.volume.expect(passing.min(g.volume.expected));
    if !is_cut {
        Flow::On(row)
    } else if e.repays_lanes() && row.is_only_a_place(e, g.live) {
        let (select, carried) = row.carry_by_flag(e, g.live);
        Flow::cut(Some(select), carried)
    } else {
        Flow::cut(None, row.carry(e, g.live))
    }
}

fn project<'a>(e: &mut Emitter, mut row: Row, outputs: &[(Column, Expr)]) -> Flow<'a> {
    for (column, expr) in outputs {
        let cell = match &expr.kind {
            ExprKind::Column(input) if *input == column.id => continue,
            ExprKind::Column(input) => row.cell(*input),
            ExprKind::Literal(value) => Cell::Constant(value.clone(), expr.ty),
            _ => Cell::Computed(row.evaluate(e, expr)),
        };
        row.define(column.id, cell);
    }
    Flow::On(row)
}

pub(crate) fn sink<'a>(
    g: &mut Generator<'a>,
    e: &mut Emitter,
    mut row: Row,
    pipeline: &'a Pipeline,
) -> Flow<'a> {
    row.settle(e);
    match &pipeline.sink {
        Sink::Build { join, columns, probed, probes } => {
            build::sink(g, e, row, join, &ids(columns).collect(), probed, *probes)
        }
        Sink::Aggregate(aggregate, groups) => {
            aggregate::sink(g, e, row, aggregate, *groups, pipeline.steps.is_empty())
        }
        Sink::Sort { keys, limit, columns, window } => {
            sort::sink(g, e, row, keys, *limit, &ids(columns).collect(), window.as_ref())
        }
        Sink::Output { columns, keeps_codes, .. } => {
            e.will_put_out();
            let vectors = columns.iter().map(|column| {
                let value = row.get(e, column.id);
                let coded = keeps_codes.then(|| travelling_codes(&value.domain, g.volume.expected));
                value.put_item(e, coded.flatten().unwrap_or_else(|| Packing::arrow(column.ty)))
            });
            let sink = SinkProgram::Output(vectors.collect());
            e.put_out(None);
            Flow::End(sink, Stored::default())
        }
        Sink::Nothing => Flow::End(SinkProgram::Nothing, Stored::default()),
    }
}

/// How texts go out as codes, if their dictionary is small beside so many rows.
fn travelling_codes(domain: &Domain, rows: f64) -> Option<Packing> {
    let Domain::Coded(dictionary) = domain else { return None };
    let most = ((rows / 16.0) as usize).clamp(256, Coded::MOST_ENTRIES);
    let is_small = (1..=most).contains(&dictionary.len())
        && dictionary.entries().all(|entry| entry.len() <= Coded::LONGEST_ENTRY);
    is_small.then(|| Packing::plain(domain.clone(), size_of::<u16>()))
}

/// The values that a sink writes into one row.
#[derive(Default)]
struct RowWriter {
    layout: RowLayout,
    fields: Vec<(Val, Field)>,
    /// Writes whatever else has been reserved in the row, given its address.
    #[expect(clippy::type_complexity)]
    more: Vec<Box<dyn Fn(&mut Emitter, Word)>>,
}

impl RowWriter {
    fn add(&mut self, value: Val) -> Field {
        let field = value.add_field(&mut self.layout);
        self.fields.push((value, field.clone()));
        field
    }

    fn write(&self, e: &mut Emitter, row: Word) {
        self.fields.iter().for_each(|(value, field)| value.store_field(e, row, field));
        self.more.iter().for_each(|write| write(e, row));
    }

    /// Puts out the row and its word for a collector. Returns the slots for words and for rows.
    fn collect(&self, e: &mut Emitter, word: Word) -> (Slot, Slot) {
        let (words, rows) = (e.frame.variable(), e.frame.variable());
        let place = output_item(e, words, 8);
        e.store(place, 0, word, 8);
        if self.layout.stride() > 0 {
            let row = output_item(e, rows, self.layout.stride());
            self.write(e, row);
        }
        e.put_out(None);
        (words, rows)
    }
}
