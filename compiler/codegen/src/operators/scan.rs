//! The start of a pipeline that reads a table or files.

use std::collections::BTreeSet;
use std::sync::Arc;

use shardlift_builtins::column::{Coding, Dictionary, Summary, TableData};
use shardlift_builtins::row::{Domain, Packing};
use shardlift_builtins::scan::{Predicate, Sift, Test, TextTest, passing_share};
use shardlift_plan::{AggregateFunction, Bounds, ColumnId, DataType, Promised, Scan, TableId};

use super::predicates::{Facts, stage};
use crate::emitter::Emitter;
use crate::generate::{Generator, Inputs, Resume, UNBOUNDED_ROWS, Volume};
use crate::pipeline::{Pipeline, PipelineId, Sink};
use crate::program::{Feed, Frame, ScanColumn, Vector};
use crate::row::{Row, get_word, vector_loader};
use crate::split::add_columns;

pub fn source<'a>(
    g: &mut Generator<'a>,
    frame: &mut Frame,
    table: TableId,
    scan: &'a Scan,
    pipeline: &Pipeline,
    passing: f64,
) -> (Feed, Resume<'a>) {
    let (data, filters) = (g.inputs.data(table), &pipeline.filters);
    g.volume = Volume::exactly(data.segments.iter().map(|segment| segment.rows() as u64).sum());
    let facts = |&(column, position): &(shardlift_plan::Column, usize)| {
        (column.id, facts(data, position, column.ty))
    };
    let mut facts: Vec<(ColumnId, Facts)> = scan.columns.iter().map(facts).collect();
    let (mut predicates, residual) = stage(&scan.filter, &mut facts);
    predicates.extend(join_filters(g.inputs, scan, filters, &facts).into_iter().map(as_range));
    if data.null_if_deleted.is_some() {
        predicates.push(Predicate { column: facts.len(), test: Test::Null { wanted: false } });
    }
    let positions: Vec<usize> =
        scan.columns.iter().map(|(_, position)| *position).chain(data.null_if_deleted).collect();
    g.volume.expected *= passing_share(data, &positions, &predicates);
    let top =
        pipeline.top().filter(|(_, limit)| *limit < g.volume.most / 16).and_then(|(key, _)| {
            let is_key =
                |(id, facts): &(ColumnId, Facts)| *id == key.column.id && facts.is_offset_coded;
            Some((facts.iter().position(is_key)?, key))
        });

    let mut used = g.live.clone();
    add_columns(&mut used, &residual);
    let (mut columns, mut loaders) = (Vec::new(), Vec::new());
    for ((id, facts), &(_, position)) in facts.into_iter().zip(&scan.columns) {
        let vector = used.contains(&id).then(|| Vector {
            base: facts.base_varies.then(|| frame.variable()),
            ..Vector::new(frame, facts.packing, facts.nullable, |frame, _| frame.variable())
        });
        loaders.extend(vector.clone().map(|vector| (id, vector_loader(vector))));
        columns.push(ScanColumn { position, dictionary: facts.dictionary, vector });
    }
    columns.extend(data.null_if_deleted.map(|position| ScanColumn {
        position,
        dictionary: None,
        vector: None,
    }));
    let selection = (!predicates.is_empty() || top.is_some()).then(|| frame.variable());
    let start = move |g: &mut Generator<'a>, e: &mut Emitter, index| {
        let mut row = Row::default();
        row.attach(selection.map_or(index, |rows| get_word(e, rows, index, 2)), &loaders);
        let passing = if residual.is_empty() { g.volume.expected } else { passing };
        super::filter(g, e, row, &residual, passing)
    };
    let only_segments = deciding_segments(data, scan, pipeline).filter(|_| predicates.is_empty());
    (Feed::Table { columns, predicates, selection, top, only_segments }, Box::new(start))
}

/// If a pipeline only finds the least and greatest values of whole columns, the segments that
/// are enough for that.
fn deciding_segments(
    data: &TableData,
    scan: &Scan,
    pipeline: &Pipeline,
) -> Option<BTreeSet<usize>> {
    let Sink::Aggregate(aggregate, _) = &pipeline.sink else { return None };
    if !(scan.filter.is_empty() && pipeline.steps.is_empty() && aggregate.keys.is_empty()) {
        return None;
    }
    let mut deciding = BTreeSet::new();
    for (_, call) in &aggregate.calls {
        let rank: fn(Bounds) -> i128 = match call.function {
            AggregateFunction::Min => |bounds| -bounds.min,
            AggregateFunction::Max => |bounds| bounds.max,
            _ => return None,
        };
        let wanted = call.args[0].as_column()?.id;
        let &(_, position) = scan.columns.iter().find(|(column, _)| column.id == wanted)?;
        let mut best = None;
        for (number, segment) in data.segments.iter().enumerate() {
            match *segment.summary(position) {
                Summary { bounds: Some(bounds), has_nulls: false, .. } => {
                    best = best.max(Some((rank(bounds), number)));
                }
                _ => _ = deciding.insert(number),
            }
        }
        deciding.extend(best.map(|(_, number)| number));
    }
    Some(deciding)
}

fn join_filters(
    inputs: &dyn Inputs,
    scan: &Scan,
    own: &[(ColumnId, PipelineId, usize)],
    facts: &[(ColumnId, Facts)],
) -> Vec<Predicate> {
    let own = own.iter().filter_map(|&(column, build, set)| {
        Some((column, inputs.join_table(build)?.filters[set].clone()))
    });
    let foreign =
        scan.join_filters.iter().filter_map(|it| Some((it.column, inputs.foreign_filter(it.id)?)));
    let predicates = own.chain(foreign).filter_map(|(id, set)| {
        let column = facts.iter().position(|(own, facts)| *own == id && facts.is_offset_coded)?;
        Some(Predicate { column, test: Test::Member { set, optional: true } })
    });
    predicates.collect()
}

