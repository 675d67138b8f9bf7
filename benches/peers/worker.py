"""Runs one peer engine for the benchmark harness.

    worker.py load|serve SETUP

SETUP is JSON with the fields of `Setup`. `load` copies the Parquet files into the engine's own
database and exits. `serve` prints the engine's version, then answers each line of JSON on
standard input with one on standard output:

    {"time": SQL}   ->  {"time_ms": 1.5}
    {"fetch": SQL}  ->  {"columns": [{"name": ..., "type": ...}], "rows": [[text or null]]}
    either          ->  {"error": {"message": ...}}
"""

import json
import sys
import time
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, ClassVar

Reply = dict[str, object]


@dataclass(frozen=True)
class Setup:
    engine: str
    threads: int
    database: str
    # Each table's file, and the condition for its deleted rows.
    tables: dict[str, tuple[str, str | None]]
    shardlift: dict[str, Any]


def quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote


class Peer(ABC):
    package: ClassVar[str]

    @abstractmethod
    def __init__(self, setup: Setup, loading: bool) -> None: ...

    @abstractmethod
    def load(self, table: str, file: str) -> None:
        """Copies a file into the database. Both arguments are already quoted."""

    def delete(self, table: str, condition: str) -> None:
        self.run(f"DELETE FROM {table} WHERE {condition}")

    @abstractmethod
    def run(self, sql: str) -> object:
        """Runs a query to its end, by the cheapest way that the engine offers."""

    def fetch(self, sql: str) -> Reply:
        raise ValueError(f"{self.package} is not a reference for answers")

    def version(self) -> str:
        return version(self.package)

    @abstractmethod
    def close(self) -> None: ...


class DuckDb(Peer):
    package = "duckdb"

    def __init__(self, setup: Setup, loading: bool) -> None:
        import duckdb

        self.connection = duckdb.connect(setup.database, read_only=not loading)
        for setting in (
            f"threads = {setup.threads}",
            "enable_progress_bar = false",
            # With these two, its answers are PostgreSQL's.
            "integer_division = true",
            "default_null_order = 'nulls_last_on_asc_first_on_desc'",
        ):
            self.connection.execute(f"SET {setting}")

    def load(self, table: str, file: str) -> None:
        self.connection.execute(f"CREATE TABLE {table} AS SELECT * FROM read_parquet({file})")

    def run(self, sql: str) -> object:
        result = self.connection.sql(sql)
        return None if result is None else result.to_arrow_table()

    def fetch(self, sql: str) -> Reply:
        result = self.connection.sql(sql)
        columns = zip(result.columns, result.types, strict=True)
        return {
            "columns": [{"name": name, "type": str(kind).lower()} for name, kind in columns],
            "rows": result.project("COLUMNS(*)::VARCHAR").fetchall(),
        }

    def close(self) -> None:
        self.connection.close()


class Hyper(Peer):
    package = "tableauhyperapi"

    def __init__(self, setup: Setup, loading: bool) -> None:
        from tableauhyperapi import Connection, CreateMode, HyperProcess, Telemetry

        parameters = {
            "log_config": "",
            # Older formats have no REAL, and no decimals beyond 18 digits.
            "default_database_version": "4",
            # The hard limit alone has no effect.
            "soft_concurrent_query_thread_limit": str(setup.threads),
            "hard_concurrent_query_thread_limit": str(setup.threads),
        }
        telemetry = Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU
        self.server = HyperProcess(telemetry, parameters=parameters)
        mode = CreateMode.CREATE if loading else CreateMode.NONE
        self.connection = Connection(self.server.endpoint, setup.database, mode)

    def load(self, table: str, file: str) -> None:
        self.run(f"CREATE TABLE {table} AS (SELECT * FROM external({file}, FORMAT => 'parquet'))")

    def run(self, sql: str) -> object:
        # Reading the rows would time Python, so they are dropped.
        return self.connection.execute_command(sql)

    def close(self) -> None:
        self.connection.close()
        self.server.close()


class DataFusion(Peer):
    package = "datafusion"

    def __init__(self, setup: Setup, loading: bool) -> None:
        from datafusion import SessionConfig, SessionContext

        self.context = SessionContext(SessionConfig().with_target_partitions(setup.threads))
        for table, (file, deleted) in setup.tables.items():
            rows = self.context.read_parquet(file)
            if deleted:
                rows = rows.filter(rows.parse_sql_expr(f"({deleted}) IS NOT TRUE"))
            self.context.register_view(quoted(table, '"'), rows)

    def load(self, table: str, file: str) -> None:
        """It has no storage of its own, and reads the files in place."""

    def delete(self, table: str, condition: str) -> None:
        """Its views leave the rows out."""

    def run(self, sql: str) -> object:
        return self.context.sql(sql).collect()

    def close(self) -> None:
        del self.context


class Shardlift(Peer):
    package = "shardlift"

    def __init__(self, setup: Setup, loading: bool) -> None:
        sys.path.append(setup.shardlift["package"])
        import shardlift

        self.database = shardlift.connect(**setup.shardlift["options"])
        for statement in [] if loading else setup.shardlift["statements"]:
            self.database.sql(statement)

    def load(self, table: str, file: str) -> None:
        """Its tables are in memory, as the command line's are, and are loaded at each start."""

    def delete(self, table: str, condition: str) -> None:
        """That is part of loading them."""

    def run(self, sql: str) -> object:
        return self.database.sql(sql).to_arrow()

    def version(self) -> str:
        return str(sys.modules[self.package].__version__)

    def close(self) -> None:
        self.database.close()


PEERS: dict[str, type[Peer]] = {
    "duckdb": DuckDb,
    "hyper": Hyper,
    "datafusion": DataFusion,
    "python": Shardlift,
}


def answer(peer: Peer, request: dict[str, str]) -> Reply:
    if "fetch" in request:
        return peer.fetch(request["fetch"])
    start = time.perf_counter()
    # Held until the clock is read, so that freeing the result is not timed.
    _result = peer.run(request["time"])
    return {"time_ms": (time.perf_counter() - start) * 1e3}


def serve(peer: Peer) -> None:
    print(json.dumps({"version": peer.version()}), flush=True)
    for line in sys.stdin:
        try:
            reply = answer(peer, json.loads(line))
        except Exception as error:  # noqa: BLE001 - the engines' errors share no other base
            reply = {"error": {"message": str(error)}}
        print(json.dumps(reply), flush=True)


def main() -> None:
    loading, setup = sys.argv[1] == "load", Setup(**json.loads(sys.argv[2]))
    with closing(PEERS[setup.engine](setup, loading)) as peer:
        if loading:
            for table, (file, deleted) in setup.tables.items():
                peer.load(quoted(table, '"'), quoted(file, "'"))
                if deleted:
                    peer.delete(quoted(table, '"'), deleted)
        else:
            serve(peer)


if __name__ == "__main__":
    main()
