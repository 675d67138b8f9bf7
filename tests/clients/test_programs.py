"""The clients in other languages, whose programs check what they get."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_node() -> None:
    subprocess.run(["node", HERE / "node.cjs"], check=True)


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "GMT+05:30"])
def test_jdbc(zone: str) -> None:
    options = ["-cp", "/usr/share/java/postgresql.jar", f"-Duser.timezone={zone}"]
    subprocess.run(["java", *options, HERE / "Jdbc.java"], check=True)
