//! How a join's inputs meet: which ways are legal, and what the join costs in each.

use shardlift_plan::{JoinDistribution, JoinKind, Placement};

use crate::cost;

/// A placement, without what its rows are hashed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spread {
    Single,
    Replicated,
    Partitioned,
}

impl From<&Placement> for Spread {
    fn from(placement: &Placement) -> Self {
        match placement {
            Placement::Single => Self::Single,
            Placement::Replicated => Self::Replicated,
            _ => Self::Partitioned,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    Stay,
    Gather,
    Broadcast,
    /// By the keys that the other input is hashed on, or will be.
    Redistribute,
}

impl Move {
    pub fn leaves(self, before: Spread) -> Spread {
        match self {
            Self::Stay => before,
            Self::Gather => Spread::Single,
            Self::Broadcast => Spread::Replicated,
            Self::Redistribute => Spread::Partitioned,
        }
    }
}

/// The moves of the left and right input that are considered. The first wins a tie.
const WAYS: [[Move; 2]; 9] = {
    use Move::*;
    [
        [Stay, Stay],
        [Stay, Redistribute],
        [Redistribute, Stay],
        [Stay, Broadcast],
        [Broadcast, Stay],
        [Redistribute, Redistribute],
        [Stay, Gather],
        [Gather, Stay],
        [Gather, Gather],
    ]
};

/// Whether each node may join the rows that it has. A replicated input may meet a partitioned one
/// only if none of its rows comes out for having, or lacking, a match: no node could tell.
pub(super) fn is_legal(kind: JoinKind, inputs: [Spread; 2], colocated: bool) -> bool {
    use JoinKind::*;
    match inputs {
        [Spread::Single, Spread::Single] | [Spread::Replicated, Spread::Replicated] => true,
        [Spread::Partitioned, Spread::Partitioned] => colocated,
        [Spread::Partitioned, Spread::Replicated] => {
            matches!(kind, Inner | Left | Semi | Anti | Single | Mark(_))
        }
        [Spread::Replicated, Spread::Partitioned] => {
            matches!(kind, Inner | Right | RightSemi | RightAnti)
        }
        _ => false,
    }
}

/// Whether left rows without a match have no effect, so that a join filter may drop them early.
pub(super) fn drops_unmatched_left(kind: JoinKind) -> bool {
    use JoinKind::*;
    matches!(kind, Inner | Semi | Right | RightSemi | RightAnti)
}

#[derive(Clone, Copy)]
pub(super) struct Input {
    pub rows: f64,
    pub width: f64,
    pub spread: Spread,
    /// Whether it is hashed on some of the join's keys.
    pub on_keys: bool,
    /// Whether it lies as a later join will want its rows, which would then have to move back.
    pub is_at_home: bool,
}

/// What a join filter would do to the left input.
#[derive(Clone, Copy)]
pub(super) struct Reduction {
    /// The share of rows that pass.
    pub share: f64,
    /// The work of the left input that shrinks with them.
    pub work: f64,
}

/// All that the cost of a join depends on.
pub(super) struct Shape {
    pub kind: JoinKind,
    pub inputs: [Input; 2],
    pub has_keys: bool,
    pub colocated: bool,
    pub rows: f64,
    pub reduction: Reduction,
}

#[derive(Clone, Copy)]
pub(super) struct Way {
    pub moves: [Move; 2],
    /// The join's own cost, less what its filter saves.
    pub cost: f64,
    /// The part of its cost that is spent on streaming rows.
    pub streaming: f64,
    /// The part that is spent on moving left rows.
    pub sending: f64,
    /// The share of left rows that reach it.
    pub share: f64,
    /// What a later join will pay because an input has left its home. It only counts in choosing.
    pub regret: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Cluster {
    pub nodes: f64,
    pub distribution: JoinDistribution,
}

impl Cluster {
    /// The cheapest legal way, among those that the settings ask for if there is one.
    pub fn cheapest(self, shape: &Shape) -> Way {
        if shape.inputs.iter().all(|input| input.spread == Spread::Single) {
            return self.price(shape, WAYS[0]);
        }
        let legal = WAYS.into_iter().filter(|&moves| allows(shape, moves));
        let ranked =
            legal.map(|moves| (!self.is_asked_for(shape, moves), self.price(shape, moves)));
        let rank = |way: &Way| way.cost + way.regret;
        let best = ranked.min_by(|a, b| a.0.cmp(&b.0).then(rank(&a.1).total_cmp(&rank(&b.1))));
        best.expect("any inputs can meet on the coordinator").1
    }

    fn is_asked_for(self, shape: &Shape, moves: [Move; 2]) -> bool {
        match self.distribution {
            JoinDistribution::Auto => true,
            JoinDistribution::Broadcast => spreads(shape, moves).contains(&Spread::Replicated),
            JoinDistribution::Redistribute => {
                moves.iter().all(|step| matches!(step, Move::Stay | Move::Redistribute))
            }
        }
    }

    fn price(self, shape: &Shape, moves: [Move; 2]) -> Way {
        let [left, right] = shape.inputs;
        // Work that is not divided among the nodes holds all of them up.
        let [on_left, on_right] = spreads(shape, moves)
            .map(|spread| if spread == Spread::Partitioned { 1.0 } else { self.nodes });
        let cost_of = |step: Move, input: Input| match step {
            Move::Stay => 0.0,
            Move::Broadcast => cost::broadcast(input.rows, input.width, self.nodes),
            _ => cost::exchange(input.rows, input.width),
        };
        let moving = cost_of(moves[0], left) + cost_of(moves[1], right);

        let Reduction { share, work } = shape.reduction;
        let (sending, merging) = match moves[0] {
            Move::Stay => (0.0, 0.0),
            step => (
                cost_of(step, left) - cost_of(step, Input { rows: 0.0, ..left }),
                cost::merging_filter(right.rows, self.nodes),
            ),
        };
        let saved = (work + sending) * (1.0 - share);
        let filters = drops_unmatched_left(shape.kind)
            && share < cost::USEFUL_FILTER_SHARE
            && merging <= saved;
        let (share, filtering) = match filters {
            true => (share, left.rows * cost::JOIN_FILTER + merging - saved),
            false => (1.0, 0.0),
        };
        let probing = match shape.has_keys {
            true => cost::probe(left.rows * share, right.rows) * on_left,
            false => left.rows * right.rows * cost::ROW * on_left.min(on_right),
        };
        let per_output = match shape.kind {
            JoinKind::Right | JoinKind::Full => cost::BATCHED_ROW,
            _ => cost::ROW,
        };
        let rereading = if shape.kind.outputs_left() { 0.0 } else { right.rows * cost::ROW };
        let streaming = probing + shape.rows * per_output;
        let building = (cost::build(right.rows, right.width) + rereading) * on_right;
        let leaving = shape
            .inputs
            .iter()
            .zip(moves)
            .filter(|(it, step)| it.is_at_home && *step != Move::Stay);
        Way {
            regret: leaving.map(|(input, _)| cost::exchange(shape.rows, input.width)).sum(),
            moves,
            cost: moving + filtering + building + streaming,
            streaming,
            sending: sending * share,
            share,
        }
    }
}

pub(super) fn spreads(shape: &Shape, moves: [Move; 2]) -> [Spread; 2] {
    [0, 1].map(|side| moves[side].leaves(shape.inputs[side].spread))
}

fn allows(shape: &Shape, moves: [Move; 2]) -> bool {
    let after = spreads(shape, moves);
    let is_possible = |side: usize| match moves[side] {
        Move::Stay => true,
        Move::Gather => shape.inputs[side].spread != Spread::Single,
        // A fragment that receives a broadcast must run on every node.
        Move::Broadcast => {
            shape.inputs[side].spread != Spread::Replicated
                && after[1 - side] == Spread::Partitioned
        }
        Move::Redistribute => shape.has_keys,
    };
    let colocated = match moves {
        [Move::Stay, Move::Stay] => shape.colocated,
        [Move::Stay, _] => shape.inputs[0].on_keys,
        [_, Move::Stay] => shape.inputs[1].on_keys,
        _ => true,
    };
    is_possible(0) && is_possible(1) && is_legal(shape.kind, after, colocated)
}
