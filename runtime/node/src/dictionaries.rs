//! Dictionaries for the text columns that are keys after an exchange.
//!
//! Each node numbers a column's texts in its own way, so rows travel with their texts. But every
//! text that can come is in the dictionary of some node that scans the column. These nodes tell
//! their entries when the query starts, and a receiver numbers them anew and uses the numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shardlift_builtins::column::{Coding, Dictionary, TableData};
use shardlift_net::codec;
use shardlift_plan::{
    Aggregate, ColumnId, Error, Fragment, FragmentId, Operator, Plan, Result, Scan, Settings,
    Source, TableId,
};

use crate::exchange::Signal;
use crate::monitor::Monitor;
use crate::query::Query;
use crate::relay::Round;
use crate::verify::refusal;

/// With fewer rows, codes save less than the messages cost.
const LEAST_ROWS: f64 = 100_000.0;
/// A node keeps a dictionary to itself if it has more bytes, counting one for each entry.
const MOST_BYTES: usize = 64 << 10;

/// What one node tells: for each column all its texts, unless it has no such list to give.
type Entries<T> = Vec<Option<Vec<T>>>;

/// The columns that one fragment scans and others want the dictionaries of.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DictionaryRoute {
    scanner: FragmentId,
    /// Each as it is received, with its place in its table.
    columns: BTreeSet<(ColumnId, TableId, usize)>,
    readers: BTreeSet<FragmentId>,
}

/// One route on one node.
pub(crate) struct Dictionaries {
    route: DictionaryRoute,
    told: Monitor<Vec<Bytes>>,
}

pub(crate) fn routes(fragments: &[Fragment], settings: &Settings) -> Vec<DictionaryRoute> {
    let mut routes = BTreeMap::new();
    for reader in fragments {
        for (column, receive) in keyed_texts(&reader.plan, settings) {
            let Some((scanner, table, position)) = origin(fragments, reader.id, receive, column)
            else {
                continue;
            };
            let (columns, readers) = Default::default();
            let route =
                routes.entry(scanner).or_insert(DictionaryRoute { scanner, columns, readers });
            route.columns.insert((column, table, position));
            route.readers.insert(reader.id);
        }
    }
    routes.into_values().collect()
}

/// The texts that `plan` receives and then groups many rows by, or builds a large table on. Each comes
/// with its receiver.
fn keyed_texts<'a>(plan: &'a Plan, settings: &Settings) -> Vec<(ColumnId, &'a Plan)> {
    let (mut received, mut keys) = (Vec::new(), Vec::new());
    plan.walk(&mut |plan| {
        let is_large = |input: usize| {
            settings.assume_many_rows || plan.inputs[input].estimate.rows >= LEAST_ROWS
        };
        match &plan.operator {
            Operator::Receive { columns, .. } => {
                received
                    .extend(columns.iter().filter(|it| it.ty.is_text()).map(|it| (it.id, plan)));
            }
            Operator::Aggregate(aggregate) if is_large(0) => {
                keys.extend(aggregate.keys.iter().filter_map(|(_, key)| key.as_column()));
            }
            Operator::Window(window) if is_large(0) => keys.extend(&window.partition),
            Operator::Join(join) if is_large(1) => {
                keys.extend(join.keys.iter().filter_map(|key| key.right.as_column()));
            }
            _ => {}
        }
    });
    received.retain(|(column, _)| keys.iter().any(|key| key.id == *column));
    received
}

/// The stored column that all texts of `column` come from, and the fragment that scans it. `plan` is
/// part of `fragment`, and outputs the column.
fn origin<'a>(
    fragments: &'a [Fragment],
    mut fragment: FragmentId,
    mut plan: &'a Plan,
    mut column: ColumnId,
) -> Option<(FragmentId, TableId, usize)> {
    loop {
        plan = match &plan.operator {
            Operator::Scan(Scan { source: Source::Table(table), columns, .. }) => {
                let (_, position) = columns.iter().find(|(scanned, _)| scanned.id == column)?;
                return Some((fragment, *table, *position));
            }
            Operator::Receive { from, columns, .. } => {
                let (sender, at) =
                    (&fragments[from.0 as usize], columns.iter().position(|it| it.id == column)?);
                (fragment, column) = (sender.id, sender.plan.columns().get(at)?.id);
                &sender.plan
            }
            Operator::Project(outputs) | Operator::Aggregate(Aggregate { keys: outputs, .. }) => {
                column = outputs.iter().find(|(output, _)| output.id == column)?.1.as_column()?.id;
                &plan.inputs[0]
            }
            Operator::Filter(_)
            | Operator::Join(_)
            | Operator::Sort(_)
            | Operator::Limit(_)
            | Operator::Repeat(_)
            | Operator::Window(_) => {
                plan.inputs.iter().find(|input| input.columns().iter().any(|it| it.id == column))?
            }
            _ => return None,
        };
    }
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
