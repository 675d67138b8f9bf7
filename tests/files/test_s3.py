"""Files in S3, against moto's server on loopback."""

import json
import logging
import select
import socket
import subprocess
import unittest
from typing import Any

import boto3
from moto.server import ThreadedMotoServer

from executable import EXECUTABLE, Rows, StatementFailed, run

KEY, SECRET, TOKEN = "dummy-key-id", "dummy-secret-key", "dummy-session-token"
ROWS = "(SELECT n, n % 3 AS part, md5(n::text) AS hash FROM generate_series(1, {}) AS s (n))"


class S3(unittest.TestCase):
    env: dict[str, str]
    client: Any

    @classmethod
    def setUpClass(cls) -> None:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
        server.start()
        cls.addClassCleanup(server.stop)
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        cls.env = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": TOKEN,
            "AWS_REGION": "us-east-1",
        }
        cls.client = boto3.client(
            "s3",
            endpoint_url=endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
        )
        cls.client.create_bucket(Bucket="data")

    def sql(self, *statements: str, nodes: int = 1) -> Rows:
        return run(*statements, env=self.env, nodes=nodes)

    def failure(self, statement: str) -> str:
        with self.assertRaises(StatementFailed) as caught:
            self.sql(statement)
        return str(caught.exception)

    def put(self, key: str, text: str) -> None:
        self.client.put_object(Bucket="data", Key=key, Body=text.encode())

    def keys(self, prefix: str) -> list[str]:
        found = self.client.list_objects_v2(Bucket="data", Prefix=prefix)
        return [entry["Key"] for entry in found.get("Contents", [])]

    def test_a_backup_goes_there_and_back(self) -> None:
        totals = "SELECT count(*), sum(n), max(hash) FROM t"
        create = f"CREATE TABLE t AS SELECT * FROM {ROWS.format(600_000)} AS rows"
        saved = self.sql(create, "BACKUP TO 's3://data/backup'", totals)
        self.assertGreater(len(self.keys("backup/")), 2)
        self.assertEqual(self.sql("RESTORE FROM 's3://data/backup/'", totals, nodes=2), saved)
        self.assertIn("58P02", self.failure("BACKUP TO 's3://data/backup'"))
        self.assertIn("no complete backup", self.failure("RESTORE FROM 's3://data/back'"))
        for path in ["shardlift-backup.json", "*.json", "shardlift-backup.json/"]:
            command = [EXECUTABLE, "run", "--allow-files", "s3://data", "-c"]
            command.append(f"SELECT * FROM read_json('s3://data/backup/{path}')")
            done = subprocess.run(command, env=self.env, capture_output=True, check=False)
            self.assertRegex(done.stderr, b"42501|58P01")

    def test_large_files_go_there_and_back(self) -> None:
        rows = ROWS.format(400_000)
        summary = "SELECT count(*), sum(n), max(hash) FROM {} AS t WHERE part > 0"
        expected = self.sql(summary.format(rows))
        for name in ["a b+c.parquet", "t.csv", "t.jsonl.zst"]:
            url = f"'s3://data/large/{name}'"
            self.sql(f"COPY {rows} TO {url}")
            for nodes in [1, 3]:
                self.assertEqual(self.sql(summary.format(url), nodes=nodes), expected, name)
        # An upload in parts has their number in its tag.
        self.assertIn("-", self.client.head_object(Bucket="data", Key="large/t.csv")["ETag"])

    def test_patterns_and_folders(self) -> None:
        for n, key in enumerate(["a.csv", "b.csv", "deep/c.csv", "_temporary/d.csv", ".e.csv"]):
            self.put(f"logs/{key}", f"n\n{10**n}\n")
        self.put("logs/_SUCCESS", "")
        self.put("logs/deep/", "")
        self.put("logs-too/f.csv", "n\n100000\n")
        sums = {"": 111, "/": 111, "/*": 111, "/?.csv": 11, "/[b-z].csv": 10, "/d*/*.csv": 100}
        for rest, total in sums.items():
            self.assertEqual(self.sql(f"SELECT sum(n) FROM 's3://data/logs{rest}'"), [[total]])
        loaded = ["CREATE TABLE t (n int)", "COPY t FROM 's3://data/logs/deep'", "FROM t"]
        self.assertEqual(self.sql(*loaded), [[100]])

    def test_a_name_that_exists_is_no_pattern(self) -> None:
        for n, key in enumerate(["a[1].csv", "a1.csv", "b[1]/c.csv", "b1/c.csv"]):
            self.put(f"names/{key}", f"n\n{10**n}\n")
        for rest, total in {"a[1].csv": 1, "a[0-9].csv": 10, "b[1]": 100, "[a]1.csv": 10}.items():
            self.assertEqual(self.sql(f"SELECT sum(n) FROM 's3://data/names/{rest}'"), [[total]])

    def test_a_pattern_lists_all_that_starts_like_it_and_no_more(self) -> None:
        for n in range(1001):
            self.put(f"many/day-{n:04}.txt", "")
        self.put("many/day-last.csv", "n\n7\n")
        # A listing fails if it comes to a key with an empty part.
        self.put("many/other//a.csv", "n\n1\n")
        self.assertEqual(self.sql("SELECT n FROM 's3://data/many/day-*'"), [[7]])

    def test_half_of_a_role_does_not_lead_to_the_metadata_address(self) -> None:
        self.client.put_object(Bucket="data", Key="open.csv", Body=b"n\n7\n", ACL="public-read")
        with socket.create_server(("127.0.0.1", 0)) as metadata:
            own = f"http://127.0.0.1:{metadata.getsockname()[1]}"
            env = {"AWS_ENDPOINT_URL": self.env["AWS_ENDPOINT_URL"], "AWS_METADATA_ENDPOINT": own}
            for half in [
                {"AWS_WEB_IDENTITY_TOKEN_FILE": "dummy"},
                {"AWS_CONTAINER_CREDENTIALS_FULL_URI": own},
            ]:
                self.assertEqual(run("FROM 's3://data/open.csv'", env=env | half), [[7]])
            self.assertEqual(select.select([metadata], [], [], 0)[0], [])

    def test_partitions(self) -> None:
        copy = f"COPY {ROWS.format(9)} TO 's3://data/hive' (PARTITION_BY (part))"
        self.sql(copy)
        self.assertEqual(self.keys("hive"), [f"hive/part={n}/data.parquet" for n in range(3)])
        query = "SELECT part, sum(n) FROM 's3://data/hive' WHERE part > 0 GROUP BY 1 ORDER BY 1"
        self.assertEqual(self.sql(query, nodes=2), [[1, 12], [2, 15]])
        self.assertIn("58P02", self.failure(copy))

    def test_a_failed_export_leaves_the_old_object(self) -> None:
        self.put("old.csv", "n\n1\n")
        rows = "(SELECT 1 / (99999 - n) AS n FROM generate_series(1, 99999) AS s (n))"
        self.assertIn("22012", self.failure(f"COPY {rows} TO 's3://data/old.csv'"))
        self.assertEqual(self.sql("SELECT * FROM 's3://data/old.csv'"), [[1]])

    def test_an_object_that_changes_fails_the_query(self) -> None:
        self.sql(f"COPY {ROWS.format(2_000_000)} TO 's3://data/changing.parquet'")
        query = "SELECT * FROM 's3://data/changing.parquet'"
        command = [EXECUTABLE, "run", "--format", "json", "--threads", "1", "-c", query]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=self.env, stdout=pipe, stderr=pipe) as process:
            # Rows that nobody reads hold the scan back.
            assert process.stdout
            start = process.stdout.read(100_000)
            self.put("changing.parquet", "other")
            reply = json.loads(start + process.stdout.read())
        self.assertIn("changed while it was being read", reply["error"]["message"])

    def test_errors_name_their_cause_and_no_secret(self) -> None:
        causes = {
            "SELECT * FROM 's3://data/missing.csv'": "58P01",
            "SELECT * FROM 's3://missing/*.csv'": "NoSuchBucket",
            "COPY (SELECT 1) TO 's3://missing/a.csv'": "NoSuchBucket",
        }
        for statement, cause in causes.items():
            output = self.failure(statement)
            self.assertIn(cause, output)
            self.assertNotIn("dummy", output)
