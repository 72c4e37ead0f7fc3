"""Running the compiler in a child process, so that its crash is only an error, and caching what it makes."""

import hashlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from targets.compiler.isa import Isa
from targets.compiler.order import Call, Order
from targets.compiler.steps import Step
from targets.errors import TargetError

_CHECK_BYTES = 32


class BuildError(TargetError):
    """The compiler or the linker is missing, or failed."""


def order_of(isa: Isa, steps: Sequence[Step]) -> Order:
    routines = {routine: index for index, routine in enumerate(dict.fromkeys(step.routine for step in steps))}
    calls = (
        Call(routines[step.routine], tuple((view.storage.space, view.start) for view in step.views)) for step in steps
    )
    return Order(isa, tuple(routines), tuple(calls))


def generate(order: Order, *paths: Path) -> None:
    """Write an object (`.o`), assembly (`.s`) a GPU's source, or its kernels' block counts (`.json`), by each path's
    suffix.
    """
    root = str(Path(__file__).parents[2])
    command = [sys.executable, "-P", "-m", "targets.compiler.emit", *map(str, paths)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))}
    _checked(
        "TVM", subprocess.run(command, input=pickle.dumps(order), capture_output=True, env=environment, check=False)
    )


def link(source: Path, library: Path, compilers: Sequence[str] = ("cc", "gcc", "clang")) -> None:
    linker = next(filter(None, map(shutil.which, compilers)), None)
    if linker is None:
        raise BuildError(f"linking TVM's kernels needs {' or '.join(compilers)}, which is not installed")
    _checked(
        linker,
        subprocess.run([linker, "-shared", "-o", str(library), str(source), "-lm"], capture_output=True, check=False),
    )


def _checked(tool: str, result: subprocess.CompletedProcess[bytes]) -> None:
    if result.returncode:
        last = result.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise BuildError(
            f"{tool} " + (f"crashed with signal {-result.returncode}" if result.returncode < 0 else f"failed: {last}")
        )


@cache
def _compiler_digest() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(sources + version("apache-tvm").encode()).digest()


def library_path(order: Order, folder: Path) -> Path:
    return (
        folder / f"{hashlib.sha256(_compiler_digest() + repr((order, order.isa.target)).encode()).hexdigest()[:32]}.so"
    )


def is_whole(library: Path) -> bool:
    """A library ends in its own checksum, which the loader ignores."""
    content = library.read_bytes() if library.is_file() else b""
    return hashlib.sha256(content[:-_CHECK_BYTES]).digest() == content[-_CHECK_BYTES:]


def cached_library(order: Order, folder: Path) -> Path:
    """Built under another name and then renamed, so that no reader ever sees part of one."""
    path = library_path(order, folder)
    if not is_whole(path):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            source, library = Path(scratch) / "network.o", Path(scratch) / "network.so"
            generate(order, source)
            link(source, library)
            content = library.read_bytes()
            library.write_bytes(content + hashlib.sha256(content).digest())
            library.replace(path)
    return path
