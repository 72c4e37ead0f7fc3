"""`measure`: a network's time on this machine, or on a board."""

import platform
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness.execution import Backend, open_runner, seeded_batch
from harness.inputs import InputError, Size, SizeLike, Source, optional_size
from harness.loading import model_of
from targets.backends import onnx_runtime
from targets.backends.runner import KernelTimes
from targets.backends.timing import time_calls
from targets.calibration.timings import Timing, with_row
from targets.chips.host import cpu_name
from workloads.files import write_file
from workloads.models.store import runnable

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


def measure(
    model: Source,
    *,
    backend: Backend = "auto",
    size: SizeLike | None = None,
    batch: int | None = None,
    classes: int | None = None,
    threads: int | None = None,
    provider: str | None = None,
    seconds: float = 2.0,
    kernels: bool = False,
    out: Source | None = None,
) -> Measurement:
    """Time the network alone. `out` is a table for `calibrate`, to which a row is added."""
    loaded = model_of(model, classes)
    card = loaded.card
    size_wh, batch = card.input_size(optional_size(size)), (card.fixed_batch or 1) if batch is None else batch
    if batch != (card.fixed_batch or batch):
        raise InputError(f"{card.name}: its batch is fixed at {card.fixed_batch}, not {batch}")
    if not 1 <= batch <= MAX_BATCH_PIXELS // (size_wh[0] * size_wh[1]) or not 0 <= seconds <= 3600:
        raise InputError(f"the batch must hold 1 to {MAX_BATCH_PIXELS:,} pixels, and the time be 0 to 3600 s")
    images, began = seeded_batch(card, size_wh, batch), time.perf_counter()
    runner = open_runner(loaded, backend, threads, [size_wh], provider)
    load_ms = 1e3 * (time.perf_counter() - began)
    timed = time_calls(lambda: runner.run(images), seconds)
    per_kernel = (
        onnx_runtime.kernel_times(card.name, runnable(loaded), images, runner.threads, provider) if kernels else []
    )
    environment = {"device": runner.device, runner.backend: runner.version}
    environment |= {"cpu": cpu_name(), "system": platform.platform(), "python": platform.python_version()}
    median_ms, p90_ms, p99_ms, min_ms = map(timed.percentile_ms, (50, 90, 99, 0))
    if out:
        row = Timing(
            model=str(Path(model).absolute()) if Path(model).is_file() else card.name,
            width=size_wh[0],
            height=size_wh[1],
            batch=batch,
            precision=loaded.precision,
            latency_ms=float(f"{median_ms:.5g}"),
            runtime=runner.backend,
            classes=classes,
            threads=None if provider else runner.threads,
        )
        write_file(Path(out), with_row(Path(out), row))
    notes = [runner.note] * bool(runner.note) + ["It has no trained weights, so seeded ones were used."] * (
        not card.has_weights
    )
    return Measurement(
        card.name, size_wh, batch, loaded.precision, median_ms, p90_ms, p99_ms, min_ms, load_ms, timed.first_call_ms,
        timed.warm_up_runs, runner.backend, runner.threads, environment, notes, per_kernel, timed.samples_ms,
    )  # fmt: skip
