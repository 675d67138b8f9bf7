//! The catalog's types that look like one thing and are used as another.
//!
//! A `regclass` and its kin are TEXT, the object's name. Where one meets a number, the OID is taken
//! from under the call that made the name. An `int2vector` is TEXT too, and becomes an array where
//! one is wanted. Once either has passed through a CASE, an aggregate or a set operation it is only
//! text, and such a use is an error of types.

use shardlift_builtins::function::{call_as, definition, dictionary};
use shardlift_plan::{DataType, Error, Expr, ExprKind, Result, SqlState, Value};
use sqlparser::ast;

use super::dictionaries;
use crate::binder::Binder;
use crate::typing::{Operand, call, cast, convert, folded, text};

/// The types that stand for OIDs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alias {
    Class,
    Namespace,
    Proc,
    Role,
    Type,
}

/// What a TEXT column of the catalog stands for.
#[derive(Clone, Copy)]
pub enum Guise {
    Name(Alias),
    /// Numbers of this type with blanks between them, counted from 0.
    Vector(DataType),
}

/// Each with its name, and the noun for its objects.
const ALIASES: [(Alias, &str, &str); 5] = [
    (Alias::Class, "regclass", "relation"),
    (Alias::Namespace, "regnamespace", "schema"),
    (Alias::Proc, "regproc", "function"),
    (Alias::Role, "regrole", "role"),
    (Alias::Type, "regtype", "type"),
];

impl Alias {
    pub fn named(name: &str) -> Option<Self> {
        ALIASES.iter().find(|(_, own, _)| *own == name).map(|(alias, ..)| *alias)
    }

    pub fn of(ty: &ast::DataType) -> Option<Self> {
        match ty {
            ast::DataType::Regclass => Some(Self::Class),
            ast::DataType::Custom(name, _) => Self::named(&name.to_string()),
            _ => None,
        }
    }
}

impl Guise {
    pub fn of_type(name: &str) -> Option<Self> {
        match name {
            "int2vector" => Some(Self::Vector(DataType::SmallInt)),
            "oidvector" => Some(Self::Vector(DataType::BigInt)),
            _ => Alias::named(name).map(Self::Name),
        }
    }
}

/// The OID, if `expr` is the name of one and is to be used as a `ty` that is an integer.
pub fn oid_under(mut expr: Expr, ty: DataType) -> Expr {
    match expr.kind {
        ExprKind::Call(it) if ty.is_integer() && definition(it).name == "name_of_oid" => {
            expr.args.swap_remove(0)
        }
        _ => expr,
    }
}

impl Binder<'_, '_, '_> {
    fn guise(&self, operand: &Operand) -> Option<Guise> {
        self.shared.system.guises.get(&operand.expr.as_column()?.id).copied()
    }

    /// What a column of the catalog is where a value like `wanted` is due.
    pub fn unveiled(&self, operand: Operand, wanted: DataType) -> Result<Operand> {
        match self.guise(&operand) {
            Some(Guise::Name(alias)) if wanted.is_integer() => Ok(self.oid(operand, alias)?.into()),
            Some(Guise::Vector(_)) if wanted.is_array() => Ok(self.as_array(operand)?.0),
            _ => Ok(operand),
        }
    }

    /// The array that a vector stands for, or any other operand as it is. Also gives the subscript
    /// of the first element.
    pub fn as_array(&self, operand: Operand) -> Result<(Operand, i128)> {
        let Some(Guise::Vector(ty)) = self.guise(&operand) else { return Ok((operand, 1)) };
        let texts = call("string_to_array", vec![operand, text(" ").into()])?;
        Ok((cast(texts.into(), ty.array())?.into(), 0))
    }

    /// The OID that a name or a number stands for.
    pub(super) fn oid(&self, operand: Operand, alias: Alias) -> Result<Expr> {
        let expr = oid_under(operand.expr, DataType::BigInt);
        if expr.ty.is_integer() {
            return convert(expr.into(), DataType::BigInt);
        }
        let (_, name, noun) = ALIASES[alias as usize];
        if !expr.ty.is_text() {
            let message = format!("cannot cast type {} to {name}", expr.ty);
            return Err(Error::new(SqlState::CANNOT_CAST, message));
        } else if self.shared.system.is_outline {
            return Ok(Expr::literal(Value::Null, DataType::BigInt));
        }
        let oids = dictionary(dictionaries::oids(alias, &self.shared.objects()));
        folded(call_as("oid_of_name", vec![expr, oids, text(noun)], DataType::BigInt))
    }

    /// `operand::regclass` and its like.
    pub fn cast_to_alias(&mut self, operand: Operand, alias: Alias) -> Result<Expr> {
        let oid = self.oid(operand, alias)?;
        let mut names = dictionaries::names(alias, &self.shared.objects());
        if let Some(only) = oid.as_literal().map(|it| it.as_int().unwrap_or(0).to_string()) {
            names.retain(|(key, _)| *key == only);
        }
        Ok(call_as("name_of_oid", vec![oid, self.counted(names)?], DataType::Text))
    }

    /// `to_regclass(name)` and its like.
    pub(super) fn alias_if_any(&mut self, name: Operand, alias: Alias) -> Result<Expr> {
        let oids = self.counted(dictionaries::oids(alias, &self.shared.objects()))?;
        let args = vec![convert(name, DataType::Text)?, oids];
        self.cast_to_alias(folded(call_as("oid_if_any", args, DataType::BigInt))?.into(), alias)
    }

    /// A dictionary, which counts towards the size of the statement.
    pub(super) fn counted(&mut self, entries: dictionaries::Entries) -> Result<Expr> {
        self.spend(entries.len() / 16).map(|()| dictionary(entries))
    }
}
