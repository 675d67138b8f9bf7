//! A window's frame.

use shardlift_builtins::function::decimal_type;
use shardlift_plan::{
    Arithmetic, DataType, Error, Exclusion, Expr, ExprKind, Frame, FrameBound, MAX_PRECISION,
    Result, SqlState, Value,
};
use sqlparser::ast::{self, WindowFrameBound, WindowFrameUnits};

use super::over::{Key, fault};
use crate::binder::Binder;
use crate::typing::{Operand, arithmetic, common_type, convert, convert_alike};

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn frame(
        &mut self,
        frame: &'t ast::WindowFrame,
        exclusion: Exclusion,
        order: &mut [Key],
    ) -> Result<Frame<Expr>> {
        use WindowFrameBound::*;
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow));
        if matches!(
            (start, end),
            (Following(None), _)
                | (_, Preceding(None))
                | (CurrentRow, Preceding(_))
                | (Following(_), Preceding(_) | CurrentRow)
        ) {
            return Err(fault("a frame cannot end before it starts"));
        } else if frame.units == WindowFrameUnits::Groups && order.is_empty() {
            return Err(fault("GROUPS mode requires an ORDER BY clause"));
        }
        let counted = if frame.units == WindowFrameUnits::Rows {
            FrameBound::Rows
        } else {
            FrameBound::Groups
        };
        let is_of_times = matches!(&*order, [key] if key.expr.ty == DataType::Time);
        let mut bound = |bound: &'t WindowFrameBound| {
            let (Preceding(Some(offset)) | Following(Some(offset))) = bound else {
                return Ok(if *bound == CurrentRow { counted(0) } else { FrameBound::Unbounded });
            };
            let (offset, precedes) = (self.frame_offset(offset)?, matches!(bound, Preceding(_)));
            if offset.expr.as_literal() == Some(&Value::Null) {
                // A parameter without a value yet, which must still learn its type.
                let key = order.first().filter(|_| frame.units == WindowFrameUnits::Range);
                offset.typed_like(key.map_or(DataType::BigInt, |key| offset_type(key.expr.ty)))?;
                return Ok(FrameBound::Unbounded);
            }
            if frame.units == WindowFrameUnits::Range {
                let offset = if is_of_times { within_a_day(offset)? } else { offset };
                return range_bound(order, offset, precedes).map(FrameBound::Value);
            }
            match self.constant(&convert(offset, DataType::BigInt)?, "a frame offset")?.as_int() {
                Some(distance @ 0..) => {
                    Ok(counted(if precedes { -distance } else { distance } as i64))
                }
                _ => Err(negative_offset()),
            }
        };
        let mut bounds = [bound(start)?, bound(end)?];
        // The second bound may have converted the key further than the first did.
        if let ([FrameBound::Value(first), _], [key]) = (&mut bounds, &*order) {
            *first = comparable_pair(key.expr.clone(), first.clone())?.1;
        }
        Ok(Frame { bounds, exclusion })
    }

    fn frame_offset(&mut self, offset: &'t ast::Expr) -> Result<Operand> {
        let offset = self.operand(offset)?;
        match self.constant(&offset.expr, "a frame offset")? {
            Value::Null if !self.shared.is_trial => {
                Err(Error::new(SqlState::NULL_NOT_ALLOWED, "a frame's offset must not be null"))
            }
            value => Ok(Operand { expr: Expr::literal(value, offset.ty()), ..offset }),
        }
    }
}

fn offset_type(key: DataType) -> DataType {
    if key.is_numeric() { key } else { DataType::Interval }
}

fn negative_offset() -> Error {
    Error::new(SqlState::INVALID_FRAME_OFFSET, "a frame's offset must not be negative")
}

/// An offset from a TIME, whose days and months PostgreSQL ignores.
fn within_a_day(offset: Operand) -> Result<Operand> {
    let mut offset = offset.typed_like(DataType::Interval)?;
    if let ExprKind::Literal(Value::Interval(interval)) = &mut offset.kind {
        (interval.months, interval.days) = (0, 0);
    }
    Ok(offset.into())
}

/// The value at `offset` from the one key of `order`. Converts the key so that the two are alike.
fn range_bound(order: &mut [Key], offset: Operand, precedes: bool) -> Result<Expr> {
    let [key] = order else {
        return Err(fault("RANGE with an offset requires exactly one ORDER BY column"));
    };
    let ty = key.expr.ty;
    let offset = offset.typed_like(offset_type(ty))?;
    let is_negative = match offset.as_literal() {
        Some(Value::Int(number)) if ty.is_numeric() => *number < 0,
        Some(Value::Float(number)) if ty.is_numeric() => *number < 0.0 || number.is_nan(),
        Some(Value::Interval(interval)) if !ty.is_numeric() => interval.length() < 0,
        _ => {
            return Err(Error::unsupported(format_args!(
                "RANGE over {ty} with an offset of type {}",
                offset.ty
            )));
        }
    };
    if is_negative {
        return Err(negative_offset());
    }
    // A bound may lie outside the key's type, and must not wrap around at midnight.
    let wide = match ty {
        _ if ty.is_integer() => decimal_type(MAX_PRECISION / 2, 0),
        DataType::Time => DataType::Interval,
        _ => ty,
    };
    let operation = if precedes == key.descending { Arithmetic::Add } else { Arithmetic::Subtract };
    let bound =
        arithmetic(operation, convert(key.expr.clone().into(), wide)?.into(), offset.into())?;
    let (converted, bound) = comparable_pair(key.expr.clone(), bound)?;
    key.expr = converted;
    Ok(bound)
}

fn comparable_pair(a: Expr, b: Expr) -> Result<(Expr, Expr)> {
    let ty = common_type("RANGE", [a.clone().into(), b.clone().into()].iter())?;
    Ok((convert_alike(a.into(), ty)?, convert_alike(b.into(), ty)?))
}
