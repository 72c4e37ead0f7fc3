"""Timing on a user's board, through TVM's RPC server."""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from targets.backends.runner import KernelTimes
from targets.backends.timing import Timed, collect, once_ms
from targets.compiler.build import generate
from targets.compiler.imports import quietly
from targets.compiler.order import ENTRY
from targets.compiler.program import Program
from targets.errors import TargetError
from targets.graph.nodes import Array


class Board:
    """A program loaded on a board's CPU. The board's own clock does the timing."""

    def __init__(self, address: str, program: Program, batch: Array, threads: int | None) -> None:
        host, _, port = address.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise TargetError(f"a board's address is HOST:PORT, not {address!r}")
        self._address, self._program, host = address, program, host.strip("[]")
        with self._errors(), tempfile.TemporaryDirectory() as folder:
            socket.getaddrinfo(host, port)  # so that a wrong name is told before the compiling
            generate(program.order(), path := Path(folder) / "network.o")
            tvm, remote = quietly("tvm"), quietly("tvm.rpc").connect(host, int(port))
            if threads:
                remote.get_function("runtime.config_threadpool")(1, threads)  # 1: on the large cores first
            self.threads: int = remote.get_function("runtime.NumThreads")()
            remote.upload(str(path))
            module = remote.load_module(path.name)
            self._timer = module.time_evaluator(ENTRY, remote.cpu(), number=1, repeat=1)
            self._entry = module[ENTRY]
            spaces = (
                np.zeros(program.arena_bytes, np.uint8),
                program.constants,
                batch.reshape(-1).view(np.uint8),
                np.zeros(program.result_bytes, np.uint8),
            )
            self._spaces = [tvm.runtime.tensor(space, remote.cpu()) for space in spaces]

    def time(self, seconds: float) -> Timed:
        steps = len(self._program.steps)
        with self._errors():
            # TVM's timer warms up by itself, so the first call is timed from here, round trip included.
            first_ms = once_ms(lambda: self._entry(*self._spaces, 0, steps))
            timed = collect(lambda: self._ms(0, steps), seconds, 10)
        return Timed(first_ms, timed.warm_up_runs + 1, timed.samples_ms)

    def kernel_times(self) -> KernelTimes:
        with self._errors():
            return self._program.by_kernel(
                np.array([self._ms(step, step + 1) for step in range(len(self._program.steps))])
            )

    def results(self) -> list[Array]:
        return self._program.unpacked(self._spaces[-1].numpy())

    def _ms(self, first: int, stop: int) -> float:
        return 1e3 * float(self._timer(*self._spaces, first, stop).mean)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise TargetError(
                f"{self._address}: no TVM RPC server answers, or it failed: {' '.join(str(error).split())[-200:]}"
            ) from None
