//! Ten expressions as SQL and as calls of arrow-rs. `peers/kernels.py` has them for Python's peers.
//!
//! The calls check for overflow as SQL does, and their constants are made beforehand.

use std::sync::Arc;

use arrow_arith::boolean::{and_kleene, is_not_null, or_kleene};
use arrow_arith::numeric::{add, div, mul, sub};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, Scalar, StringArray};
use arrow_ord::cmp::{eq, gt, gt_eq, lt, lt_eq};
use arrow_schema::ArrowError;
use arrow_select::filter::FilterBuilder;
use arrow_select::zip::zip;
use arrow_string::concat_elements::concat_elements_utf8_many;
use arrow_string::like::starts_with;
use arrow_string::substring::substring_by_char;

type Calls = Box<dyn Fn(&[ArrayRef]) -> Result<ArrayRef, ArrowError>>;

pub struct Expression {
    pub name: &'static str,
    pub sql: &'static str,
    /// Those that its batches have, in this order.
    pub columns: &'static [&'static str],
    /// Makes the calls, for batches of so many rows.
    pub calls: fn(usize) -> Calls,
}

fn hundredths(units: i128) -> Scalar<Decimal128Array> {
    let decimal = Decimal128Array::from(vec![units]).with_precision_and_scale(4, 2);
    Scalar::new(decimal.expect("that is a decimal type"))
}

pub const EXPRESSIONS: [Expression; 10] = [
    Expression {
        name: "integer_total",
        sql: "SELECT quantity * cents + shipping - rebate * 2 FROM input",
        columns: &["quantity", "cents", "shipping", "rebate"],
        calls: |_| {
            let two = Int64Array::new_scalar(2);
            Box::new(move |c| sub(&add(&mul(&c[0], &c[1])?, &c[2])?, &mul(&c[3], &two)?))
        },
    },
    Expression {
        name: "integer_billing",
        sql: "SELECT (seconds + 59) / 60 * cents + shipping FROM input",
        columns: &["seconds", "cents", "shipping"],
        calls: |_| {
            let [rest, minute] = [59, 60].map(Int64Array::new_scalar);
            Box::new(move |c| add(&mul(&div(&add(&c[0], &rest)?, &minute)?, &c[1])?, &c[2]))
        },
    },
    Expression {
        name: "decimal_charge",
        sql: "SELECT price * (1 - discount) * (1 + tax) FROM input",
        columns: &["price", "discount", "tax"],
        calls: |_| {
            let one = hundredths(100);
            Box::new(move |c| mul(&mul(&c[0], &sub(&one, &c[1])?)?, &add(&one, &c[2])?))
        },
    },
    Expression {
        name: "decimal_filter",
        sql: "SELECT price * discount FROM input WHERE discount BETWEEN 0.05 AND 0.07 AND quantity < 24",
        columns: &["price", "discount", "quantity"],
        calls: |_| {
            let ([low, high], most) = ([5, 7].map(hundredths), Int64Array::new_scalar(24));
            Box::new(move |c| {
                let within = and_kleene(&gt_eq(&c[1], &low)?, &lt_eq(&c[1], &high)?)?;
                let passing = FilterBuilder::new(&and_kleene(&within, &lt(&c[2], &most)?)?)
                    .optimize()
                    .build();
                mul(&passing.filter(&c[0])?, &passing.filter(&c[1])?)
            })
        },
    },
    Expression {
        name: "float_score",
        sql: "SELECT (weight - 70) * 0.02 + (height - 1.7) * 3.5 FROM input",
        columns: &["weight", "height"],
        calls: |_| {
            let k = [70.0, 0.02, 1.7, 3.5].map(Float64Array::new_scalar);
            Box::new(move |c| {
                add(&mul(&sub(&c[0], &k[0])?, &k[1])?, &mul(&sub(&c[1], &k[2])?, &k[3])?)
            })
        },
    },
    Expression {
        name: "float_test",
        sql: "SELECT weight / (height * height) > 25 AND quantity >= 18 FROM input",
        columns: &["weight", "height", "quantity"],
        calls: |_| {
            let (limit, least) = (Float64Array::new_scalar(25.0), Int64Array::new_scalar(18));
            Box::new(move |c| {
                let is_over = gt(&div(&c[0], &mul(&c[1], &c[1])?)?, &limit)?;
                Ok(Arc::new(and_kleene(&is_over, &gt_eq(&c[2], &least)?)?))
            })
        },
    },
    Expression {
        name: "text_test",
        sql: "SELECT (country = 'DE' OR country = 'FR') AND sku LIKE 'A%' FROM input",
        columns: &["country", "sku"],
        calls: |_| {
            let [one, other, start] = ["DE", "FR", "A"].map(StringArray::new_scalar);
            Box::new(move |c| {
                let is_listed = or_kleene(&eq(&c[0], &one)?, &eq(&c[0], &other)?)?;
                Ok(Arc::new(and_kleene(&is_listed, &starts_with(&c[1], &start)?)?))
            })
        },
    },
    Expression {
        name: "text_path",
        sql: "SELECT country || '/' || substring(sku, 1, 2) || '/' || sku FROM input",
        columns: &["country", "sku"],
        calls: |rows| {
            let slashes = StringArray::from(vec!["/"; rows]);
            Box::new(move |c| {
                let (country, sku) = (c[0].as_string(), c[1].as_string());
                let family = substring_by_char(sku, 0, Some(2))?;
                Ok(Arc::new(concat_elements_utf8_many(&[
                    country, &slashes, &family, &slashes, sku,
                ])?))
            })
        },
    },
    Expression {
        name: "case_tiers",
        sql: "SELECT CASE WHEN quantity >= 40 THEN cents * 8 WHEN quantity >= 20 THEN cents * 9 \
              ELSE cents * 10 END FROM input",
        columns: &["quantity", "cents"],
        calls: |_| {
            let k = [40, 8, 20, 9, 10].map(Int64Array::new_scalar);
            Box::new(move |c| {
                let lower = zip(&gt_eq(&c[0], &k[2])?, &mul(&c[1], &k[3])?, &mul(&c[1], &k[4])?)?;
                zip(&gt_eq(&c[0], &k[0])?, &mul(&c[1], &k[1])?, &lower)
            })
        },
    },
    Expression {
        name: "null_pay",
        sql: "SELECT (bonus + coalesce(commission, 0)) * 12 + cents FROM input",
        columns: &["bonus", "commission", "cents"],
        calls: |_| {
            let [zero, months] = [0, 12].map(Int64Array::new_scalar);
            Box::new(move |c| {
                let commission = zip(&is_not_null(&c[1])?, &c[1], &zero)?;
                add(&mul(&add(&c[0], &commission)?, &months)?, &c[2])
            })
        },
    },
];
