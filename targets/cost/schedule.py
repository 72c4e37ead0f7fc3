"""Batches through a row of stages, on lanes that queue for shared hardware."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_ROUNDS = 6  # of batches that are simulated; the pipeline then repeats itself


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


def loads_ms(tasks: Sequence[Task], servers: Mapping[str, int]) -> dict[str, float]:
    """For how long one batch holds each resource, shared among its servers."""
    loads: dict[str, float] = {}
    for task in tasks:
        loads[task.resource] = loads.get(task.resource, 0) + task.hold_ms / servers.get(task.resource, 1)
    return loads


def gap_ms(tasks: Sequence[Task], lanes: int, servers: Mapping[str, int]) -> float:
    """The least time between two results, which the lanes, the busiest resource or the DRAM sets."""
    through_ms, dram_ms = sum(task.ms for task in tasks), sum(task.dram_ms for task in tasks)
    return max(through_ms / lanes, dram_ms, *loads_ms(tasks, servers).values())


def least_ms(tasks: Sequence[Task], batches: int, lanes: int, servers: Mapping[str, int]) -> float:
    """What no order can beat. It is exact for one lane, and for tasks that each have a resource of their own."""
    through_ms = sum(task.ms for task in tasks)
    queues_ms = ((math.ceil(batches / servers.get(task.resource, 1)) - 1) * task.hold_ms for task in tasks)
    turns_ms = math.ceil(batches / lanes) * through_ms
    return max(turns_ms, through_ms + max(queues_ms), batches * gap_ms(tasks, lanes, servers))


def total_ms(tasks: Sequence[Task], batches: int, lanes: int, servers: Mapping[str, int]) -> float:
    """The first rounds are simulated, and the later ones counted at the pace that those settle to."""
    bound_ms = least_ms(tasks, batches, lanes, servers)
    if lanes == 1:
        return bound_ms
    skipped = max(0, batches // lanes - _ROUNDS)
    finished = simulated(tasks, batches - skipped * lanes, lanes, servers)
    pace_ms = (finished[(_ROUNDS - 1) * lanes - 1] - finished[lanes - 1]) / (_ROUNDS - 2) if skipped else 0.0
    return max(finished[-1] + skipped * max(pace_ms, lanes * gap_ms(tasks, lanes, servers)), bound_ms)


def simulated(
    tasks: Sequence[Task], batches: int, lanes: int, servers: Mapping[str, int], spans: list[Span] | None = None
) -> list[float]:
    """When the batches finish, in order; each task is also added to `spans`.

    A lane takes one batch at a time through the tasks. Each resource, and the DRAM, serves in order of arrival.
    """
    free = {task.resource: [0.0] * servers.get(task.resource, 1) for task in tasks}
    steps = [(free[task.resource], task.ms, task.hold_ms, task.dram_ms) for task in tasks]
    waiting = [(0.0, batch, 0) for batch in range(min(lanes, batches))]
    dram_free, finished, last = 0.0, [], len(tasks) - 1
    while waiting:
        ready, batch, position = waiting[0]
        queue, ms, hold_ms, dram_ms = steps[position]
        start, late_ms = ready if ready > queue[0] else queue[0], 0.0
        if dram_ms:
            # Traffic is spread over a task, so only an excess over the bandwidth delays it.
            dram_free = max(dram_free, ready) + dram_ms
            late_ms = min(max(dram_free - start - ms, 0), dram_ms * (lanes - 1))
        heapq.heapreplace(queue, start + hold_ms + late_ms)
        end = start + ms + late_ms
        if spans is not None:
            spans.append(Span(tasks[position].stage, batch % lanes, start, end))
        if position < last:
            heapq.heapreplace(waiting, (end, batch, position + 1))
            continue
        finished.append(end)
        heapq.heappop(waiting)
        if batch + lanes < batches:
            heapq.heappush(waiting, (end, batch + lanes, 0))
    return sorted(finished)
