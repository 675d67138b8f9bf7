//! Readers that stall and transactions that idle.

use shardlift::TransactionStatus;

use super::*;

#[test]
fn a_query_whose_reader_is_away_times_out_and_leaves_the_nodes() {
    for (nodes, setting, cause) in [
        (1, "stalled_reader_timeout", "were not read"),
        (3, "stalled_reader_timeout", "were not read"),
        (3, "statement_timeout", "statement timeout"),
    ] {
        let (database, mut admin) = open(nodes);
        let mut reader = database.connect();
        run_all(&mut reader, &[&format!("SET {setting} = '2s'")]);
        let mut flood = reader.query(FLOOD).unwrap();
        until(|| state_of(&reader.handle(), &mut admin) == "canceled");
        assert_eq!(text(&mut admin, "SELECT max(queries) FROM system.nodes"), "0");
        assert_eq!(text(&mut admin, "SELECT running FROM system.resource_groups"), "0");
        let error = flood.next().unwrap().unwrap_err();
        assert!(error.code() == SqlState::CANCELED && error.message().contains(cause), "{error}");
    }
}

#[test]
fn an_idle_transaction_is_rolled_back_and_frees_its_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open_with(folder.path(), &shardlift::Options::default()).unwrap();
    let (mut admin, mut idle) = (database.connect(), database.connect());
    let segments = || folder.path().join("segments").read_dir().unwrap().count();
    let large = "CREATE TABLE large AS SELECT random() FROM generate_series(1, 100000)";
    run_all(&mut admin, &[TABLE]);
    let before = segments();
    run_all(&mut admin, &[large]);
    assert!(segments() > before);

    let timeout = "SET idle_in_transaction_session_timeout = '200ms'";
    run_all(&mut idle, &["BEGIN", "DELETE FROM t", "SAVEPOINT s", timeout]);
    run_all(&mut admin, &["DROP TABLE large"]);
    until(|| idle.transaction_status() == TransactionStatus::Failed && segments() == before);
    assert_eq!(code(&mut idle, "SELECT 1"), SqlState::IDLE_TRANSACTION_TIMEOUT);
    assert_eq!(code(&mut idle, "ROLLBACK TO s"), SqlState::UNDEFINED_SAVEPOINT);
    assert_eq!(code(&mut idle, "COMMIT"), SqlState::IDLE_TRANSACTION_TIMEOUT);
    assert_eq!(text(&mut idle, "SELECT count(*) FROM t"), "5000");
}

#[test]
fn a_transaction_that_waits_for_its_query_is_not_idle() {
    let (database, mut admin) = open(1);
    let mut busy = database.connect();
    run_all(&mut busy, &["SET idle_in_transaction_session_timeout = '500ms'"]);
    let handle = busy.handle();
    let thread = thread::spawn(move || {
        run_all(&mut busy, &["BEGIN", "SAVEPOINT s"]);
        assert_eq!(code(&mut busy, ENDLESS), SqlState::CANCELED);
        run_all(&mut busy, &["ROLLBACK TO s", "COMMIT"]);
    });
    until(|| text(&mut admin, "SELECT count(*) FROM system.queries WHERE seconds > 1") != "0");
    handle.cancel();
    thread.join().unwrap();
}
