//! Files on a web server, which the tests run on loopback.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use shardlift::{Database, Options};

use super::{Folder, assert_has};

type Files = Mutex<HashMap<String, Vec<u8>>>;

/// A path's first folder says how it behaves. Gives its URL.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, files) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::<Files>::default());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let files = Arc::clone(&files);
            thread::spawn(move || answer(stream, &files));
        }
    });
    url
}

fn answer(mut stream: TcpStream, files: &Files) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let lines: Vec<_> = lines.collect();
    let header = |name: &str| lines.iter().find_map(|line| line.strip_prefix(name));
    let request: Vec<_> = lines.first().map_or("", |line| line).split(' ').collect();
    let [method, target, _] = request[..] else { return Ok(()) };
    let (manner, name) = target[1..].split('?').next().unwrap().split_once('/').unwrap();

    let mut files = files.lock().unwrap();
    let (status, headers, body) = match (method, manner, files.get_mut(name)) {
        ("PUT", ..) => {
            let mut body = vec![0; header("content-length: ").unwrap().parse().unwrap()];
            reader.read_exact(&mut body)?;
            files.insert(name.to_owned(), body);
            (201, String::new(), Vec::new())
        }
        (_, "signed", _) if !target.ends_with("?key=right-secret") => {
            (403, String::new(), format!("{target} is not signed").into_bytes())
        }
        (_, "moved", _) => (302, format!("Location: /plain/{name}\r\n"), Vec::new()),
        (_, "silent", _) => {
            drop(files);
            return reader.read(&mut [0]).map(drop);
        }
        (.., None) => (404, String::new(), Vec::new()),
        (.., Some(body)) => {
            let range = header("range: bytes=").filter(|_| manner != "whole");
            let range = range.and_then(|range| range.split_once('-'));
            let range =
                range.map(|(first, last)| [first, last].map(|it| it.parse::<usize>().unwrap()));
            let mut hasher = DefaultHasher::new();
            // Once planning is over, which reads only the file's first byte and its end.
            (&body, manner == "changing" && range.is_some_and(|it| it[0] == 4)).hash(&mut hasher);
            let tag = format!("ETag: \"{}\"\r\n", hasher.finish());
            match range {
                Some([first, last]) => {
                    let range = format!("Content-Range: bytes {first}-{last}/{}\r\n", body.len());
                    (206, tag + &range, body[first..=last].to_vec())
                }
                None => (200, tag, body.clone()),
            }
        }
    };
    drop(files);
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n"
    )?;
    stream.write_all(&body)
}

const ROWS: &str = "(SELECT n, 'row ' || n AS note FROM generate_series(1, 20000) AS s (n))";

#[test]
fn files_are_written_and_read() {
    let (url, mut folder) = (serve(), Folder::new(2));
    for name in ["t.parquet", "t.csv", "t.jsonl.gz"] {
        folder.run(&format!("COPY {ROWS} TO '{url}/plain/{name}'"));
        for manner in ["plain", "whole", "moved", "signed"] {
            let from = format!("'{url}/{manner}/{name}?key=right-secret'");
            let found = folder.run(&format!("SELECT sum(n), max(note) FROM {from} WHERE n > 1"));
            assert_eq!(found, "200009999|row 9999", "{manner} {name}");
        }
    }
    assert_has(&folder.fail(&format!("SELECT * FROM '{url}/plain/none.csv'")), &["58P01"]);
    let changed = folder.fail(&format!("SELECT sum(n) FROM '{url}/changing/t.parquet'"));
    assert_has(&changed, &["58030", "changed while it was being read"]);

    let options = Options { allow_files: Some(vec![format!("{url}/moved")]), ..Options::default() };
    folder.connection = Database::temporary(&options).unwrap().connect();
    assert_has(&folder.fail(&format!("SELECT * FROM '{url}/moved/t.csv'")), &["302"]);
}

#[test]
fn secrets_are_not_shown() {
    let (url, mut folder) = (serve(), Folder::new(1));
    folder.run(&format!("COPY {ROWS} TO '{url}/plain/t.csv'"));
    let from = format!("read_csv('{url}/signed/t.csv?key=right-secret', filename => true)");
    let shown = [
        folder.run(&format!("EXPLAIN SELECT * FROM {from}")),
        folder.run(&format!("SELECT min(filename) FROM {from}")),
        folder.fail(&format!("SELECT * FROM '{url}/signed/t.csv?key=wrong-secret'")),
    ];
    assert!(
        shown.iter().all(|it| it.contains("/signed/t.csv") && !it.contains("secret")),
        "{shown:?}"
    );
    assert_has(&shown[2], &["42501", "403"]);
    let page = folder.run(&format!("EXPLAIN (FORMAT HTML) SELECT * FROM {from}"));
    assert!(page.contains("/signed/t.csv") && !page.contains("right-secret"));
    assert!(!folder.fail("SELECT * FROM 'https://user:secret?x@host/t.csv'").contains("secret"));
    let signed = format!("'{url}/signed/t.csv?key=right-secret'");
    for sql in [format!("SELECT nite FROM {signed}"), format!("SELECT 1 FROM {signed}, {signed}")] {
        let error = folder.try_run(&sql).unwrap_err();
        assert!(
            error.position().is_none() && !format!("{error:?}").contains("secret"),
            "{error:?}"
        );
    }
    let error =
        folder.fail(&format!("SELECT * FROM '{}/t.csv'", url.replace("//", "//me:secret@")));
    assert!(error.starts_with("0A000") && !error.contains("secret"), "{error}");
}

#[test]
fn a_silent_server_holds_up_no_other_statement() {
    let (url, folder) = (serve(), Folder::new(1));
    let database =
        Database::temporary(&Options { threads: Some(1), ..Options::default() }).unwrap();
    let mut connection = database.connect();
    connection.execute("SET statement_timeout = '200ms'").unwrap();
    let error = connection.execute(&format!("SELECT * FROM '{url}/silent/t.csv'")).err().unwrap();
    assert_eq!(error.code().as_str(), "57014");

    // The request is still under way, and the node has one worker.
    connection = database.connect();
    connection.execute("SET statement_timeout = '30s'").unwrap();
    connection.execute(&folder.expand("COPY (SELECT 1 AS n) TO '~/t.csv'")).unwrap();
    assert_eq!(fs::read_to_string(folder.expand("~/t.csv")).unwrap(), "n\n1\n");
}
