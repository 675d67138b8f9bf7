//! The eight tables, with the specification's types. Each that grows with the scale has its
//! distribution key first.

use std::fmt::{Display, Write};

use arrow_array::builder::StringBuilder;
use shardlift_plan::DataType::{self, BigInt, Char, Date, Integer, Varchar};
use tpchgen::generators::{
    CustomerGenerator, CustomerGeneratorIterator, LineItemGenerator, LineItemGeneratorIterator,
    NationGenerator, NationGeneratorIterator, OrderGenerator, OrderGeneratorIterator,
    PartGenerator, PartGeneratorIterator, PartSuppGenerator, PartSuppGeneratorIterator,
    RegionGenerator, RegionGeneratorIterator, SupplierGenerator, SupplierGeneratorIterator,
};

use super::Field::{Number, Text};
use super::{Definition, Generator, Outline, Size};

const DECIMAL: DataType = DataType::Decimal { precision: 15, scale: 2 };

pub static ALL: [&dyn Generator; 8] =
    [&REGION, &NATION, &SUPPLIER, &CUSTOMER, &PART, &PARTSUPP, &ORDERS, &LINEITEM];

/// The generators have this constructor in common, but no trait.
macro_rules! in_parts {
    ($generator:ident) => {
        |p| {
            $generator::new_with_distributions_and_text_pool(
                p.scale, p.number, p.count, p.words, p.text,
            )
            .iter()
        }
    };
}

fn print(value: impl Display, to: &mut StringBuilder) {
    // Writing to a builder cannot fail, and leaves the value open.
    let _ = write!(to, "{value}");
    to.append_value("");
}

static REGION: Definition<RegionGeneratorIterator> = Definition {
    outline: Outline { name: "region", size: Size::Fixed(5) },
    rows: |p| RegionGenerator::new_with_distributions_and_text_pool(p.words, p.text).iter(),
    columns: &[
        ("r_regionkey", Integer, Number(|row| row.r_regionkey)),
        ("r_name", Char(25), Text(|row, to| to.append_value(row.r_name))),
        ("r_comment", Varchar(152), Text(|row, to| to.append_value(row.r_comment))),
    ],
};

static NATION: Definition<NationGeneratorIterator> = Definition {
    outline: Outline { name: "nation", size: Size::Fixed(25) },
    rows: |p| NationGenerator::new_with_distributions_and_text_pool(p.words, p.text).iter(),
    columns: &[
        ("n_nationkey", Integer, Number(|row| row.n_nationkey)),
        ("n_name", Char(25), Text(|row, to| to.append_value(row.n_name))),
        ("n_regionkey", Integer, Number(|row| row.n_regionkey)),
        ("n_comment", Varchar(152), Text(|row, to| to.append_value(row.n_comment))),
    ],
};

static SUPPLIER: Definition<SupplierGeneratorIterator> = Definition {
    outline: Outline { name: "supplier", size: Size::PerScale(10_000) },
    rows: in_parts!(SupplierGenerator),
    columns: &[
        ("s_suppkey", BigInt, Number(|row| row.s_suppkey)),
        ("s_name", Char(25), Text(|row, to| print(row.s_name, to))),
        ("s_address", Varchar(40), Text(|row, to| print(&row.s_address, to))),
        ("s_nationkey", Integer, Number(|row| row.s_nationkey)),
        ("s_phone", Char(15), Text(|row, to| print(&row.s_phone, to))),
        ("s_acctbal", DECIMAL, Number(|row| row.s_acctbal.0)),
        ("s_comment", Varchar(101), Text(|row, to| to.append_value(&row.s_comment))),
    ],
};

static CUSTOMER: Definition<CustomerGeneratorIterator> = Definition {
    outline: Outline { name: "customer", size: Size::PerScale(150_000) },
    rows: in_parts!(CustomerGenerator),
    columns: &[
        ("c_custkey", BigInt, Number(|row| row.c_custkey)),
        ("c_name", Varchar(25), Text(|row, to| print(row.c_name, to))),
        ("c_address", Varchar(40), Text(|row, to| print(&row.c_address, to))),
        ("c_nationkey", Integer, Number(|row| row.c_nationkey)),
        ("c_phone", Char(15), Text(|row, to| print(&row.c_phone, to))),
        ("c_acctbal", DECIMAL, Number(|row| row.c_acctbal.0)),
        ("c_mktsegment", Char(10), Text(|row, to| to.append_value(row.c_mktsegment))),
        ("c_comment", Varchar(117), Text(|row, to| to.append_value(row.c_comment))),
    ],
};

