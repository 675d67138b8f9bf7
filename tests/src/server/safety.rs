//! Passwords, roles, files and TLS.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::sync::Arc;

use shardlift_bench::servers::{Access, Served};
use tempfile::TempDir;

use super::raw::{Raw, TLS_REQUEST};
use super::{Server, code, text};
use crate::support::EXECUTABLE;

fn serve(folder: &TempDir, listen: &str, options: &[&str]) -> Result<Served, String> {
    let mut command = Command::new(EXECUTABLE);
    command.current_dir(folder).args(["serve", "--db", "db", "--listen", listen]).args(options);
    let access = Access { port: 0, user: "shardlift".into(), password: String::new() };
    let served = Served::of(command.env_remove("SHARDLIFT_PASSWORD"), access);
    let mut served = served.map_err(|error| error.to_string())?;
    served.access.password =
        fs::read_to_string(folder.path().join("db/password")).unwrap().trim().into();
    Ok(served)
}

#[test]
fn a_wrong_password_is_refused_like_an_unknown_user() {
    let server = Server::start(&[]);
    let mut admin = server.connect();
    text(&mut admin, "CREATE USER ann PASSWORD 'first'; CREATE USER bob");
    for (user, password) in [("shardlift", "x"), ("ann", "First"), ("bob", ""), ("eve", "first")] {
        assert_eq!(code(server.access(user, password).connect()), "28P01", "{user}");
    }
    text(&mut server.access("ann", "first").connect().unwrap(), "ALTER USER ann PASSWORD 'sécond'");
    assert_eq!(code(server.access("ann", "first").connect()), "28P01");

    drop(server.served);
    let server = Server::start_in(server.folder, &[]);
    let mut ann = server.access("ann", "sécond").connect().unwrap();
    assert_eq!(text(&mut ann, "SELECT current_user"), "ann");
}

#[test]
fn the_first_start_makes_a_private_password() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("db/password");
    let passwords = [(); 2].map(|()| {
        let served = serve(&folder, "127.0.0.1:0", &[]).unwrap();
        served.access.connect().unwrap();
        served.access.password.clone()
    });
    assert_eq!((passwords[0].len(), &passwords[0]), (32, &passwords[1]));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(serve(&folder, "127.0.0.1:0", &[]).err().unwrap().contains("chmod 600"));
}

#[test]
fn a_password_is_shown_and_kept_nowhere() {
    let mut server = Server::start(&[]);
    let (mut admin, mut seen) = (server.connect(), String::new());
    for sql in [
        "CREATE USER ann PASSWORD 'hunter2'",
        "CREATE USER ann PASSWORD 'hunter2'",
        "ALTER USER ann PASSWORD hunter2",
        "ALTER USER ann 'hunter2'",
        "ALTER USER ann PASSWORD 'hunter2",
        "CRATE USER bob PASSWORD 'hunter2'",
    ] {
        seen += &format!("{:?}", admin.batch_execute(sql));
    }
    assert!(!seen.contains("Original"), "{seen}");
    assert_eq!(code(server.access("hunter2", "hunter2").connect()), "28P01");
    seen += &text(&mut admin, "SELECT * FROM system.recent_queries; SELECT * FROM pg_roles");
    server.served.process.kill().unwrap();
    server.served.log.read_to_string(&mut seen).unwrap();
    assert!(seen.contains("ALTER USER ann") && seen.contains("authentication failed"), "{seen}");
    assert!(!seen.contains("hunter2") && !seen.contains("SCRAM"), "{seen}");
    let catalog = fs::read(server.folder.path().join("db/catalog")).unwrap();
    assert!(!catalog.windows(7).any(|bytes| bytes == b"hunter2"));
}

