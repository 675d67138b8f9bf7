//! A coordinator and two data nodes in one process, where a test can see what they hold.

use std::net::UdpSocket;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use shardlift_net::{Authority, Network, Role, Watched};
use shardlift_plan::{
    Column, ColumnDef, ColumnId, DataType, Destination, Distribution, Error, Exchange, Fragment,
    FragmentId, Operator, Plan, Scan, Settings, Site, Source, SqlState, Table, TableDefinition,
    TableId, Value,
};
use shardlift_storage::{Catalog, Home, Layout, Member, WritePlan};

use crate::execute::Executor;
use crate::message::{Cargo, Deploy, Deployment, Message, QueryId, Request};
use crate::tables::Parts;
use crate::{Cluster, Node, Order, PROTOCOL_VERSION, Purpose, Run, Tables};

const COLUMN: Column = Column { id: ColumnId(0), ty: DataType::Integer };
const ROWS_PER_NODE: usize = 500;
/// What "w2" takes at once.
const SMALL_NODE_QUERIES: usize = 256;

/// Also gives each member's node, the coordinator's first.
async fn start() -> (Cluster, Vec<(Node, Network)>) {
    let authority = Authority::generate().unwrap();
    let roles = [("coordinator", Role::Coordinator), ("w1", Role::Node), ("w2", Role::Node)];
    let [(own, executor, network), w1, w2] = roles.map(|(name, role)| {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let member =
            Member { name: name.into(), address: socket.local_addr().unwrap().to_string() };
        let identity = authority.issue(name, role).unwrap();
        let memory = if name == "w2" { SMALL_NODE_QUERIES << 20 } else { 1 << 30 };
        let disk = crate::SpillDisk::new(std::env::temp_dir(), None);
        let executor = Executor::new(2, memory as u64, disk).unwrap();
        (
            member,
            executor,
            Network::new(socket, &identity, PROTOCOL_VERSION, 1, Watched::All).unwrap(),
        )
    });
    let layout = Layout::new(own, None, vec![w1.0.clone(), w2.0.clone()], 1);
    let cluster = Cluster::fixed(executor, &Home::default(), &network, layout.clone());
    let mut nodes = vec![(cluster.node.clone(), network)];
    nodes.extend([w1, w2].map(|(_, executor, network)| {
        (Node::serving(executor, Home::default(), &network, None), network)
    }));
    cluster.members().unwrap().gather(&layout.nodes, Duration::from_secs(20)).await.unwrap();
    (cluster, nodes)
}

/// Redistributes the rows of `source`, and then gathers them or writes them to a table.
fn deploy(cluster: &Cluster, source: &Operator, purpose: Purpose) -> Run {
    let redistribute = Exchange::Redistribute(vec![COLUMN.id]);
    let to = |exchange, to| Destination::Exchange { exchange, to: FragmentId(to) };
    let stages = match &purpose {
        Purpose::Write(plan) => {
            vec![
                (Site::AllNodes, Destination::Table(plan.table.id)),
                (Site::AllNodes, to(redistribute, 0)),
            ]
        }
        _ => vec![
            (Site::Coordinator, Destination::Client),
            (Site::AllNodes, to(Exchange::Gather { order: Vec::new() }, 0)),
            (Site::AllNodes, to(redistribute, 1)),
        ],
    };
    let fragments = (0..).zip(stages).map(|(id, (site, destination))| {
        let from = FragmentId(id + 1);
        let plan =
            Plan::new(Operator::Receive { from, columns: vec![COLUMN], order: vec![] }, vec![]);
        Fragment { id: FragmentId(id), plan, site, destination, facts: Vec::new() }
    });
    let mut fragments: Vec<_> = fragments.collect();
    fragments.last_mut().unwrap().plan.operator = source.clone();
    let settings = Settings { exchange_buffer: 256, ..Settings::default() };
    let mut tables = Tables::default();
    if let Purpose::Write(plan) = &purpose {
        let definition = TableDefinition::plain("public", Table::clone(&plan.table));
        let catalog = Catalog::temporary();
        let mut draft = catalog.begin();
        draft.apply(catalog.create_table(definition, 2)).unwrap();
        tables.written = draft.snapshot().tables().next().cloned();
    }
    let order = Order { fragments, purpose, tables, settings, statement: None };
    cluster.prepare(order, |_| 0).unwrap().start().unwrap()
}

async fn count(mut run: Run) -> Result<usize, Error> {
    let mut rows = 0;
    while let Some(batch) = run.fetch().await? {
        rows += batch.num_rows();
    }
    run.finish().await.map(|_| rows)
}

