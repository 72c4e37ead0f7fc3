"""What every back end hands back."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from targets.graph.nodes import Array

KernelTimes = list[tuple[str, str, float]]  # name, operators, milliseconds


@dataclass(frozen=True)
class Runner:
    run: Callable[[Array], Sequence[Array]]  # float32 NCHW → the graph's outputs
    kernel_times: Callable[[Array], KernelTimes]
    backend: str
    version: str
    device: str
    threads: int
    lanes: int = 1  # calls that can usefully run at once
    note: str = ""
    takes_bytes: bool = False  # `run` takes uint8 NHWC instead, and scales it itself


def usable_cores() -> int:
    return os.process_cpu_count() or 1
