"""The TVM back end: whole networks, compiled for this CPU at each input shape."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from targets.backends.runner import KernelTimes, Runner
from targets.backends.timing import once_ms
from targets.compiler.build import BuildError, cached_library, is_whole, library_path, order_of
from targets.compiler.imports import quietly
from targets.compiler.isa import NATIVE, isa_named
from targets.compiler.order import ENTRY
from targets.compiler.program import Program, aligned_bytes, lower
from targets.graph.kernels import Array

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
    """One network, at whichever shapes it is asked for."""

    def __init__(self, name: str, model: onnx.ModelProto, folder: Path) -> None:
        self._name, self._model, self._folder = name, model, folder
        self._programs: dict[tuple[Size, int], Program] = {}
        self._entries: dict[tuple[Size, int], Any] = {}
        self._lock, self._lane = threading.RLock(), threading.local()

    def program(self, size_wh: Size, batch: int) -> Program:
        if sys.platform != "linux":  # the kernels keep more on the stack than other systems' threads have
            raise BuildError("the TVM back end runs only on Linux")
        with self._lock:
            key = (size_wh, batch)
            if key not in self._programs:
                self._programs[key] = lower(self._name, self._model, *key, isa_named(NATIVE))
            self._programs[key] = self._programs.pop(key)  # the latest used goes last
            if len(self._programs) > MOST_SHAPES:
                del self._programs[next(iter(self._programs))]
            return self._programs[key]

    def is_cached(self, size_wh: Size, batch: int) -> bool:
        program = self.program(size_wh, batch)
        return is_whole(library_path(order_of(program.isa, program.steps), self._folder))

    def load(self, size_wh: Size, batch: int) -> tuple[Program, Any]:
        with self._lock:
            program = self.program(size_wh, batch)
            if (size_wh, batch) not in self._entries:
                library = cached_library(order_of(program.isa, program.steps), self._folder)
                self._entries[size_wh, batch] = _runtime().load_module(str(library))[ENTRY]
            return program, self._entries[size_wh, batch]

    def runner(self, threads: int, lanes: int) -> Runner:
        pool = ThreadPoolExecutor(lanes, initializer=_use_threads, initargs=(max(1, threads // lanes),))

        def run(batch: Array) -> Sequence[Array]:
            return pool.submit(self._run, batch).result()

        def kernel_times(batch: Array) -> KernelTimes:
            return pool.submit(self._kernel_times, batch).result()

        return Runner(run, kernel_times, "tvm", version("apache-tvm"), "CPU", threads, lanes)

    def _bound(self, batch: Array) -> tuple[Program, Callable[[int, int], None], Array]:
        program, entry = self.load((batch.shape[3], batch.shape[2]), len(batch))
        if batch.shape != program.image.shape:
            raise BuildError(f"{self._name}: takes {list(program.image.shape)}, not {list(batch.shape)}")
        if getattr(self._lane, "program", None) is not program:  # another shape's tensors would lie on this one's zeros
            self._lane.arena = None
            self._lane.program, self._lane.arena = program, aligned_bytes(program.arena_bytes)
        results = np.empty(program.result_bytes, np.uint8)
        spaces = (
            self._lane.arena,
            program.constants,
            np.require(batch, np.float32, ["C", "W"]).reshape(-1).view(np.uint8),
            results,
        )
        return program, partial(entry, *map(_runtime().from_dlpack, spaces)), results

    def _run(self, batch: Array) -> Sequence[Array]:
        program, steps, results = self._bound(batch)
        steps(0, len(program.steps))
        return program.unpacked(results)

    def _kernel_times(self, batch: Array) -> KernelTimes:
        program, steps, _ = self._bound(batch)
        passes = [[once_ms(partial(steps, index, index + 1)) for index in range(len(program.steps))] for _ in range(7)]
        return program.by_kernel(np.median(passes, 0))
