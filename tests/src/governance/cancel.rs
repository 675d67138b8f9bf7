//! Seeing and cancelling statements from elsewhere.

use super::*;

#[test]
fn a_handle_cancels_one_statement_and_shows_its_progress() {
    for nodes in [1, 3] {
        let (database, mut admin) = open(nodes);
        let query = Background::start(database.connect(), ENDLESS, &mut admin, "running");
        until(|| query.handle.progress().is_some_and(|done| done > 0.5));
        assert!(query.handle.progress() <= Some(1.0));
        query.cancel();
        assert_eq!(text(&mut admin, "SELECT max(queries) FROM system.nodes"), "0");

        let write = format!("CREATE TABLE u AS {ENDLESS}");
        Background::start(database.connect(), &write, &mut admin, "running").cancel();
        assert_eq!(code(&mut admin, "SELECT * FROM u"), SqlState::UNDEFINED_TABLE);

        let mut flood = admin.query(FLOOD).unwrap();
        flood.next().unwrap().unwrap();
        admin.handle().cancel();
        assert_eq!(flood.next().unwrap().unwrap_err().code(), SqlState::CANCELED);
        assert!(flood.next().is_none());

        admin.handle().cancel();
        assert_eq!(text(&mut admin, HEAVY), "250000");
    }
}

#[test]
fn users_see_and_cancel_only_their_own_statements() {
    let (database, mut admin) = open(1);
    run_all(&mut admin, &["CREATE USER ann", "CREATE USER bob"]);
    let connect = |name| database.connect_as(database.login(name).unwrap());
    let [own, other] =
        ["ann", "bob"].map(|name| Background::start(connect(name), ENDLESS, &mut admin, "running"));

    let mut ann = connect("ann");
    let endless = format!("FROM system.queries WHERE query = '{ENDLESS}'");
    assert_eq!(text(&mut ann, &format!("SELECT user_name {endless}")), "ann");
    assert_eq!(text(&mut ann, "SELECT DISTINCT user_name FROM system.recent_queries"), "ann");
    let id = text(&mut admin, &format!("SELECT id {endless} AND user_name = 'bob'"));
    let cancel = format!("SELECT cancel_query({id})");
    assert_eq!(code(&mut ann, &cancel), SqlState::INSUFFICIENT_PRIVILEGE);
    assert_eq!(text(&mut ann, &format!("SELECT cancel_query(id) {endless}")), "t");
    assert_eq!(own.outcome().unwrap_err().code(), SqlState::CANCELED);

    run_all(&mut admin, &[&format!("PREPARE stop AS {cancel}")]);
    assert_eq!(state_of(&other.handle, &mut admin), "running");
    assert_eq!(text(&mut admin, "EXECUTE stop"), "t");
    assert_eq!(other.outcome().unwrap_err().code(), SqlState::CANCELED);
    assert_eq!(text(&mut admin, &cancel), "f");
    let ended = format!("SELECT state, error_code FROM system.recent_queries WHERE id = {id}");
    assert_eq!(text(&mut admin, &ended), "canceled 57014");
}

#[test]
fn no_view_shows_a_password() {
    let (_database, mut admin) = open(1);
    for sql in [
        "CREATE USER ann PASSWORD 'hunter2'",
        "alter user ann with Password 'hunter2' 'hunter2'",
        "CREATE USER bob IDENTIFIED BY hunter2",
        "SELECT 'https://bob:hunter2@127.0.0.1/a'::int",
        "SELECT 'https://127.0.0.1/a?signature=hunter2'::int",
    ] {
        _ = rows(&mut admin, sql);
    }
    let shown = text(&mut admin, "SELECT * FROM system.recent_queries");
    assert!(shown.contains("CREATE USER ann PASSWORD ...") && !shown.contains("hunter"), "{shown}");
}
