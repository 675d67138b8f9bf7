//! Fragments as a node gets them. What passes its verifier is compiled and run.

use std::time::Duration;

use shardlift::{DataType, Error, Result, SqlState};
use shardlift_net::codec;
use shardlift_node::execute::Executor;
use shardlift_node::{Cluster, Order, Purpose, SpillDisk, Tables, verify};
use shardlift_optimizer::{Context, Evaluator, Statistics, Target, cut, optimize};
use shardlift_plan::{
    Destination, Distribution, Expr, FileRequest, Fragment, FragmentId, RelationName, Settings,
    Site, Source, TableStats, Value,
};
use shardlift_sql::{Catalog, File, Query, Relation, Statement, VirtualTable};

use super::{Findings, damage};

/// Between them they have every operator and every kind of expression.
const QUERIES: [&str; 9] = [
    "SELECT n + 1, d * d, f / n, s || 'x', n::float8, d::int FROM t WHERE n IN (1, 2) OR NOT s LIKE 'a%'",
    "SELECT CASE WHEN n IS NULL THEN s ELSE upper(s) END, coalesce(n, 0), round(d, 1), ARRAY[n] FROM t",
    "SELECT s, count(*), sum(d), min(f), stddev(f), string_agg(s, ',') FROM t GROUP BY s",
    "SELECT a.s, b.d FROM t a FULL JOIN t b ON a.n = b.n AND a.f < b.f ORDER BY 1 LIMIT 3",
    "SELECT n, s IN (SELECT s FROM t WHERE n > 1), (SELECT max(d) FROM t b WHERE b.n < t.n) FROM t",
    "SELECT lag(s) OVER w, rank() OVER w, sum(d) OVER (w RANGE 1 PRECEDING) FROM t WINDOW w AS (ORDER BY n)",
    "SELECT n, unnest(ARRAY[s, 'b']) FROM t UNION ALL SELECT n, s FROM t",
    "WITH RECURSIVE r (n) AS (SELECT n FROM t UNION SELECT n + 1 FROM r WHERE n < 5) SELECT * FROM r",
    "WITH w AS MATERIALIZED (SELECT n, s FROM t) SELECT * FROM w a JOIN w b USING (n)",
];

/// Has one table, whose rows are a part of each plan.
struct Literals;

impl Catalog for Literals {
    fn relation(&self, _: &RelationName) -> Option<Relation> {
        None
    }

    fn relation_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn file(&self, _: &FileRequest) -> Result<File> {
        Err(Error::unsupported("a file"))
    }

    fn virtual_table(&self, _: Option<&str>, _: &str) -> Result<Option<VirtualTable>> {
        let decimal = DataType::Decimal { precision: 9, scale: 2 };
        let columns = [
            ("n", DataType::Integer),
            ("d", decimal),
            ("f", DataType::Double),
            ("s", DataType::Text),
        ];
        let row =
            |n| vec![Value::Int(n), Value::Int(150), Value::Float(0.5), Value::Text("ab".into())];
        let (columns, rows) =
            (columns.map(|(name, ty)| (name.into(), ty)), [row(1), row(2), vec![Value::Null; 4]]);
        Ok(Some(VirtualTable { columns: columns.into(), rows: rows.into() }))
    }
}

impl Statistics for Literals {
    fn describe(&self, _: &Source) -> Result<(Distribution, std::sync::Arc<TableStats>)> {
        Err(Error::unsupported("a scan"))
    }
}

impl Evaluator for Literals {
    fn evaluate(&self, constants: &[Expr]) -> Result<Vec<Option<Value>>> {
        Ok(vec![None; constants.len()])
    }
}

fn planned(sql: &str) -> Vec<Fragment> {
    let Ok(Statement::Query(Query { plan, mut ids, .. })) = shardlift_sql::bind(sql, &Literals)
    else {
        panic!("{sql} is no query");
    };
    let (settings, statistics, evaluator) = (&Settings::default(), &Literals, &Literals);
    let context =
        Context { nodes: 1, coordinator_is_the_node: true, settings, statistics, evaluator };
    cut(optimize(plan, &mut ids, Target::Client, &context).unwrap(), Target::Client, &context)
        .unwrap()
}

/// The coordinator takes the outline of its own query on trust.
fn has_outline_of(fragments: &[Fragment], good: &[Fragment]) -> bool {
    fn outline(it: &Fragment) -> (FragmentId, Site, &Destination) {
        (it.id, it.site, &it.destination)
    }
    fragments.iter().map(outline).eq(good.iter().map(outline))
}

async fn run(cluster: &Cluster, fragments: Vec<Fragment>, settings: Settings) -> Result<()> {
    let (purpose, tables) = (Purpose::Read, Tables::default());
    let order = Order { fragments, purpose, tables, settings, statement: None };
    let mut run = cluster.prepare(order, |_| 0)?.start()?;
    while run.fetch().await?.is_some() {
        tokio::task::yield_now().await;
    }
    run.finish().await.map(drop)
}