#[test]
fn a_read_only_user_changes_nothing() {
    let folder = TempDir::new().unwrap();
    let allowed = folder.path().to_str().unwrap().to_owned();
    let server = Server::start_in(folder, &["--allow-files", &allowed]);
    let mut admin = server.connect();
    text(&mut admin, "CREATE TABLE t AS SELECT 1 AS n; CREATE USER ann PASSWORD 'a' READ ONLY");
    let mut ann = server.access("ann", "a").connect().unwrap();
    text(&mut ann, "PREPARE wipe AS DELETE FROM t; SET default_transaction_read_only = off");
    for sql in [
        "INSERT INTO t VALUES (2)",
        "EXPLAIN ANALYZE UPDATE t SET n = 2",
        "EXECUTE wipe",
        "TRUNCATE t",
        "DROP TABLE t",
        "CREATE VIEW v AS SELECT 1",
        "CALL load_tpch(0.001)",
        "COPY t FROM STDIN",
        &format!("COPY t TO '{allowed}/t.csv'"),
        "ALTER USER ann READ WRITE",
        "CREATE USER bob",
    ] {
        assert_eq!(code(ann.batch_execute(sql)), "42501", "{sql}");
    }
    assert_eq!(text(&mut ann, "SELECT n FROM t"), "1");

    text(&mut admin, "ALTER USER ann READ WRITE; CREATE USER bob");
    text(&mut ann, "EXECUTE wipe");
    for sql in ["ALTER USER bob PASSWORD 'b'", "ALTER USER ann SUPERUSER", "DROP USER bob"] {
        assert_eq!(code(ann.batch_execute(sql)), "42501", "{sql}");
    }
    text(&mut ann, "BEGIN; INSERT INTO t VALUES (3)");
    text(&mut admin, "ALTER USER ann READ ONLY");
    assert_eq!(code(ann.batch_execute("COMMIT")), "42501");
    text(&mut admin, "DROP USER ann; CREATE USER ann SUPERUSER");
    assert_eq!(code(ann.batch_execute("SELECT 1")), "28000");
}

#[test]
fn clients_reach_only_the_allowed_files() {
    let (folder, other) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let [inside, outside] = [&folder, &other].map(|it| it.path().to_str().unwrap().to_owned());
    for folder in [&inside, &outside] {
        fs::write(format!("{folder}/a.csv"), "n\n7\n").unwrap();
    }
    symlink(&outside, format!("{inside}/link")).unwrap();
    let refuses = |server: &Server, path: &str| {
        let mut client = server.connect();
        text(&mut client, "CREATE OR REPLACE TABLE t (n text)");
        for sql in ["SELECT * FROM read_csv('?')", "COPY t FROM '?'", "COPY t TO '?'"] {
            assert_eq!(
                code(client.batch_execute(&sql.replace('?', path))),
                "42501",
                "{sql} {path}"
            );
        }
    };
    let closed = Server::start(&[]);
    let own_address = format!("http://127.0.0.1:{}/a.csv", closed.served.access.port);
    for path in [&format!("{inside}/a.csv"), "/dev/stdin", &own_address] {
        refuses(&closed, path);
    }

    let server = Server::start_in(folder, &["--allow-files", &inside]);
    assert_eq!(text(&mut server.connect(), &format!("SELECT n FROM '{inside}/a.csv'")), "7");
    refuses(&server, &format!("{outside}/a.csv"));
    for path in [&format!("../..{outside}/a.csv"), "link/a.csv", "link/*.csv", "db/identity"] {
        refuses(&server, &format!("{inside}/{path}"));
    }
}

#[test]
fn any_address_but_loopback_needs_tls() {
    let folder = TempDir::new().unwrap();
    assert!(serve(&folder, "0.0.0.0:0", &[]).err().unwrap().contains("needs TLS"));

    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(folder.path().join("cert"), identity.cert.pem()).unwrap();
    fs::write(folder.path().join("key"), identity.signing_key.serialize_pem()).unwrap();
    let tls = ["--tls-cert", "cert", "--tls-key", "key"];
    let exposed = serve(&folder, "127.0.0.1:0", &[&tls[..], &["--allow-files", "."]].concat());
    assert!(exposed.err().unwrap().contains("--allow-files"));
    let served = serve(&folder, "0.0.0.0:0", &tls).unwrap();
    assert_eq!(code(served.access.connect()), "28000");

    let mut early = Raw::open(&served.access);
    early.0.write_all(&[&TLS_REQUEST[..], b"more"].concat()).unwrap();
    assert_eq!(early.answers(), "E(08P01)");

    let (Raw(mut socket), mut answer) = (Raw::open(&served.access), [0]);
    socket.write_all(&TLS_REQUEST).and_then(|()| socket.read_exact(&mut answer)).unwrap();
    assert_eq!(&answer, b"S");
    let mut roots = rustls::RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "ring, our one provider, has no post-quantum key exchange")]
    let config =
        rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let session = rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
    let mut raw = Raw(rustls::StreamOwned::new(session.unwrap(), socket));
    raw.log_in(&served.access, &[]);
    let long = "x".repeat(200_000);
    assert_eq!(raw.query(&format!("SELECT '{long}'")), format!("T D({long}) C(SELECT 1) Z(I)"));
}
