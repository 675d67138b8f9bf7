//! Queues and resource groups.

use shardlift::Options;

use super::*;

#[test]
fn heavy_statements_queue_up_to_a_limit_and_light_ones_pass() {
    for nodes in [1, 3] {
        let (database, mut admin) = open(nodes);
        let limits = "ALTER RESOURCE GROUP default WITH (concurrency_limit = 1, queue_limit = 2)";
        run_all(&mut admin, &[limits, "CREATE RESOURCE GROUP other"]);
        let first = Background::start(database.connect(), ENDLESS, &mut admin, "running");
        let second = Background::start(database.connect(), HEAVY, &mut admin, "queued");
        let third = Background::start(database.connect(), HEAVY, &mut admin, "queued");
        let load = "SELECT running, queued FROM system.resource_groups WHERE name = 'default'";
        assert_eq!(text(&mut admin, load), "1 2");
        assert_eq!(code(&mut admin, HEAVY), SqlState::INSUFFICIENT_RESOURCES);
        assert_eq!(text(&mut admin, "SELECT n FROM t WHERE n = 7"), "7");

        second.cancel();
        run_all(&mut admin, &["SET statement_timeout = '50ms'"]);
        assert_eq!(code(&mut admin, HEAVY), SqlState::CANCELED);
        until(|| admin.execute("RESET statement_timeout").is_ok());
        run_all(&mut admin, &["SET resource_group = other"]);
        assert_eq!(text(&mut admin, HEAVY), "250000");
        assert_eq!(text(&mut admin, load), "1 1");

        first.cancel();
        assert_eq!(third.outcome().unwrap(), [["250000"]]);
        assert_eq!(text(&mut admin, load), "0 0");
    }
}

#[test]
fn a_query_that_wants_all_memory_runs_alone() {
    let options = Options { memory: Some(256 << 20), threads: Some(2), ..Options::default() };
    let database = Database::temporary(&options).unwrap();
    let mut admin = database.connect();
    run_all(&mut admin, &[TABLE]);
    // Its sort is thought to get a third of all pairs, and gets none.
    let large = "SELECT a.n, b.n, c.n, d.n FROM t a, t b, t c, t d
        WHERE (a.n + b.n) % (c.n + d.n) > a.n + b.n ORDER BY 1, 2, 3, 4";
    let first = Background::start(database.connect(), large, &mut admin, "running");
    assert_eq!(text(&mut admin, HEAVY), "250000");
    let second = Background::start(database.connect(), large, &mut admin, "queued");
    first.cancel();
    until(|| state_of(&second.handle, &mut admin) == "running");
    second.cancel();
}

#[test]
fn one_thread_can_read_more_results_than_may_run_at_once() {
    let (_database, mut admin) = open(1);
    run_all(&mut admin, &["ALTER RESOURCE GROUP default WITH (concurrency_limit = 1)"]);
    let mut unread = admin.query(FLOOD).unwrap();
    assert_eq!(text(&mut admin, HEAVY), "250000");
    unread.next().unwrap().unwrap();
    drop(unread);
    assert_eq!(text(&mut admin, "SELECT running, queued FROM system.resource_groups"), "0 0");
}

#[test]
fn a_user_stays_in_their_group_which_outlasts_the_process() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Database::open_with(folder.path(), &Options::default()).unwrap();
    let groups = "CREATE RESOURCE GROUP reports TO (user = 'ann') WITH ('mem_limit' = '20%')";
    run_all(
        &mut open().connect(),
        &["CREATE USER ann", "CREATE USER bob", groups, "CREATE RESOURCE GROUP open"],
    );

    let database = open();
    let [mut ann, mut bob] =
        ["ann", "bob"].map(|name| database.connect_as(database.login(name).unwrap()));
    let own = "SELECT name, mem_limit FROM system.queries JOIN system.resource_groups
        ON name = resource_group";
    assert_eq!(text(&mut ann, own), "reports 20%");
    assert_eq!(code(&mut ann, "SET resource_group = open"), SqlState::INSUFFICIENT_PRIVILEGE);
    assert_eq!(code(&mut bob, "SET resource_group = reports"), SqlState::INSUFFICIENT_PRIVILEGE);
    assert_eq!(code(&mut ann, "DROP RESOURCE GROUP reports"), SqlState::INSUFFICIENT_PRIVILEGE);
    run_all(&mut bob, &["SET resource_group = open"]);
    assert_eq!(text(&mut bob, own), "open 100%");
    run_all(&mut database.connect(), &["DROP RESOURCE GROUP open"]);
    assert_eq!(text(&mut bob, own), "default 100%");
}
