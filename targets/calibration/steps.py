"""The error of a step from a fit to another clock, precision, batch or chip, found by leaving all such rows out."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from targets.calibration.calibrate import summary_of
from targets.calibration.errors import mean_error, needed_widths
from targets.calibration.group import Fitted, Group
from targets.calibration.observations import Observation
from targets.chips.engine import Engine
from targets.chips.spec import FitSummary
from targets.cost.evidence import Pooled, Step, family_of, stepped, steps_from
from targets.cost.inference import price
from targets.graph.nodes import Array

_LEAST_ROWS = 5  # to fit to
_SETTINGS: dict[Step, Callable[[Observation], object]] = {
    "clock": lambda found: found.engine.rates,
    "precision": lambda found: found.engine.precision,
    "batch": lambda found: found.plan.batch,
    "sibling": lambda found: found.engine.chip.name,
}


@dataclass(frozen=True)
class Trial:
    """A fit that saw only one clock, precision, batch or chip."""

    step: Step
    group: Group
    used: Array
    fitted: Fitted
    summary: FitSummary
    unfitted: Sequence[Observation]  # more rows of these chips, which only give ratios

    @property
    def engine(self) -> Engine:
        return self.group.observations[0].engine


@dataclass(frozen=True)
class StepCheck:
    step: Step
    family: str
    factor: float  # of this step's own 90% interval
    pairs: int  # of timings that differ in nothing else; they set the factor
    timings: int  # that were left out and predicted
    mean_error: float | None
    inside_interval: float | None


def trials(groups: Sequence[Group], ratios: Sequence[Observation]) -> Iterator[Trial]:
    by_chip: dict[tuple[str, str, str], list[Observation]] = defaultdict(list)
    for found in (found for group in groups for found in group.observations):
        by_chip[_key(found)].append(found)
    for key, rows in by_chip.items():
        group, more = Group(rows, from_priors=True), [found for found in ratios if _key(found) == key]
        for step in ("clock", "precision", "batch"):
            values = [_SETTINGS[step](found) for found in (*rows, *more)]
            usual = max(values, key=values[: len(rows)].count)
            if len(set(values)) > 1 and values.count(usual) >= _LEAST_ROWS:
                yield _trial(step, group, np.array([value == usual for value in values[: len(rows)]]), more)
        if theirs := by_chip.get((rows[0].engine.chip.based_on, *key[1:])):
            both, is_theirs = Group([*theirs, *rows], from_priors=True), np.arange(len(theirs + rows)) < len(theirs)
            if len(theirs) >= _LEAST_ROWS:
                yield _trial("sibling", both, is_theirs, ())
            if len(rows) >= _LEAST_ROWS:
                yield _trial("sibling", both, ~is_theirs, ())


def ratio_misses(trial: Trial) -> Iterator[tuple[str, float]]:
    """By source, for pairs of timings that differ only by the step: a model's own error cancels in their ratio."""
    setting = _SETTINGS[trial.step]
    usual, alike = setting(trial.group.observations[int(trial.used.argmax())]), defaultdict(list)
    for found in (*trial.group.observations, *trial.unfitted):
        timing = found.timing
        same = [_SETTINGS[step](found) for step in _SETTINGS if trial.step not in (step, "sibling")]
        run = (found.plan.graph.network, found.plan.size_wh, timing.precision * (trial.step != "precision"))
        alike[timing.source.split("/")[0], *run, *same, timing.batch * (trial.step != "batch")].append(found)
    for (source, *_), rows in alike.items():
        if (start := next((found for found in rows if setting(found) == usual), None)) is not None:
            for found in (found for found in rows if setting(found) != usual):
                doublings = steps_from(trial.summary, found.engine, found.plan.batch).get(trial.step, 1.0)
                yield str(source), abs(_log_miss(trial, found) - _log_miss(trial, start)) / math.sqrt(doublings)


def step_widths(found: Sequence[Trial]) -> dict[str, dict[Step, float]]:
    """The 90th percentile of the ratios' misses. Each source on each chip counts equally, however many rows it has."""
    misses: dict[tuple[str, Step], dict[object, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number, trial in enumerate(found):
        for source, miss in ratio_misses(trial):
            misses[family_of(trial.engine), trial.step][number, source].append(miss)
    widths: dict[str, dict[Step, float]] = defaultdict(dict)
    for (family, step), by_source in sorted(misses.items()):
        evened = [np.quantile(each, np.linspace(0, 1, 21)) for each in by_source.values()]
        widths[family][step] = round(float(np.quantile(evened, 0.9)), 3)
    return dict(widths)


def check_steps(found: Sequence[Trial], pooled: Pooled) -> list[StepCheck]:
    """Whether the timings that were left out lie inside the intervals that a user would have been given."""
    checks = []
    for family, widths in pooled.steps.items():
        for step, width in widths.items():
            if not (own := [trial for trial in found if (family_of(trial.engine), trial.step) == (family, step)]):
                continue
            predicted_ms, measured_ms, inside = np.hstack([_outcomes(trial, pooled) for trial in own])
            pairs = sum(len([*ratio_misses(trial)]) for trial in own)
            errors = (mean_error(predicted_ms, measured_ms), float(inside.mean()) if len(inside) else None)
            checks.append(StepCheck(step, family, round(math.exp(width), 2), pairs, len(inside), *errors))
    return checks


def _key(found: Observation) -> tuple[str, str, str]:
    return found.engine.chip.name, found.engine.unit_name, found.engine.runtime_name


def _trial(step: Step, group: Group, used: Array, unfitted: Sequence[Observation]) -> Trial:
    engine = group.observations[int(used.argmax())].engine
    summary = summary_of(group, used, engine.runtime.fit.interval if engine.runtime.fit else 1)
    sibling = {"sibling": engine.chip.name * (step == "sibling")}
    return Trial(step, group, used, group.fit(used), summary.model_copy(update=sibling), unfitted)


def _log_miss(trial: Trial, found: Observation) -> float:
    rows = trial.group.observations
    extras_ms = trial.fitted.extras_ms[rows.index(found)] if found in rows else found.extras_ms.sum()
    inference = price(found.plan, found.engine, trial.fitted.possibilities)
    return math.log((found.timed_ms(inference) + extras_ms) / found.timing.latency_ms)


def _outcomes(trial: Trial, pooled: Pooled) -> Array:
    """Rows of predicted, measured and inside."""
    group, summary = trial.group, trial.summary
    predictions = group.predict(trial.fitted, ~trial.used)
    widths = [
        stepped(summary, steps_from(summary, found.engine, found.plan.batch), found.engine, pooled)
        for found in group.observations
    ]
    inside = needed_widths(predictions, group.measured_ms) <= widths
    # A program's own time is no error of the step, and cannot be known from rows that lack it.
    is_whole = np.array([found.timing.scope == "whole" for found in group.observations])
    judged = ~trial.used & (~is_whole | is_whole[trial.used].any())
    return np.array([predictions.plain_ms, group.measured_ms, inside])[:, judged]
