//! The list of folders and URLs that statements may use.

use std::os::unix::fs::symlink;

use shardlift::{Database, Options};

use super::{Folder, assert_has};
use crate::support;

#[test]
fn only_allowed_files_are_read_or_written() {
    let mut folder = Folder::new(1);
    for name in ["open/a.csv", "open/deep/b.csv", "open-too/c.csv", "closed/secret.csv"] {
        folder.write(name, "n\n1\n");
    }
    let path = |name: &str| folder.path.path().join(name);
    std::fs::create_dir(path("open/links")).unwrap();
    symlink(path("closed"), path("open/links/folder")).unwrap();
    symlink(path("closed/secret.csv"), path("open/links/file.csv")).unwrap();
    symlink(path("closed/new.csv"), path("open/links/dangling")).unwrap();
    let prefixes = [folder.expand("~/open"), "http://127.0.0.1:1/open".to_owned()];
    let options = Options { allow_files: Some(prefixes.into()), ..support::options(1) };
    folder.connection = Database::open_with(path("open/db"), &options).unwrap().connect();

    assert_eq!(folder.run("SELECT sum(n) FROM read_csv(['~/open/*.csv', '~/open/deep'])"), "2");
    folder.run("COPY (SELECT 2 AS n) TO '~/open/deep/new.csv'");
    assert_has(&folder.fail("SELECT * FROM '~/open/missing.csv'"), &["58P01"]);

    folder.run("CREATE TABLE t (n int)");
    let refused = [
        "~/closed/secret.csv",
        "~/closed/missing.csv",
        "~/open-too/c.csv",
        "~/open/../closed/secret.csv",
        "~/closed/../open/a.csv",
        "~/*/a.csv",
        "~/open/links/file.csv",
        "~/open/links/dangling",
        "~/open/links/folder/secret.csv",
        "~/open/db/new.csv",
        "/dev/stdin",
        "http://127.0.0.1:1/open-too/a.csv",
        "http://127.0.0.1:1/open/../a.csv",
        "http://127.0.0.1:1/open/..%2Fa.csv",
    ];
    for path in refused {
        for sql in ["SELECT * FROM '?'", "COPY t FROM '?'", "COPY t TO '?'"] {
            assert_has(&folder.fail(&sql.replace('?', path)), &["42501", "--allow-files"]);
        }
    }
    // Whether anything matches behind a forbidden folder must not show.
    let blind =
        ["~/open/.?/closed/none*", "~/open/links/*/none*", "~/open/d?/none*", "~/open/**/none"];
    let folders = ["~/open", "~/open/links", "~/open/links/*/*.csv", "~/open/db/*", "-"];
    for path in folders.into_iter().chain(blind) {
        let error = folder.fail(&format!("SELECT * FROM '{path}'"));
        assert!(error.starts_with("42501") && !error.contains("secret"), "{path}: {error}");
    }
}
