//! BACKUP and RESTORE.

use std::fs;
use std::path::Path;

use shardlift::{Connection, Database, Options, SqlState};
use tempfile::TempDir;

use super::{answer, connect, copy_folder, failure, files_in, run};
use crate::support;

const MANIFEST: &str = "shardlift-backup.json";

/// With the values that other programs' types do not hold.
const CONTENTS: &str = r#"
    CREATE SCHEMA "odd / name"; CREATE SCHEMA unused;
    CREATE TABLE "odd / name".kinds AS SELECT * FROM (VALUES
        (1, true, (-32768)::smallint, 'NaN'::real, '-0'::float8, -1.50, repeat('9', 38)::numeric(38),
         E'\t"é', 'x'::char(3), '\x00ff'::bytea, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid,
         '{1,NULL}'::int[], '{"",NULL}'::text[], date '0044-03-15 BC', time '24:00',
         timestamptz '2024-01-01 12:00:00.5+00', interval '-1 month 2 days 100000000 hours'),
        (2, NULL, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL)
        ) v DISTRIBUTED REPLICATED;
    CREATE TABLE t (n int PRIMARY KEY CHECK (n > 0), s text NOT NULL DEFAULT 'd');
    INSERT INTO t SELECT n, 'row ' || n % 7 FROM generate_series(1, 30000) n;
    DELETE FROM t WHERE n % 3 = 0;
    CREATE TABLE empty (n int);
    CREATE VIEW z AS SELECT n FROM t WHERE n < 5; CREATE VIEW a AS SELECT sum(n) FROM z;
    ALTER TABLE t RENAME n TO id;
    CREATE USER ann PASSWORD 'secret' READ ONLY;
    CREATE RESOURCE GROUP reports TO (user = 'ann') WITH (cpu_weight = 2);
    ALTER RESOURCE GROUP "default" WITH (queue_limit = 7)"#;

/// `tests/fixtures/backup-1` has them too.
const FACTS: [(&str, &str); 6] = [
    ("SELECT count(*), sum(id), count(DISTINCT s) FROM t", "20000 300000000 7"),
    ("SELECT s FROM t WHERE id = 29999", "row 4"),
    ("SELECT *, (SELECT count(*) FROM empty) FROM a", "7 0"),
    ("SELECT count(*) FROM pg_namespace WHERE nspname = 'unused'", "1"),
    (
        "SELECT name, cpu_weight, queue_limit FROM system.resource_groups",
        "default 10 7, reports 2 1024",
    ),
    (
        r#"SELECT * FROM "odd / name".kinds WHERE column1 = 1"#,
        "1 t -32768 NaN -0 -1.50 99999999999999999999999999999999999999 \t\"é x   \\x00ff \
         a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11 {1,NULL} {\"\",NULL} 0044-03-15 BC 24:00:00 \
         2024-01-01 12:00:00.5+00 -1 mons +2 days 100000000:00:00",
    ),
];

fn backed_up(nodes: usize) -> (Database, TempDir) {
    let (database, folder) = (support::open(nodes), TempDir::new().unwrap());
    run(&mut database.connect(), &format!("{CONTENTS}; BACKUP TO {}", quoted(folder.path())));
    (database, folder)
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.display())
}

fn restore(from: &Path) -> String {
    format!("RESTORE FROM {}", quoted(from))
}

fn check_facts(connection: &mut Connection) {
    for (sql, expected) in FACTS {
        assert_eq!(answer(connection, sql), expected);
    }
}

#[test]
fn everything_comes_back_in_a_cluster_of_another_size() {
    let kinds = r#"SELECT * FROM "odd / name".kinds ORDER BY 1"#;
    for (before, after) in [(1, 3), (3, 1)] {
        let ((old, backup), folder) = (backed_up(before), TempDir::new().unwrap());
        run(&mut connect(folder.path(), after), &restore(backup.path()));
        let new = super::open(folder.path(), after).unwrap();
        let connection = &mut new.connect();
        check_facts(connection);
        assert_eq!(answer(connection, kinds), answer(&mut old.connect(), kinds));
        let [old, new] = [&old, &new].map(|it| it.login("ann").unwrap());
        assert!(new.verifier().is_some() && new.verifier() == old.verifier());
        for (sql, code) in [
            ("INSERT INTO t VALUES (1)", SqlState::UNIQUE_VIOLATION),
            ("INSERT INTO t VALUES (0)", SqlState::CHECK_VIOLATION),
            ("DROP VIEW z", SqlState::DEPENDENT_OBJECTS),
        ] {
            assert_eq!(failure(connection, sql).code(), code, "{sql}");
        }
    }
}

