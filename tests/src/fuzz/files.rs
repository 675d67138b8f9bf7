//! Parquet, Arrow, CSV and JSON files.

use std::fs;

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use shardlift::{Connection, Database, Options};
use tempfile::TempDir;

use super::{Findings, confined, damage, try_statement};
use crate::support::rows;

const ROWS: &str = r#"SELECT n, nullif(n % 7, 0)::smallint AS gaps, n / 4.0 AS real,
    (n / 8.0)::numeric(7, 2) AS price, n * 100000000000000000000.5 AS wide, n % 2 = 0 AS even,
    date '2020-01-01' + n AS day, 'kind ' || n % 3 AS kind, E'é, "row"\n' || nullif(n % 50, 0) AS name,
    ARRAY[n % 3, NULL] AS list FROM generate_series(1, 200) n"#;

/// `FILE` stands for the file. Facts from its statistics choose the code of the last two.
const QUERIES: [&str; 4] = [
    "SELECT * FROM FILE",
    "SELECT n, name, wide, price FROM FILE WHERE n > 120 AND kind = 'kind 1'",
    "SELECT gaps, kind, count(*), sum(price), max(name) FROM FILE GROUP BY 1, 2",
    "SELECT count(*), max(b.day), sum(a.real) FROM FILE a JOIN FILE b ON a.gaps = b.n",
];

struct Folder {
    connection: Connection,
    path: TempDir,
}

impl Folder {
    fn new() -> Self {
        let path = TempDir::new().unwrap();
        let options = confined(vec![path.path().display().to_string()]);
        let mut connection = Database::temporary(&options).unwrap().connect();
        connection.execute("SET statement_timeout = '2s'").unwrap();
        Self { connection, path }
    }

    /// Gives the file's name in quotes.
    fn write(&self, extension: &str, bytes: &[u8]) -> String {
        let path = self.path.path().join("file").with_extension(extension);
        fs::write(&path, bytes).unwrap();
        format!("'{}'", path.display())
    }

    /// Tries damaged copies of the `good` files, each of which has its extension.
    fn fuzz(mut self, good: &[(&str, Vec<u8>)], findings: &mut Findings) {
        for (extension, bytes) in good {
            let sql = QUERIES[1].replace("FILE", &self.write(extension, bytes));
            assert_eq!(rows(&mut self.connection, &sql).unwrap().len(), 27);
        }
        while let Some(mut dice) = findings.next() {
            let (extension, bytes) = &good[dice.below(good.len())];
            let sql = dice
                .pick(&QUERIES)
                .replace("FILE", &self.write(extension, &damage(bytes, &mut dice)));
            findings.judge(&sql, &try_statement(&mut self.connection, &sql));
        }
    }

    fn exported<'a>(&mut self, extension: &'a str) -> (&'a str, Vec<u8>) {
        let file = self.write(extension, b"");
        self.connection.execute(&format!("COPY ({ROWS}) TO {file}")).unwrap();
        (extension, fs::read(file.trim_matches('\'')).unwrap())
    }
}

fn batches() -> Vec<RecordBatch> {
    let standard = Database::temporary(&Options::default()).unwrap();
    standard.connect().query(ROWS).unwrap().map(Result::unwrap).collect()
}

pub fn parquet(findings: &mut Findings) {
    let batches = batches();
    let written = |kind: usize| {
        let properties = WriterProperties::builder()
            .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][kind & 1])
            .set_compression([Compression::UNCOMPRESSED, Compression::SNAPPY][kind >> 1 & 1])
            .set_dictionary_enabled(kind < 4)
            .set_encoding(Encoding::PLAIN)
            .set_write_batch_size(70)
            .set_data_page_row_count_limit(70);
        let writer =
            ArrowWriter::try_new(Vec::new(), batches[0].schema(), Some(properties.build()));
        let mut writer = writer.unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        ("parquet", writer.into_inner().unwrap())
    };
    Folder::new().fuzz(&Vec::from_iter((0..8).map(written)), findings);
}

pub fn arrow(findings: &mut Findings) {
    let batches = batches();
    let written = |compression| {
        let options = IpcWriteOptions::default().try_with_compression(compression).unwrap();
        let mut writer =
            FileWriter::try_new_with_options(Vec::new(), &batches[0].schema(), options).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        ("arrow", writer.into_inner().unwrap())
    };
    Folder::new().fuzz(
        &[None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)].map(written),
        findings,
    );
}

pub fn text(findings: &mut Findings) {
    let mut folder = Folder::new();
    let good = ["csv", "tsv", "json", "csv.gz"].map(|extension| folder.exported(extension));
    folder.fuzz(&good, findings);
}

/// Whatever stands where a file is cut for the threads, every field comes out as it was written.
pub fn chunked_csv(findings: &mut Findings) {
    const PIECES: [&str; 8] = ["a", "é", ",", "\"", "\n", "\r\n", " ", "\n1,\""];
    let mut folder = Folder::new();
    while let Some(mut dice) = findings.next() {
        let (mut file, mut fields) = (String::from("n,field\n"), Vec::new());
        let (line_end, longest) = (dice.pick(&["\n", "\r\n"]), dice.pick(&[60, 3000, 200_000]));
        while file.len() < 600_000 {
            let field: String = (0..=dice.below(longest)).map(|_| dice.pick(&PIECES)).collect();
            file += &format!("{},\"{}\"{line_end}", fields.len(), field.replace('"', "\"\""));
            fields.push(vec![field]);
        }
        let file = folder.write("csv", file.as_bytes());
        let outcome = rows(&mut folder.connection, &format!("SELECT field FROM {file} ORDER BY n"));
        findings.judge("a CSV file", &outcome);
        if outcome.as_ref() != Ok(&fields) {
            findings.add(format_args!("other rows than were written: {:?}", outcome.err()));
        }
    }
}
