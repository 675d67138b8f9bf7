"""Runs the executable that the variable SHARDLIFT names."""

import json
import os
import subprocess
from collections.abc import Mapping
from decimal import Decimal

EXECUTABLE = os.path.abspath(os.environ.get("SHARDLIFT", "target/release/shardlift"))

Rows = list[list[object]]


class StatementFailed(Exception):
    """Its text is all that the process has printed."""


def run(*statements: str, env: Mapping[str, str] | None = None, nodes: int = 1) -> Rows:
    """The rows of the last statement. The process sees no variables but `env`."""
    command = [EXECUTABLE, "run", "--format", "json"]
    command += ["--nodes", str(nodes)] if nodes > 1 else []
    command += [f"--command={statement}" for statement in statements]
    done = subprocess.run(command, env=env or {}, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise StatementFailed(done.stdout + done.stderr)
    rows: Rows = json.loads(done.stdout.splitlines()[-1], parse_float=Decimal).get("rows", [])
    return rows
