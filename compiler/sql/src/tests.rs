//! What the SQL files cannot show: positions, hints, limits, and the forms that plans rely on.

use std::sync::Arc;

use shardlift_plan::{
    ColumnDef, DataType, Distribution, Error, ExprKind, Operator, Plan, RelationName, Result,
    Source, SqlState, Table, TableDefinition, TableId,
};

use crate::{Catalog, File, Relation, Statement, Write, bind, split};

/// A table `t`, and a file at any path.
struct Sample;

fn columns(definitions: &[(&str, DataType)]) -> Vec<ColumnDef> {
    let column = |&(name, ty): &(&str, _)| ColumnDef { name: name.into(), ty, not_null: false };
    definitions.iter().map(column).collect()
}

impl Catalog for Sample {
    fn relation(&self, name: &RelationName) -> Option<Relation> {
        let price = ("price", DataType::Decimal { precision: 15, scale: 2 });
        let columns = columns(&[("a", DataType::Integer), price, ("day", DataType::Date)]);
        let table =
            Table { id: TableId(1), name: "t".into(), columns, distribution: Distribution::Random };
        (name.name == "t")
            .then(|| Relation::Table(Arc::new(TableDefinition::plain("public", table))))
    }

    fn relation_names(&self) -> Vec<String> {
        vec!["t".into()]
    }

    fn file(&self, _: &shardlift_plan::FileRequest) -> Result<File> {
        let columns = columns(&["Year", "id", "ID"].map(|name| (name, DataType::Integer)));
        Ok(File { source: Source::Files(Arc::new([])), columns })
    }
}

fn plan(text: &str) -> Plan {
    match bind(text, &Sample) {
        Ok(Statement::Query(query) | Statement::Write(Write { query, .. })) => query.plan,
        other => panic!("{text:.200}: {:?}", other.err()),
    }
}

fn failure(text: &str) -> Error {
    bind(text, &Sample).err().unwrap_or_else(|| panic!("{text:.200} was accepted"))
}

fn nest(open: &str, inner: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inner, &close.repeat(depth)].concat()
}

#[test]
fn a_statement_ends_at_a_semicolon_outside_quotes_and_comments() {
    let texts = [
        "a",
        "';'",
        "'a'';'",
        "\";\"",
        "e'\\';'",
        "like'\\'",
        "--;\n",
        "--;\r",
        "/*/*;*/;*/",
        "$x$;$$;$x$",
        "$1 a$b$",
    ];
    for text in texts {
        assert_eq!(split(text), None);
        assert_eq!(split(&format!("{text}; next;")), Some(text.len() + 1), "{text}");
    }
}

#[test]
fn errors_point_at_their_place() {
    for marked in [
        "select 'é港',\n  ^nope from t",
        "select a from ^nope",
        "select a from t where a = 1 ^2",
        "select 1 +^",
        "select a>=/* é */-^nope from t",
        "select 'a', ^'unclosed",
        "select ^a, count(*) from t",
        "select 1 from t where a > 0 and ^day + day > 1",
        "select 1 from t where a in (1, ^'x')",
        "select a from t order by ^2",
        "insert into t values (1, 2, ^'soon')",
        "create table u (a int) distributed by (^b)",
        "select ^lag(1) ignore nulls over () from t",
    ] {
        assert_eq!(failure(&marked.replace('^', "")).position(), marked.find('^'), "{marked}");
    }
}

#[test]
fn misspellings_get_a_hint() {
    for (text, meant) in [
        ("select prise from t", "price"),
        ("select uper('a')", "upper"),
        ("select 1::integr", "integer"),
    ] {
        assert_eq!(failure(text).hint(), Some(&*format!("Did you mean \"{meant}\"?")));
    }
}

#[test]
fn unquoted_names_match_a_file_in_any_case() {
    plan("select year, f.YEAR, \"Year\", id, \"ID\" from 'x' f order by year");
    plan("with w as (select * from 'x') select year from w");
    assert_eq!(failure("select \"year\" from 'x'").code(), SqlState::UNDEFINED_COLUMN);
    assert_eq!(
        failure("select year from 'x', (select 1 as year) y").code(),
        SqlState::AMBIGUOUS_COLUMN
    );
}

#[test]
fn a_column_compared_with_a_constant_stays_bare() {
    let text = "select * from t where price < 24 and 0.055 > price and a <= 2.5 and price in (1, 2.500) \
                and day <= date '1998-12-01' - interval '90' day (3) and day = timestamp '2000-01-01'";
    let Operator::Filter(terms) = plan(text).operator else { panic!("no filter on top") };
    assert_eq!(terms.len(), 6);
    assert!(terms.iter().all(|term| matches!(term.args[0].kind, ExprKind::Column(_))), "{terms:?}");
}

#[test]
fn inserted_literals_are_data() {
    let rows = vec!["(-1, 2.555::numeric(5, 3), date '2000-01-01'), (null, '7', default)"; 5000];
    let operator = plan(&format!("insert into t values {}", rows.join(","))).operator;
    assert!(matches!(operator, Operator::Values { rows, .. } if rows.len() == 10_000));
}

#[test]
fn long_chains_and_deep_nests_below_the_limits_bind() {
    plan(&format!("select 1 from t where a = 0{}", " or a = 1".repeat(20_000)));
    plan(&format!("select 1{}", " union all select 2".repeat(3000)));
    plan(&format!("select a{} from t", " + a".repeat(900)));
    plan(&format!("select {} from t", nest("abs(", "a", ")", 900)));
    plan(&format!("select {} from t", nest("abs(", "a", ")", 150)));
    plan(&format!("select {}", nest("(select ", "1", ")", 200)));
    plan(&format!("select {} from t", nest("nullif(", "a", ", 1)", 200)));
    plan(&format!("select {} from t", nest("greatest(", "a", ", 1)", 100)));
    plan(&format!("select {} from t", nest("(", "true", " between false and true)", 200)));
}

#[test]
fn statements_past_the_limits_are_refused() {
    let doubling = (1..60).map(|n| format!(", w{n} as (select 1 from w{0} a, w{0} b)", n - 1));
    for text in [
        format!("select 1{}", "+1".repeat(1_000_000)),
        format!("select 1{}", "+1".repeat(50_000)),
        format!("select 1{}", "::int".repeat(5000)),
        format!("select {}1", "- ".repeat(5000)),
        format!("select {}", nest("(", "1", ")", 5000)),
        format!("select {}", nest("case when true then ", "1", " end", 2000)),
        format!("select 1{}", " except select 2".repeat(2000)),
        format!("select 1 from t{}", ", (select 1)".repeat(2000)),
        format!("with w0 as (select 1){} select 1", String::from_iter(doubling)),
    ] {
        assert_eq!(failure(&text).code(), SqlState::TOO_COMPLEX, "{text:.100}");
    }
    let unfinished = format!("select 1{}+", "+1".repeat(50_000));
    assert_eq!(failure(&unfinished).code(), SqlState::SYNTAX_ERROR);
}
