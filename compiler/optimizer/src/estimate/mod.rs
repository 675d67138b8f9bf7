//! Guesses at rows and values. They steer choices and never remove a check.
//!
//! A column belongs to one subplan at a time, and planning goes from the leaves up. So one table
//! describes every column, as it is at the top of the subplan planned so far.

mod groups;
mod sample;
mod selectivity;
mod skew;

use std::sync::Arc;

use shardlift_plan::{
    AggregateCall, AggregateFunction, Column, ColumnId, DataType, Expr, ExprKind, Plan, Scan,
    TableStats,
};

use crate::columns::ColumnSet;

/// Keeps products of estimates finite.
const MOST_ROWS: f64 = 1e30;
/// A column with this many distinct values per row is taken for a key. Sketches are not exact.
const NEARLY_UNIQUE: f64 = 0.93;

pub(crate) fn sane(rows: f64) -> f64 {
    rows.clamp(1.0, MOST_ROWS)
}

/// A column's values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    /// How many values it is drawn from. Only terms on the column itself reduce that.
    pub domain: f64,
    /// How many of them occur.
    pub distinct: f64,
    /// The rows of the table that it comes from.
    pub table_rows: f64,
    /// The share of NULLs.
    pub nulls: f64,
    pub width: f64,
    /// The least and greatest value, in units of one.
    range: Option<(f64, f64)>,
    /// Whether it is computed, so that all this is a weaker guess.
    computed: bool,
    /// The number of the scan that it comes from, and its position in the source.
    origin: Option<(usize, usize)>,
    /// A bit for each scan whose row a value of this column identifies.
    determines: u64,
}

impl Profile {
    fn unknown(ty: DataType, distinct: f64) -> Self {
        let distinct = if ty == DataType::Boolean { distinct.min(2.0) } else { distinct }.max(1.0);
        Self {
            domain: distinct,
            distinct,
            table_rows: MOST_ROWS,
            nulls: 0.0,
            width: usual_width(ty),
            range: None,
            computed: true,
            origin: None,
            determines: 0,
        }
    }

    /// Without what ties it to the scans of its own query.
    pub fn detached(self) -> Self {
        Self { origin: None, determines: 0, ..self }
    }

    /// How many of its values lie in the range of `other`, if that is a short part of its own.
    pub fn values_near(&self, other: &Self) -> Option<f64> {
        const LONGEST_SHARE: f64 = 0.25;
        let ((min, max), (low, high)) = self.range.zip(other.range)?;
        let share = (high - low) / (max - min);
        (min <= low && high <= max && share < LONGEST_SHARE)
            .then(|| (self.domain * share).max(other.domain))
    }

    /// The bit of its scan in `determines`, or none.
    fn origin_bit(&self) -> u64 {
        self.origin.filter(|(scan, _)| *scan < 64).map_or(0, |(scan, _)| 1 << scan)
    }
}

fn usual_width(ty: DataType) -> f64 {
    match ty {
        DataType::Boolean => 1.0,
        DataType::SmallInt => 2.0,
        DataType::Integer | DataType::Date | DataType::Real => 4.0,
        DataType::Decimal { precision: 19.., .. } | DataType::Interval => 16.0,
        _ if ty.is_held_as_text() => 24.0,
        _ => 8.0,
    }
}

/// The distance between neighbouring values of a type with bounds.
fn step(ty: DataType) -> f64 {
    0.1_f64.powi(ty.scale().into())
}

#[derive(Default)]
pub(crate) struct Estimator {
    profiles: Vec<Option<Profile>>,
    scans: Vec<Arc<TableStats>>,
}

impl Estimator {
    pub fn column(&self, column: Column) -> Profile {
        let known = self.profiles.get(column.id.0 as usize).copied().flatten();
        known.unwrap_or_else(|| Profile::unknown(column.ty, MOST_ROWS))
    }

    fn set(&mut self, id: ColumnId, profile: Profile) {
        let index = id.0 as usize;
        if self.profiles.len() <= index {
            self.profiles.resize(2 * index + 1, None);
        }
        self.profiles[index] = Some(profile);
    }

    fn update(&mut self, id: ColumnId, change: impl FnOnce(&mut Profile)) {
        if let Some(Some(profile)) = self.profiles.get_mut(id.0 as usize) {
            change(profile);
        }
    }

    /// Bytes per row.
    pub fn width(&self, plan: &Plan) -> f64 {
        let mut width = 0.0;
        plan.for_each_output(&mut |column| width += self.column(column).width);
        width
    }

    /// The values of `expr` over so many rows.
    pub fn expr(&self, expr: &Expr, rows: f64) -> Profile {
        let distinct = |arg: &Expr| self.expr(arg, rows).distinct;
        let guess = match &expr.kind {
            ExprKind::Column(id) => return self.column(Column { id: *id, ty: expr.ty }),
            ExprKind::Cast => {
                let width = usual_width(expr.ty);
                return Profile { width, origin: None, ..self.expr(&expr.args[0], rows) };
            }
            ExprKind::Call(function) if function.volatile => rows,
            ExprKind::Case => expr.args.chunks(2).flat_map(<[_]>::last).map(distinct).sum(),
            ExprKind::Coalesce => {
                let first = self.expr(&expr.args[0], rows);
                let distinct = first.distinct + expr.args[1..].iter().map(distinct).sum::<f64>();
                return Profile {
                    range: first.range,
                    ..Profile::unknown(expr.ty, distinct.min(rows))
                };
            }
            // A number taken from a date is mostly one of its fields.
            ExprKind::Call(_)
                if expr.ty.is_numeric()
                    && expr
                        .args
                        .iter()
                        .any(|a| matches!(a.ty, DataType::Date | DataType::Timestamp)) =>
            {
                12.0
            }
            _ => expr.args.iter().map(distinct).product(),
        };
        Profile::unknown(expr.ty, guess.min(rows))
    }

