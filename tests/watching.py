"""Running commands in a child process, with every system call that could reach a network recorded."""

import json
import os
import shutil
import subprocess
import sys

import pytest

_SCRIPT = """
import json, sys
from harness.cli.app import main
for line in json.loads(sys.argv[1]):
    sys.argv[1:] = line
    try:
        main()
    except SystemExit as end:
        assert not end.code, line
"""


def network_calls(folder, *lines, script=_SCRIPT):
    """strace sees native libraries and grandchildren too, which Python's own hooks do not."""
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("ORBITBENCH_TEST_TOOLS") else pytest.skip)("strace is not installed")
    # Libraries go quiet under pytest or CI, and we must set their switches ourselves.
    bare = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ} | {"HOME": str(folder)}
    watch = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-o",
        folder / "calls",
    ]
    given = json.dumps([[str(word) for word in line] for line in lines])
    subprocess.run(
        [*watch, sys.executable, "-c", script, given], cwd=folder, env=bare, check=True, stdout=subprocess.DEVNULL
    )
    return [line for line in (folder / "calls").read_text().splitlines() if "AF_INET" in line]
