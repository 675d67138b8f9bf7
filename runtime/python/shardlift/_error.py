"""The one exception."""


class Error(Exception):
    """Why a statement or a kernel failed, in the parts of a PostgreSQL error report."""

    def __init__(
        self,
        sqlstate: str,
        message: str,
        detail: str | None = None,
        hint: str | None = None,
        position: int | None = None,
    ) -> None:
        super().__init__(sqlstate, message, detail, hint, position)
        self.sqlstate = sqlstate
        self.message = message
        self.detail = detail
        self.hint = hint
        self.position = position
        """An index into the SQL text."""

    def __str__(self) -> str:
        parts = {"DETAIL": self.detail, "HINT": self.hint}
        more = "".join(f"\n{label}: {text}" for label, text in parts.items() if text)
        return f"{self.message} (SQLSTATE {self.sqlstate}){more}"


Error.__module__ = "shardlift"
