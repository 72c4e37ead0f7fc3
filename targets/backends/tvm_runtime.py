"""The TVM back end: whole networks, compiled for this CPU at each input shape."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache, partial
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import numpy as np

from targets.backends.runner import KernelTimes, Runner
from targets.backends.timing import once_ms
from targets.compiler.build import BuildError, cached_library
from targets.compiler.imports import quietly
from targets.compiler.isa import NATIVE, isa_named
from targets.compiler.memory import aligned_bytes
from targets.compiler.order import ENTRY
from targets.compiler.program import Levels, Program, lower
from targets.compiler.steps import UnsupportedError
from targets.graph.nodes import Array
from targets.plan import Plan

Size = tuple[int, int]
MOST_SHAPES = 4  # kept at once, since each has its own packed weights


@cache
def _runtime() -> Any:
    """TVM's run-time library alone: its compiler takes a second to load."""
    import ctypes

    os.environ["TVM_BIND_THREADS"] = "0"  # or each lane's threads would be pinned to the same cores
    ffi = quietly("tvm_ffi")
    ctypes.CDLL(str(distribution("apache-tvm").locate_file("tvm/lib/libtvm_runtime.so")), ctypes.RTLD_GLOBAL)
    return ffi


def _use_threads(count: int) -> None:
    """For the calling thread, which TVM gives a pool of its own."""
    _runtime().get_global_func("runtime.config_threadpool")(1, count, [str(core) for core in range(count)])


class Compiled:
    """One network, at whichever shapes it is asked for. With `levels` it takes bytes, as `lower` describes."""

    def __init__(
        self,
        plan_at: Callable[[Size, int], Plan],
        folder: Path,
        threads: int,
        lanes: int = 1,
        levels: Levels | None = None,
    ) -> None:
        self._folder, self._threads, self._lanes, self._levels = folder, threads, lanes, levels
        self._lock, self._lane = threading.Lock(), threading.local()
        self._plan_at, self._loaded = plan_at, lru_cache(MOST_SHAPES)(self._load)

    def _load(self, size_wh: Size, batch: int) -> tuple[Program, Any]:
        plan = self._plan_at(size_wh, batch)
        if any(kernel.precision == "fp16" for kernel in plan.kernels):
            raise UnsupportedError(f"{plan.name}: there are no FP16 kernels for a CPU")
        isa = replace(isa_named(NATIVE), cores=self._threads // self._lanes)
        program = lower(plan, dict.fromkeys((plan.unit, plan.fallback or plan.unit), isa), self._levels)
        with cached_library(program.order(), self._folder) as library:
            return program, _runtime().load_module(str(library))[ENTRY]

    def load(self, size_wh: Size, batch: int) -> tuple[Program, Any]:
        with self._lock:
            return self._loaded(size_wh, batch)

    def runner(self) -> Runner:
        threads, lanes = self._threads, self._lanes
        pool = ThreadPoolExecutor(lanes, initializer=_use_threads, initargs=(threads // lanes,))

        def run(batch: Array) -> Sequence[Array]:
            return pool.submit(self._run, batch).result()

        def kernel_times(batch: Array) -> KernelTimes:
            return pool.submit(self._kernel_times, batch).result()

        takes_bytes = self._levels is not None
        return Runner(run, kernel_times, "tvm", version("apache-tvm"), "CPU", threads, lanes, takes_bytes=takes_bytes)

    def _bound(self, batch: Array) -> tuple[Program, Callable[[int, int], None], Array]:
        shape = batch.transpose(0, 3, 1, 2).shape if self._levels else batch.shape
        program, entry = self.load((shape[3], shape[2]), len(batch))
        if shape != program.image.shape:
            raise BuildError(f"{program.plan.name}: takes {list(program.image.shape)}, not {list(shape)}")
        if len(getattr(self._lane, "arena", ())) < program.arena_bytes:
            self._lane.arena = None  # so that the old one is freed first
            self._lane.arena = aligned_bytes(program.arena_bytes)
        image = np.require(batch, program.image.dtype, ["C", "W"]).reshape(-1).view(np.uint8)
        spaces = (self._lane.arena, program.constants, image, results := np.empty(program.result_bytes, np.uint8))
        return program, partial(entry, *map(_runtime().from_dlpack, spaces)), results

    def _run(self, batch: Array) -> Sequence[Array]:
        program, steps, results = self._bound(batch)
        steps(0, len(program.steps))
        return program.unpacked(results)

    def _kernel_times(self, batch: Array) -> KernelTimes:
        program, steps, _ = self._bound(batch)
        passes = [[once_ms(partial(steps, index, index + 1)) for index in range(len(program.steps))] for _ in range(7)]
        return program.by_kernel(np.median(passes, 0))
