"""`measure`: the time of a network, or of a whole scene, on this machine or on a board."""

import math
import platform
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness.conventions import settle
from harness.detection import detector_for, thresholding_first
from harness.emulation import calibrated, planned
from harness.execution import Backend, Rounding, open_runner, planned_tiles, plans_of, seeded_batch
from harness.inputs import InputError, Size, SizeLike, Source, optional_size, size_of
from harness.loading import Loaded, model_of
from harness.timings import with_row
from targets.backends.runner import KernelTimes, Runner
from targets.backends.timing import Timed, time_calls
from targets.calibration.timings import Timing
from targets.chips.host import cpu_name
from targets.chips.rules import BYTES, Precision
from targets.chips.spec import choose
from targets.chips.store import HOST, load_chip
from targets.compiler.isa import NATIVE, isa_named
from targets.compiler.program import lower
from workloads.boxes import Array
from workloads.detection.plan import Settings
from workloads.imagery.scene import ArrayScene
from workloads.models.store import runnable
from workloads.outputs import write_file

MAX_BATCH_PIXELS = 1 << 28


@dataclass(frozen=True)
class Measurement:
    model: str
    size: Size
    batch: int
    precision: str
    latency_ms: float  # the median, of the whole scene if there is one
    p90_ms: float
    p99_ms: float
    min_ms: float
    network_ms: float  # the median of one batch
    scene_wh: Size | None
    tiles: int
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


