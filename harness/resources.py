"""`validate` for power, memory and the CPU's stages, our own among them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import cv2
import numpy as np

from harness.inputs import Source
from harness.timings import resolver
from targets.backends.timing import once_ms
from targets.calibration import resources
from targets.calibration.resources.sums import Check, check_of
from targets.chips.engine import Engine
from targets.chips.host import cpu_name, unfitted_host
from targets.chips.store import BUILT_IN, HOST, shipped
from targets.cost import stages
from workloads.boxes import Array
from workloads.detection.pipeline import Detector, to_bytes, to_tensor
from workloads.detection.plan import Settings
from workloads.imagery.enhance import Enhancement
from workloads.imagery.scene import ArrayScene, resized
from workloads.models.card import ModelCard

_SIDE, _CELLS, _CLASSES, _PER_OBJECT, _ROUNDS = 640, 8400, 80, 10, 15

Case = tuple[str, Callable[[], object], stages.Counts]


def validate_resources(targets: Sequence[Source] = ()) -> list[Check]:
    """The fits span all chips, so they are checked when no chip is named. `host` times our own stages."""
    if targets:
        return [check_host_stages()] if HOST in (str(target).lower() for target in targets) else []
    return resources.validate({name: shipped(name) for name in BUILT_IN}, resolver())


def check_host_stages() -> Check:
    """On one core. None of these timings enters a fit, and each is the fastest of several."""
    cases, threads = list(_cases()), cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        measured = np.min([[once_ms(run) for _, run, _ in cases] for _ in range(_ROUNDS)], 0)
    finally:
        cv2.setNumThreads(threads)
    cpu = Engine.of(unfitted_host(1))
    rate = stages.rate_of(cpu)
    return check_of(
        ("stages on host", "all of them", ""),
        lambda index: (cases[index][0], cpu_name()),
        range(len(cases)),
        measured,
        np.array([stages.cycles(counts) / rate for *_, counts in cases]),
        width=stages.stage_evidence().interval,
    )


def _cases() -> Iterator[Case]:
    rng, pixels, tile_wh = np.random.default_rng(0), _SIDE**2, (_SIDE, _SIDE)
    # Smooth, with a little noise, so that it compresses as a photograph does.
    frame = cv2.resize(rng.integers(0, 240, (160, 160, 3), np.uint8), (2 * _SIDE, 2 * _SIDE))
    frame += rng.integers(0, 8, frame.shape, np.uint8)
    tile, jpeg = frame[:_SIDE, :_SIDE], cv2.imencode(".jpg", frame)[1]
    card = ModelCard("timed", tuple(map(str, range(_CLASSES))), fixed_wh=tile_wh)
    yield "decode a JPEG", partial(cv2.imdecode, jpeg, cv2.IMREAD_COLOR), {"jpeg": 4 * pixels}
    yield "resize", partial(resized, frame, (900, 900)), {"resize from": 4 * pixels, "resize to": 900**2}
    yield "bilateral filter", partial(Enhancement(bilateral=True).apply, tile), stages.enhancing(pixels, 3, 13, False)
    yield "CLAHE", partial(Enhancement(clahe=True).apply, tile), stages.enhancing(pixels, 3, 0, True)
    yield "cut to bytes", partial(to_bytes, [tile], card, tile_wh), stages.cutting(pixels, 3, 1)
    yield "cut to floats", partial(to_tensor, [tile], card, tile_wh), stages.cutting(pixels, 3, 4)
    for objects in (5, 50, 500):
        output, passing = _output(rng, objects), objects * _PER_OBJECT
        detector = Detector(card, lambda _, given=output: [given])  # type: ignore[misc]
        after = {"score": _CELLS * _CLASSES, "candidate": passing, "suppress": passing, "merge": objects}
        run = partial(detector.detect, ArrayScene(tile), Settings())
        yield f"all around the network, {objects} objects", run, {**stages.cutting(pixels, 3, 4), **after}


def _output(rng: np.random.Generator, objects: int) -> Array:
    """As a YOLOv8 gives it, with a cluster of confident predictions on each object."""
    output = rng.uniform(0, 0.01, (1, 4 + _CLASSES, _CELLS)).astype(np.float32)
    output[0, :2], output[0, 2:4] = rng.uniform(20, _SIDE - 20, (2, _CELLS)), 12
    passing = objects * _PER_OBJECT
    output[0, :2, :passing] = output[0, :2, :objects].repeat(_PER_OBJECT, 1) + rng.normal(0, 0.5, (2, passing))
    output[0, 4, :passing] = rng.uniform(0.4, 0.9, passing)
    return output
