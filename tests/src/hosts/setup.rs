//! Making and starting a cluster, and who is kept out.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{CHECK, CHECKED, await_answer, filled, init, refusal, segment_files};
use crate::server::text;
use crate::support::EXECUTABLE;

#[test]
fn init_refuses_what_could_not_run_and_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let init = |arguments: &str| {
        let mut command = Command::new(EXECUTABLE);
        let output =
            command.arg("init").arg(folder.path()).args(arguments.split(' ')).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    for (arguments, status, reason) in [
        ("--coordinator a:1", 1, "between 1 and 64 nodes"),
        ("--coordinator a --node w=b:1", 2, "is not a HOST:PORT"),
        ("--coordinator 0.0.0.0:1 --node w=b:1", 2, "is not a HOST:PORT"),
        ("--coordinator a:1 --node b:1", 2, "NAME=HOST:PORT"),
        ("--coordinator a:1 --node w=a:1", 1, "the same name or address"),
        ("--coordinator a:1 --node w=b:1 --node w=b:2", 1, "given twice"),
        ("--coordinator a:1 --node ../w=b:1", 1, "letters, digits"),
        ("--coordinator a:1 --node authority=b:1", 1, "no node can be named"),
        ("--coordinator a:1 --node w=b:1 --copies 2", 1, "cannot hold 2 copies"),
        ("--node w=b:1", 1, "A new cluster needs --coordinator"),
    ] {
        let (got, message) = init(arguments);
        assert!(got == status && message.contains(reason), "{arguments}: {message}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "{arguments}");
    }
    assert_eq!(init("--coordinator a:1 --node w=[::1]:1").0, 0);
    let key = folder.path().join("w/key.pem");
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o600);
    let before = fs::read(&key).unwrap();
    for again in ["--coordinator a:1 --node v=b:1", "--node w=b:1"] {
        assert!(init(again).1.contains("already exists"));
    }
    assert_eq!(fs::read(&key).unwrap(), before);
}

#[test]
fn start_up_names_the_address_that_does_not_answer() {
    let mut members = init(&["w1", "w2"], None);
    ["w1", "coordinator"].into_iter().try_for_each(|name| members.start(name)).unwrap();
    assert_eq!(members.end_of("coordinator").unwrap().code(), Some(1));
    let expected = format!("could not reach node \"w2\": no answer from {}", members.address("w2"));
    assert!(members.log("coordinator").contains(&expected), "{}", members.log("coordinator"));
}

#[test]
fn another_clusters_certificate_neither_joins_nor_reads() {
    let (mut members, mut client) = filled(&["w1", "w2"]);
    let (files, other) = (segment_files(&members, "w1"), init(&["w1", "w2"], None));
    let pose_as = |name: &str| {
        for file in ["certificate.pem", "key.pem"] {
            fs::copy(other.path(name, file), members.path(name, file)).unwrap();
        }
    };
    ["w2", "coordinator"].into_iter().for_each(pose_as);

    // It has the address, the data and the authority's certificate, but no key that this has signed.
    members.start("w2").unwrap();
    await_answer(
        &mut client,
        "SELECT name FROM system.nodes WHERE error LIKE '%certificate%'",
        "w2",
    );
    assert_eq!(text(&mut client, CHECK), CHECKED);

    members.start("coordinator").unwrap();
    members.await_log("coordinator", "invalid peer certificate").unwrap();
    assert_eq!(members.end_of("coordinator").unwrap().code(), Some(1));
    assert!(!members.log("coordinator").contains("Listening on"));
    assert_eq!(segment_files(&members, "w1"), files);
}

#[test]
fn a_lost_or_old_catalog_removes_no_file() {
    let (mut members, mut client) = filled(&["w1"]);
    let [data, old, new] = ["data", "old", "new"].map(|name| members.path("coordinator", name));
    assert!(Command::new("cp").arg("-r").args([&data, &old]).status().unwrap().success());
    client.batch_execute("CREATE TABLE later AS SELECT * FROM t").unwrap();
    // The node hears of the version at the latest when the coordinator starts.
    members.start("coordinator").unwrap();
    members.door("coordinator").unwrap();
    members.kill("coordinator").unwrap();
    let files = segment_files(&members, "w1");

    let mut is_refused = |reason: &str| {
        members.start("coordinator").unwrap();
        assert_eq!(members.end_of("coordinator").unwrap().code(), Some(1));
        assert!(members.log("coordinator").contains(reason), "{}", members.log("coordinator"));
        fs::remove_dir_all(&data).unwrap();
    };
    fs::rename(&data, &new).unwrap();
    is_refused("has no catalog");
    fs::rename(&old, &data).unwrap();
    is_refused("is stale");
    assert_eq!(segment_files(&members, "w1"), files);

    fs::rename(&new, &data).unwrap();
    let output =
        Command::new(EXECUTABLE).args(["run", "-c", "SELECT 1", "--db"]).arg(&data).output();
    assert!(String::from_utf8_lossy(&output.unwrap().stderr).contains("a configured cluster's"));
    members.start("coordinator").unwrap();
    let mut client = members.door("coordinator").unwrap().connect().unwrap();
    assert_eq!(text(&mut client, "SELECT sum(n) FROM later"), "800020000");
}

#[test]
fn a_clients_copy_is_read_on_the_coordinator_and_only_admins_alter() {
    let (members, mut client) = filled(&["w1", "w2"]);
    let mut copy = client.copy_in("COPY t FROM STDIN").unwrap();
    std::io::Write::write_all(&mut copy, b"0\t0\tcopied\n-1\t0\tcopied\n").unwrap();
    assert_eq!(copy.finish().unwrap(), 2);
    assert_eq!(text(&mut client, "SELECT sum(n) FROM t WHERE kind = 'copied'"), "-1");
    assert!(refusal(&mut client, "BEGIN; ALTER CLUSTER REBALANCE").starts_with("25001"));
    client.batch_execute("ROLLBACK; CREATE USER ann PASSWORD 'secret'").unwrap();
    let door = members.door("coordinator").unwrap();
    let mut ann = door.connect_as("ann", "secret").unwrap();
    assert!(refusal(&mut ann, "ALTER CLUSTER SET copies = 1").starts_with("42501"));
}
