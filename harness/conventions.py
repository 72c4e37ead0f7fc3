"""Settling a model's pixels, colour and fit before it is run, priced or scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from harness.execution import open_runner
from harness.inputs import Size
from harness.loading import Loaded
from targets.backends.runner import Runner
from workloads.conventions import LEAST_LEAD, Trials, open_questions, usual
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
    *,
    scenes_wh: Sequence[Size] = ((1, 1),),
    doubting: bool = False,
) -> Conventions:
    """What the model's files state; for the rest, the clear winner on `data`, or else what is usual for its layout.

    Give training scenes where there are any. Without data, `scenes_wh` are the sizes of the scenes to come.
    With `doubting`, what is stated is tried too.
    """
    card = model.card
    if not card.has_weights or not (card.unstated or doubting):
        return Conventions.of(card)
    card.require_detector()
    runner = cache(lambda: trial_runner(model))  # most exports state their pixels, and are never run here
    found = usual(card, lambda batch: runner().run(batch))
    sizes_wh = [sample.size_wh for sample in data.samples] if data else scenes_wh
    questions = [key for key in open_questions(card, settings, sizes_wh) if doubting or key in card.unstated]
    if data and questions:
        trials = Trials(card, lambda way: Detector(way, runner().run, runner().lanes), settings, data, rename, bands)
        found = trials.best(found, questions)
    return replace(found, note=_note(card, found, questions, data)) if questions else found


def trial_runner(model: Loaded) -> Runner:
    """ONNX Runtime, which starts at once at any size, and takes tensors in whichever range is being tried."""
    return open_runner(model.under(Conventions.of(model.card)), "onnxruntime")


def _note(card: ModelCard, found: Conventions, questions: Sequence[str], data: Dataset | None) -> str:
    start, taken = f"{card.name} does not say how it is fed", found.described(questions)
    if not (data and found.trials):
        return f"{start}. Assumed: {taken}. To check this, give `orbitbench inspect` labelled scenes with --data."
    where = f"{found.scenes} scene{'s' * (found.scenes > 1)} from the data set “{data.name}”"
    if not found.tried:
        return f"{start}, and found next to nothing on {where} whichever way was tried. Assumed: {taken}."
    own = next(map50 for way, map50 in found.trials if way == found)
    rival, other = next(trial for trial in found.trials if trial.conventions != found)
    differing = rival.described([key for key in questions if rival.words()[key] != found.words()[key]])
    close = ", too close to tell apart" * (own - other <= LEAST_LEAD)
    scores = f"mAP50 {own:.2f}; {other:.2f} with {differing or 'other class numbers'}{close}"
    return f"{start}. Found by trials on {where}: {taken} ({scores})."
