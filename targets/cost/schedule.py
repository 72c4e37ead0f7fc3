"""Batches through a row of stages, on model instances that queue for shared hardware."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Task(NamedTuple):
    stage: str
    resource: str  # empty for a wait that holds no hardware
    ms: float
    dram_ms: float = 0.0


class Span(NamedTuple):
    stage: str
    instance: int
    start_ms: float
    end_ms: float


@dataclass(frozen=True)
class Schedule:
    total_ms: float
    spans: tuple[Span, ...]  # of the first rounds


def schedule(
    steps: Sequence[Task], batches: int, instances: int, servers: Mapping[str, int], rounds: int = 8
) -> Schedule:
    """Each resource serves in order of arrival. A step also waits for its turn on the DRAM.

    After eight `rounds` the pipeline repeats itself, so later ones are counted and not simulated.
    """
    skipped_rounds = max(0, batches // instances - rounds)
    count = batches - skipped_rounds * instances
    free = {step.resource: [0.0] * servers.get(step.resource, 1) for step in steps} | {"": [0.0] * instances}
    waiting = [(0.0, batch, 0) for batch in range(min(instances, count))]
    dram_free, spans, finished = 0.0, [], []
    while waiting:
        ready, batch, position = heapq.heappop(waiting)
        stage, resource, ms, dram_ms = steps[position]
        end = (start := max(ready, free[resource][0])) + ms
        if dram_ms:
            # Traffic is spread over a step, so only an excess over the bandwidth delays it.
            dram_free = max(dram_free, ready) + dram_ms
            end = max(end, min(dram_free, end + dram_ms * (instances - 1)))
        heapq.heapreplace(free[resource], end)
        spans.append(Span(stage, batch % instances, start, end))
        if position + 1 < len(steps):
            heapq.heappush(waiting, (end, batch, position + 1))
            continue
        finished.append(end)
        if batch + instances < count:
            heapq.heappush(waiting, (end, batch + instances, 0))
    finished.sort()
    round_ms = (finished[6 * instances] - finished[2 * instances]) / 4 if skipped_rounds else 0.0
    return Schedule(
        max(finished[-1] + skipped_rounds * round_ms, batches * sum(step.dram_ms for step in steps)),
        tuple(spans),
    )
