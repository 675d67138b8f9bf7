//! Random tables: their types, placements and values.

use super::dice::Dice;

/// A family of types whose values mix freely.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Int,
    Big,
    Text,
    Decimal,
    Float,
    Bool,
    Date,
    Timestamp,
    Char,
    Array,
}

use Kind::*;

impl Kind {
    /// Mostly a few, so that columns have something to be compared with.
    pub const USUAL: [Self; 17] = [
        Int, Int, Int, Int, Int, Text, Text, Text, Big, Big, Decimal, Float, Bool, Date, Timestamp,
        Char, Array,
    ];

    /// The first holds the values of all.
    fn types(self) -> &'static [&'static str] {
        match self {
            Int => &["INTEGER", "INTEGER", "SMALLINT"],
            Big => &["BIGINT"],
            Text => &["TEXT", "VARCHAR(20)"],
            Decimal => &["DECIMAL(24,3)", "DECIMAL(6,2)", "DECIMAL(12,1)"],
            Float => &["DOUBLE PRECISION", "REAL"],
            Bool => &["BOOLEAN"],
            Date => &["DATE"],
            Timestamp => &["TIMESTAMP"],
            Char => &["CHAR(4)"],
            Array => &["INTEGER[]"],
        }
    }

    /// Few, so that they repeat. Floats are short binary fractions, whose sums are exact in any order.
    fn values(self) -> &'static [&'static str] {
        match self {
            Int | Big => &["1", "2", "0", "3", "4", "5", "-1", "7"],
            Text => &["a", "b", "", "ab", "A", "ba", "a b", "abc"],
            Decimal => &["1", "2.5", "0", "-0.25", "3", "2", "-1", "0.1"],
            Float => &["1", "2.5", "0", "-0.25", "3", "2", "-1", "-0"],
            Bool => &["true", "false"],
            Date => &["2024-01-31", "2024-02-29", "2024-03-01", "2023-12-31"],
            Timestamp => {
                &["2024-01-31", "2024-02-29 12:30:00", "2024-03-01", "2023-12-31 23:59:59.5"]
            }
            Array => &["{1}", "{1,2}", "{}", "{2,1,2}", "{NULL}", "{3,NULL,-1}"],
            Char => &["a", "a ", "", "ab", "abcd", " a"],
        }
    }

    pub fn literal(self, dice: &mut Dice) -> String {
        let ty = self.types()[0];
        match (dice.chance(6), dice.chance(15), self) {
            (true, ..) => format!("CAST(NULL AS {ty})"),
            (_, true, _) => format!("CAST('{}' AS {ty})", dice.pick(edges(ty))),
            (_, _, Int) => format!("({})", dice.pick(self.values())),
            (_, _, Decimal) => format!("({:.2})", dice.pick(self.values()).parse::<f64>().unwrap()),
            _ => format!("CAST('{}' AS {ty})", dice.pick(self.values())),
        }
    }
}

fn edges(ty: &str) -> &'static [&'static str] {
    match ty {
        "SMALLINT" => &["32767", "-32768", "255", "256", "-128"],
        "INTEGER" => &["2147483647", "-2147483648", "65536", "255", "-129"],
        "BIGINT" => {
            &["9223372036854775807", "-9223372036854775808", "4294967296", "2147483648", "1000"]
        }
        "DECIMAL(24,3)" => {
            &["99999999999999999999.999", "-9223372036854775.808", "0.001", "-0.005"]
        }
        "DECIMAL(6,2)" => &["9999.99", "-9999.99", "0.01"],
        "DECIMAL(12,1)" => &["99999999999.9", "-214748364.8"],
        "DOUBLE PRECISION" | "REAL" => &["NaN", "Infinity", "-Infinity", "-0"],
        "TEXT" | "VARCHAR(20)" => {
            &["a ", "日本", "a%", "_", "abcdefghijklmnop", "abcdefghijklmnoq", "€"]
        }
        "DATE" => &["1969-12-31", "1970-01-01", "1000-01-01", "9999-12-31"],
        "TIMESTAMP" => &["1969-12-31 23:59:59.999999", "1000-01-01", "9999-12-31"],
        "BOOLEAN" => &["true"],
        "INTEGER[]" => &["{-2147483648,2147483647}", "{256,255,0}"],
        _ => &["日本", "a  b"],
    }
}

