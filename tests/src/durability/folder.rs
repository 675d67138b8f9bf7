//! Folders that are not as they should be.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use shardlift::{Error, SqlState};
use tempfile::TempDir;

use super::*;

const SUM: &str = "SELECT sum(n), sum(length(s)) FROM t";

/// A database whose table `t` is one file.
fn database() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("a/b");
    let table = "CREATE TABLE t AS SELECT n, 'row ' || n AS s FROM numbers WHERE n < 3000";
    run(&mut connect(&path, 1), &format!("{NUMBERS}; {table}; DROP TABLE numbers"));
    (folder, path)
}

fn refusal(path: &Path) -> Error {
    let files = segment_files(path);
    let error = open(path, 1).err().expect("the database is refused");
    assert_eq!(segment_files(path), files);
    error
}

#[test]
fn files_are_the_owners_only() {
    let (_folder, path) = database();
    let own = fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path());
    for path in own.chain(segment_files(&path)).chain([path.clone()]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_second_process_is_refused() {
    let (_folder, path) = database();
    let first = open(&path, 1).unwrap();
    let second = || Command::new(EXECUTABLE).args(["run", "-c", SUM, "--db"]).arg(&path).output();
    let refused = second().unwrap();
    assert!(!refused.status.success());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("is already open"));
    drop(first);
    assert!(second().unwrap().status.success());
}

#[test]
fn a_folder_that_holds_something_else_is_left_alone() {
    for name in ["notes.txt", "identity", "catalog"] {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join(name), "mine").unwrap();
        let error = open(folder.path(), 1).err().unwrap();
        assert!(error.message().ends_with("is not a shardlift database"), "{error}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "mine");
    }
}

#[test]
fn a_wrong_catalog_stops_the_start_and_deletes_nothing() {
    let ((_folder, path), (_other_folder, other)) = (database(), database());
    let catalog = path.join("catalog");
    let older = fs::read(&catalog).unwrap();
    run(&mut connect(&path, 1), "INSERT INTO t SELECT * FROM t");
    let right = fs::read(&catalog).unwrap();
    for (bytes, problem) in [
        (older, "but the database has reached"),
        (fs::read(other.join("catalog")).unwrap(), "belongs to another database"),
        (Vec::new(), "is damaged"),
        (right[..5000].to_vec(), "is damaged"),
        (vec![7; right.len()], "is damaged"),
    ] {
        fs::write(&catalog, bytes).unwrap();
        let error = refusal(&path);
        assert!(
            error.message().contains(problem) && error.message().contains("catalog"),
            "{error}"
        );
    }
    fs::remove_file(&catalog).unwrap();
    assert_eq!(refusal(&path).code(), SqlState::UNDEFINED_FILE);
    fs::write(&catalog, right).unwrap();

    let identity = fs::read_to_string(path.join("identity")).unwrap();
    for wrong in [identity.replace("format 1", "format 0"), String::new()] {
        fs::write(path.join("identity"), wrong).unwrap();
        assert_eq!(refusal(&path).code(), SqlState::WRONG_STATE);
    }
    fs::write(path.join("identity"), identity).unwrap();
    assert_eq!(answer(&mut connect(&path, 1), "SELECT count(*) FROM t"), "6000");
}

#[test]
fn a_damaged_segment_is_named_and_never_believed() {
    let (_folder, path) = database();
    let expected = answer(&mut connect(&path, 1), SUM);
    let file = segment_files(&path).remove(0);
    let right = fs::read(&file).unwrap();
    let flips = (0..176).step_by(7).chain((200..right.len()).step_by(right.len() / 12)).map(|at| {
        let mut bytes = right.clone();
        bytes[at] ^= 0x10;
        bytes
    });
    let mut noticed = 0;
    for bytes in flips.chain([Vec::new(), right[..right.len() / 2].to_vec()]) {
        fs::write(&file, bytes).unwrap();
        match rows(&mut connect(&path, 1), SUM) {
            // Nothing reads the padding between columns.
            Ok(rows) => assert_eq!(rows[0].join(" "), expected),
            Err(error) => {
                assert_eq!(error.code(), SqlState::DATA_CORRUPTED);
                assert!(error.message().contains(file.to_str().unwrap()), "{error}");
                noticed += 1;
            }
        }
    }
    assert!(noticed >= 38, "{noticed}");

    fs::remove_file(&file).unwrap();
    let mut connection = connect(&path, 1);
    assert!(failure(&mut connection, SUM).message().contains(file.to_str().unwrap()));
    run(&mut connection, "DROP TABLE t");
}

#[test]
fn a_damaged_catalog_is_named_and_never_believed() {
    let (folder, path) = database();
    let query = "SELECT sum(n), sum(length(s)), (SELECT sum(d) FROM digits) FROM t";
    let expected = answer(&mut connect(&path, 1), query);
    let right = fs::read(path.join("catalog")).unwrap();
    let used = (0..right.len()).step_by(4096).filter(|&page| right[page] != 0);
    for (number, page) in used.enumerate().take(40) {
        let (copy, mut bytes) = (folder.path().join(number.to_string()), right.clone());
        copy_folder(&path, &copy);
        bytes[page + number * 13 % 200] ^= 0x41;
        fs::write(copy.join("catalog"), bytes).unwrap();
        match open(&copy, 1).and_then(|database| rows(&mut database.connect(), query)) {
            Ok(rows) => assert_eq!(rows[0].join(" "), expected),
            Err(error) => assert!(error.message().contains("catalog"), "{error}"),
        }
        assert_eq!(segment_files(&copy).len(), segment_files(&path).len());
    }
}

#[test]
fn files_go_when_nothing_needs_them() {
    for nodes in [1, 3] {
        let folder = TempDir::new().unwrap();
        let (path, files) = (folder.path(), || segment_files(folder.path()));
        let database = open(path, nodes).unwrap();
        let [mut reader, mut writer] = [database.connect(), database.connect()];
        let wide = "SELECT lpad(n::text, 30) AS s FROM numbers";
        run(&mut writer, NUMBERS);
        let before = files();

        run(&mut writer, &format!("BEGIN; CREATE TABLE t AS {wide}"));
        assert!(files().len() > before.len());
        run(&mut writer, "ROLLBACK; CREATE TABLE t (s TEXT UNIQUE)");
        failure(&mut writer, &format!("INSERT INTO t {wide} UNION ALL {wide}"));
        until(|| files() == before);

        run(&mut writer, &format!("INSERT INTO t {wide}"));
        run(&mut reader, "BEGIN; SELECT 1");
        run(&mut writer, "DROP TABLE t");
        assert_eq!(answer(&mut reader, "SELECT sum(length(s)) FROM t"), "300000");
        run(&mut reader, "COMMIT");
        until(|| files() == before);
    }
}

#[test]
fn only_segments_are_swept_away() {
    let (_folder, path) = database();
    let [orphan, foreign] = ["00000000000000aa-0001000000000000.segment", "mine.segment"]
        .map(|name| path.join("segments").join(name));
    [&orphan, &foreign].iter().for_each(|file| fs::write(file, "x").unwrap());
    drop(open(&path, 1).unwrap());
    assert!(!orphan.exists() && foreign.exists());
}
