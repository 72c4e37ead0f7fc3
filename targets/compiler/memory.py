"""Storage laid out in its space. The plan says how long each tensor lives; only its address is chosen here."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from targets.compiler.steps import Step
from targets.compiler.views import Storage, View, rounded_up
from targets.graph.nodes import Array
from targets.plan import Plan

ALIGN = 128
SLACK = 1024  # a kernel may read whole vectors past a tensor's end


def aligned_bytes(count: int) -> Array:
    raw = np.zeros(count + ALIGN, np.uint8)
    return raw[-raw.ctypes.data % ALIGN :][:count]


def _bytes_of(storage: Storage) -> int:
    return rounded_up(storage.elements * storage.item_bytes, ALIGN)


def in_a_row(storages: Iterable[Storage]) -> int:
    end = 0
    for storage in storages:
        storage.start, end = end, end + _bytes_of(storage)
    return end + SLACK


def gathered_constants(steps: Sequence[Step]) -> Array:
    storages = dict.fromkeys(view.storage for step in steps for view in step.views if view.storage.space == "constants")
    block = aligned_bytes(in_a_row(storages))
    for storage in storages:
        block[storage.start :].view(storage.format.dtype)[: storage.elements] = np.ravel(storage.data)  # type: ignore[arg-type]
        storage.data = None
    return block


def lay_out_arena(plan: Plan, views: Mapping[str, View], steps: Sequence[Step], first: Storage) -> int:
    """After `first`, the largest go first, each into the lowest gap among those that are alive with it."""
    held = [(views[name].storage, life) for name, life in plan.lifetimes.items() if name in views]
    planned = {storage for storage, _ in held} | {first}
    # What the plan does not know of is a copy in another order, which the kernels that use it keep.
    held += [
        (view.storage, range(step.kernel, step.kernel + 1))
        for step in steps
        for view in step.views
        if view.storage not in planned
    ]
    lives: dict[Storage, range] = {}
    for storage, life in held:
        if storage.space == "arena":
            known = lives.get(storage, life)
            lives[storage] = range(min(known.start, life.start), max(known.stop, life.stop))
    placed: list[Storage] = []
    for storage in sorted(lives, key=_bytes_of, reverse=True):
        storage.start, life = _bytes_of(first), lives[storage]
        together = (other for other in placed if lives[other].start < life.stop and life.start < lives[other].stop)
        for other in sorted(together, key=lambda other: other.start):
            if other.start < storage.start + _bytes_of(storage):
                storage.start = max(storage.start, other.start + _bytes_of(other))
        placed.append(storage)
    return max(storage.start + _bytes_of(storage) for storage in (first, *placed)) + SLACK
