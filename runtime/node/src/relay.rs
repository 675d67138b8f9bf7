//! Passes small signals between many nodes by way of the coordinator.
//!
//! When each of `n` nodes has a little for every other, that makes `n²` messages, each of which costs
//! as much as thousands of bytes. So each node sends the coordinator one bundle instead, and gets one
//! when all have done so. Large signals still go straight to their receivers.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, FragmentId, SqlState};

use crate::exchange::{ALIGNMENT, Signal};
use crate::message::{COORDINATOR, Note};
use crate::query::Query;

/// With fewer senders or receivers, too few messages are saved to make up for the second hop.
pub(crate) const LEAST_NODES: usize = 6;
/// A larger body costs more to send twice than a message does.
const LARGEST_BODY: usize = 8 << 10;

/// An occasion on which every instance of a fragment has one signal for each receiver.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Round {
    End(FragmentId),
    Entries(FragmentId),
}

impl Round {
    fn fragment(self) -> FragmentId {
        let (Self::End(fragment) | Self::Entries(fragment)) = self;
        fragment
    }
}

/// Each signal with its receiver on the way to the coordinator, and its sender on the way from there.
type Letters = Vec<(usize, Signal)>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Bundle {
    round: Round,
    /// Each with the place of its body.
    letters: Vec<(usize, Signal, Range<usize>)>,
    #[serde(skip)]
    pub bodies: Bytes,
}

impl Bundle {
    fn pack(round: Round, letters: Letters) -> Self {
        let (mut bodies, mut previous) = (Vec::new(), Bytes::new());
        let pack = |(other, mut signal): (usize, Signal)| {
            let body = signal.body().map(std::mem::take).unwrap_or_default();
            // A broadcast has one body for all.
            if body != previous {
                bodies.resize(bodies.len().next_multiple_of(ALIGNMENT), 0);
                bodies.extend_from_slice(&body);
                previous = body;
            }
            (other, signal, bodies.len() - previous.len()..bodies.len())
        };
        let letters = letters.into_iter().map(pack).collect();
        Self { round, letters, bodies: bodies.into() }
    }

    fn unpack(self) -> Option<Letters> {
        let unpack = |(other, mut signal, place): (usize, Signal, Range<usize>)| {
            if let Some(body) = signal.body() {
                *body = self.bodies.slice_ref(self.bodies.get(place)?);
            }
            Some((other, signal))
        };
        self.letters.into_iter().map(unpack).collect()
    }
}

/// What the coordinator holds, by its senders.
#[derive(Default)]
pub(crate) struct Relay(Mutex<FxHashMap<Round, BTreeMap<usize, Letters>>>);

impl Query {
    /// Every instance must call this once, unless none of the `receivers` wants anything any more.
    pub fn send_round(&self, round: Round, receivers: usize, mut signals: Letters) {
        if self.senders_in(round).len().min(receivers) >= LEAST_NODES {
            let small = signals.extract_if(.., |(to, signal)| {
                *to != COORDINATOR
                    && self.link(*to).is_some()
                    && signal.stands_alone()
                    && signal.body().is_none_or(|body| body.len() <= LARGEST_BODY)
            });
            let bundle = Bundle::pack(round, small.collect());
            self.send(COORDINATOR, Note::Bundle(bundle));
        }
        for (to, signal) in signals {
            self.send(to, Note::Signal(round.fragment(), signal));
        }
    }

    pub fn take_bundle(&self, from: usize, bundle: Bundle) {
        let round = bundle.round;
        match bundle.unpack() {
            Some(letters) if from == COORDINATOR => {
                letters
                    .into_iter()
                    .for_each(|(sender, it)| self.deliver(sender, round.fragment(), it));
            }
            Some(letters) if self.seat == COORDINATOR && self.senders_in(round).contains(&from) => {
                self.relay(from, round, letters);
            }
            _ => {
                let message = "another node sent a malformed bundle";
                self.report(Err(Error::new(SqlState::PROTOCOL_VIOLATION, message)));
            }
        }
    }

    fn relay(&self, from: usize, round: Round, letters: Letters) {
        let mut rounds = self.relay.0.lock();
        let held = rounds.entry(round).or_default();
        held.insert(from, letters);
        if held.len() < self.senders_in(round).len() {
            return;
        }
        let (held, mut sorted) = (std::mem::take(held), BTreeMap::<_, Letters>::new());
        drop(rounds);
        for (sender, letters) in held {
            letters
                .into_iter()
                .for_each(|(to, it)| sorted.entry(to).or_default().push((sender, it)));
        }
        for to in self.deployment.data_seats() {
            if let Some(letters) = sorted.remove(&to) {
                let bundle = Bundle::pack(round, letters);
                self.count_sent(bundle.bodies.len() as u64);
                self.send(to, Note::Bundle(bundle));
            }
        }
    }

    fn senders_in(&self, round: Round) -> Range<usize> {
        self.deployment.seats(round.fragment())
    }
}
