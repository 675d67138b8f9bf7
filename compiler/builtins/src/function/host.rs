//! Functions of the program in which a kernel is embedded.

use std::panic::{AssertUnwindSafe, catch_unwind};

use shardlift_plan::{DataType, Error, Expr, ExprKind, Function, Result, SqlState, Value};

use super::{Definition, define, from_slot, to_slot};
use crate::call::{Context, Outcome, Slot};

pub struct Host {
    pub name: String,
    /// None of these types is a decimal.
    pub parameters: Vec<DataType>,
    pub returns: DataType,
    /// It must give NULL or a value of the type that it `returns`.
    #[expect(clippy::type_complexity)]
    pub body: Box<dyn Fn(&mut dyn Iterator<Item = Value>) -> Result<Value> + Send + Sync>,
}

/// Stands for all of them. It is volatile, because nothing is known about what they do.
pub(super) const FUNCTION: Function = Function { index: u16::MAX, volatile: true };

/// It is not in the table, so no name leads to it. Its first argument is the address of a [`Host`].
pub(super) static DEFINITION: Definition =
    Definition { entry, may_be_null: true, may_fail: true, ..define("host", || true) };

impl Host {
    /// A call with arguments that are alike to the parameters. It can only run in this process,
    /// and while `self` stays where it is.
    pub fn call(&self, args: impl Iterator<Item = Expr>) -> Expr {
        let address = Value::Int(std::ptr::from_ref(self).expose_provenance() as i128);
        let args = [Expr::literal(address, DataType::BigInt)].into_iter().chain(args);
        Expr::new(ExprKind::Call(FUNCTION), args.collect(), self.returns)
    }
}

unsafe extern "C" fn entry(context: &mut Context, slots: *mut Slot) -> Outcome {
    // SAFETY: the slots hold the arguments of `Host::call`.
    let host = unsafe { &*((*slots).int as usize as *const Host) };
    // SAFETY: as above.
    let argument = |(at, &ty)| unsafe { from_slot(*slots.add(at), ty) };
    let call = AssertUnwindSafe(|| (host.body)(&mut (1..).zip(&host.parameters).map(argument)));
    let panicked =
        |_| Err(Error::new(SqlState::EXTERNAL_FAILURE, format!("function {} panicked", host.name)));
    let mut slot = |value| match value {
        Value::Null => Ok(None),
        Value::Text(text) => context.scratch.keep(&text).map(|text| Some(Slot { text })),
        value => Ok(Some(to_slot(&value, host.returns))),
    };
    let result = match catch_unwind(call).unwrap_or_else(panicked).and_then(&mut slot) {
        Ok(None) => return Outcome::Null,
        Ok(Some(result)) => result,
        Err(error) => {
            context.error = Some(error);
            return Outcome::Failed;
        }
    };
    // SAFETY: the first slot is for the result.
    unsafe { slots.write(result) };
    Outcome::Value
}
