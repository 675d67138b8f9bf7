//! How statements, connections and the server end.

use std::io::Write;
use std::thread;

use postgres::NoTls;

use super::raw::Raw;
use super::{ENDLESS, Server, await_endless, code, terminate, text};

#[test]
fn only_the_right_key_cancels_a_statement() {
    let server = Server::start(&[]);
    let (mut client, mut watcher) = (server.connect(), server.connect());
    let (token, process) = (client.cancel_token(), text(&mut client, "SELECT pg_backend_pid()"));
    thread::scope(|scope| {
        let running = scope.spawn(|| code(client.batch_execute(ENDLESS)));
        await_endless(&mut watcher, 1);
        let (mut raw, process) =
            (Raw::open(&server.served.access), process.parse::<u32>().unwrap());
        let request = [16, 80_877_102, process, 0].map(u32::to_be_bytes);
        raw.0.write_all(request.as_flattened()).unwrap();
        assert_eq!(raw.answers(), "");
        await_endless(&mut watcher, 1);
        token.cancel_query(NoTls).unwrap();
        assert_eq!(running.join().unwrap(), "57014");
    });
    assert_eq!(text(&mut client, "SELECT 1"), "1");
}

#[test]
fn a_client_that_goes_leaves_no_query_and_no_transaction() {
    let server = Server::start(&[]);
    let (mut raw, mut watcher) = (Raw::logged_in(&server.served.access), server.connect());
    raw.query("BEGIN; CREATE TABLE t (n int)");
    raw.send(b'Q', format!("EXPLAIN ANALYZE {ENDLESS}\0").as_bytes());
    await_endless(&mut watcher, 1);
    drop(raw);
    await_endless(&mut watcher, 0);
    assert_eq!(code(watcher.batch_execute("SELECT * FROM t")), "42P01");
}

#[test]
fn connections_and_the_time_to_log_in_are_bounded() {
    let server = Server::start(&["--max-connections", "1"]);
    let access = &server.served.access;
    let mut silent = Vec::from_iter((0..70).map(|_| Raw::open(access)));
    let mut first = Raw::logged_in(access);
    assert_eq!(silent[0].answers(), "");
    assert_eq!(code(access.connect()), "53300");
    assert_eq!(first.send(b'X', b"").answers(), "");
    assert_eq!(text(&mut server.connect(), "SELECT 1"), "1");

    let hasty = Server::start(&["--login-timeout", "0.1"]);
    assert_eq!(Raw::open(&hasty.served.access).answers(), "");
}

#[test]
fn sigterm_lets_transactions_finish() {
    let mut server = Server::start(&[]);
    let access = server.served.access.clone();
    let (mut idle, mut busy) = (Raw::logged_in(&access), Raw::logged_in(&access));
    busy.query("BEGIN; CREATE TABLE t AS SELECT 1");
    terminate(&server);
    assert_eq!(idle.answers(), "E(57P01)");
    assert_eq!(code(access.connect()), "57P01");
    assert_eq!(busy.query("COMMIT"), "C(COMMIT) Z(I)");
    assert_eq!(busy.answers(), "E(57P01)");
    assert!(server.served.process.wait().unwrap().success());

    let mut server = Server::start_in(server.folder, &["--drain-timeout", "0"]);
    let (mut client, mut raw) = (server.connect(), Raw::logged_in(&server.served.access));
    assert_eq!(text(&mut client, "SELECT * FROM t"), "1");
    raw.send(b'Q', format!("{ENDLESS}\0").as_bytes());
    await_endless(&mut client, 1);
    terminate(&server);
    assert!(server.served.process.wait().unwrap().success());
}
