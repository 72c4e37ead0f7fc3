"""A model as a plan computes it: the tiles that set its INT8 scales, the scales, and the rounding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from harness.inputs import InputError
from harness.loading import Loaded
from targets.chips.engine import Engine
from targets.chips.rules import BYTES
from targets.chips.spec import choose
from targets.graph.operators import QUANTISED
from targets.plan import Arithmetic, Plan, plan
from workloads.boxes import Array
from workloads.detection.pipeline import as_planned, to_tensor
from workloads.detection.plan import Settings, plan_for
from workloads.models.card import ModelCard
from workloads.models.store import runnable

if TYPE_CHECKING:
    from workloads.data.dataset import Dataset

CALIBRATION_TILES = 32


def planned(model: Loaded, precision: str | Arithmetic | Engine, settings: Settings) -> Plan:
    """As a scene runs it, with decoding left to FP32. Scales go by tensor, so one tile's plan serves every size."""
    target = choose(BYTES, precision, "precision", "scoring") if isinstance(precision, str) else precision
    chosen = plan(model.graph(settings.tile_wh), target, "raw")
    if model.precision == "int8" != chosen.precision:
        raise InputError(f"{model.card.name}: is stored in int8; export it in fp32 to score it in {chosen.precision}")
    return chosen


def calibrated(model: Loaded, chosen: Plan, tiles: Iterable[Array]) -> Plan:
    """With scales: those that a Q/DQ file states, and otherwise the ranges over `tiles`."""
    if chosen.precision != "int8" or chosen.scales:
        return chosen
    from targets.backends.emulation import measured_ranges

    return chosen.scaled(measured_ranges(chosen, runnable(model), tiles))


def emulated(model: Loaded, chosen: Plan, tiles: Iterable[Array] = ()) -> Loaded:
    """The model rounding as the plan says, for ONNX Runtime. `tiles` are read only if the plan still needs scales."""
    if chosen.precision == model.precision == "fp32" or has_integer_operators(model):
        return model
    from targets.backends.emulation import emulate

    return replace(model, proto=emulate(calibrated(model, chosen, tiles), runnable(model)))


def has_integer_operators(model: Loaded) -> bool:
    """Such a file fixes its own arithmetic, whatever the chip."""
    return any(node.op_type in QUANTISED for node in model.proto.graph.node)


def calibration_tiles(
    card: ModelCard,
    images: Dataset,
    settings: Settings,
    bands: Sequence[int] | None = None,
    most: int = CALIBRATION_TILES,
) -> Iterator[Array]:
    """One batch for each tile, read only when asked for. Objects set the largest activations, so theirs come first."""
    chosen = np.random.default_rng(0).permutation(len(images.samples))[:most]
    for sample in (images.samples[index] for index in chosen):
        with sample.open(bands, card.channels) as scene:
            tiling = plan_for(card, scene.size_wh, settings)
            boxes = sample.boxes.moved(scale_xy=np.divide(tiling.scene_wh, scene.size_wh))
            windows = sorted(tiling.windows, key=lambda window: -len(boxes.clipped(window)))
            pixels = as_planned(scene, tiling).window
            for window in windows[: most // len(chosen)]:
                yield to_tensor([pixels(window)] * (card.fixed_batch or 1), card, tiling.tile_wh)