/// Keys without gaps, such as the days of a year, need only a comparison.
fn as_range(Predicate { column, test }: Predicate) -> Predicate {
    let range = if let Test::Member { set, .. } = &test { set.as_range() } else { None };
    Predicate { column, test: range.map_or(test, |bounds| Test::Within { bounds, negated: false }) }
}

/// The reader of the files tests the predicates, and delivers batches of the rows that pass.
pub fn files<'a>(
    g: &mut Generator<'a>,
    frame: &mut Frame,
    scan: &'a Scan,
    filters: &[(ColumnId, PipelineId, usize)],
    passing: f64,
) -> (Feed, Resume<'a>) {
    /// Picking out this share of the rows costs more than a kernel takes to drop the others.
    const NEARLY_ALL: f64 = 0.9;
    let rows = scan.promise.as_ref().map_or(UNBOUNDED_ROWS, |it| it.rows.min(UNBOUNDED_ROWS));
    let facts = scan.columns.iter().map(|&(it, at)| (it.id, file_facts(it.ty, scan.promised(at))));
    let mut facts: Vec<_> = facts.collect();
    let reads_text = scan.filter.iter().any(|term| TextTest::of(term).is_some());
    let (mut predicates, residual) = match passing >= NEARLY_ALL * rows as f64 && !reads_text {
        true => (Vec::new(), scan.filter.clone()),
        false => stage(&scan.filter, &mut facts),
    };
    let is_sifted = !predicates.is_empty() || rows == UNBOUNDED_ROWS;
    g.volume = Volume { most: rows, expected: if is_sifted { passing } else { rows as f64 } };
    predicates.extend(join_filters(g.inputs, scan, filters, &facts));

    let mut used = g.live.clone();
    add_columns(&mut used, &residual);
    let (mut vectors, mut loaders) = (Vec::new(), Vec::new());
    for (id, Facts { packing, nullable, .. }) in facts {
        let vector = used
            .contains(&id)
            .then(|| Vector::new(frame, packing, nullable, |frame, _| frame.variable()));
        loaders.extend(vector.clone().map(|vector| (id, vector_loader(vector))));
        vectors.push(vector);
    }
    let unused = (0..vectors.len()).filter(|&column| vectors[column].is_none()).collect();
    g.sift = Sift { predicates, unused, is_coded: true, ..Sift::default() };
    let start = move |g: &mut Generator<'a>, e: &mut Emitter, index| {
        let mut row = Row::default();
        row.attach(index, &loaders);
        super::filter(g, e, row, &residual, passing)
    };
    (Feed::Batches(vectors), Box::new(start))
}

fn file_facts(ty: DataType, promised: Option<&Promised>) -> Facts {
    let mut packing = Packing::arrow(ty);
    let is_offset_coded = ty.bounds().is_some() && (2..=8).contains(&packing.width);
    if let Some(bounds) = promised.and_then(|it| it.facts.bounds) {
        packing.domain = Domain::Int(bounds);
    }
    let entries = promised.and_then(|it| it.dictionary.as_ref());
    let dictionary = entries.map(|it| Arc::new(Dictionary::new(it.iter().map(|entry| &**entry))));
    if let Some(dictionary) = &dictionary {
        packing = Packing::plain(Domain::Coded(dictionary.clone()), size_of::<u16>());
    }
    let nullable = promised.is_none_or(|it| it.facts.nullable);
    Facts { packing, nullable, is_offset_coded, base_varies: false, dictionary }
}

/// One layout into which every segment's column can be put, mostly by leaving it as it is.
fn facts(data: &TableData, position: usize, ty: DataType) -> Facts {
    let summaries: Vec<&Summary> =
        data.segments.iter().map(|segment| segment.summary(position)).collect();
    let all = |test: fn(Coding) -> bool| summaries.iter().all(|summary| test(summary.coding));
    let width = summaries.iter().map(|summary| summary.coding.width()).max().unwrap_or(8);
    let dictionary = data.dictionaries.get(position).cloned().flatten();
    let mut bases = summaries.iter().map(|summary| match summary.coding {
        Coding::Offset { base, .. } => base,
        _ => 0,
    });
    let base = bases.next().unwrap_or(0);
    let is_offset_coded =
        ty.bounds().is_some() && all(|coding| matches!(coding, Coding::Offset { .. }));
    let base_varies = is_offset_coded && bases.any(|other| other != base);
    let packing = match (Domain::of(ty), &dictionary) {
        (Domain::Int(_), _) => {
            let bounds =
                summaries.iter().filter_map(|summary| summary.bounds).reduce(Bounds::union);
            let base = if is_offset_coded && !base_varies { base } else { 0 };
            Packing {
                domain: Domain::Int(bounds.unwrap_or(Bounds::point(0))),
                width,
                base,
                signed: false,
            }
        }
        (Domain::Text { .. }, Some(dictionary))
            if !dictionary.is_empty()
                && all(|coding| matches!(coding, Coding::Dictionary { .. })) =>
        {
            Packing::plain(Domain::Coded(dictionary.clone()), width)
        }
        (Domain::Text { .. }, _) => {
            let lasting = all(|coding| !matches!(coding, Coding::Compressed { .. }));
            Packing::tight(Domain::Text { lasting })
        }
        _ => Packing::arrow(ty),
    };
    let nullable = summaries.iter().any(|summary| summary.has_nulls);
    Facts { packing, nullable, is_offset_coded, base_varies, dictionary }
}
