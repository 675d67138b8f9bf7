//! The graph of a region of joins: which sets of relations may be joined, and how many rows each has.
//!
//! A set's rows do not depend on the order of its joins. Equal columns form classes, so implied
//! equalities are edges too, and none is counted twice.

use std::iter::once;

use rustc_hash::FxHashMap;
use shardlift_plan::{Column, ColumnId, Expr, JoinKind};

use super::join::right_operand;
use super::join_filters::reaches_a_scan;
use super::region::Relation;
use crate::columns::{ColumnSet, Equivalences};
use crate::estimate::{Estimator, Profile, sane};
use crate::expr::{equal_columns, equated};
use crate::tree::flipped;

/// A bit for each relation.
pub(super) type Set = u128;

pub(super) fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        member
    })
}

fn within(part: Set, whole: Set) -> bool {
    part & !whole == 0
}

/// An anti join is never thought to drop everything, or all orders above it would cost the same.
const LEAST_UNMATCHED: f64 = 0.1;

pub(super) struct Member {
    pub relation: usize,
    pub column: Column,
    pub profile: Profile,
    /// A smaller domain, for the sets that have this relation. See [`Graph::find_calendars`].
    aimed: Option<(usize, f64)>,
}

impl Member {
    fn domain_in(&self, set: Set) -> f64 {
        let aimed = self.aimed.filter(|(relation, _)| set & 1 << relation != 0);
        aimed.map_or(self.profile.domain, |(_, domain)| domain)
    }
}

/// Columns that joins compare for equality.
#[derive(Default)]
pub(super) struct Class {
    /// Those that inner joins make equal, by rising domain. Then the keys of attached relations.
    pub members: Vec<Member>,
    /// The relations of the first sort of members, and of all.
    pub equal: Set,
    pub compared: Set,
    /// The relations that a join filter on their member would shrink.
    pub filterable: Set,
}

/// A term that is not an equality of columns.
pub(super) struct Term {
    pub position: usize,
    pub relations: Set,
    /// The relations of each operand, if it is an equality.
    operands: Option<[Set; 2]>,
    log_share: f64,
}

/// How a relation takes part, if not by an inner join.
struct Attachment {
    kind: JoinKind,
    /// The relations that its condition mentions, or at least one.
    requires: Set,
    has_keys: bool,
}

/// Sizes are logarithms, because a product of many tables' rows overflows.
pub(super) struct Graph {
    pub classes: Vec<Class>,
    pub terms: Vec<Term>,
    pub neighbours: Vec<Set>,
    attachments: Vec<Option<Attachment>>,
    /// What each relation multiplies a set's rows by.
    log_factors: Vec<f64>,
    /// For each relation, the earlier ones with which it shares a composite key, and by how much
    /// treating the key's columns as independent underestimates.
    composites: Vec<Vec<(Set, f64)>>,
    owners: FxHashMap<ColumnId, usize>,
}

impl Graph {
    pub fn new(relations: &mut [Relation], terms: &[Expr], estimator: &Estimator) -> Self {
        let mut graph = Self {
            classes: Vec::new(),
            terms: Vec::new(),
            neighbours: vec![0; relations.len()],
            attachments: relations.iter().map(|_| None).collect(),
            log_factors: relations.iter().map(|relation| relation.placed.rows().ln()).collect(),
            composites: Vec::new(),
            owners: FxHashMap::default(),
        };
        for (index, relation) in relations.iter().enumerate() {
            let mut own = |column: Column| _ = graph.owners.insert(column.id, index);
            relation.placed.plan.for_each_output(&mut own);
            relation.kind.mark().into_iter().for_each(own);
        }

        let mut equal = Equivalences::default();
        for (position, term) in terms.iter().enumerate() {
            let is_inner = |column: Column| relations[graph.owner(column)].kind == JoinKind::Inner;
            match equal_columns(term) {
                Some((a, b)) if is_inner(a) && is_inner(b) && graph.owner(a) != graph.owner(b) => {
                    equal.connect(a, b);
                }
                _ => graph.add_term(position, term, estimator),
            }
        }
        equal.classes().for_each(|columns| graph.add_class(columns, estimator));
        graph.find_composites();
        graph.find_calendars();
        for (index, relation) in relations.iter().enumerate() {
            if relation.kind != JoinKind::Inner {
                graph.attach(index, relation, estimator);
            }
        }
        for class in &mut graph.classes {
            for member in class.members.iter().filter(|member| member.column.ty.bounds().is_some())
            {
                let plan = &mut relations[member.relation].placed.plan;
                class.filterable |=
                    Set::from(reaches_a_scan(plan, member.column.id)) << member.relation;
            }
        }
        graph.connect_components();
        graph
    }

    pub fn owner(&self, column: Column) -> usize {
        self.owners[&column.id]
    }

