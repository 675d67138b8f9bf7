"""What Arrow's PyCapsule protocol asks of other libraries' objects."""

from typing import Any, Protocol, TypeAlias


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class ArrowBatch(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


ArrowData: TypeAlias = ArrowBatch | ArrowStream
