"""The `shardlift` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    # This script is also what `--nodes` starts.
    _native.serve_if_node()
    # Python's own handler would only run once the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(sys.argv, os.path.abspath(sys.argv[0]))