    pub fn relations_of(&self, expr: &Expr) -> Set {
        let mut set = 0;
        expr.for_each_column(&mut |column| set |= 1 << self.owner(column));
        set
    }

    fn connect(&mut self, set: Set) {
        members(set).for_each(|relation| self.neighbours[relation] |= set);
    }

    fn add_term(&mut self, position: usize, term: &Expr, estimator: &Estimator) {
        let relations = Some(self.relations_of(term)).filter(|&set| set != 0).unwrap_or(1);
        let operands = equated(term).map(|(a, b)| [self.relations_of(a), self.relations_of(b)]);
        let operands = operands.filter(|sets| !sets.contains(&0));
        self.connect(relations);
        let log_share = estimator.selectivity(term).ln();
        self.terms.push(Term { position, relations, operands, log_share });
    }

    fn member(&self, column: Column, estimator: &Estimator) -> Member {
        let profile = estimator.column(column);
        Member { relation: self.owner(column), column, profile, aimed: None }
    }

    fn add_class(&mut self, columns: &[Column], estimator: &Estimator) {
        let mut members: Vec<_> = columns.iter().map(|&c| self.member(c, estimator)).collect();
        members.sort_by(|a, b| a.profile.domain.total_cmp(&b.profile.domain));
        let equal = members.iter().fold(0, |set, member| set | 1 << member.relation);
        self.connect(equal);
        self.classes.push(Class { members, equal, compared: equal, filterable: 0 });
    }

    fn find_composites(&mut self) {
        for later in 0..self.neighbours.len() {
            let mut found = Vec::new();
            for earlier in members(self.neighbours[later] & ((1 << later) - 1)) {
                let pair = 1 << earlier | 1 << later;
                let shared = self.classes.iter().filter(|class| within(pair, class.equal));
                let keys = shared.filter_map(|class| {
                    let of = |relation| class.members.iter().find(|m| m.relation == relation);
                    Some((of(earlier)?.profile, of(later)?.profile))
                });
                let (independent, combined) = key_domain(keys);
                found.extend(
                    (combined < independent).then(|| (1 << earlier, (independent / combined).ln())),
                );
            }
            self.composites.push(found);
        }
    }

    /// A calendar has far more days than those on which something happened, and a query that picks few
    /// picks among the latter. So where a key is joined to a short part of its range, and a filter or
    /// another join leaves about few enough of its values to fit there, they are taken to lie there.
    fn find_calendars(&mut self) {
        /// Allows for errors in the number that are left.
        const SLACK: f64 = 2.0;
        for class in 0..self.classes.len() {
            for at in 1..self.classes[class].members.len() {
                let members = &self.classes[class].members;
                let Member { relation, profile, .. } = members[at];
                let Some(near) = profile.values_near(&members[0].profile) else { continue };
                let others = self.classes.iter().enumerate().filter(|(other, _)| *other != class);
                let by_joins = others.flat_map(|(_, Class { members, .. })| {
                    let own = members.iter().find(|it| it.relation == relation);
                    let partners = members.iter().filter(|it| it.relation != relation);
                    partners.filter_map(move |partner| {
                        Some((partner.relation, partner.profile.distinct / own?.profile.domain))
                    })
                });
                let left = once((relation, 1.0)).chain(by_joins);
                let mut left = left.map(|(cause, share)| (cause, profile.distinct * share));
                let few = left.find(|(_, values)| *values <= SLACK * near);
                self.classes[class].members[at].aimed =
                    few.map(|(cause, values)| (cause, near.max(values).min(profile.domain)));
            }
        }
    }

    fn attach(&mut self, index: usize, relation: &Relation, estimator: &Estimator) {
        let (own, rows) = (ColumnSet::of(&relation.placed.plan), relation.placed.rows());
        let (mut requires, mut keys, mut share) = (0, Vec::new(), 1.0);
        for term in &relation.condition {
            requires |= self.relations_of(term) & !(1 << index);
            let Some(side) = right_operand(term, &own) else {
                share *= estimator.selectivity(term);
                continue;
            };
            let (left, right) = (&term.args[1 - side], &term.args[side]);
            keys.push((estimator.expr(left, rows), estimator.expr(right, rows)));
            if let Some((left, right)) = left.as_column().zip(right.as_column()) {
                self.add_compared(left, right, estimator);
            }
        }
        if requires == 0 {
            requires = 1 << relation.beside;
        }
        self.connect(requires | 1 << index);

        let (_, domain) = key_domain(keys.iter().copied());
        let distinct = rows.min(keys.iter().map(|(_, right)| right.distinct).product());
        let found = if keys.is_empty() { 0.5 } else { (distinct / domain).min(1.0) };
        let matched = found * (1.0 - (1.0 - share).powf(rows / distinct));
        let factor = match relation.kind {
            JoinKind::Semi => matched.max(1e-12),
            JoinKind::Anti => (1.0 - matched).max(LEAST_UNMATCHED),
            JoinKind::Left | JoinKind::Full => (1.0 - matched + rows * share / domain).max(1.0),
            _ => 1.0,
        };
        self.log_factors[index] = factor.ln();
        let (kind, has_keys) = (relation.kind, !keys.is_empty());
        self.attachments[index] = Some(Attachment { kind, requires, has_keys });
    }

