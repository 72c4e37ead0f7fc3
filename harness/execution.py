"""Models made ready to run: a precision, a back end, and the detector around them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from harness.cache import cache_folder
from harness.inputs import InputError, Size
from harness.loading import Loaded
from targets.backends.runner import Runner, usable_cores
from targets.backends.tvm_runtime import MOST_SHAPES, Compiled
from targets.chips.spec import BYTES, choose
from targets.compiler.build import BuildError
from targets.errors import TargetError
from workloads.boxes import Array
from workloads.detection.plan import Settings, plan_for
from workloads.models.card import ModelCard
from workloads.models.store import runnable

if TYPE_CHECKING:
    from workloads.data.dataset import Dataset

Backend = Literal["auto", "onnxruntime", "tvm"]
_MOST_LANES = 4  # each holds a tile's activations
_CALIBRATION_TILES = 32
# Rough, and only to choose a back end: ONNX Runtime's rate, the share of its time that TVM saves, and TVM's start.
_MACS_PER_CORE_S, _SAVED_SHARE, _LOAD_S, _COMPILE_S = 4e10, 0.3, 0.15, 5.0


def open_runner(
    model: Loaded,
    backend: Backend,
    threads: int | None = None,
    tiles: Sequence[Size] = (),
    provider: str | None = None,
    batch: int | None = None,
) -> Runner:
    """`tiles` are the inputs to come, which decide how the cores are shared and whether compiling pays."""
    threads, batch = usable_cores() if threads is None else threads, batch or model.card.fixed_batch or 1
    if not 1 <= threads <= 1024:
        raise InputError(f"the threads must be 1 to 1024, not {threads}")
    if backend not in get_args(Backend) or (provider and backend == "tvm"):
        raise InputError(f"the back end is one of {', '.join(get_args(Backend))}, and only onnxruntime has providers")
    lanes = 1 if provider else max(1, min(threads, len(tiles) // (2 * batch), _MOST_LANES))
    proto, note = runnable(model), ""
    if backend != "onnxruntime" and not provider:
        compiled = Compiled(model.card.name, proto, cache_folder() / "kernels")
        try:
            if backend == "tvm" or _compiling_pays(model, compiled, Counter(tiles), batch, threads):
                compiled.load(tiles[0] if tiles else model.card.input_size(None), batch)
                return compiled.runner(threads, lanes)
        except (TargetError, OSError) as error:
            if backend == "tvm" and isinstance(error, BuildError | OSError):
                raise
            note = f"Ran on ONNX Runtime, not TVM: {error}"
    from targets.backends import onnx_runtime

    return replace(onnx_runtime.open_runner(model.card.name, proto, threads, lanes, provider), note=note)


def _compiling_pays(model: Loaded, compiled: Compiled, tiles: Counter[Size], batch: int, threads: int) -> bool:
    if not 0 < len(tiles) <= MOST_SHAPES:
        return False
    macs = sum(model.kernels(size_wh, batch).macs * count / batch for size_wh, count in tiles.items())
    spare_s = _SAVED_SHARE * macs / (_MACS_PER_CORE_S * threads) - _LOAD_S * len(tiles)
    return spare_s > 0 and spare_s > sum(_COMPILE_S for size_wh in tiles if not compiled.is_cached(size_wh, batch))


def planned_tiles(card: ModelCard, scenes_wh: Sequence[Size], settings: Settings) -> list[Size]:
    plans = {size_wh: plan_for(card, size_wh, settings) for size_wh in set(scenes_wh)}
    return [plans[size_wh].tile_wh for size_wh in scenes_wh for _ in range(len(plans[size_wh]))]


def seeded_batch(card: ModelCard, size_wh: Size, batch: int) -> Array:
    shape = (card.channels, *size_wh[::-1]) if card.channels else (*size_wh[::-1], 3)
    return np.random.default_rng(0).random((batch, *shape), np.float32)


def at_precision(
    model: Loaded,
    precision: str | None,
    images: "Dataset",
    settings: Settings,
    bands: Sequence[int] | None = None,
) -> Loaded:
    """The model as it would compute when deployed. INT8 ranges come from tiles of `images`."""
    from targets.backends.precision import in_fp16, in_int8

    wanted = choose(BYTES, precision or model.precision, "precision", "scoring")
    if wanted == model.precision:
        return model
    if model.precision != "fp32":
        raise InputError(
            f"{model.card.name}: is stored in {model.precision}; export it in fp32 to score it in {wanted}"
        )
    size_wh = model.card.input_size(settings.tile_wh)
    if wanted == "fp16":
        return replace(model, proto=in_fp16(runnable(model), model.kernels(size_wh)))
    return replace(
        model,
        proto=in_int8(
            model.card.name,
            runnable(model),
            size_wh,
            _calibration_batches(model.card, images, settings, bands),
        ),
    )


def _calibration_batches(
    card: ModelCard, images: "Dataset", settings: Settings, bands: Sequence[int] | None
) -> Iterator[Array]:
    """Tiles with objects first, since objects set the largest activations."""
    from workloads.detection.pipeline import as_planned, to_tensor
    from workloads.imagery.scene import open_scene

    chosen = np.random.default_rng(0).permutation(len(images.samples))[:_CALIBRATION_TILES]
    for sample in (images.samples[index] for index in chosen):
        with open_scene(sample.image, bands) as scene:
            plan = plan_for(card, scene.size_wh, settings)
            boxes = sample.boxes.moved(scale_xy=np.divide(plan.scene_wh, scene.size_wh))
            windows = sorted(plan.windows, key=lambda window: -len(boxes.clipped(window)))
            for window in windows[: _CALIBRATION_TILES // len(chosen)]:
                yield to_tensor([as_planned(scene, plan).window(window)], card, plan.tile_wh)