#[test]
fn a_backup_of_the_first_format_is_restored() {
    let connection = &mut support::open(1).connect();
    run(connection, &restore(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/backup-1")));
    check_facts(connection);
}

#[test]
fn nothing_is_replaced() {
    let (database, backup) = backed_up(1);
    let connection = &mut database.connect();
    let again = format!("BACKUP TO {}", quoted(backup.path()));
    assert_eq!(failure(connection, &again).code(), SqlState::DUPLICATE_FILE);
    run(connection, r#"DROP TABLE t, "odd / name".kinds CASCADE"#);
    assert_eq!(failure(connection, &restore(backup.path())).code(), SqlState::DUPLICATE_TABLE);
    assert_eq!(answer(connection, "SHOW TABLES"), "empty");
    run(connection, "DROP TABLE empty; ALTER USER ann READ WRITE");
    assert_eq!(failure(connection, &restore(backup.path())).code(), SqlState::DUPLICATE_OBJECT);
    run(connection, &format!("DROP USER ann; BEGIN; {}; ROLLBACK", restore(backup.path())));
    assert_eq!(answer(connection, "SHOW TABLES"), "");
    run(connection, &restore(backup.path()));
    check_facts(connection);
}

#[test]
fn a_damaged_or_partial_backup_restores_nothing() {
    let ((_, backup), connection) = (backed_up(1), &mut support::open(1).connect());
    for file in files_in(backup.path()) {
        let (bytes, copy) = (fs::read(&file).unwrap(), TempDir::new().unwrap());
        copy_folder(backup.path(), copy.path());
        let (file, mut flipped) = (copy.path().join(file.file_name().unwrap()), bytes.clone());
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [&flipped[..], &bytes[..bytes.len() - 1], &bytes.repeat(2), &[]] {
            fs::write(&file, damaged).unwrap();
            assert_eq!(failure(connection, &restore(copy.path())).code(), SqlState::DATA_CORRUPTED);
        }
        fs::remove_file(file).unwrap();
        assert_eq!(failure(connection, &restore(copy.path())).code(), SqlState::UNDEFINED_FILE);
    }
    let manifest = backup.path().join(MANIFEST);
    let later = fs::read_to_string(&manifest).unwrap().replace("\"format\":1", "\"format\":2");
    fs::write(manifest, later).unwrap();
    assert_eq!(failure(connection, &restore(backup.path())).code(), SqlState::NOT_SUPPORTED);
    assert_eq!(answer(connection, "SHOW TABLES"), "");
}

#[test]
fn a_backup_is_of_its_transactions_snapshot() {
    let (database, backup) = (support::open(1), TempDir::new().unwrap());
    let (saving, other) = (&mut database.connect(), &mut database.connect());
    run(saving, "CREATE TABLE t AS SELECT 1 AS n; BEGIN READ ONLY; SELECT 1");
    run(other, "UPDATE t SET n = 2; CREATE TABLE later (n int)");
    run(saving, &format!("BACKUP TO {}", quoted(backup.path())));
    run(other, &format!("DROP TABLE t, later; {}", restore(backup.path())));
    assert_eq!(answer(other, "SHOW TABLES"), "t");
    assert_eq!(answer(other, "SELECT * FROM t"), "1");
}

#[test]
fn a_table_of_several_parts_comes_back_and_a_cancelled_backup_leaves_none() {
    let (database, folder) = (support::open(1), TempDir::new().unwrap());
    let (connection, save) =
        (&mut database.connect(), format!("BACKUP TO {}", quoted(folder.path())));
    run(
        connection,
        "CREATE TABLE t AS SELECT random() AS a, random() AS b FROM generate_series(1, 2000000)",
    );
    let handle = connection.handle();
    let error = std::thread::scope(|scope| {
        let saving = scope.spawn(|| failure(connection, &save));
        while files_in(folder.path()).is_empty() {
            std::thread::yield_now();
        }
        handle.cancel();
        saving.join().unwrap()
    });
    assert_eq!((error.code(), files_in(folder.path())), (SqlState::CANCELED, Vec::new()));
    let sums = "SELECT count(*), sum((a * 1e9)::int), sum((b * 1e9)::int) FROM t";
    let before = answer(connection, sums);
    run(connection, &format!("{save}; DROP TABLE t; {}", restore(folder.path())));
    assert_eq!(answer(connection, sums), before);
    assert!(files_in(folder.path()).len() > 3);
}

#[test]
fn only_a_superuser_reaches_a_backup_and_only_where_files_are_allowed() {
    let (allowed, other) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let allow_files = Some(vec![allowed.path().display().to_string()]);
    let database = Database::temporary(&Options { allow_files, ..support::options(1) }).unwrap();
    let (admin, here) = (&mut database.connect(), allowed.path().display());
    run(admin, &format!("CREATE USER ann PASSWORD 'secret'; BACKUP TO '{here}/b'"));
    let manifest = allowed.path().join("b").join(MANIFEST);
    std::os::unix::fs::symlink(&manifest, allowed.path().join("link")).unwrap();
    let ann = &mut database.connect_as(database.login("ann").unwrap());
    for sql in [
        format!("BACKUP TO '{here}/c'"),
        format!("RESTORE FROM '{here}/b'"),
        format!("SELECT * FROM read_json({})", quoted(&manifest)),
        format!("SELECT * FROM read_json('{here}/b/*.json')"),
        format!("SELECT * FROM read_json('{here}/link')"),
        format!("COPY (SELECT 1) TO {}", quoted(&manifest)),
    ] {
        assert_eq!(failure(ann, &sql).code(), SqlState::INSUFFICIENT_PRIVILEGE, "{sql}");
    }
    for sql in [format!("BACKUP TO {}", quoted(other.path())), restore(other.path())] {
        assert_eq!(failure(admin, &sql).code(), SqlState::INSUFFICIENT_PRIVILEGE, "{sql}");
    }
}