/// Its columns are `c0`, `c1` and so on.
#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Kind>,
    pub rows: usize,
}

pub struct Schema {
    /// The smallest first.
    pub tables: Vec<Table>,
    /// Each with the clause that only a cluster takes.
    pub statements: Vec<(String, String)>,
}

impl Schema {
    pub fn new(dice: &mut Dice) -> Self {
        let mut schema = Self { tables: Vec::new(), statements: Vec::new() };
        let sizes = [2, dice.pick(&[0, 1, 3]), 5, 8, 13, 30, dice.pick(&[60, 300, 2500])];
        sizes.into_iter().for_each(|rows| schema.add(rows, dice));
        schema
    }

    fn add(&mut self, rows: usize, dice: &mut Dice) {
        let name = format!("t{}", self.tables.len());
        let others: Vec<_> = (0..2 + dice.below(5)).map(|_| dice.pick(&Kind::USUAL)).collect();
        let columns = [&[Int][..], &others].concat();
        let types: Vec<_> = columns.iter().map(|kind| dice.pick(kind.types())).collect();
        let definitions = types.iter().enumerate().map(|(index, ty)| format!("c{index} {ty}"));
        let placement = match dice.below(6) {
            0 => "RANDOMLY".into(),
            1 => "REPLICATED".into(),
            2 => "BY (c1, c0)".into(),
            3 => "BY (c0)".into(),
            _ => format!("BY (c{})", dice.below(columns.len())),
        };
        let create =
            format!("CREATE TABLE {name} ({})", definitions.collect::<Vec<_>>().join(", "));
        self.statements.push((create, format!(" DISTRIBUTED {placement}")));

        let cells: Vec<_> =
            columns.iter().zip(types).map(|(&kind, ty)| cells(kind, ty, rows, dice)).collect();
        let row = |row: usize| {
            format!("({})", cells.iter().map(|cells| &*cells[row]).collect::<Vec<_>>().join(","))
        };
        let all: Vec<_> = (0..rows).map(row).collect();
        // Each statement makes segments of its own.
        for part in all.chunks(1 + rows / dice.pick(&[1, 2])) {
            self.statements
                .push((format!("INSERT INTO {name} VALUES {}", part.join(", ")), String::new()));
        }
        if rows > 2 && dice.chance(30) {
            let change = dice.pick(&["DELETE FROM", "UPDATE"]);
            let set = if change == "UPDATE" {
                format!(" SET c1 = {}", cells[1][0])
            } else {
                String::new()
            };
            self.statements.push((format!("{change} {name}{set} WHERE c0 % 4 = 1"), String::new()));
        }
        self.tables.push(Table { name, columns, rows });
    }
}

/// Whether a column has NULLs, edge values or repeats decides which fast paths it takes.
fn cells(kind: Kind, ty: &str, rows: usize, dice: &mut Dice) -> Vec<String> {
    let (nulls, at_edges) = (dice.pick(&[0, 0, 15, 15, 30, 90]), dice.pick(&[0, 0, 10, 30]));
    let is_unique =
        matches!(kind, Int | Big | Text | Decimal) && dice.chance(if rows > 50 { 60 } else { 25 });
    let cell = |row: usize| match (dice.chance(nulls), dice.chance(at_edges)) {
        (true, _) => "NULL".into(),
        (_, true) => format!("'{}'", dice.pick(edges(ty))),
        _ if is_unique => format!("'{row}'"),
        _ => format!("'{}'", dice.pick(kind.values())),
    };
    (0..rows).map(cell).collect()
}
