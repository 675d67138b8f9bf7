//! The names of types.

use shardlift_plan::{DataType, Error, MAX_PRECISION, Result, SqlState};
use sqlparser::ast::{self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo, TimezoneInfo};

use crate::error::unknown_name;
use crate::names::as_written;
use crate::pg_catalog::type_named;

/// What NUMERIC without a precision stands for, where no operand has a scale to keep.
pub(super) const BARE_NUMERIC: DataType = DataType::Decimal { precision: MAX_PRECISION, scale: 10 };

const MAX_LENGTH: u64 = 10 << 20;

/// PostgreSQL's types that sqlparser takes for user-defined ones.
const LACKING: &str = "bigserial cidr inet macaddr money serial serial4 serial8 smallserial xml";

pub fn is_bare_numeric(ty: &ast::DataType) -> bool {
    use ast::DataType::{Dec, Decimal, Numeric};
    matches!(
        ty,
        Numeric(ExactNumberInfo::None)
            | Decimal(ExactNumberInfo::None)
            | Dec(ExactNumberInfo::None)
    )
}

/// The name of the element type, in that of an array type. A size that it gives means nothing.
pub fn element_name(ty: &ast::DataType) -> Option<&ast::DataType> {
    match ty {
        ast::DataType::Array(
            ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::Qualified(element, _),
        ) => Some(element),
        _ => None,
    }
}

pub fn data_type(ty: &ast::DataType) -> Result<DataType> {
    use ast::DataType::*;
    Ok(match ty {
        Bool | Boolean => DataType::Boolean,
        SmallInt(None) | Int2(None) => DataType::SmallInt,
        Int(None) | Integer(None) | Int4(None) => DataType::Integer,
        BigInt(None) | Int8(None) => DataType::BigInt,
        Real | Float4 | Float(ExactNumberInfo::Precision(1..=24)) => DataType::Real,
        DoublePrecision
        | Float8
        | Double(ExactNumberInfo::None)
        | Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => DataType::Double,
        Numeric(digits) | Decimal(digits) | Dec(digits) => decimal(digits)?,
        Text | Varchar(None) | CharacterVarying(None) | CharVarying(None) => DataType::Text,
        Varchar(Some(limit)) | CharacterVarying(Some(limit)) | CharVarying(Some(limit)) => {
            DataType::Varchar(length(limit)?)
        }
        Char(limit) | Character(limit) => DataType::Char(limit.as_ref().map_or(Ok(1), length)?),
        Date => DataType::Date,
        Timestamp(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            DataType::Timestamp
        }
        Timestamp(None | Some(6), _) => DataType::TimestampTz,
        Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => DataType::Time,
        Bytea => DataType::Bytea,
        Uuid => DataType::Uuid,
        Interval { fields: None, precision: None } => DataType::Interval,
        Custom(name, modifiers) if modifiers.is_empty() => by_catalog_name(&as_written(name))?,
        _ if let Some(element) = element_name(ty) => match element {
            Array(_) => return Err(Error::unsupported("an array of more than one dimension")),
            _ => data_type(element)?.array(),
        },
        _ => {
            return Err(Error::unsupported(format_args!("type {}", ty.to_string().to_lowercase())));
        }
    })
}

/// A type whose name sqlparser does not know, or that is in quotes.
fn by_catalog_name(name: &str) -> Result<DataType> {
    let has_modifier = |ty: &DataType| {
        let ty = ty.element().unwrap_or(*ty);
        matches!(ty, DataType::Decimal { .. } | DataType::Char(_) | DataType::Varchar(_))
    };
    match type_named(name) {
        _ if name == "char" => Ok(DataType::Varchar(1)),
        Some(ty) if !has_modifier(&ty) => Ok(ty),
        None if !LACKING.split(' ').any(|lacking| lacking == name) => {
            let known = "bigint boolean bytea date decimal integer interval numeric real smallint \
                         text time timestamp timestamptz uuid varchar";
            Err(unknown_name(SqlState::UNDEFINED_OBJECT, "type", name, known.split(' ')))
        }
        _ => Err(Error::unsupported(format_args!("type \"{name}\""))),
    }
}

fn decimal(digits: &ExactNumberInfo) -> Result<DataType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => return Ok(BARE_NUMERIC),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    if precision == 0 {
        Err(Error::new(
            SqlState::INVALID_PARAMETER,
            "the precision of a numeric must be at least 1",
        ))
    } else if precision > MAX_PRECISION.into() {
        Err(Error::unsupported(format_args!("a numeric of more than {MAX_PRECISION} digits")))
    } else if !(0..=precision as i64).contains(&scale) {
        Err(Error::unsupported("a scale below zero or above the precision"))
    } else {
        Ok(DataType::Decimal { precision: precision as u8, scale: scale as u8 })
    }
}

fn length(limit: &CharacterLength) -> Result<u32> {
    match *limit {
        CharacterLength::IntegerLength { length: length @ 1..=MAX_LENGTH, unit: None } => {
            Ok(length as u32)
        }
        CharacterLength::IntegerLength { unit: None, .. } => {
            let message = format!("the length of a character type must be from 1 to {MAX_LENGTH}");
            Err(Error::new(SqlState::INVALID_PARAMETER, message))
        }
        _ => Err(Error::unsupported(format_args!("the length {limit}"))),
    }
}
