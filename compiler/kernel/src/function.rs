//! A program's own scalar functions.

use std::sync::Arc;

use shardlift_builtins::function::Host;
use shardlift_plan::{Error, Result, SqlState};

use crate::{Type, Value};

/// A scalar function for [`Kernel::compile_with`](crate::Kernel::compile_with). It hides a built-in
/// scalar function of the same name.
///
/// It is called for each row that reaches it, and never with NULL: the result is then NULL. If it
/// panics, the call of the kernel fails.
#[derive(Clone)]
pub struct Function(pub(crate) Arc<Host>);

impl Function {
    /// The SQL types follow from those of `body`, which takes up to four [`Scalar`]s.
    pub fn new<Args, F: Body<Args>>(name: &str, body: F) -> Self {
        Self::dynamic(name, F::PARAMETERS, F::Output::TYPE, move |arguments| body.call(arguments))
    }

    /// For types that are only known at run time. `body` gets one value of each of `parameters`.
    pub fn dynamic(
        name: &str,
        parameters: &[Type],
        returns: Type,
        body: impl Fn(&mut dyn Iterator<Item = Value>) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        let (types, own_name) = (parameters.to_vec(), name.to_owned());
        Self(Arc::new(Host {
            name: name.to_owned(),
            parameters: parameters.iter().map(|ty| ty.sql()).collect(),
            returns: returns.sql(),
            body: Box::new(move |arguments| {
                let mut arguments = arguments.zip(&types).map(|(it, &ty)| Value::of_held(it, ty));
                match body(&mut arguments)?.held() {
                    (_, Some(ty)) if ty != returns => {
                        let (ty, returns) = (ty.sql(), returns.sql());
                        let message = format!("function {own_name} returned {ty}, not {returns}");
                        Err(Error::new(SqlState::TYPE_MISMATCH, message))
                    }
                    (value, _) => Ok(value),
                }
            }),
        }))
    }
}

/// `bool`, `i64`, `f64` or `String`.
pub trait Scalar: Sized {
    const TYPE: Type;

    fn of(value: Value) -> Option<Self>;
}

/// What a function may return: a [`Scalar`], an `Option` of one, or a [`Result`] of either.
pub trait Returned {
    const TYPE: Type;

    fn into_value(self) -> Result<Value>;
}

/// A closure over [`Scalar`]s.
pub trait Body<Args>: Send + Sync + 'static {
    const PARAMETERS: &'static [Type];
    type Output: Returned;

    fn call(&self, arguments: &mut dyn Iterator<Item = Value>) -> Result<Value>;
}

macro_rules! scalars {
    ($($rust:ty: $variant:ident),*) => {$(
        impl Scalar for $rust {
            const TYPE: Type = Type::$variant;

            fn of(value: Value) -> Option<Self> {
                if let Value::$variant(value) = value { Some(value) } else { None }
            }
        }

        impl Returned for $rust {
            const TYPE: Type = Type::$variant;

            fn into_value(self) -> Result<Value> {
                Ok(Value::$variant(self))
            }
        }
    )*};
}

scalars!(bool: Boolean, i64: Integer, f64: Float, String: Text);

impl<T: Returned> Returned for Option<T> {
    const TYPE: Type = T::TYPE;

    fn into_value(self) -> Result<Value> {
        self.map_or(Ok(Value::Null), T::into_value)
    }
}

impl<T: Returned> Returned for Result<T> {
    const TYPE: Type = T::TYPE;

    fn into_value(self) -> Result<Value> {
        self?.into_value()
    }
}

fn next<T: Scalar>(arguments: &mut dyn Iterator<Item = Value>) -> Result<T> {
    arguments.next().and_then(T::of).ok_or_else(|| Error::internal("an argument of another type"))
}

macro_rules! bodies {
    ($(($($arg:ident),*))*) => {$(
        impl<F, R: Returned, $($arg: Scalar),*> Body<($($arg,)*)> for F
        where
            F: Fn($($arg),*) -> R + Send + Sync + 'static,
        {
            const PARAMETERS: &'static [Type] = &[$($arg::TYPE),*];
            type Output = R;

            fn call(&self, _arguments: &mut dyn Iterator<Item = Value>) -> Result<Value> {
                self($(next::<$arg>(_arguments)?),*).into_value()
            }
        }
    )*};
}

bodies! { () (A) (A, B) (A, B, C) (A, B, C, D) }
