"""Starts the server, and points every client at it through libpq's variables.

Without SHARDLIFT in the environment the tests use the server that those variables already name.
PostgreSQL passes them too, which is where their expected values come from.
"""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator

import psycopg
import pytest

TABLES = """
DROP TABLE IF EXISTS books CASCADE;
CREATE TABLE books (
    id integer PRIMARY KEY,
    title varchar(40) NOT NULL UNIQUE,
    price numeric(6, 2) DEFAULT 0 CHECK (price >= 0.0),
    published date,
    tags text[]
);
INSERT INTO books VALUES
    (1, 'Dune', 9.50, '1965-08-01', '{sand,"two words"}'),
    (2, 'Émile, or "On Education"', 12.00, '1762-05-01', '{}'),
    (3, 'Untitled', NULL, NULL, NULL);
CREATE VIEW cheap AS SELECT id, title FROM books WHERE price < 10;
"""


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    program = os.environ.get("SHARDLIFT")
    if program is None:
        yield
        return
    password = secrets.token_hex(16)
    folder = tmp_path_factory.mktemp("database")
    command = [program, "serve", "--db", str(folder), "--listen", "127.0.0.1:0"]
    environment = os.environ | {"SHARDLIFT_PASSWORD": password}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            events = (json.loads(line) for line in process.stderr)
            ready = next(event for event in events if event["message"].startswith("Listening"))
            port = ready["address"].rsplit(":", 1)[1]
            os.environ.update(PGHOST="127.0.0.1", PGPORT=port, PGPASSWORD=password)
            os.environ.update(PGUSER="shardlift", PGDATABASE="shardlift")
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(autouse=True)
def books(server: None) -> None:
    with psycopg.connect() as connection:
        connection.execute(TABLES)
