"""Results kept by the content that they came from. The folder can be deleted at any time."""

import contextlib
import hashlib
import os
from functools import cache
from pathlib import Path

import platformdirs

from workloads.outputs import write_file

_PACKAGES = ("harness", "reports", "targets", "workloads")


def cache_folder() -> Path:
    return Path(os.environ.get("ORBITBENCH_CACHE") or platformdirs.user_cache_dir("orbitbench"))


def digest(*parts: object) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return hashed.hexdigest()[:32]


@cache
def code_digest() -> str:
    """Of this program's source and fitted figures, so that an upgrade never reuses an old result."""
    root = Path(__file__).parents[1]
    files = sorted(
        path
        for name in _PACKAGES
        for pattern in ("*.py", "pooled-errors.json")
        for path in (root / name).rglob(pattern)
    )
    return digest(*(path.read_bytes() for path in files))


def recall(key: str) -> bytes | None:
    """None where there is no entry, or where it is not what was written."""
    try:
        check, _, content = _path(key).read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if check == digest(content).encode() else None


def keep(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError):  # a full or read-only cache costs time, not results
        write_file(_path(key), digest(content).encode() + b"\n" + content)


def _path(key: str) -> Path:
    return cache_folder() / "results" / key[:2] / key
