"""Running the compiler in a child process, so that its crash is only an error, and caching what it makes."""

import hashlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from targets.compiler.order import Order
from targets.errors import TargetError

_CHECK_BYTES = 32


class BuildError(TargetError):
    """The compiler or the linker is missing, or failed."""


def generate(order: Order, *paths: Path) -> None:
    """By each path's suffix: an object (`.o`), assembly (`.s`), a GPU's source, or its block counts (`.json`)."""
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
def compiler_digest() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(sources + version("apache-tvm").encode()).digest()


def library_path(order: Order, folder: Path) -> Path:
    return (
        folder / f"{hashlib.sha256(compiler_digest() + repr((order, order.isa.target)).encode()).hexdigest()[:32]}.so"
    )


def is_whole(library: Path) -> bool:
    """A library ends in its own checksum, which the loader ignores."""
    content = library.read_bytes() if os.access(library, os.R_OK) else b""
    return hashlib.sha256(content[:-_CHECK_BYTES]).digest() == content[-_CHECK_BYTES:]


@contextmanager
def cached_library(order: Order, folder: Path) -> Iterator[Path]:
    """Built under another name and then renamed, so that no reader ever sees part of one.

    Where the cache cannot be written, the library lasts only for the block.
    """
    path = library_path(order, folder)
    with ExitStack() as stack:
        if not is_whole(path):
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            generate(order, scratch / "network.o")
            link(scratch / "network.o", scratch / path.name)
            content = (scratch / path.name).read_bytes()
            try:
                folder.mkdir(parents=True, exist_ok=True)
                beside = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder))) / path.name
                beside.write_bytes(content + hashlib.sha256(content).digest())
                beside.replace(path)
            except OSError:
                path = scratch / path.name
        yield path
