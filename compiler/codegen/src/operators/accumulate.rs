//! Aggregate functions as accumulators in a group's row: which each needs, and how its result is
//! read. How they start and merge is in the builtins.

use std::sync::Arc;

use shardlift_builtins::function::sole_number;
use shardlift_builtins::group::{Accumulator, Extreme, Fold, GroupSpec, Joined, Moments};
use shardlift_builtins::helpers;
use shardlift_builtins::row::{Domain, Field, NARROW, Packing, RowLayout};
use shardlift_plan::{
    Aggregate, AggregateFunction, Arithmetic, Bounds, Column, ColumnId, DataType, Expr, ExprKind,
    Settings,
};

use super::fold::{Input, improves, update};
use crate::emitter::{Emitter, Flag, Word};
use crate::expr::{constrain, is_remembered};
use crate::program::Slot;
use crate::row::{Loader, Row};
use crate::value::{Val, WIDE};

pub struct Accumulators {
    layout: RowLayout,
    /// The most rows that a group has.
    most_rows: u64,
    /// Each with what the current row gives it.
    inputs: Vec<(Accumulator, Input)>,
    /// The count of all rows, and those of the rows in which some flag is false.
    counts: Vec<(Option<Flag>, Field)>,
    /// The sums that calls of `sum(x + constant)` share, each by its `x`.
    shared_sums: Vec<(Expr, Field)>,
    occupied: Option<Field>,
    /// How each call's result is read.
    pub results: Vec<(ColumnId, Loader)>,
}

impl Accumulators {
    /// Evaluates the calls' arguments, and lays the accumulators out from byte `start` on.
    pub fn new(
        e: &mut Emitter,
        row: &mut Row,
        aggregate: &Aggregate,
        most_rows: u64,
        start: usize,
        is_direct: bool,
    ) -> Self {
        let mut this = Self::empty(most_rows, start);
        let may_be_empty = aggregate.keys.is_empty();
        for (column, call) in &aggregate.calls {
            let shifted = (may_be_empty && call.function == AggregateFunction::Sum)
                .then(|| this.shifted_sum(e, row, &call.args[0], column.ty));
            let result = shifted.flatten().unwrap_or_else(|| {
                this.add_call(e, row, call.function, &call.args, *column, may_be_empty)
            });
            this.results.push((column.id, result));
        }
        this.occupied = (is_direct && !may_be_empty).then(|| this.occupancy(e));
        this
    }

    pub fn empty(most_rows: u64, start: usize) -> Self {
        let (mut layout, inputs, counts, results) = <(RowLayout, _, _, _)>::default();
        layout.reserve(start);
        Self { layout, most_rows, inputs, counts, shared_sums: Vec::new(), occupied: None, results }
    }

    pub fn stride(&self) -> usize {
        self.layout.stride().max(1)
    }

    fn add(&mut self, fold: Fold, packing: Packing, input: Val) -> Field {
        let field = self.layout.add(packing, false);
        self.inputs.push((Accumulator { fold, field: field.clone() }, Input(input, None)));
        field
    }

    /// Counts the rows in which `null` is false or absent.
    fn count(&mut self, e: &mut Emitter, null: Option<Flag>) -> Field {
        if let Some((_, field)) = self.counts.iter().find(|(known, _)| *known == null) {
            return field.clone();
        }
        let one = Val::new(e.int(1), Domain::Int(Bounds::point(1))).with_null(null);
        let field = self.sum(one);
        self.counts.push((null, field.clone()));
        field
    }

    /// A field that is zero until the group has had a row.
    fn occupancy(&mut self, e: &mut Emitter) -> Field {
        if self.counts.iter().any(|(null, _)| null.is_none()) {
            return self.count(e, None);
        }
        let one = Val::new(e.int(1), Domain::Int(Bounds::point(1)));
        self.add(Fold::Greatest, Packing::tight(Domain::Int(Bounds::new(0, 1))), one)
    }

    fn sum(&mut self, input: Val) -> Field {
        let packing = match (&input.domain, scaled(input.bounds(), self.most_rows)) {
            (Domain::Float, _) => Packing::tight(Domain::Float),
            (_, bounds) if bounds.within(Bounds::new(0, u32::MAX.into())) => {
                Packing::plain(Domain::Int(bounds), 4)
            }
            (_, bounds) => {
                Packing::plain(Domain::Int(bounds), if bounds.within(NARROW) { 8 } else { 16 })
            }
        };
        self.add(Fold::Add, packing, input)
    }

