//! An OVER clause, and the named windows that it builds on.

use shardlift_plan::{Error, Exclusion, Expr, Frame, MAX_DEPTH, Result, SqlState};
use sqlparser::ast::{self, NamedWindowDefinition, NamedWindowExpr, WindowType};

use crate::binder::Binder;
use crate::error::too_deep;
use crate::syntax::{direction, split_window_name};

/// An expression to sort by.
#[derive(Clone, PartialEq)]
pub(super) struct Key {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

/// A bound OVER clause.
pub(super) struct Over {
    pub partition: Vec<Expr>,
    pub order: Vec<Key>,
    pub frame: Frame<Expr>,
    /// The first step that calls over this window may join: none that its operands need follows.
    pub first_step: usize,
}

pub(super) fn fault(message: impl Into<String>) -> Error {
    Error::new(SqlState::WINDOWING_ERROR, message)
}

/// The clauses of a window, with those of the windows that it names.
#[derive(Default)]
struct Written<'t> {
    partition: &'t [ast::Expr],
    order: &'t [ast::OrderByExpr],
    frame: Option<(&'t ast::WindowFrame, Exclusion)>,
}

/// A named window may only refer to those before it.
fn named<'t>(name: &str, known: &'t [NamedWindowDefinition]) -> Result<Written<'t>> {
    let position = known.iter().position(|definition| definition.0.value == name);
    let missing =
        || Error::new(SqlState::UNDEFINED_OBJECT, format!("window \"{name}\" does not exist"));
    let position = position.ok_or_else(missing)?;
    if position > MAX_DEPTH {
        return Err(too_deep());
    } else if known[position + 1..].iter().any(|definition| definition.0.value == name) {
        return Err(fault(format!("window \"{name}\" is already defined")));
    }
    match &known[position].1 {
        NamedWindowExpr::NamedWindow(other) => named(&other.value, &known[..position]),
        NamedWindowExpr::WindowSpec(spec) => written(spec, &known[..position]),
    }
}

fn written<'t>(
    spec: &'t ast::WindowSpec,
    known: &'t [NamedWindowDefinition],
) -> Result<Written<'t>> {
    let (base, exclusion) = split_window_name(spec.window_name.as_ref());
    let frame = spec.window_frame.as_ref().map(|frame| (frame, exclusion));
    let own = Written { partition: &spec.partition_by, order: &spec.order_by, frame };
    let Some(name) = base else { return Ok(own) };
    let base = named(name, known)?;
    if !own.partition.is_empty() || !own.order.is_empty() && !base.order.is_empty() {
        return Err(fault(format!(
            "cannot override the PARTITION BY or ORDER BY of window \"{name}\""
        )));
    } else if base.frame.is_some() {
        return Err(fault(format!("cannot copy window \"{name}\" because it has a frame clause")));
    }
    Ok(Written { order: if own.order.is_empty() { base.order } else { own.order }, frame, ..base })
}

impl<'t> Binder<'t, '_, '_> {
    /// Binds operands, and notes any steps that they need before the window.
    pub(super) fn window_operands<T>(
        &mut self,
        over: &mut Over,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.level().steps.len();
        let bound = bind(self)?;
        if self.level().steps.len() > before {
            over.first_step = self.level().steps.len();
        }
        Ok(bound)
    }

    pub(super) fn sort_key(&mut self, key: &'t ast::OrderByExpr) -> Result<Key> {
        let (descending, nulls_first) = direction(key)?;
        Ok(Key { expr: self.operand(&key.expr)?.expr, descending, nulls_first })
    }

    pub(super) fn over(&mut self, over: &'t WindowType) -> Result<Over> {
        let written = match over {
            WindowType::NamedWindow(name) => named(&name.value, self.named_windows)?,
            WindowType::WindowSpec(spec) => written(spec, self.named_windows)?,
        };
        let mut over = Over {
            partition: Vec::new(),
            order: Vec::new(),
            frame: Frame::default(),
            first_step: 0,
        };
        (over.partition, over.order, over.frame) = self.window_operands(&mut over, |this| {
            let partition =
                this.operands(written.partition)?.into_iter().map(|key| key.expr).collect();
            let mut order =
                written.order.iter().map(|key| this.sort_key(key)).collect::<Result<Vec<_>>>()?;
            let frame =
                written.frame.map(|(frame, exclusion)| this.frame(frame, exclusion, &mut order));
            Ok((partition, order, frame.transpose()?.unwrap_or_default()))
        })?;
        Ok(over)
    }
}
