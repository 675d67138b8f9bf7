//! The parser, the binder and all behind them, on statements whose tokens are mixed up.

use shardlift::{Connection, Database, Lexeme, lexemes};
use sqllogictest::{DefaultColumnType, Record};

use super::{Findings, confined, try_statement};
use crate::generated::dice::Dice;
use crate::support::rows;

const EDGES: &[&str] = &[
    "NULL",
    "0",
    "-1",
    "''",
    "2147483648",
    "9223372036854775807",
    "1e308",
    "0.000000000000000000000000000000000001",
    "'NaN'",
    "'é'",
    "\"\"",
    "*",
    "()",
    "$1",
    "true",
    "DEFAULT",
    "ARRAY[]",
    "(SELECT 1)",
    "count(*)",
    "row_number() OVER ()",
    "generate_series(1, 2)",
    "random()",
    "(1, 2)",
    "interval '1 day'",
];

const CLAUSES: [&str; 7] = [
    "DISTRIBUTED BY (a, \"B\")",
    "DISTRIBUTED BY HASH (a)",
    "DISTRIBUTED BY RANDOM",
    "DISTRIBUTED REPLICATED",
    "DISTRIBUTED RANDOMLY",
    "DISTRIBUTE BY REPLICATION",
    "DISTRIBUTE BY ROUNDROBIN",
];

fn tokens(sql: &str) -> Vec<(Lexeme, &str)> {
    lexemes(sql).map(|(lexeme, range)| (lexeme, &sql[range])).collect()
}

/// The end of the token at `start`, with the parentheses that it opens or that follow it.
fn phrase_end(tokens: &[(Lexeme, &str)], start: usize) -> usize {
    let mut depth = 0;
    let last = (start..tokens.len()).find(|&at| {
        depth += i32::from(tokens[at].1 == "(") - i32::from(tokens[at].1 == ")");
        depth <= 0 && tokens.get(at + 1).is_none_or(|next| next.1 != "(" || tokens[at].1 == ")")
    });
    last.map_or(tokens.len(), |last| last + 1)
}

/// Replaces a few of the phrases of `sql`, mostly with others from the statements around it.
fn damage(sql: &str, others: &[String], dice: &mut Dice) -> String {
    let mut own = tokens(sql);
    // The files have their keywords in capitals, and a change to one is mostly a syntax error.
    let start = |tokens: &[(Lexeme, &str)], dice: &mut Dice| {
        let (from, takes_any) = (dice.below(tokens.len()), dice.chance(20));
        let is_operand = |(lexeme, text): (Lexeme, &str)| {
            lexeme != Lexeme::Symbol && !text.bytes().all(|byte| byte.is_ascii_uppercase())
        };
        let fits = |&at: &usize| is_operand(tokens[at]) || takes_any && tokens[at].1 != " ";
        (from..tokens.len()).chain(0..from).find(fits).unwrap_or(from)
    };
    for _ in 0..=dice.pick(&[0, 0, 0, 1, 2]) {
        let other = tokens(if dice.chance(50) { sql } else { &others[dice.below(others.len())] });
        let (at, from) = (start(&own, dice), start(&other, dice));
        let (end, phrase) = (phrase_end(&own, at), &other[from..phrase_end(&other, from)]);
        let alike = other.iter().cycle().skip(from).take(other.len()).find(|it| it.0 == own[at].0);
        let (gone, new) = match dice.below(16) {
            0 => (at..end, Vec::new()),
            1 => (at..at, other[from..other.len().min(from + dice.below(12))].to_vec()),
            2..=7 => (at..end, vec![(Lexeme::Word, dice.pick(EDGES))]),
            8..=12 => (at..end, phrase.to_vec()),
            _ => (at..at + 1, alike.into_iter().copied().collect()),
        };
        own.splice(gone, new.into_iter().chain([(Lexeme::Symbol, " ")]));
    }
    own.into_iter().map(|(_, text)| text).collect()
}

/// Runs `sql` and then `after`, in a transaction that is rolled back.
fn attempt(
    database: &Database,
    sql: &str,
    findings: &mut Findings,
    after: impl FnOnce(&mut Connection, &mut Findings),
) {
    let connection = &mut database.connect();
    ["BEGIN", "SET statement_timeout = '300ms'"].iter().for_each(|it| _ = connection.execute(it));
    let outcome = try_statement(connection, sql);
    findings.judge(sql, &outcome);
    match outcome.map_err(|error| error.position()) {
        Ok(()) => after(connection, findings),
        Err(Some(at)) if !sql.is_char_boundary(at) => {
            findings.add(format_args!("position {at} in {sql}"))
        }
        Err(_) => {}
    }
}

/// Each seed goes through one file of the SQL suite, and tries each statement damaged.
pub fn of_the_suite(findings: &mut Findings) {
    let files = Vec::from_iter(glob::glob("sql/**/*.slt").unwrap().map(Result::unwrap));
    while let Some(mut dice) = findings.next() {
        let records = sqllogictest::parse_file::<DefaultColumnType>(dice.pick(&files)).unwrap();
        let statements = records.into_iter().filter_map(|record| match record {
            Record::Statement { sql, .. } | Record::Query { sql, .. } => Some(sql),
            _ => None,
        });
        let statements: Vec<_> = statements.filter(|sql| !sql.contains("load_tpch")).collect();
        let database = Database::temporary(&confined(Vec::new())).unwrap();
        let connection = &mut database.connect();
        for sql in &statements {
            for _ in 0..4 {
                attempt(&database, &damage(sql, &statements, &mut dice), findings, |_, _| {});
            }
            if !sql.starts_with("SELECT") {
                _ = try_statement(connection, sql);
            }
        }
    }
}

/// A table that is created after all must take rows and give them back.
pub fn distribution(findings: &mut Findings) {
    let database = Database::temporary(&confined(Vec::new())).unwrap();
    let clauses = CLAUSES.map(String::from);
    while let Some(mut dice) = findings.next() {
        let clause = damage(dice.pick(&CLAUSES), &clauses, &mut dice);
        let sql = match dice.below(3) {
            0 => format!("CREATE TABLE t (a int, \"B\" text) {clause}"),
            1 => format!("CREATE TABLE t {clause} AS SELECT 1 AS a, '' AS \"B\" LIMIT 0"),
            // The damage may go on with the limit's expression, and make it NULL.
            _ => {
                format!("CREATE TABLE t AS SELECT 1 AS a, '' AS \"B\" WHERE false LIMIT 0 {clause}")
            }
        };
        attempt(&database, &sql, findings, |connection, findings| {
            let insert = rows(connection, "INSERT INTO t VALUES (1, 'x'), (2, NULL)");
            match insert.and_then(|_| rows(connection, "SELECT count(*) FROM t")) {
                Ok(count) if count == [["2"]] => {}
                other => findings.add(format_args!("{other:?} after {sql}")),
            }
        });
    }
}
