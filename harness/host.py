"""`host`: this machine, fitted to real runs of networks that are not the built-in detectors."""

import platform
import sys
import time
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from harness.cache import cache_folder, code_digest, digest, keep, recall
from harness.execution import open_runner, seeded_batch
from harness.loading import model_of
from harness.timings import resolver
from targets.backends.runner import usable_cores
from targets.backends.timing import once_ms
from targets.calibration.calibrate import calibrate
from targets.calibration.timings import Timing
from targets.calibration.validate import validate_on_unseen
from targets.chips.host import cpu_name, unfitted_host
from targets.chips.spec import Chip
from targets.cost.evidence import pooled_errors

if TYPE_CHECKING:
    from targets.calibration.calibrate import Outcome
    from targets.calibration.validate import Validation

Runs = dict[str, Sequence[tuple[int, int]]]

# In order of need: a slow machine stops early.
FITTED: Runs = {
    "yolov5n": [(256, 256), (608, 608), (1024, 1024), (2048, 1280)],
    "yolo26n": [(256, 256), (608, 608), (1280, 1280)],
    "yolov8s": [(224, 224), (544, 544), (1152, 896)],
    "yolov5m": [(288, 288), (768, 768)],
    "yolov10s": [(288, 288), (576, 576), (896, 896)],
    "yolov8n": [(352, 352), (896, 896), (1536, 1152)],
    "yolo26m": [(256, 256), (576, 576)],
    "resnet50": [(224, 224), (448, 448)],
    "yolov9t": [(288, 288), (800, 800)],
    "mobilenetv2_100": [(224, 224), (608, 608)],
}
UNSEEN: Runs = {
    "yolov5s": [(416, 416), (640, 640), (1024, 1024), (2560, 1536)],
    "yolov5s-lite": [(640, 384), (1024, 1024), (2560, 1536)],
    "yolo11n": [(320, 320), (640, 640), (1024, 1024)],
    "yolo11n-p2": [(512, 512), (1024, 1024)],
    "yolo11s": [(736, 416), (1024, 1024)],
    "yolo11m": [(640, 640)],
    "yolo11l-p2": [(512, 512)],
}
_BUDGET_S, _MOST_ROUNDS = 50, 12


def unfitted() -> Chip:
    return unfitted_host(usable_cores())


def host_chip() -> Chip:
    kept = recall(digest(_machine(), code_digest()))
    return Chip.model_validate_json(kept) if kept else calibrate_host()[0]


def calibrate_host(afresh: bool = False) -> tuple[Chip, list[Outcome]]:
    chip, outcomes = calibrate(unfitted(), _fitted_timings(afresh), resolver(), pooled_errors())
    keep(digest(_machine(), code_digest()), chip.model_dump_json().encode())
    return chip, outcomes


def validate_host() -> Validation:
    """Both sets are timed in the same rounds, so that a machine whose speed drifts is not mistaken for error."""
    timings = time_networks(FITTED | UNSEEN, 2 * _BUDGET_S)
    seen, unseen = ([timing for timing in timings if timing.model in runs] for runs in (FITTED, UNSEEN))
    return validate_on_unseen(unfitted(), seen, unseen, resolver(), pooled_errors())


def time_networks(runs: Runs, budget_s: float) -> list[Timing]:
    """The fastest of many rounds that each visit every network: a shared machine is slow for seconds at a time."""
    began, calls, best_ms = time.monotonic(), {}, {}
    for name, sizes in runs.items():
        if time.monotonic() - began < budget_s / 2:
            model = model_of(name)
            run = open_runner(model, "onnxruntime").run
            for size_wh in sizes:
                calls[name, *size_wh] = call = partial(run, seeded_batch(model.card, size_wh, 1))
                best_ms[name, *size_wh] = once_ms(call)
    for key in [*calls] * _MOST_ROUNDS:
        if time.monotonic() - began < budget_s:
            # A short call is repeated, so that it finds its weights in the cache as it would in a loop.
            best_ms[key] = min(best_ms[key], *(once_ms(calls[key]) for _ in range(1 + 2 * (best_ms[key] < 40))))
    return [
        Timing(model=name, width=width, height=height, batch=1, precision="fp32", latency_ms=ms)
        for (name, width, height), ms in best_ms.items()
    ]


def _fitted_timings(afresh: bool) -> list[Timing]:
    table, key = TypeAdapter(list[Timing]), digest(_machine(), FITTED)
    if not afresh and (kept := recall(key)):
        return table.validate_json(kept)
    print(
        f"Timing this machine for about a minute; keep it idle. The result is kept in {cache_folder()}.",
        file=sys.stderr,
    )
    timings = time_networks(FITTED, _BUDGET_S)
    keep(key, table.dump_json(timings))
    return timings


def _machine() -> tuple[object, ...]:
    return platform.node(), cpu_name(), usable_cores(), version("onnxruntime")
