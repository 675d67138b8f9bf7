//! What a connection answers besides rows: command tags, notices and settings.

use shardlift::{Response, SqlState};

use crate::support::{failure, open, rows, run};

#[test]
fn statements_have_the_tags_and_notices_of_postgresql() {
    let mut connection = open(1).connect();
    let exists = "relation \"t\" already exists, skipping";
    for (sql, tag, notice) in [
        ("CREATE TABLE t (n integer)", "CREATE TABLE", ""),
        ("CREATE TABLE IF NOT EXISTS t (n integer)", "CREATE TABLE", exists),
        ("CREATE TABLE IF NOT EXISTS t AS SELECT 1 / 0", "CREATE TABLE AS", exists),
        ("INSERT INTO t VALUES (1), (2), (3)", "INSERT 0 3", ""),
        ("CREATE TABLE u AS SELECT n FROM t WHERE n > 1", "SELECT 2", ""),
        ("CREATE VIEW v AS SELECT 1", "CREATE VIEW", ""),
        ("CREATE OR REPLACE VIEW v AS SELECT 2", "CREATE VIEW", ""),
        ("DROP VIEW v", "DROP VIEW", ""),
        ("DROP TABLE IF EXISTS t, u, v", "DROP TABLE", "table \"v\" does not exist, skipping"),
        ("SET code_cache = off", "SET", ""),
        ("PREPARE p AS SELECT $1", "PREPARE", ""),
        ("DEALLOCATE p", "DEALLOCATE", ""),
        ("DEALLOCATE ALL", "DEALLOCATE ALL", ""),
        ("RESET ALL", "RESET", ""),
    ] {
        let Response::Done(done) = connection.execute(sql).unwrap() else { panic!("{sql}") };
        assert_eq!((done.tag.as_str(), done.notices.concat().as_str()), (tag, notice), "{sql}");
    }
}

#[test]
fn settings_are_shown_in_their_plainest_form_and_reset() {
    let mut connection = open(1).connect();
    for (name, value, shown, default) in [
        ("exchange_buffer", "'2048 kB'", "2MB", "4MB"),
        ("exchange_buffer", "100", "100B", "4MB"),
        ("statement_timeout", "'1.5min'", "90s", "0"),
        ("statement_timeout", "60001", "60001ms", "0"),
        ("join_distribution", "'Broadcast'", "broadcast", "auto"),
        ("code_cache", "false", "off", "on"),
        ("optimizer", "false", "off", "on"),
        ("default_transaction_read_only", "yes", "on", "off"),
    ] {
        let show = format!("SHOW {name}");
        connection.execute(&format!("SET {name} = {value}")).unwrap();
        assert_eq!(rows(&mut connection, &show).unwrap(), [[shown]]);
        connection.execute(&format!("RESET {name}")).unwrap();
        assert_eq!(rows(&mut connection, &show).unwrap(), [[default]]);
    }
}

#[test]
fn a_wrong_setting_is_refused() {
    let mut connection = open(1).connect();
    for (setting, code) in [
        ("exchange_buffer = 0", SqlState::INVALID_PARAMETER),
        ("exchange_buffer = '4 furlongs'", SqlState::INVALID_PARAMETER),
        ("exchange_buffer = '1e30GB'", SqlState::INVALID_PARAMETER),
        ("statement_timeout = '-1s'", SqlState::INVALID_PARAMETER),
        ("batch_rows = 0", SqlState::INVALID_PARAMETER),
        ("aggregate_phases = three", SqlState::INVALID_PARAMETER),
        ("schedule = staggered", SqlState::INVALID_PARAMETER),
        ("colour = red", SqlState::UNDEFINED_OBJECT),
    ] {
        let error = rows(&mut connection, &format!("SET {setting}")).unwrap_err();
        assert_eq!(error.code(), code, "{setting}");
    }
}

#[test]
fn going_back_to_a_savepoint_undoes_read_only() {
    let connection = &mut open(1).connect();
    run(connection, "BEGIN; SAVEPOINT s; SET TRANSACTION READ ONLY");
    let create = "CREATE TABLE t (n int)";
    assert_eq!(failure(connection, create).code(), SqlState::READ_ONLY_TRANSACTION);
    run(connection, &format!("ROLLBACK TO s; {create}; COMMIT; SELECT * FROM t"));
}
