//! The standby coordinator, and promotion.

use std::fs;

use super::{CHECK, CHECKED, await_answer, filled, refusal};
use crate::server::text;

const STATE: &str = "SELECT coordinator, epoch, standby_state FROM system.cluster";
const ALL: [&str; 4] = ["standby", "w1", "w2", "w3"];

#[test]
fn the_standby_takes_over_and_the_old_coordinator_becomes_its_standby() {
    let (mut members, mut client) = filled(&ALL);
    client.batch_execute("CREATE USER ann PASSWORD 'secret'; DELETE FROM t WHERE n = 0").unwrap();
    members.kill("coordinator").unwrap();
    members.promote("standby").unwrap();
    let door = members.door("standby").unwrap();
    let mut client = door.connect_as("ann", "secret").unwrap();
    assert_eq!(text(&mut client, STATE), "standby|2|awaited");
    assert_eq!(text(&mut client, CHECK), CHECKED);
    // That has the new coordinator compact files that the old one wrote.
    client.batch_execute("DELETE FROM r WHERE n > 5000").unwrap();
    await_answer(&mut client, "SELECT deleted_rows FROM system.shards WHERE table_name = 'r'", "0");
    assert!(members.promote("coordinator").unwrap_err().to_string().contains("is stale"));

    members.start("coordinator").unwrap();
    await_answer(&mut client, STATE, "standby|2|following");
    client.batch_execute("INSERT INTO r VALUES (0, 0)").unwrap();
    // And back, this time while it is not running.
    ["standby", "coordinator"].into_iter().try_for_each(|name| members.kill(name)).unwrap();
    members.promote("coordinator").unwrap();
    members.start("coordinator").unwrap();
    let mut client = members.door("coordinator").unwrap().connect().unwrap();
    assert_eq!(text(&mut client, STATE), "coordinator|3|awaited");
    assert_eq!(text(&mut client, "SELECT count(wide) FROM r"), "5001");
}

#[test]
fn a_coordinator_that_wakes_after_a_promotion_commits_nothing() {
    let (mut members, mut old) = filled(&ALL);
    old.batch_execute("BEGIN; INSERT INTO t SELECT * FROM t").unwrap();
    members.signal("coordinator", libc::SIGSTOP).unwrap();
    members.promote("standby").unwrap();
    let mut new = members.door("standby").unwrap().connect().unwrap();
    new.batch_execute("CREATE TABLE u AS SELECT 1 AS n").unwrap();

    members.signal("coordinator", libc::SIGCONT).unwrap();
    assert!(old.batch_execute("COMMIT").is_err());
    assert!(old.batch_execute("ALTER CLUSTER DETACH STANDBY; INSERT INTO t VALUES (1)").is_err());
    drop(old);
    assert_eq!(members.end_of("coordinator").unwrap().code(), Some(1));
    assert!(members.log("coordinator").contains("\"standby\" has been promoted"));
    assert_eq!(text(&mut new, CHECK), CHECKED);
}

#[test]
fn commits_fail_without_the_standby_until_it_is_detached_and_then_it_is_stale() {
    let (mut members, mut client) = filled(&ALL);
    members.signal("standby", libc::SIGTERM).unwrap();
    assert!(members.end_of("standby").unwrap().success());
    await_answer(&mut client, STATE, "coordinator|1|unreachable");
    let insert = "INSERT INTO r VALUES (0, 0)";
    assert!(
        refusal(&mut client, insert).starts_with("08006 could not reach coordinator \"standby\"")
    );
    assert_eq!(text(&mut client, CHECK), CHECKED);

    client.batch_execute("ALTER CLUSTER DETACH STANDBY").unwrap();
    assert!(members.promote("standby").unwrap_err().to_string().contains("is stale"));
    client.batch_execute(insert).unwrap();

    // With nothing, as on a new disk.
    fs::remove_dir_all(members.path("standby", "data")).unwrap();
    assert!(members.promote("standby").unwrap_err().to_string().contains("is stale"));
    members.start("standby").unwrap();
    client.batch_execute("ALTER CLUSTER ATTACH STANDBY").unwrap();
    ["coordinator", "w1", "w2"].into_iter().try_for_each(|name| members.kill(name)).unwrap();
    let refused = members.promote("standby").unwrap_err().to_string();
    assert!(refused.contains("needs 2 of the 3 nodes"), "{refused}");
    members.start("w2").unwrap();
    members.promote("standby").unwrap();
    let mut client = members.door("standby").unwrap().connect().unwrap();
    assert_eq!(text(&mut client, "SELECT count(wide) FROM r"), "10001");
}

#[test]
fn a_commit_in_doubt_keeps_its_files_until_its_fate_is_known() {
    let (members, mut client) = filled(&ALL);
    let count = |name| super::segment_files(&members, name).len();
    let before = count("w1");
    members.signal("standby", libc::SIGSTOP).unwrap();
    assert!(refusal(&mut client, "INSERT INTO t SELECT * FROM t").starts_with("08007"));
    assert_eq!(text(&mut client, CHECK), CHECKED);
    client.batch_execute("BEGIN; INSERT INTO r VALUES (0, 0); ROLLBACK").unwrap();
    assert!(count("w1") > before);

    members.signal("standby", libc::SIGCONT).unwrap();
    super::eventually("the removal", || Ok((count("w1") == before).then_some(()))).unwrap();
    members.promote("standby").unwrap();
    assert_eq!(text(&mut members.door("standby").unwrap().connect().unwrap(), CHECK), CHECKED);
}