    fn add_compared(&mut self, left: Column, right: Column, estimator: &Estimator) {
        let class = self.class_of(left.id).unwrap_or_else(|| {
            let member = self.member(left, estimator);
            self.classes.push(Class { compared: 1 << member.relation, ..Class::default() });
            let class = self.classes.len() - 1;
            self.classes[class].members.push(member);
            class
        });
        let member = self.member(right, estimator);
        self.classes[class].compared |= 1 << member.relation;
        self.classes[class].members.push(member);
    }

    pub fn class_of(&self, id: ColumnId) -> Option<usize> {
        self.classes.iter().position(|class| class.members.iter().any(|m| m.column.id == id))
    }

    /// Allows cross products between parts that nothing connects.
    fn connect_components(&mut self) {
        let all = Set::MAX >> (Set::BITS as usize - self.neighbours.len());
        let mut unseen = all;
        while let Some(start) = members(unseen).next() {
            let (mut component, mut grown) = (0, 1 << start);
            while grown != component {
                component = grown;
                grown |= members(component).fold(0, |set, r| set | self.neighbours[r] & unseen);
            }
            members(component).for_each(|relation| self.neighbours[relation] |= all & !component);
            unseen &= !component;
        }
    }

    /// The rows of two or more relations, joined.
    pub fn rows(&self, set: Set) -> f64 {
        let mut log = 0.0;
        for relation in members(set) {
            let composites = self.composites[relation].iter().filter(|(other, _)| other & set != 0);
            log += self.log_factors[relation] + composites.fold(0.0, |most, c| c.1.max(most));
        }
        let mut divisor = 1.0;
        for class in self.classes.iter().filter(|class| (class.equal & set).count_ones() > 1) {
            let present = class.members.iter().filter(|m| class.equal & set & 1 << m.relation != 0);
            for member in present.skip(1) {
                divisor *= member.domain_in(set);
                if divisor > 1e200 {
                    log -= std::mem::replace(&mut divisor, 1.0_f64).ln();
                }
            }
        }
        let applied = self.terms.iter().filter(|term| within(term.relations, set));
        sane((log - divisor.ln() + applied.map(|term| term.log_share).sum::<f64>()).exp())
    }

    /// The attachment of a set that is one attached relation.
    fn attachment(&self, set: Set) -> Option<&Attachment> {
        let is_one = set & (set - 1) == 0;
        self.attachments[set.trailing_zeros() as usize].as_ref().filter(|_| is_one)
    }

    /// The kind of join in which `left` may stream past `right`, and whether an attached relation
    /// brings keys of its own to it.
    pub fn kind(&self, left: Set, right: Set) -> Option<(JoinKind, Option<bool>)> {
        match (self.attachment(left), self.attachment(right)) {
            (None, None) => Some((JoinKind::Inner, None)),
            (None, Some(it)) if within(it.requires, left) => Some((it.kind, Some(it.has_keys))),
            (Some(it), None) if within(it.requires, right) => {
                Some((flipped(it.kind)?, Some(it.has_keys)))
            }
            _ => None,
        }
    }

    /// Whether a term equates an expression over `left` with one over `right`.
    pub fn has_computed_key(&self, left: Set, right: Set) -> bool {
        self.terms.iter().filter_map(|term| term.operands).any(|[a, b]| {
            within(a, left) && within(b, right) || within(a, right) && within(b, left)
        })
    }

    /// The terms that can first be applied when `left` and `right` are joined.
    pub fn completed_terms(&self, left: Set, right: Set) -> impl Iterator<Item = &Term> {
        let applied = |term: &Term, set: Set| set.count_ones() > 1 && within(term.relations, set);
        self.terms.iter().filter(move |term| {
            applied(term, left | right) && !applied(term, left) && !applied(term, right)
        })
    }
}

/// How many values a join key has: if its columns were independent, and given that one side
/// probably holds each value of a composite key once at most.
fn key_domain(keys: impl Iterator<Item = (Profile, Profile)>) -> (f64, f64) {
    let (mut product, mut largest, mut rows) = (1.0_f64, 1.0_f64, [1.0_f64; 2]);
    for (left, right) in keys {
        let domain = left.domain.max(right.domain);
        (product, largest) = (sane(product * domain), largest.max(domain));
        rows = [rows[0].max(left.table_rows), rows[1].max(right.table_rows)];
    }
    (product, product.min(rows[0].min(rows[1]).max(largest)))
}
