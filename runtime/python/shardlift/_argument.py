"""The SQL types of Python's values and annotations."""

import inspect
import numbers
import types
import typing
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

NUMERIC = "numeric(38,0)"
# Each holds the values of those before it.
NUMBERS = ["integer", "bigint", NUMERIC, "double precision"]
FUNCTION_TYPES: list[object] = [bool, int, float, str]


def written(value: object) -> tuple[str | None, str | None]:
    """A parameter's text form and type. Text has no type, and takes one from its place."""
    match value:
        case None | str():
            return value, None
        case bool():
            return str(value), "boolean"
        case numbers.Integral():
            bits = max(int(value), ~int(value)).bit_length()
            return str(int(value)), "integer" if bits < 32 else "bigint" if bits < 64 else NUMERIC
        case Decimal():
            return f"{value:f}", NUMERIC
        case numbers.Real():
            return repr(float(value)), "double precision"
        case bytes() | bytearray() | memoryview():
            return "\\x" + value.hex(), "bytea"
        case UUID():
            return str(value), "uuid"
        case datetime():
            zone = "without" if value.utcoffset() is None else "with"
            return value.isoformat(" "), f"timestamp {zone} time zone"
        case date():
            return value.isoformat(), "date"
        case time() if value.tzinfo is None:
            return value.isoformat(), "time without time zone"
        case timedelta():
            sign, size = "-" if value < timedelta() else "+", abs(value)
            seconds = f"{size.seconds}.{size.microseconds:06}"
            return f"{sign}{size.days} days {sign}{seconds} seconds", "interval"
        case list() | tuple():
            return _array(value)
    raise TypeError(f"a parameter cannot be a {type(value).__name__}")


def _array(values: Sequence[object]) -> tuple[str, str | None]:
    elements = [written(value) for value in values]
    kinds = {kind for text, kind in elements if text is not None}
    if kinds and kinds <= set(NUMBERS):
        kinds = {next(kind for kind in reversed(NUMBERS) if kind in kinds)}
    if len(kinds) > 1 or any(isinstance(value, list | tuple) for value in values):
        raise TypeError("the elements of a parameter must be single values of one type")
    texts = (
        "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
        for text, _ in elements
    )
    kind = next(iter(kinds), None)
    return "{" + ",".join(texts) + "}", kind and kind + "[]"


def signature(function: Callable[..., object]) -> tuple[list[int], int]:
    """The types of the parameters and of the result, as positions in `FUNCTION_TYPES`."""

    def position(annotation: object) -> int:
        if typing.get_origin(annotation) in (typing.Union, types.UnionType):
            others = [it for it in typing.get_args(annotation) if it is not type(None)]
            annotation = others[0] if len(others) == 1 else None
        if annotation not in FUNCTION_TYPES:
            raise TypeError(f"annotate all of {function!r} with bool, int, float or str")
        return FUNCTION_TYPES.index(annotation)

    found = inspect.signature(function, eval_str=True)
    parameters = [position(parameter.annotation) for parameter in found.parameters.values()]
    return parameters, position(found.return_annotation)