/// Damage can make a recursion endless.
async fn in_time(work: impl Future<Output = Result<()>>) -> Result<()> {
    let late = |_| Error::new(SqlState::CANCELED, "it takes too long");
    tokio::time::timeout(Duration::from_millis(500), work).await.map_err(late)?
}

fn cluster() -> Cluster {
    let executor = Executor::new(2, 256 << 20, SpillDisk::new(std::env::temp_dir(), Some(0)));
    Cluster::alone(executor.unwrap(), &Default::default())
}

pub fn damaged(findings: &mut Findings) {
    let cluster = cluster();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let good = QUERIES.map(planned);
    while let Some(mut dice) = findings.next() {
        let (number, assume_many_rows) = (dice.below(good.len()), dice.chance(30));
        let bytes = damage(&codec::encode(&good[number]).unwrap(), &mut dice);
        let Ok(fragments) = codec::decode::<Vec<Fragment>>(&bytes) else { continue };
        let settings = Settings { assume_many_rows, ..Settings::default() };
        let outcome = verify(&fragments, &settings).and_then(|()| {
            match has_outline_of(&fragments, &good[number]) {
                true => runtime.block_on(in_time(run(&cluster, fragments, settings))),
                false => Ok(()),
            }
        });
        findings.judge(QUERIES[number], &outcome);
    }
}

#[test]
fn each_kind_of_malformed_plan_is_named() {
    use shardlift_plan::{Column, ColumnId, Exchange, ExprKind, Function, Operator, Plan};
    let number = Column { id: ColumnId(0), ty: DataType::BigInt };
    let values = |value| {
        Plan::new(Operator::Values { columns: vec![number], rows: [vec![value]].into() }, vec![])
    };
    let filter = |term| values(Value::Null).then(Operator::Filter(vec![term]));
    let call = |index| {
        Expr::predicate(ExprKind::Call(Function { index, volatile: true }), vec![number.into()])
    };
    let receive = |from, ty| {
        let columns = vec![Column { ty, ..number }];
        Plan::new(Operator::Receive { from: FragmentId(from), columns, order: vec![] }, vec![])
    };
    let twice = Operator::UnionAll { columns: vec![], inputs: vec![vec![]; 2] };
    for (plan, fault) in [
        (values(Value::Int(i128::MAX)), "a value is outside its type"),
        (values(Value::Float(1.0)), "a value is outside its type"),
        (Plan::new(Operator::Filter(vec![]), vec![]), "wrong number of inputs"),
        (filter(Column { id: ColumnId(1), ..number }.into()), "out of reach"),
        (filter(Column { ty: DataType::Text, ..number }.into()), "another type"),
        (filter(Column { ty: DataType::Integer, ..number }.into()), "another type"),
        (filter(Expr::predicate(ExprKind::Not, vec![])), "do not fit"),
        (filter(call(60_000)), "do not fit"),
        // It would take its argument for the address of a function.
        (filter(call(u16::MAX)), "do not fit"),
        (receive(0, number.ty), "away from the root"),
        (receive(1, DataType::Text), "other types"),
        (Plan::new(twice, vec![receive(1, number.ty); 2]), "read twice"),
    ] {
        let fragment = |id, plan, destination| Fragment {
            id: FragmentId(id),
            plan,
            site: Site::AllNodes,
            destination,
            facts: vec![],
        };
        let gather = Destination::Exchange { exchange: Exchange::Broadcast, to: FragmentId(0) };
        let fragments =
            [fragment(0, plan, Destination::Client), fragment(1, values(Value::Null), gather)];
        let error = verify(&fragments, &Settings::default()).unwrap_err();
        assert_eq!(error.code(), SqlState::PROTOCOL_VIOLATION);
        assert!(error.message().contains(fault), "{error} is not {fault}");
    }
}

/// A node without peers checks rows only in a debug build.
#[cfg(debug_assertions)]
#[tokio::test]
async fn rows_must_keep_to_the_facts_of_their_columns() {
    use shardlift_plan::{Bounds, ColumnFacts};
    for (max, nullable, fault) in
        [(2, true, None), (1, true, Some("bounds")), (2, false, Some("NULL"))]
    {
        let mut fragments = planned("SELECT n FROM t UNION ALL SELECT n FROM t");
        let (facts, mut all) =
            (ColumnFacts { bounds: Some(Bounds::new(1, max)), nullable }, Vec::new());
        fragments[0]
            .plan
            .walk(&mut |plan| plan.for_each_output(&mut |it| all.push((it.id, facts))));
        fragments[0].facts = all;
        match (run(&cluster(), fragments, Settings::default()).await, fault) {
            (Ok(()), None) => {}
            (Err(error), Some(fault)) if error.message().contains(fault) => {}
            other => panic!("{other:?}"),
        }
    }
}
