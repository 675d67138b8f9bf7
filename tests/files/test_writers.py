"""Files as pyarrow, DuckDB, Polars and Spark write them, and ours as those programs read them."""

import os
import sys
import tempfile
import unittest
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import polars
import pyarrow
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
from pyspark.sql import SparkSession

from executable import run

COUNT = 30_000
KINDS = ["plain", 'é, "quoted"', "a=b/c", None]


def row(n: int) -> dict[str, object]:
    return {
        "id": n,
        "kind": KINDS[n % 4],
        "note": f"line {n}\nnext" if n % 5 else None,
        "price": Decimal(n % 977 - 500) / 4 if n % 7 else None,
        "ratio": n / 8,
        "day": date(1969, 12, 1) + timedelta(days=n // 100),
        "moment": datetime.fromisoformat("1950-06-01") + timedelta(days=n, microseconds=n),
        "flag": n % 3 == 0,
    }


SCHEMA = pyarrow.schema(
    {
        "id": pyarrow.int64(),
        "kind": pyarrow.string(),
        "note": pyarrow.string(),
        "price": pyarrow.decimal128(12, 2),
        "ratio": pyarrow.float64(),
        "day": pyarrow.date32(),
        "moment": pyarrow.timestamp("us"),
        "flag": pyarrow.bool_(),
    }
)
TABLE = pyarrow.Table.from_pylist([row(n) for n in range(COUNT)], SCHEMA)

# With few columns and with predicates, Parquet takes other paths than for whole rows.
QUERIES = [
    "SELECT id, kind, note, price, ratio, day::text, moment::timestamp::text, flag FROM t"
    + " ORDER BY 1",
    "SELECT kind, count(price), sum(price), max(note) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT id, note, price FROM t WHERE id IN (5, 12345, 29999, 40000) ORDER BY 1",
    "SELECT count(*), sum(id) FROM t WHERE kind = 'plain' AND price < -1 AND note IS NULL",
    "SELECT count(*), sum(ratio) FROM t WHERE day BETWEEN DATE '1969-12-30' AND DATE '1970-01-02'",
    "SELECT a.id, b.kind FROM t AS a JOIN t AS b ON a.id = b.id WHERE a.price = 3.25 ORDER BY 1",
]


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    connection.register("t", TABLE)
    return connection


EXPECTED = [[list(row) for row in connect().execute(query).fetchall()] for query in QUERIES]


class Writers(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def check_all(self) -> None:
        for path in sorted(self.folder.iterdir()):
            view = f"CREATE VIEW t AS SELECT * FROM '{path}'"
            for query, expected in zip(QUERIES, EXPECTED, strict=True):
                with self.subTest(file=path.name, query=query):
                    found = run(view, query)
                    self.assertEqual(len(found), len(expected))
                    for pair in zip(found, expected, strict=True):
                        self.assertEqual(*pair)

    def test_pyarrow(self) -> None:
        deltas = {"id": "DELTA_BINARY_PACKED", "note": "DELTA_BYTE_ARRAY"}
        codecs = ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]
        variants: list[dict[str, object]] = [{"compression": codec} for codec in codecs]
        variants += [
            {"data_page_version": "2.0", "row_group_size": 7000},
            {"write_page_index": True, "data_page_size": 2000, "store_decimal_as_integer": True},
            {"use_deprecated_int96_timestamps": True, "version": "1.0"},
            {"use_dictionary": False, "column_encoding": deltas | {"ratio": "BYTE_STREAM_SPLIT"}},
            {"write_statistics": False, "dictionary_pagesize_limit": 1000},
        ]
        for number, options in enumerate(variants):
            pyarrow.parquet.write_table(TABLE, self.path(f"{number}.parquet"), **options)
        pyarrow.parquet.write_to_dataset(TABLE, self.path("dataset"), partition_cols=["kind"])
        pyarrow.feather.write_feather(TABLE, self.path("t.feather"))
        with pyarrow.ipc.new_stream(self.path("t.arrows"), SCHEMA) as stream:
            stream.write_table(TABLE, max_chunksize=999)
        pyarrow.csv.write_csv(TABLE, self.path("t.csv"))
        self.check_all()

    def test_duckdb(self) -> None:
        variants = {
            "usual.parquet": "FORMAT parquet",
            "v2.parquet": "PARQUET_VERSION v2, ROW_GROUP_SIZE 4096, COMPRESSION zstd",
            "groups.parquet": "ROW_GROUP_SIZE 4096, DICTIONARY_SIZE_LIMIT 100000",
            "partitions": "FORMAT parquet, PARTITION_BY (kind)",
            "t.csv.gz": "HEADER",
            "t.json": "FORMAT json",
        }
        for name, options in variants.items():
            connect().execute(f"COPY t TO '{self.path(name)}' ({options})")
        self.check_all()

    def test_polars(self) -> None:
        frame = polars.DataFrame(TABLE)
        frame.write_parquet(self.path("t.parquet"))
        frame.write_parquet(self.path("partitions"), partition_by="kind")
        frame.write_csv(self.path("t.csv"))
        coded = frame.with_columns(polars.col("kind").cast(polars.Categorical))
        coded.write_parquet(self.path("coded.parquet"), compression="snappy", row_group_size=5000)
        coded.write_ipc(self.path("coded.arrow"), compression="zstd")
        self.check_all()

    def test_spark(self) -> None:
        os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
        spark = builder.config("spark.sql.session.timeZone", "UTC").getOrCreate()
        self.addCleanup(spark.stop)
        source = Path(self.enterContext(tempfile.TemporaryDirectory())) / "source.parquet"
        pyarrow.parquet.write_table(TABLE, source)
        frame = spark.read.parquet(str(source)).repartitionByRange(2, "id")
        frame = frame.withColumn("moment", frame["moment"].cast("timestamp"))
        frame.write.option("parquet.bloom.filter.enabled", "true").parquet(self.path("usual"))
        frame.write.partitionBy("kind").parquet(self.path("partitions"))
        frame.write.option("parquet.writer.version", "v2").parquet(self.path("v2"))
        with_micros = "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"
        frame.write.csv(self.path("csv"), header=True, escape='"', timestampFormat=with_micros)
        frame.write.json(self.path("json"), timestampFormat=with_micros)

        names = {path.name for path in self.folder.glob("partitions/*")}
        self.assertLessEqual(
            {"_SUCCESS", "._SUCCESS.crc", "kind=__HIVE_DEFAULT_PARTITION__"}, names
        )
        schema = pyarrow.parquet.ParquetFile(next(self.folder.glob("usual/*.parquet"))).schema
        self.assertEqual(schema.column(SCHEMA.get_field_index("moment")).physical_type, "INT96")
        self.check_all()

    def test_others_read_our_files(self) -> None:
        source, parquet, csv = (self.path(it) for it in ["t.arrow", "t.parquet", "t.csv"])
        pyarrow.feather.write_feather(TABLE, source)
        run(*(f"COPY (SELECT * FROM '{source}' ORDER BY id) TO '{it}'" for it in [parquet, csv]))
        rows = TABLE.to_pylist()
        self.assertTrue(pyarrow.parquet.read_table(parquet).to_pylist() == rows)
        self.assertTrue(polars.read_parquet(parquet).to_dicts() == rows)
        for file in [parquet, csv]:
            self.assertTrue(duckdb.sql(f"FROM '{file}'").to_arrow_table().to_pylist() == rows)
