//! The log, and the endpoints for supervisors and Prometheus.

use std::io::{BufRead, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::raw::Raw;
use super::{Server, code, terminate, text};

impl Server {
    /// Reads the log up to the event whose message starts so.
    fn event(&mut self, message: &str) -> Value {
        let lines = (&mut self.served.log).lines();
        let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        events.find(|event| event["message"].as_str().unwrap().starts_with(message)).unwrap()
    }

    fn endpoints(&mut self) -> String {
        self.event("Health and metrics")["address"].as_str().unwrap().to_owned()
    }
}

/// The status and the body.
fn request(address: &str, line: &str) -> (u16, String) {
    let (mut socket, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    socket.write_all(format!("{line} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes()).unwrap();
    socket.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[test]
fn the_log_names_statements_by_their_ids_and_holds_no_secret() {
    let mut server = Server::start(&["--log-level", "debug"]);
    let mut client = server.connect();
    assert_eq!(code(client.batch_execute("SELECT 1 / 0, '\"\n'")), "22012");
    let event = server.event("statement failed");
    assert_eq!((&event["level"], &event["code"]), (&"INFO".into(), &"22012".into()));
    assert_eq!(event["query"], "SELECT 1 / 0, '\"\n'");
    let id = text(&mut client, "SELECT id FROM system.recent_queries WHERE state = 'failed'");
    assert_eq!(event["query_id"].to_string(), id);
    assert_eq!(server.event("statement finished")["rows"], 1);

    client.batch_execute("CREATE USER ann PASSWORD 'hunter2'").unwrap();
    assert_eq!(code(client.batch_execute("CREATE USER PASSWORD 'hunter2' 'hunter2'")), "42601");
    assert_eq!(code(server.access("hunter2", "hunter2").connect()), "28P01");
    terminate(&server);
    let mut rest = String::new();
    server.served.log.read_to_string(&mut rest).unwrap();
    assert!(rest.contains("CREATE USER ann") && rest.contains("authentication failed"), "{rest}");
    assert!(!rest.contains("hunter2") && !rest.contains(&server.served.access.password), "{rest}");
}

#[test]
fn a_log_that_nobody_reads_holds_nothing_up() {
    let mut server = Server::start(&["--log-level", "debug"]);
    let (address, mut client) = (server.endpoints(), server.connect());
    client.batch_execute(&"UNLISTEN *;".repeat(6000)).unwrap();
    let (_, metrics) = request(&address, "GET /metrics");
    let dropped =
        metrics.lines().find_map(|it| it.strip_prefix("shardlift_log_lines_dropped_total "));
    assert!(dropped.is_some_and(|count| count != "0"), "{metrics}");
    terminate(&server);
    assert!(server.served.process.wait().unwrap().success());
}

#[test]
fn metrics_count_statements_and_sessions() {
    let mut server = Server::start(&[]);
    let (address, mut client) = (server.endpoints(), server.connect());
    client.batch_execute("CREATE RESOURCE GROUP \"a\"\"b\" WITH (cpu_weight = 1)").unwrap();
    text(&mut client, "SELECT * FROM generate_series(1, 5)");
    assert_eq!(code(client.batch_execute("SELECT nothing")), "42703");
    let (status, metrics) = request(&address, "GET /metrics");
    assert_eq!(status, 200);
    for line in [
        "# TYPE shardlift_statements_total counter",
        "shardlift_statements_total{state=\"finished\"} 2",
        "shardlift_statements_total{state=\"failed\"} 1",
        "shardlift_statement_seconds_bucket{le=\"+Inf\"} 3",
        "shardlift_statement_seconds_count 3",
        "shardlift_statements_queued{group=\"a\\\"b\"} 0",
        "shardlift_result_rows_total 5",
        "shardlift_sessions 1",
        "shardlift_healthy 1",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in {metrics}");
    }
    assert_eq!(request(&address, "GET /other").0, 404);
    assert_eq!(request(&address, "POST /health").0, 405);
}

#[test]
fn silent_connections_do_not_hide_the_health_of_a_server_that_drains() {
    let mut server = Server::start(&[]);
    let (address, mut busy) = (server.endpoints(), Raw::logged_in(&server.served.access));
    let mut silent = Vec::from_iter((0..70).map(|_| TcpStream::connect(&address).unwrap()));
    assert_eq!(request(&address, "GET /health"), (200, "ok\n".into()));
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
    busy.query("BEGIN");
    terminate(&server);
    server.event("draining");
    assert_eq!(request(&address, "GET /health"), (503, "the server is shutting down\n".into()));
    assert_eq!(request(&address, "GET /live").0, 200);
}
