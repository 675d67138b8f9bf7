import os
from collections.abc import Callable, Sequence
from typing import Any, final

from typing_extensions import disjoint_base

from ._protocols import ArrowData, ArrowSchema

__all__ = [
    "VERSION",
    "Aggregation",
    "Batch",
    "Connection",
    "Kernel",
    "Schema",
    "Stream",
    "Table",
    "run_command",
    "serve_if_node",
]

VERSION: str

@final
class Schema:
    """Names and Arrow types. `pyarrow.schema` takes it."""

    @property
    def names(self) -> list[str]: ...
    @property
    def types(self) -> list[str]: ...
    def __arrow_c_schema__(self) -> object: ...

@disjoint_base
class Table:
    """A complete result, which can be read any number of times."""

    @property
    def schema(self) -> Schema: ...
    @property
    def status(self) -> str | None:
        """The command tag of a statement that gives no rows, such as `INSERT 0 3`."""
    def __len__(self) -> int: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def to_arrow(self) -> Any:
        """A `pyarrow.Table`."""
    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with Arrow's types."""
    def to_polars(self) -> Any:
        """A `polars.DataFrame`."""
    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows as Python's values. It needs pyarrow."""
    def _cells(self, most: int) -> list[list[str | None]]: ...
    def _repr_html_(self) -> str: ...

@final
class Batch(Table):
    """A table of one batch, which `pyarrow.record_batch` takes too."""

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...

@final
class Stream:
    """The rows of a running query. They can be read once, and closing them cancels it."""

    @property
    def schema(self) -> Schema: ...
    def __iter__(self) -> Stream: ...
    def __next__(self) -> Batch: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def close(self) -> None: ...

@final
class Kernel:
    """A SELECT as machine code, made by `compile`. Threads may share it, and it can be pickled."""

    def __new__(
        cls,
        sql: str,
        schema: ArrowSchema | ArrowData | bytes,
        functions: tuple[tuple[str, Callable[..., object]], ...],
        values: tuple[object, ...],
    ) -> Kernel: ...
    def __getnewargs__(self) -> tuple[object, ...]: ...
    def __call__(self, data: ArrowData, /, *values: object) -> Table:
        """The query's result over `data`, which is a `Batch` if that is one batch.

        `values` are those of `$1`, `$2` and so on. It compiles again when they change.
        """
    def bind(self, *values: object) -> Kernel:
        """The kernel for these values of its parameters."""
    def aggregate(self) -> Aggregation:
        """Starts to run a kernel with aggregates over data that comes in parts."""
    @property
    def sql(self) -> str: ...
    @property
    def input_schema(self) -> Schema: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def state_schema(self) -> Schema | None: ...
    def clif(self) -> str:
        """The generated code, in Cranelift's intermediate form."""
    def assembly(self) -> str:
        """The generated code, in this processor's instructions."""

@final
class Aggregation:
    """The groups of the rows so far. It ends with `state`, with `finish`, or with a failure."""

    def update(self, data: ArrowData) -> None: ...
    def merge(self, states: ArrowData) -> None:
        """Adds the states of other aggregations of the same SQL."""
    def state(self) -> Batch:
        """A row for each group, for another aggregation to merge. The keys come first."""
    def finish(self) -> Batch:
        """The query's result over all the rows."""

@final
class Connection:
    def __new__(
        cls,
        path: str | os.PathLike[str] | None,
        nodes: int | None,
        threads: int | None,
        memory: str | None,
        node: tuple[str, list[str]],
    ) -> Connection: ...
    def another(self) -> Connection: ...
    def sql(self, sql: str, values: Sequence[object]) -> tuple[Table, list[str]]: ...
    def stream(self, sql: str, values: Sequence[object]) -> tuple[Stream, list[str]]: ...
    def register(self, name: str, data: ArrowData) -> None: ...
    def unregister(self, name: str) -> None: ...
    def cancel(self) -> None: ...
    def close(self) -> None: ...

def run_command(arguments: list[str], node_executable: str) -> int: ...
def serve_if_node() -> None: ...