#[tokio::test]
async fn nothing_of_a_query_stays_however_it_ends() {
    let (cluster, nodes) = start().await;
    let handles = || nodes.iter().map(|(node, _)| node.handles()).collect::<Vec<_>>();
    let rows = (0..ROWS_PER_NODE).map(|n| vec![Value::Int(n as i128)]).collect();
    let values = Operator::Values { columns: vec![COLUMN], rows };
    let missing = Operator::Scan(Scan {
        source: Source::Tpch { table: "no such table".to_owned(), scale: Value::Float(1.0) },
        name: String::new(),
        columns: vec![(COLUMN, 0)],
        filter: Vec::new(),
        join_filters: Vec::new(),
        promise: None,
    });
    let table = Arc::new(Table {
        id: TableId(0),
        name: "t".to_owned(),
        columns: vec![ColumnDef { name: "n".to_owned(), ty: COLUMN.ty, not_null: false }],
        distribution: Distribution::Hash(vec![0]),
    });
    let table = Arc::new(WritePlan::of(&table));
    // The test's own, the cluster's on the coordinator, and the network's.
    let idle = [3, 2, 2];

    // So many that the nodes hold the segments themselves.
    let rows = (0..10_000).map(|n| vec![Value::Int(n * 100)]).collect();
    let many = Operator::Values { columns: vec![COLUMN], rows };
    let mut staged = deploy(&cluster, &many, Purpose::Write(table.clone()));
    staged.finish().await.unwrap();
    let held = || nodes.iter().map(|(node, _)| node.store().held()).sum::<usize>();
    assert!(held() > 0);
    drop(staged);
    for _ in 0..10 {
        assert_eq!(count(deploy(&cluster, &values, Purpose::Read)).await, Ok(2 * ROWS_PER_NODE));
        let error = count(deploy(&cluster, &missing, Purpose::Read)).await.unwrap_err();
        assert_eq!(error.code(), SqlState::UNDEFINED_TABLE);
        deploy(&cluster, &values, Purpose::Read).fetch().await.unwrap().unwrap();
        drop(deploy(&cluster, &values, Purpose::Read));
        drop(deploy(&cluster, &values, Purpose::Write(table.clone())));
    }
    // Once this has run everywhere, so has every request before it.
    count(deploy(&cluster, &values, Purpose::Read)).await.unwrap();

    let start = Instant::now();
    while handles() != idle || held() > 0 {
        assert!(start.elapsed() < Duration::from_secs(20), "still held: {:?}", handles());
        thread::sleep(Duration::from_millis(10));
    }
}

#[tokio::test]
async fn a_deploy_that_is_sent_again_changes_nothing() {
    let (cluster, _nodes) = start().await;
    let rows = (0..ROWS_PER_NODE).map(|n| vec![Value::Int(n as i128)]).collect();
    let run = deploy(&cluster, &Operator::Values { columns: vec![COLUMN], rows }, Purpose::Read);
    // It has no fragments, so a node that acted on it would fail the query.
    let (settings, purpose) = (Settings::default(), Purpose::Read);
    let deployment = Deployment {
        routes: Vec::new(),
        hosts: Vec::new(),
        statement: None,
        filters: Vec::new(),
        dictionaries: Vec::new(),
        scans: Vec::new(),
        settings,
        purpose,
    };
    let (id, seats) = (QueryId { opening: 0, number: 1 }, vec![(1, Parts::default())]);
    let again =
        Request::Deploy(Deploy { id, deployment: deployment.into(), seats }, Cargo::default());
    Message::Request(again).send(&cluster.members().unwrap().link("w1").unwrap()).unwrap();
    assert_eq!(count(run).await, Ok(2 * ROWS_PER_NODE));
}

#[tokio::test]
async fn a_full_node_refuses_a_query_and_the_others_drop_it() {
    let (cluster, nodes) = start().await;
    let rows = (0..ROWS_PER_NODE).map(|n| vec![Value::Int(n as i128)]).collect();
    let values = Operator::Values { columns: vec![COLUMN], rows };
    let columns = vec![ColumnDef { name: "n".to_owned(), ty: COLUMN.ty, not_null: false }];
    let distribution = Distribution::Hash(vec![0]);
    let table = Arc::new(Table { id: TableId(0), name: "t".to_owned(), columns, distribution });
    // A node keeps a write until it hears of its fate.
    let write = || deploy(&cluster, &values, Purpose::Write(Arc::new(WritePlan::of(&table))));
    let mut held = Vec::new();
    for _ in 0..SMALL_NODE_QUERIES {
        held.push(write());
        held.last_mut().unwrap().finish().await.unwrap();
    }
    let error = write().finish().await.err().unwrap();
    assert_eq!(error.code(), SqlState::INSUFFICIENT_RESOURCES);
    assert_eq!(error.message(), "node \"w2\" already has 256 queries");

    held.pop();
    write().finish().await.unwrap();
    assert!(nodes[1].0.query_count() <= SMALL_NODE_QUERIES);
}
