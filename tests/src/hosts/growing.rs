//! Adding, rebalancing and retiring nodes, under load.

use super::load::Load;
use super::{CHECK, CHECKED, await_answer, filled, refusal};
use crate::server::text;

#[test]
fn reads_go_on_and_no_write_is_lost_while_the_cluster_changes() {
    let (mut members, mut client) = filled(&["w1", "w2"]);
    let load = Load::start(members.door("coordinator").unwrap());
    members.add(&["w3".into(), "standby".into()]).unwrap();
    ["w3", "standby"].into_iter().try_for_each(|name| members.start(name)).unwrap();
    let [node, standby] = ["w3", "standby"].map(|name| members.address(name));
    let shards = "SELECT holders FROM system.shards WHERE table_name = 't' ORDER BY shard";
    for (change, holders) in [
        (format!("ATTACH STANDBY AT '{standby}'"), "w1, w2;w2, w1"),
        (format!("ADD NODE w3 AT '{node}'"), "w1, w2;w2, w3"),
        ("REBALANCE".into(), "w1, w2;w2, w3;w3, w1"),
        ("RETIRE NODE w1".into(), "w2, w3;w3, w2"),
    ] {
        client.batch_execute(&format!("ALTER CLUSTER {change}")).unwrap();
        await_answer(&mut client, shards, holders);
        load.await_progress();
        assert_eq!(text(&mut client, CHECK), CHECKED);
        assert_eq!(text(&mut client, "SELECT kind FROM t WHERE n = 1234"), "kind 4");
    }
    members.kill("w1").unwrap();
    let tally = load.finish();
    assert_eq!((tally.failed_reads, tally.unknown), (0, 0));

    assert!(refusal(&mut client, "ALTER CLUSTER RETIRE NODE w2").contains("cannot hold 2 copies"));
    assert!(refusal(&mut client, "ALTER CLUSTER RETIRE NODE w1").starts_with("42704"));
    let taken = format!("ALTER CLUSTER ADD NODE w4 AT '{}'", members.address("w2"));
    assert!(refusal(&mut client, &taken).starts_with("42710"));
    let gone = format!("ALTER CLUSTER ADD NODE w1 AT '{}'", members.address("w1"));
    assert!(refusal(&mut client, &gone).starts_with("08006"));
}

#[test]
fn a_transaction_outlives_a_move_of_copies_but_not_a_rebalance() {
    let (mut members, mut client) = filled(&["w1", "w2", "w3"]);
    let mut open = members.door("coordinator").unwrap().connect().unwrap();
    client.batch_execute("ALTER CLUSTER SET copies = 1").unwrap();
    open.batch_execute("BEGIN; INSERT INTO t SELECT -n, wide, 'open' FROM t").unwrap();
    client.batch_execute("ALTER CLUSTER SET copies = 2").unwrap();
    open.batch_execute("COMMIT").unwrap();

    members.kill("w1").unwrap();
    let sql = "SELECT count(wide), sum(n), max(kind) FROM t";
    assert_eq!(text(&mut client, sql), "80000|0|open");
    super::await_settled(&mut client, 2);
    open.batch_execute("BEGIN; DELETE FROM t WHERE n < 0").unwrap();
    let retirement =
        std::thread::spawn(move || client.batch_execute("ALTER CLUSTER RETIRE NODE w1"));
    await_answer(&mut open, "SELECT shards FROM system.cluster", "2");
    assert_eq!(text(&mut open, "SELECT count(wide) FROM t"), "40000");
    assert!(!retirement.is_finished(), "it waits for the transaction");
    assert!(refusal(&mut open, "COMMIT").starts_with("40001"));
    retirement.join().unwrap().unwrap();
    assert_eq!(text(&mut open, sql), "80000|0|open");
}