    pub fn define(&mut self, outputs: &[(Column, Expr)], rows: f64) {
        outputs.iter().for_each(|(column, expr)| self.set(column.id, self.expr(expr, rows)));
    }

    /// Describes a scan's columns before its filter. Those not `carried` count for no bytes.
    pub fn scan(&mut self, scan: &Scan, stats: &Arc<TableStats>, carried: &ColumnSet) {
        let rows = sane(stats.rows as f64);
        for &(column, position) in &scan.columns {
            let mut profile = Profile::unknown(column.ty, rows);
            if let Some(known) = stats.columns.get(position) {
                let most = known.bounds.map_or(rows, |bounds| rows.min(bounds.span() as f64 + 1.0));
                let unit = step(column.ty);
                profile = Profile::unknown(column.ty, known.distinct.map_or(most, |n| n.min(most)));
                profile.nulls = (known.nulls as f64 / rows).min(1.0);
                profile.range = known.bounds.map(|b| (b.min as f64 * unit, b.max as f64 * unit));
                profile.origin = Some((self.scans.len(), position));
                profile.computed = known.distinct.is_none();
                if column.ty.is_held_as_text() && known.width > 0.0 {
                    profile.width = known.width + 4.0;
                }
                if known.nulls == 0 && known.distinct.is_some_and(|n| n >= NEARLY_UNIQUE * rows) {
                    profile.determines = profile.origin_bit();
                }
            }
            profile.table_rows = rows;
            if !carried.contains(column.id) {
                profile.width = 0.0;
            }
            self.set(column.id, profile);
        }
        self.scans.push(stats.clone());
    }

    /// Describes a scanned column by what the query that made it knew.
    pub fn adopt(&mut self, column: Column, known: Profile) {
        let is_carried = self.column(column).width > 0.0;
        self.set(column.id, Profile { width: if is_carried { known.width } else { 0.0 }, ..known });
    }

    /// Describes a column of which only the number of rows is known.
    pub fn opaque(&mut self, column: Column, rows: f64) {
        self.set(column.id, Profile::unknown(column.ty, rows));
    }

    /// Describes a column that holds the values of all `sources`.
    pub fn union(&mut self, column: Column, sources: impl Iterator<Item = ColumnId>) {
        let merged =
            sources.map(|id| self.column(Column { id, ..column })).reduce(|a, b| Profile {
                domain: a.domain.max(b.domain),
                distinct: (a.distinct + b.distinct).min(a.domain.max(b.domain)),
                table_rows: a.table_rows + b.table_rows,
                range: a.range.zip(b.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
                ..a
            });
        if let Some(merged) = merged {
            self.set(column.id, Profile { origin: None, determines: 0, ..merged });
        }
    }

    /// Describes the results of aggregate calls over `rows` in so many `groups`.
    pub fn calls(&mut self, calls: &[(Column, AggregateCall)], rows: f64, groups: f64) {
        for (column, call) in calls {
            let size = rows / groups;
            let range = call.args.first().and_then(|arg| self.expr(arg, rows).range);
            // Totals are taken to spread evenly around their mean.
            let range = match call.function {
                AggregateFunction::Count => Some((0.0, 2.0 * size)),
                AggregateFunction::Sum => range
                    .map(|(min, max)| (min + max) * size)
                    .map(|twice| (twice.min(0.0), twice.max(0.0))),
                _ => range,
            };
            let values = range.filter(|_| !column.ty.is_float());
            let values = values.map_or(groups, |(min, max)| (max - min) / step(column.ty) + 1.0);
            self.set(
                column.id,
                Profile { range, ..Profile::unknown(column.ty, values.min(groups)) },
            );
        }
    }

    /// Notes that of the `rows` of `plan` only `kept` remain, chosen whatever their values.
    pub fn thin_out(&mut self, plan: &Plan, rows: f64, kept: f64) {
        let lost = 1.0 - (kept / rows).min(1.0);
        plan.for_each_output(&mut |column| {
            self.update(column.id, |profile| {
                let repeats = (rows / profile.distinct).max(1.0);
                let left = profile.distinct * (1.0 - lost.powf(repeats));
                profile.distinct = left.min(profile.domain).min(kept).max(1.0);
            });
        });
    }

    /// Notes that an outer join pads the columns of `plan`.
    pub fn pad(&mut self, plan: &Plan) {
        plan.for_each_output(&mut |column| {
            self.update(column.id, |profile| {
                profile.nulls = profile.nulls.max(0.2);
                profile.determines = 0;
            });
        });
    }

    /// Notes that two columns of `plan` are equal in all its rows.
    pub fn equate(&mut self, plan: &Plan, a: Column, b: Column) {
        let (first, second) = (self.column(a), self.column(b));
        let determined = first.determines | second.determines;
        let origins = first.origin_bit() | second.origin_bit();
        plan.for_each_output(&mut |column| {
            self.update(column.id, |profile| {
                let is_key = column == a || column == b;
                if is_key || profile.determines & origins != 0 {
                    profile.determines |= determined;
                }
                if is_key {
                    profile.domain = first.domain.min(second.domain);
                    profile.distinct = first.distinct.min(second.distinct);
                    profile.nulls = 0.0;
                }
            });
        });
    }
}
