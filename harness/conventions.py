"""Settling a model's pixels, colour and fit before it is run, priced or scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from harness.execution import open_runner
from harness.inputs import Size
from harness.loading import Loaded
from targets.backends.runner import Runner
from workloads.conventions import Trials, open_questions, usual
from workloads.data.dataset import Dataset
from workloads.detection.pipeline import Detector
from workloads.detection.plan import Settings
from workloads.models.card import Conventions, ModelCard


def settle(
    model: Loaded,
    settings: Settings,
    data: Dataset | None = None,
    rename: Mapping[str, str] | None = None,
    bands: Sequence[int] | None = None,
    scenes_wh: Sequence[Size] = ((1, 1),),
) -> Conventions:
    """What the model's files state; for the rest, the clear winner on `data`, or else what is usual for its layout.

    Give training scenes where there are any. Without data, `scenes_wh` are the sizes of the scenes to come.
    """
    card = model.card
    if not card.unstated or not card.has_weights:
        return Conventions.of(card)
    card.require_detector()
    runner = cache(lambda: _runner(model))  # most exports state their pixels, and are never run here
    found = usual(card, lambda batch: runner().run(batch))
    questions = open_questions(card, settings, [sample.size_wh for sample in data.samples] if data else scenes_wh)
    if data and questions:
        trials = Trials(
            card, lambda tried: Detector(tried, runner().run, runner().lanes), settings, data, rename, bands
        )
        found = trials.best(found, questions)
    return replace(found, note=_note(card, found, questions, data))


def _runner(model: Loaded) -> Runner:
    return open_runner(model.under(Conventions.of(model.card)), "onnxruntime")


def _note(card: ModelCard, found: Conventions, questions: Sequence[str], data: Dataset | None) -> str:
    if not questions:
        return ""
    start, taken = f"{card.name} does not say how it is fed", found.described(questions)
    if not (data and found.trials):
        return f"{start}. Taken: {taken}. To check this, run `orbitbench inspect` on it with --data."
    where = f"{found.scenes} scene{'s' * (found.scenes > 1)} of {data.name}"
    own = next(trial.map50 for trial in found.trials if trial.conventions == found)
    rival = max((trial.map50 for trial in found.trials if trial.conventions != found), default=0)
    return f"{start}. Taken after trials on {where}: {taken} (mAP50 {own:.2f}; the best other way gave {rival:.2f})."
