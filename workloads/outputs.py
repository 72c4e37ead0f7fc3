"""The one writer. It never replaces an input or a file that is not ours, and never leaves half of a file.

A file is ours if it says so: each output holds `mark(kind)` near its start or its end. It is replaced only by an
output of the same kind.
"""

import json
import os
import platform
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from workloads.errors import WorkloadError

_MARK = re.compile(rb"Written by orbitbench \(([a-zA-Z ]+?)(?:, checksum (\d+))?\)")
_END_BYTES = 1 << 16
# How the outputs begin that have no room for a mark, or had none in format 1.
_BEGINNINGS = {
    "results": rb'\{"format":\d+,"title":',
    "table of candidates": rb"workload,model,target,unit,precision,power_mode,",
    "report text": rb"(?s)# [^\n]*\n\n## Answer\n\n.*\n## Evidence and provenance\n",
    "COCO results": rb"\[\]\s*$",
    "report page": rb"(?s)\s*<!doctype html>.{,400}script-src 'unsafe-inline'\">\s*<link rel=\"icon\" href=\"data:,\">",
}
_SCRATCH = f".orbitbench-{zlib.crc32(platform.node().encode()):x}-"  # a shared folder holds other machines' too


def mark(kind: str) -> str:
    return f"Written by orbitbench ({kind})"


def sealed(kind: str, toml: str) -> str:
    """For a file that users edit: it is ours only until they have."""
    body = f"\n{toml}"
    return f"# {mark(f'{kind}, checksum {zlib.crc32(body.encode())}')}{body}"


def kind_of(path: Path) -> str | None:
    """What kind of output of ours the file is, if any."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(len(start), path.stat().st_size - _END_BYTES))
        return _kind(start + file.read())


def _kind(ends: bytes) -> str | None:
    for kind, beginning in _BEGINNINGS.items():
        if re.match(beginning, ends):
            return kind
    found = _MARK.search(ends)
    if found is None or (found[2] and int(found[2]) != zlib.crc32(ends[found.end() :])):
        return None
    return found[1].decode()


def check_outputs(kinds: Mapping[Path, str], inputs: Iterable[Path] = ()) -> None:
    """Refuse any path that an output of its kind may not take. Call it before long work, so that none is wasted."""
    if len({path.resolve() for path in kinds}) < len(kinds):
        raise WorkloadError(f"two outputs have the same name: {', '.join(map(str, kinds))}")
    for path in kinds:
        if blocked := next((folder for folder in path.parents if folder.exists() and not folder.is_dir()), None):
            raise WorkloadError(f"{blocked}: is a file, so it cannot hold {path.name}")
    present = [path for path in kinds if path.exists()]
    read = {_identity(path) for path in inputs if path.exists()} if present else set()
    for path in present:
        if not path.is_file():
            raise WorkloadError(f"{path}: is a folder or a device; give the name of a file")
        if _identity(path) in read:
            raise WorkloadError(f"{path}: is one of the inputs; choose another name")
        if path.stat().st_size and kind_of(path) != kinds[path]:
            raise WorkloadError(
                f"{path}: already exists, and is not an unchanged orbitbench output of this kind ({kinds[path]}), "
                "so it was left alone; move it away or choose another name"
            )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def write_outputs(files: Mapping[Path, str | bytes], inputs: Iterable[Path] = ()) -> None:
    """Write to places that the user named. Every file is complete before any takes an old one's place."""
    contents = {path: content.encode() if isinstance(content, str) else content for path, content in files.items()}
    kinds = {}
    for path, content in contents.items():
        kind = _kind(content[:_END_BYTES] + content[max(_END_BYTES, len(content) - _END_BYTES) :])
        if kind is None:
            raise RuntimeError(f"{path}: carries no mark, so a later run could not replace it")
        kinds[path] = kind
    check_outputs(kinds, inputs)
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(replacing(path)).write_bytes(content)


def write_file(path: Path, content: str | bytes) -> None:
    """Write to a place that is known to be ours: the cache, a checked folder, or the data that ships."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: object) -> None:
    write_file(path, json.dumps(value, indent=1) + "\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path`, and its permissions, once the block has finished."""
    path = path.resolve()  # a link stays a link
    with scratch_folder(path.parent) as folder:
        yield folder / path.name
        if path.exists():
            shutil.copymode(path, folder / path.name)
        (folder / path.name).replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder whose content moves into `path`, which must be empty, once the block has finished."""
    if path.exists():
        _clear_leftovers(path.resolve())
        if path.is_file() or any(path.iterdir()):
            raise WorkloadError(f"{path}: already exists and is not empty; choose a new folder")
        with scratch_folder(path) as folder:
            yield folder
            for inner in list(folder.iterdir()):
                inner.replace(path / inner.name)
    else:
        with replacing(path) as folder:
            folder.mkdir()
            yield folder


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private, hidden folder. If a kill leaves it behind, the next run that writes there removes it."""
    parent.mkdir(parents=True, exist_ok=True)
    _clear_leftovers(parent.resolve())
    folder = Path(tempfile.mkdtemp(prefix=f"{_SCRATCH}{os.getpid()}-", dir=parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@cache  # once for each folder, or writing many files would take quadratic time
def _clear_leftovers(parent: Path) -> None:
    for folder in parent.glob(f"{_SCRATCH}*-*"):
        import psutil

        with suppress(ValueError):
            if not psutil.pid_exists(int(folder.name.removeprefix(_SCRATCH).partition("-")[0])):
                shutil.rmtree(folder, ignore_errors=True)
