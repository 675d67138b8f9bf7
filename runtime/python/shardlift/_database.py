"""The whole engine."""

import os
import sys
import warnings
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from . import _native
from ._protocols import ArrowData

T = TypeVar("T")


class Notice(UserWarning):
    """What a statement has to say besides its result, such as how a file's values were read."""


class Database:
    """A session with a database. Threads that share one take turns, and `connect` makes more."""

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        # This also ends the nodes and the workers before the interpreter does.
        weakref.finalize(self, connection.close)

    def sql(self, sql: str, parameters: Sequence[object] = ()) -> _native.Table:
        """Runs one statement to its end. `parameters` are the values of `$1`, `$2` and so on."""
        return _noticed(*self._connection.sql(sql, parameters))

    def stream(self, sql: str, parameters: Sequence[object] = ()) -> _native.Stream:
        """Starts a query, which runs no faster than its batches are read."""
        return _noticed(*self._connection.stream(sql, parameters))

    def register(self, name: str, data: ArrowData) -> None:
        """Lets this session's queries read `data` where it lies. It must not change meanwhile."""
        self._connection.register(name, data)

    def unregister(self, name: str) -> None:
        self._connection.unregister(name)

    def connect(self) -> "Database":
        """Another session, with settings, transactions and registered data of its own."""
        return Database(self._connection.another())

    def cancel(self) -> None:
        """Fails the statement that another thread is running, with SQLSTATE 57014."""
        self._connection.cancel()

    def close(self) -> None:
        """Rolls back an open transaction. The database closes with its last session or stream."""
        self._connection.close()

    def __enter__(self) -> "Database":  # noqa: PYI034 - Python 3.10 has no Self
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    nodes: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> Database:
    """Opens the database in the folder `path`, which is created if missing, or a temporary one.

    `nodes` data nodes start as child processes. Each has `threads` workers and may hold `memory`,
    which is a number of bytes or a size such as "512MB".
    """
    size = f"{memory}B" if isinstance(memory, int) else memory
    return Database(_native.Connection(path, nodes, threads, size, _node_command()))


def _node_command() -> tuple[str, list[str]]:
    """Starts this interpreter as a node, with this very package and nothing else."""
    program = "import sys; sys.path.append(sys.argv[1]); import shardlift._native as native"
    folder = str(Path(__file__).resolve().parent.parent)
    return sys.executable, ["-I", "-S", "-c", f"{program}; native.serve_if_node()", folder]


def _noticed(result: T, notices: list[str]) -> T:
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=3)
    return result