static PART: Definition<PartGeneratorIterator> = Definition {
    outline: Outline { name: "part", size: Size::PerScale(200_000) },
    rows: in_parts!(PartGenerator),
    columns: &[
        ("p_partkey", BigInt, Number(|row| row.p_partkey)),
        ("p_name", Varchar(55), Text(|row, to| print(&row.p_name, to))),
        ("p_mfgr", Char(25), Text(|row, to| print(row.p_mfgr, to))),
        ("p_brand", Char(10), Text(|row, to| print(row.p_brand, to))),
        ("p_type", Varchar(25), Text(|row, to| to.append_value(row.p_type))),
        ("p_size", Integer, Number(|row| row.p_size.into())),
        ("p_container", Char(10), Text(|row, to| to.append_value(row.p_container))),
        ("p_retailprice", DECIMAL, Number(|row| row.p_retailprice.0)),
        ("p_comment", Varchar(23), Text(|row, to| to.append_value(row.p_comment))),
    ],
};

static PARTSUPP: Definition<PartSuppGeneratorIterator> = Definition {
    outline: Outline { name: "partsupp", size: Size::PerScale(800_000) },
    rows: |p| PartSuppGenerator::new_with_text_pool(p.scale, p.number, p.count, p.text).iter(),
    columns: &[
        ("ps_partkey", BigInt, Number(|row| row.ps_partkey)),
        ("ps_suppkey", BigInt, Number(|row| row.ps_suppkey)),
        ("ps_availqty", Integer, Number(|row| row.ps_availqty.into())),
        ("ps_supplycost", DECIMAL, Number(|row| row.ps_supplycost.0)),
        ("ps_comment", Varchar(199), Text(|row, to| to.append_value(row.ps_comment))),
    ],
};

static ORDERS: Definition<OrderGeneratorIterator> = Definition {
    outline: Outline { name: "orders", size: Size::PerScale(1_500_000) },
    rows: in_parts!(OrderGenerator),
    columns: &[
        ("o_orderkey", BigInt, Number(|row| row.o_orderkey)),
        ("o_custkey", BigInt, Number(|row| row.o_custkey)),
        ("o_orderstatus", Char(1), Text(|row, to| to.append_value(row.o_orderstatus.as_str()))),
        ("o_totalprice", DECIMAL, Number(|row| row.o_totalprice.0)),
        ("o_orderdate", Date, Number(|row| row.o_orderdate.to_unix_epoch().into())),
        ("o_orderpriority", Char(15), Text(|row, to| to.append_value(row.o_orderpriority))),
        ("o_clerk", Char(15), Text(|row, to| print(row.o_clerk, to))),
        ("o_shippriority", Integer, Number(|row| row.o_shippriority.into())),
        ("o_comment", Varchar(79), Text(|row, to| to.append_value(row.o_comment))),
    ],
};

static LINEITEM: Definition<LineItemGeneratorIterator> = Definition {
    outline: Outline { name: "lineitem", size: Size::PerScale(6_000_000) },
    rows: in_parts!(LineItemGenerator),
    columns: &[
        ("l_orderkey", BigInt, Number(|row| row.l_orderkey)),
        ("l_partkey", BigInt, Number(|row| row.l_partkey)),
        ("l_suppkey", BigInt, Number(|row| row.l_suppkey)),
        ("l_linenumber", Integer, Number(|row| row.l_linenumber.into())),
        ("l_quantity", DECIMAL, Number(|row| row.l_quantity * 100)),
        ("l_extendedprice", DECIMAL, Number(|row| row.l_extendedprice.0)),
        ("l_discount", DECIMAL, Number(|row| row.l_discount.0)),
        ("l_tax", DECIMAL, Number(|row| row.l_tax.0)),
        ("l_returnflag", Char(1), Text(|row, to| to.append_value(row.l_returnflag))),
        ("l_linestatus", Char(1), Text(|row, to| to.append_value(row.l_linestatus))),
        ("l_shipdate", Date, Number(|row| row.l_shipdate.to_unix_epoch().into())),
        ("l_commitdate", Date, Number(|row| row.l_commitdate.to_unix_epoch().into())),
        ("l_receiptdate", Date, Number(|row| row.l_receiptdate.to_unix_epoch().into())),
        ("l_shipinstruct", Char(25), Text(|row, to| to.append_value(row.l_shipinstruct))),
        ("l_shipmode", Char(10), Text(|row, to| to.append_value(row.l_shipmode))),
        ("l_comment", Varchar(44), Text(|row, to| to.append_value(row.l_comment))),
    ],
};
