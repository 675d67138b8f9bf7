"""The examples of the manual."""

import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[3] / "docs" / "embedding.md"


def test_the_examples_run(tmp_path: Path) -> None:
    examples = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE)
    assert examples
    for example in examples:
        subprocess.run([sys.executable, "-c", example], check=True, cwd=tmp_path)
