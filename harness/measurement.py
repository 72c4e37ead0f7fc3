"""`measure`: a network's time on this machine, or on a board."""

import platform
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from harness.chips import chip_of
from harness.execution import Backend, open_runner, seeded_batch
from harness.inputs import InputError, Size, SizeLike, Source, optional_size
from harness.loading import Loaded, model_of
from targets.backends.runner import KernelTimes
from targets.backends.timing import Timed, time_calls
from targets.calibration.timings import Timing, with_row
from targets.chips.host import cpu_name
from targets.chips.store import HOST
from workloads.boxes import Array
from workloads.models.store import runnable
from workloads.outputs import write_file

MAX_BATCH_PIXELS = 1 << 28


@dataclass(frozen=True)
class Measurement:
    model: str
    size: Size
    batch: int
    precision: str
    latency_ms: float  # the median
    p90_ms: float
    p99_ms: float
    min_ms: float
    load_ms: float  # compiling included
    first_call_ms: float
    warm_up_runs: int
    backend: str
    threads: int
    environment: dict[str, str]
    notes: list[str]
    kernels: KernelTimes = field(repr=False)
    samples_ms: tuple[float, ...] = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        kernels = [{"name": name, "operators": operators, "ms": ms} for name, operators, ms in self.kernels]
        return asdict(self) | {"evidence": "measured", "runs": len(self.samples_ms), "kernels": kernels}


class _Ready(NamedTuple):
    time: Callable[[float], Timed]
    kernel_times: Callable[[], KernelTimes]
    backend: str
    threads: int
    environment: dict[str, str]
    note: str = ""


def measure(
    model: Source,
    *,
    backend: Backend | None = None,
    size: SizeLike | None = None,
    batch: int | None = None,
    classes: int | None = None,
    threads: int | None = None,
    provider: str | None = None,
    board: str | None = None,
    target: Source | None = None,
    seconds: float = 2.0,
    kernels: bool = False,
    out: Source | None = None,
) -> Measurement:
    """Time the network alone: here, or with `board` on the CPU of a `target` that runs TVM's RPC server.

    `out` is a table for `calibrate`, to which a row is added.
    """
    loaded = model_of(model, classes)
    card = loaded.card
    size_wh, batch = card.input_size(optional_size(size)), (card.fixed_batch or 1) if batch is None else batch
    if batch != (card.fixed_batch or batch):
        raise InputError(f"{card.name}: its batch is fixed at {card.fixed_batch}, not {batch}")
    if not 1 <= batch <= MAX_BATCH_PIXELS // (size_wh[0] * size_wh[1]) or not 0 <= seconds <= 3600:
        raise InputError(f"the batch must hold 1 to {MAX_BATCH_PIXELS:,} pixels, and the time be 0 to 3600 s")
    if bool(board) != bool(target) or (board and (provider or backend == "onnxruntime")):
        raise InputError("a board needs both its address and its target, and runs on TVM alone")
    images, began = seeded_batch(card, size_wh, batch), time.perf_counter()
    if board:
        ready = _on_board(loaded, images, threads, board, str(target))
    else:
        ready = _here(loaded, images, threads, backend or "onnxruntime", provider)
    load_ms = 1e3 * (time.perf_counter() - began)
    timed = ready.time(seconds)
    median_ms, p90_ms, p99_ms, min_ms = map(timed.percentile_ms, (50, 90, 99, 0))
    if out:
        on_cpu = ready.environment["device"].startswith("CPU")
        row = Timing(
            model=str(Path(model).absolute()) if Path(model).is_file() else card.name,
            width=size_wh[0],
            height=size_wh[1],
            batch=batch,
            precision=loaded.precision,
            latency_ms=float(f"{median_ms:.5g}"),
            unit="cpu" if on_cpu else "",
            runtime=ready.backend,
            classes=classes,
            threads=ready.threads if on_cpu else None,
        )
        write_file(Path(out), with_row(Path(out), row))
    notes = [ready.note] * bool(ready.note) + ["It has no trained weights, so seeded ones were used."] * (
        not card.has_weights
    )
    return Measurement(
        card.name,
        size_wh,
        batch,
        loaded.precision,
        median_ms,
        p90_ms,
        p99_ms,
        min_ms,
        load_ms,
        timed.first_call_ms,
        timed.warm_up_runs,
        ready.backend,
        ready.threads,
        ready.environment,
        notes,
        ready.kernel_times() if kernels else [],
        timed.samples_ms,
    )


def _here(model: Loaded, images: Array, threads: int | None, backend: Backend, provider: str | None) -> _Ready:
    runner = open_runner(model, backend, threads, [(images.shape[3], images.shape[2])], provider, len(images))
    environment = {"device": runner.device, runner.backend: runner.version, "cpu": cpu_name()}
    environment |= {"system": platform.platform(), "python": platform.python_version()}
    timing = partial(time_calls, partial(runner.run, images))
    return _Ready(
        timing, partial(runner.kernel_times, images), runner.backend, runner.threads, environment, runner.note
    )


def _on_board(model: Loaded, images: Array, threads: int | None, address: str, target: str) -> _Ready:
    from targets.backends.board import Board
    from targets.compiler.isa import NATIVE, isa_named
    from targets.compiler.program import lower

    chip = None if target == HOST else chip_of(target)
    isa = chip.units[chip.cpu].isa if chip else NATIVE
    if not isa:
        raise InputError(f"{target}: its chip file names no `isa` for its CPU")
    program = lower(model.card.name, runnable(model), (images.shape[3], images.shape[2]), len(images), isa_named(isa))
    board = Board(address, program, images, threads)
    return _Ready(board.time, board.kernel_times, "tvm", board.threads, {"device": f"CPU ({isa})", "board": address})
