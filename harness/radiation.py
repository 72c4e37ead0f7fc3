"""`upsets`: what flipped bits in the stored weights do to a detector."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from harness.chips import chip_of
from harness.conventions import settle
from harness.emulation import calibrated, calibration_tiles, has_integer_operators, planned
from harness.evaluation import Scoring
from harness.inputs import InputError, Source
from harness.loading import Loaded, model_of
from targets.backends.emulation import emulate, weights_of
from targets.backends.faults import Rerun, bits_of, flipped, from_each_layer, seeded_flips
from targets.backends.onnx_runtime import open_runner
from targets.backends.runner import usable_cores
from targets.chips.engine import Engine
from targets.plan import Plan
from targets.plan.weights import Stored
from workloads.boxes import Array, Boxes
from workloads.data.dataset import Dataset
from workloads.data.load import load_dataset, training_scenes
from workloads.detection.layouts.table import recognise
from workloads.detection.nms import nms
from workloads.detection.pipeline import Detector, in_parallel, of_image
from workloads.detection.plan import SCORING_CONFIDENCE, Settings, plan_for
from workloads.models.store import runnable
from workloads.progress import progress
from workloads.scoring.classes import to_dataset_classes
from workloads.scoring.harm import MARGIN, is_spoiled
from workloads.scoring.intervals import share
from workloads.scoring.precision import score
from workloads.scoring.run import detect_all, require_images

MAX_FLIPS = 1_000_000
TOTALS = (10, 100, 1000, 10_000)
DRAWS = 3  # of each total, since one bad bit decides a draw
_TRIAL_TILES = 8
_SCORED_TILES = 12  # whole scenes are taken until they make this many
_MOST_LANES = 8


@dataclass(frozen=True)
class Worn:
    """The accuracy after some flips, over the draws."""

    flips: int
    map50: float
    map50_low: float  # the worst draw
    map50_high: float


@dataclass(frozen=True)
class Upsets:
    model: str
    precision: str
    arithmetic: str
    bits: int  # of the filters and biases, as stored
    flips: int  # tried one at a time
    tiles: int  # that they were shared among
    harmful_share: float
    harmful_low: float  # a 90% interval
    harmful_high: float
    flips_per_s: float
    scenes: int  # that `accuracy` is of
    accuracy: tuple[Worn, ...]  # the first has no flips
    notes: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"evidence": "measured"}


def upsets(
    model: Source,
    data: Source,
    settings: Settings | None = None,
    *,
    precision: str | None = None,
    target: Source | None = None,
    flips: int = 500,
    totals: Sequence[int] = TOTALS,
    seed: int = 0,
    rename: Mapping[str, str] | None = None,
    bands: Sequence[int] | None = None,
) -> Upsets:
    """Try `flips` single flips, and score the model after each of `totals`.

    The weights are in `precision`: by default the usual one of `target`, or else the file's own.
    """
    loaded, settings = model_of(model), settings or Settings()
    loaded.card.require_detector()
    chosen = planned(loaded, Engine.of(chip_of(target), None, precision), settings).arithmetic if target else precision
    how = Scoring(settings, chosen, rename=rename, bands=bands)
    return try_upsets(loaded, load_dataset(Path(data)), how, flips, totals, seed)


def try_upsets(
    model: Loaded, data: Dataset, how: Scoring, flips: int = 500, totals: Sequence[int] = TOTALS, seed: int = 0
) -> Upsets:
    if not 1 <= flips <= MAX_FLIPS or not all(1 <= total <= MAX_FLIPS for total in totals) or seed < 0:
        raise InputError(f"counts of flips must be 1 to {MAX_FLIPS:,}, and the seed at least 0")
    require_images(data)
    training = training_scenes(data)
    conventions = settle(model, how.settings, training, how.rename, how.bands)
    model = model.under(conventions)
    plan = planned(model, how.precision or model.precision, how.settings)
    if has_integer_operators(model):
        raise InputError(
            f"{plan.name}: its weights are inside integer operators; export it in fp32, or with Q/DQ pairs"
        )
    plan = calibrated(model, plan, calibration_tiles(model.card, training, how.settings, how.bands))
    trials = _Trials(model, plan, how, np.random.default_rng(seed))
    bits = sum(map(bits_of, trials.tensors.values()))
    if flips > bits:
        raise InputError(f"{plan.name}: has only {bits:,} bits of weights, so {flips:,} cannot be flipped")
    scenes = _first_scenes(model, data, how.settings)
    accuracy = trials.accuracy(scenes, sorted({total for total in totals if total <= bits}))
    tiles = list(calibration_tiles(model.card, data, how.settings, how.bands, _TRIAL_TILES))
    start = time.perf_counter()
    harmful = trials.harmful(tiles, flips)
    rate, found = flips / (time.perf_counter() - start), share(harmful / flips, 0, np.ones(flips))
    counts = (bits, flips, len(tiles), found.value, found.low, found.high, rate, len(scenes.samples))
    notes = tuple(filter(None, [*data.notes, conventions.note]))
    return Upsets(plan.name, plan.precision, str(plan.arithmetic), *counts, accuracy, notes)


def _first_scenes(model: Loaded, data: Dataset, settings: Settings) -> Dataset:
    shuffled = np.random.default_rng(0).permutation(len(data.samples)).tolist()
    order = [at for at in shuffled if len(data.samples[at].boxes)]
    tiles = np.cumsum([len(plan_for(model.card, data.samples[at].size_wh, settings)) for at in order[:_SCORED_TILES]])
    return data.subset(order[: np.searchsorted(tiles, _SCORED_TILES) + 1] or [0])


class _Trials:
    def __init__(self, model: Loaded, plan: Plan, how: Scoring, rng: np.random.Generator) -> None:
        self.card, self.source, self.plan, self.how = model.card, runnable(model), plan, how
        self.single_rng, self.total_rng = rng.spawn(2)
        self.weights = weights_of(plan, self.source)
        self.tensors = {stored.name: stored for stored in self.weights.values()}
        self.lanes = min(usable_cores(), _MOST_LANES)

    def damaged(self, hit: Mapping[str, Array]) -> onnx.ModelProto:
        tensors = self.tensors | {name: flipped(self.tensors[name], bits) for name, bits in hit.items()}
        return emulate(self.plan, self.source, {place: tensors[stored.name] for place, stored in self.weights.items()})

    def harmful(self, tiles: Sequence[Array], flips: int) -> int:
        """Each flip is tried alone, on one of the tiles."""
        model, settings, card = self.damaged({}), self.how.settings, self.card
        least = max(settings.confidence - MARGIN, SCORING_CONFIDENCE)
        sizes_wh = [(tile.shape[3], tile.shape[2]) for tile in tiles]
        outputs = list(map(open_runner(card.name, model, self.lanes).run, tiles))
        readings = (
            recognise(card, of_image(card, arrays, 0, size), least)
            for arrays, size in zip(outputs, sizes_wh, strict=True)
        )
        _, reader = next(filter(None, readings), ("", None))

        def boxes(tile: int, arrays: Sequence[Array]) -> Boxes:
            if reader is None:
                return Boxes.of()
            found = reader.decode(of_image(card, _finite(arrays), 0, sizes_wh[tile]), least)
            found = found.clipped((0, 0, *sizes_wh[tile]))
            return found if reader.selects else nms(found, settings.nms_iou)

        clean = [boxes(*pair) for pair in enumerate(outputs)]
        if not any((found.scores >= settings.confidence).any() for found in clean):
            raise InputError(
                f"{card.name}: finds nothing in this data at {self.plan.precision}, so no flip could spoil it"
            )

        def spoils(rerun: Rerun, stored: Stored, bit: Array) -> bool:
            tile = int(bit[1])
            with np.errstate(all="ignore"):
                return is_spoiled(clean[tile], boxes(tile, rerun(tile, flipped(stored, bit[:1]))), settings.confidence)

        hit, harmful = seeded_flips([*self.tensors.values()], flips, self.single_rng), 0
        with progress("Flipping single bits", flips) as bar:
            for name, rerun in from_each_layer(card.name, model, hit, tiles, self.lanes):
                bits = np.stack([hit[name], self.single_rng.integers(len(tiles), size=len(hit[name]))], 1)
                harmful += sum(in_parallel(partial(spoils, rerun, self.tensors[name]), list(bits), self.lanes))
                bar.advance(len(bits))
        return harmful

    def accuracy(self, scenes: Dataset, totals: Sequence[int]) -> tuple[Worn, ...]:
        """One detector serves every draw, so that the layout is read from the clean outputs."""
        settings = replace(self.how.settings, confidence=SCORING_CONFIDENCE)
        runner = None
        detector = Detector(self.card, lambda batch: _finite(runner.run(batch) if runner else ()), self.lanes)
        worn = []
        with progress("Adding up flips", len(totals) * DRAWS + 1) as bar:
            for total in (0, *totals):
                scores = []
                for _ in range(DRAWS if total else 1):
                    model = self.damaged(seeded_flips([*self.tensors.values()], total, self.total_rng))
                    runner = open_runner(self.card.name, model, self.lanes, self.lanes)
                    found = [one.boxes for one in detect_all(detector, scenes, settings, self.how.bands, quiet=True)]
                    found, _ = to_dataset_classes(found, detector.class_names, scenes, self.card.name, self.how.rename)
                    scores.append(score(scenes, found, self.how.protocol).map50)
                    bar.advance()
                worn.append(Worn(total, float(np.mean(scores)), min(scores), max(scores)))
        return tuple(worn)


def _finite(arrays: Sequence[Array]) -> list[Array]:
    """A score that is no number passes no threshold, and a box that is none has no area."""
    return [np.nan_to_num(array, nan=-1e4, posinf=1e4, neginf=-1e4) for array in arrays]
