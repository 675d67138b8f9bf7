//! Checks what another process has sent, before any of it is compiled or reaches a kernel.
//!
//! Generated code checks nothing that the plan, a type or a fact has already said. So fragments are
//! checked when they arrive, a scan against its segments when the table is opened, and rows against
//! their columns on their way into a pipeline. What passes may still be the wrong query.

mod expr;
mod plan;
mod rows;

use rustc_hash::FxHashMap;
use shardlift_net::codec;
use shardlift_plan::{
    Column, CteId, DataType, Destination, Error, Exchange, Fragment, FragmentId, Result, Settings,
    SqlState,
};

use self::plan::{Input, Verifier};
pub(crate) use self::rows::{Expectations, verify_table};
use crate::message::Cargo;

/// What is wrong, if anything.
type Verdict<T = ()> = Result<T, &'static str>;

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

pub(crate) fn refusal(what: &str, fault: &str) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, format!("a node was sent {what}: {fault}"))
        .with_hint("Check that all members run the same version.")
}

/// Checks those of a query's fragments that one node has. Walks their plans, so it needs a
/// worker's stack.
pub fn verify(fragments: &[Fragment], settings: &Settings) -> Result<()> {
    let is_usable =
        (1..=Settings::MAX_BATCH_ROWS).contains(&settings.batch_rows) && settings.max_drivers > 0;
    let verdict = require(is_usable, "a setting is out of range").and_then(|()| all(fragments));
    verdict.map_err(|fault| refusal("a malformed plan", fault))
}

impl Cargo<Vec<Fragment>> {
    /// A debug build checks its own fragments too, so that every test holds the planner to this.
    pub(crate) fn open(self, settings: &Settings) -> Result<Vec<Fragment>> {
        let fragments = match self {
            Self::Local(fragments) if !cfg!(debug_assertions) => return Ok(fragments),
            Self::Local(fragments) => fragments,
            Self::Encoded(bytes) => codec::decode(&bytes)
                .map_err(|_| refusal("a malformed plan", "it cannot be read"))?,
        };
        verify(&fragments, settings).map(|()| fragments)
    }
}

/// A fragment, as those that read it see it.
struct Producer {
    position: usize,
    columns: Vec<Column>,
}

fn all(fragments: &[Fragment]) -> Verdict {
    require(fragments.is_sorted_by(|a, b| a.id < b.id), "the fragments are out of order")?;
    let (mut senders, mut shared) = (FxHashMap::default(), FxHashMap::default());
    let mut inputs = Vec::with_capacity(fragments.len());
    for (position, fragment) in fragments.iter().enumerate() {
        inputs.push(one(fragment)?);
        let producer = Producer { position, columns: fragment.plan.columns() };
        let earlier = match fragment.destination {
            Destination::Shared(id) => shared.insert(id, producer),
            _ => senders.insert(fragment.id, Some(producer)).flatten(),
        };
        require(earlier.is_none(), "a WITH query is computed twice")?;
    }
    let mut reads = Vec::with_capacity(fragments.len());
    for (reader, inputs) in fragments.iter().zip(inputs) {
        let link = |input| producer_of(input, reader.id, fragments, &mut senders, &shared);
        reads.push(
            inputs.into_iter().map(link).filter_map(Result::transpose).collect::<Verdict<_>>()?,
        );
    }
    require(is_acyclic(&reads), "fragments wait for each other")
}

/// Gives what the fragment reads from others.
fn one(Fragment { id, plan, destination, facts, .. }: &Fragment) -> Verdict<Vec<Input>> {
    let mut verifier = Verifier::default();
    let outputs = verifier.plan(plan)?;
    let mut bounds = facts.iter().filter_map(|(_, facts)| facts.bounds);
    require(bounds.all(|it| it.min <= it.max), "a column's bounds are reversed")?;
    let Destination::Exchange { exchange, to } = destination else { return Ok(verifier.inputs) };
    require(to < id, "an exchange leads away from the root")?;
    match exchange {
        Exchange::Gather { order } => verifier.sort_keys(order, &outputs)?,
        Exchange::Redistribute(keys) => keys.iter().try_for_each(|&it| outputs.require(it))?,
        Exchange::Skewed(skewed) => verifier.skewed(skewed, &outputs)?,
        Exchange::Broadcast => {}
    }
    Ok(verifier.inputs)
}

/// The position of the fragment that makes these rows, if this node has it. A sender is taken out
/// of `senders`, because it has one receiver.
fn producer_of(
    input: Input,
    reader: FragmentId,
    fragments: &[Fragment],
    senders: &mut FxHashMap<FragmentId, Option<Producer>>,
    shared: &FxHashMap<CteId, Producer>,
) -> Verdict<Option<usize>> {
    const UNLIKE: &str = "rows are read as other types than they are made";
    match input {
        Input::Received(from, types) => {
            require(from > reader, "an exchange leads away from the root")?;
            let Some(sender) = senders.insert(from, None) else { return Ok(None) };
            let Producer { position, columns } = sender.ok_or("an exchange is read twice")?;
            let destination = &fragments[position].destination;
            let is_addressed =
                matches!(destination, Destination::Exchange { to, .. } if *to == reader);
            require(is_addressed, "a fragment waits for rows that go elsewhere")?;
            require(columns.iter().map(|it| it.ty).eq(types), UNLIKE)?;
            Ok(Some(position))
        }
        Input::Shared(id, read) => {
            let Producer { position, columns } =
                shared.get(&id).ok_or("a WITH query is missing")?;
            let is_made =
                |&(ty, at): &(DataType, usize)| columns.get(at).is_some_and(|it| it.ty == ty);
            require(read.iter().all(is_made), UNLIKE).map(|()| Some(*position))
        }
    }
}

/// Takes away those that nobody reads, until none is left or all wait in circles.
fn is_acyclic(reads: &[Vec<usize>]) -> bool {
    let mut readers = vec![0_usize; reads.len()];
    reads.iter().flatten().for_each(|&producer| readers[producer] += 1);
    let mut unread = Vec::from_iter((0..reads.len()).filter(|&it| readers[it] == 0));
    while let Some(fragment) = unread.pop() {
        for &producer in &reads[fragment] {
            readers[producer] -= 1;
            unread.extend((readers[producer] == 0).then_some(producer));
        }
    }
    readers.iter().all(|&count| count == 0)
}