    /// An exact `sum(x + constant)` follows from the sum and the count of `x`, which other such
    /// calls need too.
    fn shifted_sum(
        &mut self,
        e: &mut Emitter,
        row: &mut Row,
        arg: &Expr,
        ty: DataType,
    ) -> Option<Loader> {
        let (ExprKind::Arithmetic(Arithmetic::Add), [x, constant]) = (&arg.kind, &arg.args[..])
        else {
            return None;
        };
        let constant = constant.as_literal()?.as_int().filter(|_| is_remembered(arg))?;
        // Of the addition itself, only any check for overflow is left in the kernel.
        let (term, value) = (row.evaluate(e, arg), row.evaluate(e, x));
        let [bounds, _] = [term.domain.narrow_bounds()?, value.domain.narrow_bounds()?];
        let (bounds, count) = (scaled(bounds, self.most_rows), self.count(e, value.null));
        let known = self.shared_sums.iter().find(|(known, _)| known == x).map(|it| it.1.clone());
        let sum = known.unwrap_or_else(|| {
            let sum = self.sum(value);
            self.shared_sums.push((x.clone(), sum.clone()));
            sum
        });
        Some(Arc::new(move |e, group| {
            let [sum, count] = [&sum, &count].map(|field| Val::load_field(e, group, field).word);
            let is_empty = e.equals_int(count, 0);
            let (sum, count, constant) =
                (e.resize(sum, true), e.resize(count, true), e.wide(constant));
            let constants = e.mul(count, constant);
            let total = e.add(sum, constants);
            constrain(e, total, bounds, ty).with_null(Some(is_empty))
        }))
    }

    /// Says how the result is read, given the address of the accumulators.
    pub fn add_call(
        &mut self,
        e: &mut Emitter,
        row: &mut Row,
        function: AggregateFunction,
        args: &[Expr],
        result: Column,
        may_be_empty: bool,
    ) -> Loader {
        let evaluate = |arg| match sole_number(arg) {
            Some(number) if function == AggregateFunction::Concat => {
                row.evaluate(e, number).comparable(e)
            }
            _ => row.evaluate(e, arg),
        };
        let args: Vec<Val> = args.iter().map(evaluate).collect();
        // Codes stand for their texts in `min` and `max` by their ranks.
        let ranked = match (function, args.first().map(|arg| &arg.domain)) {
            (AggregateFunction::Min | AggregateFunction::Max, Some(Domain::Coded(dictionary))) => {
                Some(dictionary.clone()).filter(|it| 16.0 * it.len() as f64 <= e.expected_rows)
            }
            _ => None,
        };
        let null = args.iter().fold(None, |null, arg| e.either(null, arg.null));
        let input = args.first().map(|arg| arg.clone().with_null(null));
        let joined = || Packing::plain(Domain::Text { lasting: true }, size_of::<Joined>());
        let bits = || Packing::plain(Domain::Int(NARROW), 8);
        let (field, is_ordered_float) = match (function, input) {
            (AggregateFunction::Concat, Some(input)) => {
                (self.add(Fold::Concat, joined(), input), false)
            }
            (AggregateFunction::Sketch, Some(input)) => {
                (self.add(Fold::Sketch, joined(), input), false)
            }
            (AggregateFunction::BitAnd, Some(input)) => (self.add(Fold::And, bits(), input), false),
            (AggregateFunction::BitOr, Some(input)) => (self.add(Fold::Or, bits(), input), false),
            (AggregateFunction::Moments, Some(input)) => {
                let field =
                    self.layout.add(Packing::plain(Domain::Float, size_of::<Moments>()), false);
                let second = args.last().filter(|last| !last.is_text()).map(|last| last.word);
                self.inputs.push((
                    Accumulator { fold: Fold::Moments, field: field.clone() },
                    Input(input, second),
                ));
                (field, false)
            }
            (AggregateFunction::Sum, Some(input)) => (self.sum(input), false),
            (function @ (AggregateFunction::Min | AggregateFunction::Max), Some(input)) => {
                let fold =
                    if function == AggregateFunction::Min { Fold::Least } else { Fold::Greatest };
                let input = match &ranked {
                    Some(dictionary) => {
                        let bounds = Bounds::new(0, dictionary.len() as i128 - 1);
                        let rank = e.look_up(dictionary.ranks(), input.word);
                        Val::new(rank, Domain::Int(bounds)).with_null(null)
                    }
                    None if result.ty.is_float() => input.comparable(e),
                    None => input.decoded(e),
                };
                let packing = match input.is_text() {
                    true => Packing::plain(input.domain.clone(), size_of::<Extreme>()),
                    false => Packing::tight(input.domain.clone()),
                };
                (self.add(fold, packing, input), result.ty.is_float())
            }
            _ => return crate::row::field_loader(self.count(e, null)),
        };
        let count = (may_be_empty || null.is_some()).then(|| self.count(e, null));
        Arc::new(move |e, group| {
            let value = if function == AggregateFunction::Moments {
                let moments = e.add_int(group, field.offset as i64);
                let (text, _) = e.call_entry(helpers::moments_text, &[vec![moments]], true);
                Val::load(e, text, 0, &Packing::arrow(DataType::Text))
            } else {
                Val::load_field(e, group, &field)
            };
            let value = match value.domain {
                _ if let Some(dictionary) = &ranked => {
                    let code = e.look_up(dictionary.in_order().to_vec(), value.word);
                    Val::new(code, Domain::Coded(dictionary.clone()))
                }
                _ if is_ordered_float => value.back_to_float(e),
                Domain::Int(bounds) => constrain(e, value.word, bounds, result.ty),
                Domain::Float if result.ty == DataType::Real => {
                    Val::new(e.round_to_real(value.word), Domain::Float)
                }
                _ => value,
            };
            value.with_null(count.as_ref().map(|count| {
                let count = Val::load_field(e, group, count);
                e.equals_int(count.word, 0)
            }))
        })
    }

