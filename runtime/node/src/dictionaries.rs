//! Dictionaries for the text columns that are grouped after an exchange.
//!
//! Each node numbers a column's texts in its own way, so rows travel with their texts. But every
//! text that can come is in the dictionary of some node that scans the column. These nodes tell
//! their entries when the query starts, and a receiver numbers them anew and groups by the numbers.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shardlift_builtins::column::{Coding, Dictionary, TableData};
use shardlift_net::codec;
use shardlift_plan::{
    Column, ColumnId, Error, Fragment, FragmentId, Operator, Plan, Result, Settings, Source,
    TableId,
};

use crate::exchange::Signal;
use crate::monitor::Monitor;
use crate::query::Query;
use crate::relay::Round;
use crate::verify::refusal;

/// Grouping fewer rows saves less than the messages cost.
const LEAST_ROWS: f64 = 100_000.0;
/// A node keeps a dictionary to itself if it has more bytes, counting one for each entry.
const MOST_BYTES: usize = 64 << 10;

/// What one node tells: for each column all its texts, unless it has no such list to give.
type Entries<T> = Vec<Option<Vec<T>>>;

/// The columns that one fragment scans and others want the dictionaries of.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DictionaryRoute {
    scanner: FragmentId,
    /// Each with its place in its table.
    columns: Vec<(ColumnId, TableId, usize)>,
    readers: Vec<FragmentId>,
}

/// One route on one node.
pub(crate) struct Dictionaries {
    route: DictionaryRoute,
    told: Monitor<Vec<Bytes>>,
}

pub(crate) fn routes(fragments: &[Fragment], settings: &Settings) -> Vec<DictionaryRoute> {
    let wanted =
        |fragment: &Fragment| Some((fragment.id, grouped_texts(&fragment.plan, settings)?));
    let wanted: Vec<_> = fragments.iter().filter_map(wanted).collect();
    let route = |fragment: &Fragment| {
        let (mut columns, mut readers) = (Vec::new(), BTreeSet::new());
        fragment.plan.walk(&mut |plan| {
            let Operator::Scan(scan) = &plan.operator else { return };
            let Source::Table(table) = scan.source else { return };
            for &(column, position) in &scan.columns {
                let wanting = wanted.iter().filter(|(_, texts)| texts.contains(&column));
                columns.extend(wanting.clone().next().map(|_| (column.id, table, position)));
                readers.extend(wanting.map(|(reader, _)| *reader));
            }
        });
        let readers = Vec::from_iter(readers);
        (!columns.is_empty()).then_some(DictionaryRoute { scanner: fragment.id, columns, readers })
    };
    fragments.iter().filter(|_| !wanted.is_empty()).filter_map(route).collect()
}

/// The texts that `plan` receives and then groups many rows by, if there are any.
fn grouped_texts(plan: &Plan, settings: &Settings) -> Option<Vec<Column>> {
    let (mut received, mut keys) = (Vec::new(), Vec::new());
    plan.walk(&mut |plan| {
        let is_large = || settings.assume_many_rows || plan.inputs[0].estimate.rows >= LEAST_ROWS;
        match &plan.operator {
            Operator::Receive { columns, .. } => {
                received.extend(columns.iter().filter(|column| column.ty.is_text()).copied());
            }
            Operator::Aggregate(aggregate) if is_large() => {
                keys.extend(aggregate.keys.iter().filter_map(|(_, key)| key.as_column()));
            }
            Operator::Window(window) if is_large() => keys.extend(&window.partition),
            _ => {}
        }
    });
    received.retain(|column| keys.contains(column));
    (!received.is_empty()).then_some(received)
}

/// All texts of a column on this node, if they are known and few.
fn entries(data: &TableData, position: usize) -> Option<Vec<&str>> {
    let mut codings = data.segments.iter().map(|segment| segment.summary(position).coding);
    codings.all(|coding| matches!(coding, Coding::Dictionary { .. })).then_some(())?;
    let entries = data.dictionaries.get(position).into_iter().flatten().flat_map(|it| it.entries());
    let bytes: usize = entries.clone().map(|entry| entry.len() + 1).sum();
    (bytes <= MOST_BYTES).then(|| entries.collect())
}

impl Dictionaries {
    pub fn new(route: &DictionaryRoute) -> Self {
        Self { route: route.clone(), told: Monitor::new(Vec::new()) }
    }

    pub fn scanner(&self) -> FragmentId {
        self.route.scanner
    }

    pub fn deliver(&self, entries: Bytes) {
        self.told.update(|told| told.push(entries));
    }

    /// Tells this node's entries, if it is one that scans. It waits for nothing, and so neither
    /// does a reader for long.
    pub fn tell(&self, query: &Query) -> Result<()> {
        let DictionaryRoute { scanner, columns, readers } = &self.route;
        if !query.deployment.seats(*scanner).contains(&query.seat) {
            return Ok(());
        }
        let tables = columns.iter().map(|&(_, table, _)| query.tables()?.open(table));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let lists: Entries<&str> =
            tables.iter().zip(columns).map(|(data, column)| entries(data, column.2)).collect();
        let body = Bytes::from(codec::encode(&lists).map_err(Error::internal)?);
        let readers =
            BTreeSet::from_iter(readers.iter().flat_map(|&it| query.deployment.seats(it)));
        let others = readers.iter().filter(|&&seat| query.link(seat).is_some()).count();
        query.count_sent((body.len() * others) as u64);
        let signals = readers.iter().map(|&to| (to, Signal::Entries(body.clone()))).collect();
        query.send_round(Round::Entries(*scanner), readers.len(), signals);
        Ok(())
    }

    /// Adds the dictionaries that `reader` wants, where every node has had a list to give.
    pub async fn receive(
        &self,
        query: &Query,
        reader: FragmentId,
        found: &mut FxHashMap<ColumnId, Arc<Dictionary>>,
    ) -> Result<()> {
        if !self.route.readers.contains(&reader) {
            return Ok(());
        }
        let expected = query.deployment.seats(self.route.scanner).len();
        let told = self.told.wait(|told| (told.len() >= expected).then(|| told.clone())).await;
        let told = told.iter().map(|body| codec::decode::<Entries<String>>(body));
        let told = told.collect::<Result<Vec<_>, _>>();
        let told = told.map_err(|_| refusal("malformed dictionaries", "they cannot be read"))?;
        for (at, &(column, ..)) in self.route.columns.iter().enumerate() {
            let lists: Option<Vec<_>> = told.iter().map(|lists| lists.get(at)?.as_ref()).collect();
            let texts = BTreeSet::from_iter(lists.into_iter().flatten().flatten());
            if (1..=Dictionary::MAX_ENTRIES).contains(&texts.len()) {
                found.insert(column, Dictionary::new(texts.iter().map(|it| it.as_str())).into());
            }
        }
        Ok(())
    }
}
