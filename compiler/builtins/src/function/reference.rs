//! Keeps `docs/functions.md` current.

use std::fmt::Write;

use shardlift_plan::DataType;

use super::{ANY_ARRAY, ANY_ELEMENT, Definition, ELEMENT_TYPE, MODULES, NULLABLE_TEXT, Returns};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/functions.md");

const PREFACE: &str = "\
# Functions

Every scalar function and operator in the function table. Each means what PostgreSQL's does, but for
the differences in [sql.md](sql.md), which also lists the aggregates and the forms that the binder
composes, such as `coalesce`, `concat`, `format`, `extract` and `now`.

A result is NULL when an argument is, except for an `element` or a `text?`, and for the arrays of
`array_cat`, `array_append` and `array_prepend`. The `array`s and `element`s of one call share an
element type. A function of `timestamp` also takes `timestamptz`, and then gives that.

This page is generated: `UPDATE_DOCS=1 cargo test --workspace --lib reference` rewrites it.
";

fn type_name(ty: DataType) -> String {
    let name = match ty {
        ANY_ARRAY => "array",
        ANY_ELEMENT => "element",
        NULLABLE_TEXT => "text?",
        DataType::Decimal { .. } => "numeric",
        DataType::Double => "double",
        DataType::Time => "time",
        DataType::Timestamp => "timestamp",
        DataType::TimestampTz => "timestamptz",
        _ => return ty.to_string(),
    };
    name.into()
}

fn signature(function: &Definition) -> String {
    let written = function.parameters.iter().filter(|&&ty| ty != ELEMENT_TYPE);
    let parameters: Vec<String> = written.map(|&ty| type_name(ty)).collect();
    let result = match function.returns {
        Returns::Always(ty) => type_name(ty),
        Returns::Decimal(_) => "numeric".into(),
    };
    format!("({}) → {result}", parameters.join(", "))
}

fn reference() -> String {
    let mut page = PREFACE.to_owned();
    for (title, modules) in MODULES {
        let mut functions = modules.concat();
        functions.retain(|function| !function.internal);
        functions.sort_by_key(|function| function.name);
        writeln!(page, "\n## {title}\n\n| Name | Arguments and result |\n|---|---|").unwrap();
        for overloads in functions.chunk_by(|a, b| a.name == b.name) {
            let signatures: Vec<String> = overloads.iter().map(signature).collect();
            let name = overloads[0].name.replace('|', "\\|");
            writeln!(page, "| `{name}` | {} |", signatures.join("<br>")).unwrap();
        }
    }
    page
}

#[test]
fn the_reference_is_current() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PATH, reference()).unwrap();
    }
    let is_current = std::fs::read_to_string(PATH).unwrap() == reference();
    assert!(is_current, "docs/functions.md is out of date; run this test with UPDATE_DOCS=1");
}
