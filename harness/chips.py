"""Chips by the names that users give."""

from functools import lru_cache

from harness.inputs import Source, stamp
from targets.chips.spec import Chip
from targets.chips.store import HOST, load_chip
from workloads.files import explained


def chip_of(target: Source) -> Chip:
    if str(target).lower() == HOST:
        from harness.host import host_chip  # it loads ONNX Runtime and SciPy

        return host_chip()
    return _chip(str(target), stamp(target))


@lru_cache(maxsize=64)
def _chip(name: str, _: tuple[int, ...]) -> Chip:
    with explained(Chip, name):
        return load_chip(name)