    /// Makes the accumulators at `group` those of no rows.
    pub fn restart(&self, e: &mut Emitter, group: Word, initial: &[u8]) {
        let mut offset = 0;
        while let Some(width) =
            [8, 4, 2, 1].into_iter().find(|width| offset + width <= initial.len())
        {
            let bytes = e.int(
                initial[offset..offset + width]
                    .iter()
                    .rfold(0, |word, &byte| word << 8 | i64::from(byte)),
            );
            e.store(group, offset, bytes, width);
            offset += width;
        }
    }

    pub fn update(&self, e: &mut Emitter, group: Word) {
        self.inputs.iter().for_each(|(accumulator, input)| update(e, group, accumulator, input));
    }

    /// Keeps sums in registers through a batch, where 64 bits are often enough.
    pub fn update_only_group(&self, e: &mut Emitter, rows: Slot) {
        for (accumulator, inputs @ Input(input, _)) in &self.inputs {
            let bounds = scaled(input.bounds(), Settings::MAX_BATCH_ROWS as u64);
            let is_float = matches!(input.domain, Domain::Float);
            if accumulator.fold != Fold::Add || bounds == WIDE && !is_float {
                let group = e.slot(rows);
                match (accumulator.fold, &accumulator.field.packing.domain) {
                    // A store for each row would make the next wait for it.
                    (Fold::Least | Fold::Greatest, Domain::Int(_)) => {
                        let (is_better, _) = improves(e, group, accumulator, input);
                        let is_usual = e.not(is_better);
                        e.rarely_unless(is_usual, |e| {
                            input.store_field(e, group, &accumulator.field)
                        });
                    }
                    _ => update(e, group, accumulator, inputs),
                }
                continue;
            }
            let amount = e.zero_if(input.null, input.word);
            let amount = if is_float { amount } else { e.resize(amount, !bounds.within(NARROW)) };
            let total = e.new_total(amount);
            e.add_to(total, amount);
            let (accumulator, domain) =
                (accumulator.clone(), if is_float { Domain::Float } else { Domain::Int(bounds) });
            e.after_loop(move |e| {
                let (group, total) = (e.slot(rows), Val::new(e.total(total), domain));
                update(e, group, &accumulator, &Input(total, None));
            });
        }
    }

    /// Counts all of a batch's rows at once. The calls must all be `count(*)`.
    pub fn count_batch(&self, e: &mut Emitter, group: Word) {
        let bounds = Bounds::new(0, Settings::MAX_BATCH_ROWS as i128);
        let rows = Input(Val::new(e.take_whole_batch(), Domain::Int(bounds)), None);
        self.inputs.iter().for_each(|(accumulator, _)| update(e, group, accumulator, &rows));
    }

    /// Completes `spec`.
    pub fn describe(&self, spec: &mut GroupSpec) {
        spec.initial = vec![0; self.stride()];
        spec.accumulators =
            self.inputs.iter().map(|(accumulator, _)| accumulator.clone()).collect();
        spec.accumulators.iter().for_each(|accumulator| accumulator.start(&mut spec.initial));
        spec.occupied.clone_from(&self.occupied);
    }
}

/// The bounds of a sum of up to `rows` values. [`WIDE`] means that it may overflow.
fn scaled(bounds: Bounds, rows: u64) -> Bounds {
    let ends =
        bounds.min.min(0).checked_mul(rows.into()).zip(bounds.max.max(0).checked_mul(rows.into()));
    ends.map_or(WIDE, |(min, max)| Bounds::new(min, max))
}
