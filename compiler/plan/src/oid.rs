//! Our types as PostgreSQL's catalog and protocol name them.

use crate::{DataType, MAX_PRECISION};

/// A type with the OIDs that PostgreSQL gives it and its arrays.
pub struct PostgresType {
    pub oid: u32,
    pub array: u32,
    pub name: &'static str,
    /// As SQL spells it.
    pub sql_name: &'static str,
    /// Of the binary form, or -1 if that varies.
    pub length: i16,
    pub category: char,
    /// What we take a value of it for.
    pub ty: DataType,
}

/// Stands for VARCHAR without a length.
const LONGEST: u32 = 10 << 20;

/// PostgreSQL counts a value's header in a length.
const HEADER: i32 = 4;

macro_rules! types {
    ($($oid:literal $array:literal $name:literal $sql_name:literal $length:literal $category:literal $ty:expr;)*) => {{
        use DataType::*;
        &[$(PostgresType {
            oid: $oid, array: $array, name: $name, sql_name: $sql_name, length: $length,
            category: $category, ty: $ty,
        }),*]
    }};
}

/// Of several that stand for one of ours, the first is ours.
pub const POSTGRES_TYPES: &[PostgresType] = types! {
    16 1000 "bool" "boolean" 1 'B' Boolean;
    17 1001 "bytea" "bytea" -1 'U' Bytea;
    20 1016 "int8" "bigint" 8 'N' BigInt;
    21 1005 "int2" "smallint" 2 'N' SmallInt;
    23 1007 "int4" "integer" 4 'N' Integer;
    25 1009 "text" "text" -1 'S' Text;
    700 1021 "float4" "real" 4 'N' Real;
    701 1022 "float8" "double precision" 8 'N' Double;
    1042 1014 "bpchar" "character" -1 'S' Char(LONGEST);
    1043 1015 "varchar" "character varying" -1 'S' Varchar(LONGEST);
    1082 1182 "date" "date" 4 'D' Date;
    1083 1183 "time" "time without time zone" 8 'D' Time;
    1114 1115 "timestamp" "timestamp without time zone" 8 'D' Timestamp;
    1184 1185 "timestamptz" "timestamp with time zone" 8 'D' TimestampTz;
    1186 1187 "interval" "interval" 16 'T' Interval;
    1700 1231 "numeric" "numeric" -1 'N' Decimal { precision: MAX_PRECISION, scale: 10 };
    2950 2951 "uuid" "uuid" 16 'U' Uuid;
    18 1002 "char" "\"char\"" 1 'Z' Text;
    19 1003 "name" "name" 64 'S' Text;
    26 1028 "oid" "oid" 4 'N' BigInt;
};

impl PostgresType {
    /// The type of this OID, or of its elements.
    pub fn find(oid: u32) -> Option<&'static Self> {
        POSTGRES_TYPES.iter().find(|it| it.oid == oid || it.array == oid)
    }
}

impl DataType {
    /// The entry for this type, or for its elements.
    fn postgres(self) -> &'static PostgresType {
        let kind = std::mem::discriminant(&self.element().unwrap_or(self));
        let found = POSTGRES_TYPES.iter().find(|it| std::mem::discriminant(&it.ty) == kind);
        found.expect("every type has an OID")
    }

    pub fn oid(self) -> u32 {
        if self.is_array() { self.postgres().array } else { self.postgres().oid }
    }

    /// Of the binary form, or -1 if that varies.
    pub fn postgres_length(self) -> i16 {
        if self.is_array() { -1 } else { self.postgres().length }
    }

    /// PostgreSQL's `typmod`: a length, a precision and scale, or -1.
    pub fn modifier(self) -> i32 {
        match self.element().unwrap_or(self) {
            Self::Varchar(length @ ..LONGEST) | Self::Char(length) => length as i32 + HEADER,
            Self::Decimal { precision, scale } => {
                (i32::from(precision) << 16 | i32::from(scale)) + HEADER
            }
            _ => -1,
        }
    }

    /// The inverse of [`oid`](Self::oid) and [`modifier`](Self::modifier).
    pub fn of_oid(oid: u32, modifier: i32) -> Option<Self> {
        let (found, size) = (PostgresType::find(oid)?, modifier.saturating_sub(HEADER));
        let ty = match (found.ty, u32::try_from(size)) {
            (Self::Varchar(_), Ok(length @ 1..=LONGEST)) => Self::Varchar(length),
            (Self::Char(_), Ok(length @ 1..=LONGEST)) => Self::Char(length),
            // Without a length there is nothing to pad to.
            (Self::Char(length), _) => Self::Varchar(length),
            (Self::Decimal { .. }, Ok(size)) => {
                let (precision, scale) =
                    (u8::try_from(size >> 16).ok()?, u8::try_from(size & 0xffff).ok()?);
                let is_valid = (1..=MAX_PRECISION).contains(&precision) && scale <= precision;
                is_valid.then_some(Self::Decimal { precision, scale })?
            }
            (ty, _) => ty,
        };
        Some(if oid == found.array { ty.array() } else { ty })
    }
}
