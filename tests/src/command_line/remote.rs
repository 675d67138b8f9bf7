//! `--connect`, against `shardlift serve`.

use std::fs;

use shardlift_bench::servers::Served;
use tempfile::{TempDir, tempdir};

use super::terminal::{CTRL_C, ENDLESS, Terminal, assert_shows, command};
use super::{shardlift, shardlift_reading};
use crate::support::EXECUTABLE;

fn serve(folder: &TempDir, options: &[&str]) -> Served {
    Served::start(EXECUTABLE.as_ref(), &folder.path().join("db"), options).unwrap()
}

fn url(Served { access, .. }: &Served) -> String {
    format!("postgresql://shardlift:{}@127.0.0.1:{}", access.password, access.port)
}

const SCRIPT: &str = r#"
    CREATE TABLE t (n int, price decimal(7, 2), code char(3), note varchar(9));
    INSERT INTO t VALUES (1, 2.5, 'a', 'é,"|'), (2, NULL, '', E'\n\x1b'), (3, -0.01, NULL, '');
    SELECT * FROM t ORDER BY n;
    SELECT true, 1::smallint, 2::bigint, 1.5::real, 2::float8, 'NaN'::float8, date '2024-02-29',
        time '10:00', timestamp '2024-01-01 10:00', timestamptz '2024-01-01 10:00+02',
        interval '1 day', '\x01'::bytea, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid,
        ARRAY[1.50, NULL], ARRAY['a b', 'NULL'], 'x'::varchar, NULL;
    SELECT n FROM t WHERE n > 9;
    SELECT 1 / (n - n) FROM t;
    SELECT 'é日本',
        totl FROM t;
    DROP TABLE IF EXISTS missing;
    SELECT n, n::text AS digits FROM generate_series(1, 20000) s (n) ORDER BY n;
    \d t
    BEGIN; DELETE FROM t; ROLLBACK;
    DROP TABLE t"#;

#[test]
fn every_format_prints_what_it_does_without_a_server() {
    let folder = tempdir().unwrap();
    let server = serve(&folder, &[]);
    for format in ["table", "csv", "json", "markdown"] {
        let args = ["run", "--keep-going", "--format", format, "-c", SCRIPT];
        let local = shardlift(&args);
        let remote = shardlift(&[&args[..], &["--connect", &url(&server)]].concat());
        assert_eq!(local.stderr.matches("ERROR").count(), 2, "{}", local.stderr);
        assert_eq!((remote.status, remote.stderr), (local.status, local.stderr));
        let mut lines = remote.stdout.split('\n').zip(local.stdout.split('\n'));
        assert_eq!(lines.find(|(remote, local)| remote != local), None);
        assert_eq!(remote.stdout.len(), local.stdout.len());
    }
    // The protocol would cut it short, and so drop its condition.
    let outcome = shardlift_reading(&["run", "--connect", &url(&server)], "SELECT 1\0 WHERE false");
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("22021"), "{outcome:?}");
}

#[test]
fn the_shell_asks_for_the_password_completes_cancels_and_ends_with_the_server() {
    let folder = tempdir().unwrap();
    let server = serve(&folder, &[]);
    let url = format!("postgresql://127.0.0.1:{}", server.access.port);
    let mut shell = Terminal::start(command(folder.path(), &["--connect", &url]));
    shell.wait_for("Password for shardlift:");
    shell.wait_until_echo_is_off();
    shell.press(&format!("{}\r", server.access.password));
    assert!(!shell.wait_for_prompt().contains(&server.access.password));
    shell.enter("CREATE TABLE visitors AS SELECT 6 * 7 AS answer;");

    shell.press(&format!("{ENDLESS}\r"));
    shell.wait_for("Ctrl-C cancels");
    shell.press(CTRL_C);
    assert_shows(&shell.wait_for_prompt(), "ERROR 57014");
    assert_shows(&shell.enter("BEGIN; SELECT ans\t FROM vis\t;"), " 42\n(1 row)\n\nshardlift*> ");

    drop(server);
    shell.press("COMMIT;\r");
    assert_eq!(shell.exit_status(), Some(1));
    assert_shows(&shell.screen(), "ERROR 08006");
}

#[test]
fn the_password_and_the_servers_certificate_are_checked() {
    let folder = tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    for name in ["other", "ours"] {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        fs::write(file(name), identity.cert.pem()).unwrap();
        fs::write(file("key"), identity.signing_key.serialize_pem()).unwrap();
    }
    let server = serve(&folder, &["--tls-cert", &file("ours"), "--tls-key", &file("key")]);
    let plain = tempdir().unwrap();
    let plain = serve(&plain, &[]);
    let (right, port) = (server.access.password.as_str(), server.access.port);
    let cases = [
        (format!("localhost:{port}?sslrootcert=ours"), right, "42"),
        (format!("localhost:{port}?sslrootcert=ours"), "wrong", "28P01"),
        (format!("localhost:{port}?sslrootcert=other"), right, "certificate"),
        (format!("localhost:{port}?sslmode=require"), right, "certificate"),
        (format!("127.0.0.1:{port}?sslrootcert=ours"), right, "not valid for name"),
        (format!("127.0.0.1:{}?sslmode=require", plain.access.port), right, "TLS is not enabled"),
    ];
    for (address, password, expected) in cases {
        let args = ["run", "--connect", &format!("postgresql://{address}"), "-c", "SELECT 6 * 7"];
        let output = command(folder.path(), &args).env("SHARDLIFT_PASSWORD", password).output();
        let output = output.unwrap();
        let text = if expected == "42" { output.stdout } else { output.stderr };
        assert_shows(&String::from_utf8(text).unwrap(), expected);
        assert_eq!(output.status.success(), expected == "42", "{address}");
    }
}

#[test]
fn wrong_usage_does_not_repeat_the_password() {
    const URL: &str = "postgresql://ann:hush@127.0.0.1:1";
    let cases: [&[&str]; 6] = [
        &["--nodes", "2", "run", "--connect", URL],
        &["--connect", URL, "run", "--db", "sales"],
        &["run", "--connect", URL, "--profile", "a.html"],
        &["compile", "--emit", "plan", "--connect", URL],
        &["--connect", "ann:hush@127.0.0.1"],
        &["--connect", "postgresql://ann:hush@127.0.0.1:1?sslmode=prefer"],
    ];
    for args in cases {
        let outcome = shardlift(args);
        assert!(outcome.status == 2 && !outcome.stderr.contains("hush"), "{args:?}: {outcome:?}");
    }
}
