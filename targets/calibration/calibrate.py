"""From a chip and timings to a chip with fitted parameters."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from targets.calibration.fit import Problem, significant
from targets.calibration.held_out import folds, half_width, leave_out, log_misses, mean_error
from targets.calibration.observations import Observation, Resolve, observe
from targets.calibration.timings import Timing
from targets.chips.engine import PRIORS
from targets.chips.spec import Chip, FitSummary, Runtime, choose, plain_name
from targets.cost.evidence import Pooled
from targets.errors import TargetError

Origin = Literal["published", "user"]


@dataclass(frozen=True)
class Outcome:
    """Mean absolute errors for one unit and runtime."""

    unit: str
    runtime: str
    timings: int
    error_before: float | None
    error_after: float | None
    error_held_out: float | None  # None with only one model


def calibrate(
    chip: Chip, timings: Sequence[Timing], resolve: Resolve, pooled: Pooled, origin: Origin = "user"
) -> tuple[Chip, list[Outcome]]:
    chip = starting_point(chip, timings, origin)
    outcomes: list[Outcome] = []
    for stage in _fallbacks_first(chip, timings):
        for (unit, name), observations in observe(chip, stage, resolve).items():
            problem = problem_of(observations, origin)
            solution, parts = problem.solve(), folds([found.twin for found in observations])
            held_ms, measured_ms = leave_out(problem, parts).as_sourced_ms, problem.measured_ms
            runtime, error = chip.units[unit].runtimes[name], mean_error(held_ms, measured_ms)
            # A user's own timings are the source that matters to them.
            between = pooled.between_sources if origin == "published" else 0.0
            sizes = np.array([[o.kernels.macs / 1e9, math.prod(o.kernels.size_wh) / 1e6] for o in observations])
            gmacs, megapixels = ((significant(column.min()), significant(column.max())) for column in sizes.T)
            batches = [found.kernels.batch for found in observations]
            fit = FitSummary(
                evidence="proxy" if runtime.timed_on else "calibrated",
                origin=origin,
                timings=len(observations),
                settings=sorted({found.engine.setting for found in observations}),
                mean_error=None if error is None else round(error, 4),
                interval=significant(
                    half_width(log_misses(held_ms, measured_ms), len(parts), pooled.held_out, between)
                ),
                gmacs=gmacs,
                megapixels=megapixels,
                batch=(min(batches), max(batches)),
            )
            fitted = runtime.model_copy(update={"parameters": solution.parameters, "fit": fit})
            others = chip.units[unit].runtimes
            first = {name: fitted} if origin == "user" and unit not in {done.unit for done in outcomes} else {}
            chip = _with_runtimes(chip, unit, first | others | {name: fitted})
            before, after = (mean_error(ms, measured_ms) for ms in (problem.prior_ms, solution.as_sourced_ms))
            outcomes.append(Outcome(unit, name, len(observations), before, after, error))
    return chip, outcomes


def starting_point(chip: Chip, timings: Sequence[Timing], origin: Origin) -> Chip:
    """A user's fit starts from the file's parameters; a published one from the priors, to be reproducible."""
    return _ready_for_user(chip, timings) if origin == "user" else unfitted(chip)


def problem_of(observations: Sequence[Observation], origin: Origin = "published") -> Problem:
    engine = observations[0].engine
    # A CPU's Winograd convolutions can pass its peak, and a user may start from a slower chip's file.
    return Problem(observations, engine.parameters, engine.unit.kind == "gpu" and origin == "published")


def unfitted(chip: Chip) -> Chip:
    for name, unit in chip.units.items():
        blank = {"parameters": None, "fit": None}
        chip = _with_runtimes(
            chip, name, {key: runtime.model_copy(update=blank) for key, runtime in unit.runtimes.items()}
        )
    return chip


def _with_runtimes(chip: Chip, unit: str, runtimes: dict[str, Runtime]) -> Chip:
    changed = chip.units[unit].model_copy(update={"runtimes": runtimes})
    return chip.model_copy(update={"units": chip.units | {unit: changed}})


def _unit_of(chip: Chip, timing: Timing) -> str:
    try:
        return choose(chip.units, timing.unit, "unit", chip.name)
    except TargetError as error:
        raise TargetError(f"{timing.where}: {error}") from None


def _fallbacks_first(chip: Chip, timings: Sequence[Timing]) -> Iterator[list[Timing]]:
    for falls_back in (False, True):
        yield [timing for timing in timings if bool(chip.units[_unit_of(chip, timing)].fallback) == falls_back]


def _ready_for_user(chip: Chip, timings: Sequence[Timing]) -> Chip:
    """The result is the user's board, so fits to anyone else's become proxies. New runtimes are added."""
    for name, unit in chip.units.items():
        asked = [timing.runtime or next(iter(unit.runtimes)) for timing in timings if _unit_of(chip, timing) == name]
        runtimes = dict(unit.runtimes)
        for key, runtime in unit.runtimes.items():
            if plain_name(key) in map(plain_name, asked):
                runtimes[key] = runtime.model_copy(update={"timed_on": ""})
            elif runtime.fit and runtime.fit.origin == "published":
                runtimes[key] = runtime.model_copy(update={"fit": runtime.fit.model_copy(update={"evidence": "proxy"})})
        usual = next(iter(unit.runtimes.values()))
        for key in asked:
            if plain_name(key) not in map(plain_name, runtimes):
                runtimes[key] = Runtime(parameters=usual.parameters or PRIORS[unit.kind])
        chip = _with_runtimes(chip, name, runtimes)
    return chip
