//! Two copies of each shard: reads that fail over, rebuilds, repairs and sweeps.

use std::fs;
use std::os::unix::fs::FileExt;

use shardlift_bench::hosts::members::{Members, eventually};

use super::{CHECK, CHECKED, await_answer, await_settled, filled, refusal, segment_files};
use crate::server::text;

const HOLDERS: &str = "SELECT holders FROM system.shards WHERE table_name = 't' ORDER BY shard";

fn await_files(members: &Members, name: &str, expected: &[std::path::PathBuf]) {
    eventually("the files", || Ok((segment_files(members, name) == expected).then_some(())))
        .unwrap();
}

#[test]
fn a_dead_nodes_copies_are_rebuilt_and_it_catches_up() {
    let (mut members, mut client) = filled(&["w1", "w2", "w3"]);
    assert_eq!(text(&mut client, HOLDERS), "w1, w2;w2, w3;w3, w1");
    members.kill("w2").unwrap();
    // It is deployed on the dead node, since nobody has noticed yet.
    assert_eq!(text(&mut client, CHECK), CHECKED);
    assert!(members.log("coordinator").contains("a read is run again"));

    await_answer(&mut client, HOLDERS, "w1, w3;w3, w1;w3, w1");
    client
        .batch_execute(
            "UPDATE t SET kind = 'moved' WHERE n % 2 = 0; INSERT INTO r SELECT -n, wide FROM r",
        )
        .unwrap();
    members.start("w2").unwrap();
    await_answer(&mut client, HOLDERS, "w1, w2;w2, w3;w3, w1");

    // Now only the node that was away has shard 1, and it alone would do for the replicated table.
    members.kill("w3").unwrap();
    assert_eq!(text(&mut client, CHECK), "40000|800020000|10000|moved");
    assert_eq!(text(&mut client, "SELECT count(*) FROM t WHERE kind = 'moved'"), "20000");
    members.kill("w1").unwrap();
    assert_eq!(text(&mut client, "SELECT count(wide), sum(n) FROM r"), "20000|0");
}

#[test]
fn with_too_few_nodes_writes_fail_until_the_count_is_lowered() {
    let (mut members, mut client) = filled(&["w1", "w2"]);
    members.signal("w1", libc::SIGTERM).unwrap();
    assert!(members.end_of("w1").unwrap().success());
    await_settled(&mut client, 1);
    assert_eq!(text(&mut client, CHECK), CHECKED);
    let insert = "INSERT INTO t SELECT -n, wide, 'late' FROM t";
    assert!(refusal(&mut client, insert).starts_with("08006 could not reach node \"w1\""));
    assert_eq!(members.metric("coordinator", "cluster_writable").unwrap(), 0.0);

    client.batch_execute(&format!("ALTER CLUSTER SET copies = 1; {insert}")).unwrap();
    members.start("w1").unwrap();
    await_settled(&mut client, 2);
    client.batch_execute("ALTER CLUSTER SET copies = 2").unwrap();
    members.kill("w2").unwrap();
    assert_eq!(text(&mut client, "SELECT count(*), sum(n), max(kind) FROM t"), "80000|0|late");

    // The coordinator starts without a node, as long as every shard has another.
    members.start("coordinator").unwrap();
    let mut client = members.door("coordinator").unwrap().connect().unwrap();
    assert_eq!(text(&mut client, "SELECT count(wide) FROM t"), "80000");
    members.kill("w1").unwrap();
    assert!(refusal(&mut client, CHECK).starts_with("08006 could not reach node"));
}

#[test]
fn damaged_and_lost_files_come_back_from_their_copies() {
    let (mut members, _) = filled(&["w1", "w2"]);
    let files = segment_files(&members, "w1");
    let contents = || files.iter().map(|file| fs::read(file).ok()).collect::<Vec<_>>();
    let sound = contents();
    for file in &files {
        let file = fs::File::options().write(true).open(file).unwrap();
        file.write_all_at(&[0x55; 256], file.metadata().unwrap().len() / 2).unwrap();
    }
    // So that nothing is mapped and verified already.
    members.start("w1").unwrap();
    members.start("coordinator").unwrap();
    let mut client = members.door("coordinator").unwrap().connect().unwrap();
    let is_repaired = || {
        assert_eq!(text(&mut client, CHECK), CHECKED);
        Ok(contents().iter().zip(&sound).any(|(a, b)| a == b).then_some(()))
    };
    eventually("a repair", is_repaired).unwrap();

    members.kill("w1").unwrap();
    fs::remove_dir_all(members.path("w1", "data")).unwrap();
    members.start("w1").unwrap();
    eventually("a new copy", || Ok((contents() == sound).then_some(()))).unwrap();
    members.kill("w2").unwrap();
    assert_eq!(text(&mut client, CHECK), CHECKED);
}

#[test]
fn nodes_remove_files_only_when_the_coordinator_says_so() {
    let (mut members, mut client) = filled(&["w1", "w2"]);
    let before = segment_files(&members, "w1");
    client.batch_execute("BEGIN; INSERT INTO t SELECT * FROM t").unwrap();
    let uncommitted = segment_files(&members, "w1");
    assert!(uncommitted.len() > before.len());
    members.kill("coordinator").unwrap();
    members.start("w1").unwrap();
    members.await_log("w1", "Listening on").unwrap();
    assert_eq!(segment_files(&members, "w1"), uncommitted);

    members.start("coordinator").unwrap();
    await_files(&members, "w1", &before);
    client = members.door("coordinator").unwrap().connect().unwrap();
    assert_eq!(text(&mut client, CHECK), CHECKED);
    client.batch_execute("DROP TABLE t, r").unwrap();
    ["w1", "w2", "coordinator"].into_iter().for_each(|name| await_files(&members, name, &[]));
}

#[test]
fn a_busy_node_is_alive_and_a_dead_coordinators_queries_are_freed() {
    let (mut members, mut client) = filled(&["w1", "w2"]);
    let endless = "SELECT max(a.n % (b.n + c.n)) FROM t a, t b, t c";
    let door = members.door("coordinator").unwrap();
    let asker = std::thread::spawn(move || door.connect().unwrap().batch_execute(endless));
    let await_queries = |members: &Members, count: f64| {
        for node in ["w1", "w2"] {
            eventually("the queries", || {
                Ok((members.metric(node, "node_queries")? == count).then_some(()))
            })
            .unwrap();
        }
    };
    await_queries(&members, 1.0);
    // Longer than it takes to give up on a silent one.
    std::thread::sleep(std::time::Duration::from_secs(6));
    assert_eq!(text(&mut client, "SELECT count(*) FROM system.nodes WHERE is_up"), "3");
    assert!(!members.log("coordinator").contains("lost a connection") && !asker.is_finished());

    members.kill("coordinator").unwrap();
    assert!(asker.join().unwrap().is_err());
    await_queries(&members, 0.0);
}
