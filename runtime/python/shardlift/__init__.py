"""A SQL compiler for clusters: `connect` opens a database, and `compile` makes a kernel.

Data comes and goes through Arrow's PyCapsule protocol, which pyarrow, Polars and pandas speak.
"""

from collections.abc import Callable, Mapping

from ._database import Database, Notice, connect
from ._error import Error
from ._native import VERSION as __version__
from ._native import Aggregation, Batch, Kernel, Schema, Stream, Table
from ._protocols import ArrowData, ArrowSchema

__all__ = [
    "Aggregation",
    "ArrowData",
    "ArrowSchema",
    "Batch",
    "Database",
    "Error",
    "Kernel",
    "Notice",
    "Schema",
    "Stream",
    "Table",
    "__version__",
    "compile",
    "connect",
]


def compile(
    sql: str,
    schema: ArrowSchema | ArrowData,
    *,
    functions: Mapping[str, Callable[..., object]] | None = None,
) -> Kernel:
    """Compiles a SELECT over one table, `input`, which has this schema or that of this data.

    The query may call `functions` by their keys. Their parameters and results must be annotated
    as `bool`, `int`, `float` or `str`. A NULL argument gives NULL without a call.
    """
    return Kernel(sql, schema, tuple((functions or {}).items()), ())
