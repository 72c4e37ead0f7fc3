"""Batches through a row of stages, on lanes that queue for shared hardware."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Task(NamedTuple):
    stage: str
    resource: str
    ms: float
    hold_ms: float  # for which it keeps others off the resource: less than `ms` in a pipeline, or on a few cores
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


def loads_ms(tasks: Sequence[Task], servers: Mapping[str, int]) -> Counter[str]:
    """For how long one batch holds each resource, shared among its servers."""
    loads: Counter[str] = Counter()
    for task in tasks:
        loads[task.resource] += task.hold_ms / servers.get(task.resource, 1)  # type: ignore[assignment]
    return loads


def schedule(tasks: Sequence[Task], batches: int, lanes: int, servers: Mapping[str, int], rounds: int = 8) -> Schedule:
    """Each lane takes one batch at a time through the tasks. Each resource, and the DRAM, serves in order of arrival.

    The pipeline soon repeats itself, so only `rounds` batches a lane are simulated, and later ones are counted.
    """
    skipped_rounds = max(0, batches // lanes - rounds)
    count = batches - skipped_rounds * lanes
    free = {task.resource: [0.0] * servers.get(task.resource, 1) for task in tasks}
    waiting = [(0.0, batch, 0) for batch in range(min(lanes, count))]
    dram_free, spans, finished = 0.0, [], []
    while waiting:
        ready, batch, position = heapq.heappop(waiting)
        stage, resource, ms, hold_ms, dram_ms = tasks[position]
        start, late_ms = max(ready, free[resource][0]) if hold_ms else ready, 0.0
        if dram_ms:
            # Traffic is spread over a task, so only an excess over the bandwidth delays it.
            dram_free = max(dram_free, ready) + dram_ms
            late_ms = min(max(dram_free - start - ms, 0), dram_ms * (lanes - 1))
        if hold_ms:
            heapq.heapreplace(free[resource], start + hold_ms + late_ms)
        spans.append(Span(stage, batch % lanes, start, end := start + ms + late_ms))
        if position + 1 < len(tasks):
            heapq.heappush(waiting, (end, batch, position + 1))
            continue
        finished.append(end)
        if batch + lanes < count:
            heapq.heappush(waiting, (end, batch + lanes, 0))
    finished.sort()
    # No round is shorter than the busiest resource allows, even where the simulated ones drew on a full queue.
    least_ms = max(*loads_ms(tasks, servers).values(), sum(task.dram_ms for task in tasks))
    measured = rounds - 3
    round_ms = (finished[(rounds - 1) * lanes - 1] - finished[2 * lanes - 1]) / measured if skipped_rounds else 0.0
    total_ms = finished[-1] + skipped_rounds * max(round_ms, lanes * least_ms)
    return Schedule(max(total_ms, batches * least_ms), tuple(spans))