@dataclass(frozen=True)
class _Setup:
    model: Loaded  # with its batch fixed
    size_wh: Size
    precision: Precision
    backend: Backend
    threads: int | None
    provider: str | None

    @property
    def images(self) -> Array:
        return seeded_batch(self.model.card, self.size_wh, self.model.card.fixed_batch or 1)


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
    precision: str | None = None,
    scene: SizeLike | None = None,
    threads: int | None = None,
    provider: str | None = None,
    board: str | None = None,
    target: Source | None = None,
    seconds: float = 2.0,
    kernels: bool = False,
    out: Source | None = None,
) -> Measurement:
    """Time the network here, or with `board` on the CPU of a `target` that runs TVM's RPC server.

    With `scene`, also time the detection of a frame of that size. `out` is a table for `calibrate`, which gains a row.
    """
    loaded, scene_wh = model_of(model, classes), None if scene is None else size_of(scene)
    card = loaded.card
    size_wh, batch = card.input_size(optional_size(size)), (card.fixed_batch or 1) if batch is None else batch
    if batch != (card.fixed_batch or batch):
        raise InputError(f"{card.name}: its batch is fixed at {card.fixed_batch}, not {batch}")
    if (
        batch < 1
        or max(batch * math.prod(size_wh), math.prod(scene_wh or ())) > MAX_BATCH_PIXELS
        or not 0 <= seconds <= 3600
    ):
        raise InputError(f"a batch or a scene must hold 1 to {MAX_BATCH_PIXELS:,} pixels, and the time be 0 to 3600 s")
    if bool(board) != bool(target) or (board and (provider or backend == "onnxruntime")):
        raise InputError("a board needs both its address and its target, and runs on TVM alone")
    if board and scene_wh:
        raise InputError("only the network is sent to a board; to time a scene, run `measure` on the board itself")
    if scene_wh:
        replace(card, has_weights=True).require_detector()
    wanted = choose(BYTES, precision or loaded.precision, "precision", "measuring")
    setup = _Setup(
        replace(loaded, card=replace(card, fixed_batch=batch)),
        size_wh,
        wanted,
        backend or "onnxruntime",
        threads,
        provider,
    )
    began = time.perf_counter()
    ready = _on_board(setup, board, str(target)) if board else _here(setup)
    load_ms = 1e3 * (time.perf_counter() - began)
    network = ready.time(seconds)
    timed, tiles = _scene(setup, scene_wh, seconds) if scene_wh else (network, batch)
    notes = [ready.note] * bool(ready.note) + ["It has no trained weights, so seeded ones were used."] * (
        not card.has_weights
    )
    notes += ["The scene is a frame of noise in memory, so no file is read and few boxes are merged."] * bool(scene_wh)
    median_ms, p90_ms, p99_ms, min_ms = map(timed.percentile_ms, (50, 90, 99, 0))
    found = Measurement(
        card.name,
        size_wh,
        batch,
        wanted,
        median_ms,
        p90_ms,
        p99_ms,
        min_ms,
        network.percentile_ms(50),
        scene_wh,
        tiles,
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
    if out:
        write_file(Path(out), with_row(Path(out), _row(found, model, classes)))
    return found


def _row(found: Measurement, model: Source, classes: int | None) -> Timing:
    on_cpu = found.environment["device"].startswith("CPU")
    return Timing(
        model=str(Path(model).absolute()) if Path(model).is_file() else found.model,
        width=found.size[0],
        height=found.size[1],
        batch=found.batch,
        precision=found.precision,
        latency_ms=float(f"{found.network_ms:.5g}"),
        unit="cpu" if on_cpu else "",
        runtime=found.backend,
        classes=classes,
        threads=found.threads if on_cpu else None,
    )


def _runner(setup: _Setup, tiles: list[Size], offers_bytes: bool = False) -> Runner:
    """One that really computes in the precision. An emulation's time would mean nothing."""
    model, name = setup.model, setup.model.card.name
    opened = partial(
        open_runner, threads=setup.threads, tiles=tiles, provider=setup.provider, offers_bytes=offers_bytes
    )
    if setup.precision == model.precision != "int8":
        return opened(model, setup.backend)
    if model.precision not in ("fp32", setup.precision):
        raise InputError(f"{name}: is stored in {model.precision}; export it in fp32 to time it in {setup.precision}")
    on_cpu = (setup.provider or "cpu").lower().startswith("cpu")
    if setup.precision == "fp16" and on_cpu:
        raise InputError("neither back end computes in fp16 on a CPU; on a GPU, add --provider cuda or tensorrt")
    note = ""
    if setup.backend == "tvm":
        runner = opened(model, "tvm", rounding=Rounding(setup.precision, [setup.images]))
        if not (note := runner.note):
            return runner
    from targets.backends.converted import in_fp16, in_int8, only_timed

    proto = runnable(model)
    if model.precision == "fp32":
        decoding = [node.outputs[0] for node in model.network.nodes if node.decoding]
        proto = in_fp16(proto) if setup.precision == "fp16" else in_int8(name, proto, [setup.images], decoding, on_cpu)
    return replace(opened(replace(model, proto=only_timed(proto)), "onnxruntime"), note=note)


def _here(setup: _Setup) -> _Ready:
    runner, images = _runner(setup, [setup.size_wh]), setup.images
    environment = {"device": runner.device, runner.backend: runner.version, "cpu": cpu_name()}
    environment |= {"system": platform.platform(), "python": platform.python_version()}
    timing, kernel_times = partial(time_calls, partial(runner.run, images)), partial(runner.kernel_times, images)
    return _Ready(timing, kernel_times, runner.backend, runner.threads, environment, runner.note)


def _scene(setup: _Setup, scene_wh: Size, seconds: float) -> tuple[Timed, int]:
    """As `detect` runs it. Seeded weights would find an object in every cell, so for them nothing passes."""
    model = setup.model
    settings = Settings(setup.size_wh) if model.card.has_weights else Settings(setup.size_wh, confidence=1)
    model = replace(model, proto=runnable(model), card=replace(model.card, has_weights=True))
    model = model.under(settle(model, settings, scenes_wh=[scene_wh]), settings.confidence)
    tiles = planned_tiles(model.card, [scene_wh], settings)
    model = thresholding_first(model, tiles)
    detector = detector_for(model, _runner(replace(setup, model=model), tiles, offers_bytes=True))
    shape = (*scene_wh[::-1], 3 if model.card.channels == 1 else model.card.channels)
    frame = ArrayScene(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    return time_calls(partial(detector.detect, frame, settings), seconds, 3), len(tiles)


def _on_board(setup: _Setup, address: str, target: str) -> _Ready:
    from targets.backends.board import Board

    chip, model, images = None if target == HOST else load_chip(target), setup.model, setup.images
    isa = chip.units[chip.cpu].isa if chip else NATIVE
    if not isa or setup.precision == "fp16":
        raise InputError(f"{target}: its chip file must name an `isa` for its CPU, and the precision be fp32 or int8")
    chosen = calibrated(model, planned(model, setup.precision, Settings(setup.size_wh)), [images])
    program = lower(plans_of(model, chosen)(setup.size_wh, len(images)), {chosen.unit: isa_named(isa)})
    board = Board(address, program, images, setup.threads)
    return _Ready(board.time, board.kernel_times, "tvm", board.threads, {"device": f"CPU ({isa})", "board": address})
