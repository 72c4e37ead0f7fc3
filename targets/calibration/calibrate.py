"""From a chip and timings to a chip with fitted parameters."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from targets.calibration.errors import half_width, mean_error
from targets.calibration.fit import significant
from targets.calibration.group import Group
from targets.calibration.observations import Resolve, observe
from targets.calibration.timings import Timing
from targets.chips.spec import Chip, FitSummary, Runtime, choose, plain_name
from targets.cost.evidence import Pooled
from targets.errors import TargetError
from targets.graph.nodes import Array

Origin = Literal["published", "user"]
_FALLBACK_INTERVAL = math.log(2)  # assumed: a factor of two, where a few timed networks left the unit


class Miss(NamedTuple):
    timing: Timing
    fitted_ms: float
    held_out_ms: float | None  # None with only one model


@dataclass(frozen=True)
class Outcome:
    """Mean absolute errors for one unit and runtime."""

    unit: str
    runtime: str
    timings: int
    error_before: float | None
    error_after: float | None
    error_held_out: float | None  # None with only one model
    rows: tuple[Miss, ...] = field(default=(), repr=False)


def calibrate(chip: Chip, timings: Sequence[Timing], resolve: Resolve, pooled: Pooled) -> tuple[Chip, list[Outcome]]:
    """Fit a user's board. On each unit, the first runtime that they timed becomes the usual one."""
    chip = ready_for_user(chip, timings)
    outcomes: list[Outcome] = []
    for stage in _fallbacks_first(chip, timings):
        for (unit, name), observations in observe(chip, stage, resolve).items():
            group = Group(observations, from_priors=False)
            fitted, others = fitted_runtime(group, chip, pooled, "user"), chip.units[unit].runtimes
            first = {} if unit in {done.unit for done in outcomes} else {name: fitted}
            chip = with_runtimes(chip, unit, first | others | {name: fitted})
            after_ms, held_ms = group.predict(group.whole).as_sourced_ms, group.model_out.as_sourced_ms
            before, after, held = (mean_error(ms, group.measured_ms) for ms in (group.unfitted_ms, after_ms, held_ms))
            rows = (
                Miss(found.timing, float(ms), float(out) if np.isfinite(out) else None)
                for found, ms, out in zip(observations, after_ms, held_ms, strict=True)
            )
            outcomes.append(Outcome(unit, name, len(observations), before, after, held, tuple(rows)))
    return chip, outcomes


def fitted_runtime(group: Group, chip: Chip, pooled: Pooled, origin: Origin) -> Runtime:
    """For one of the chips whose timings are in the group."""
    used = np.array([found.engine.chip.name == chip.name for found in group.observations])
    runtime = group.observations[int(used.argmax())].engine.runtime
    error = mean_error(group.model_out.as_sourced_ms[used], group.measured_ms[used])
    fit = summary_of(group, used, half_width(group, pooled, origin == "user", used)).model_copy(
        update={"origin": origin, "mean_error": error and round(error, 4)}
    )
    possibilities = group.whole.possibilities
    is_set = bool(possibilities[0].structure)
    values = {
        "parameters": {} if is_set else possibilities[0].parameters,
        "possibilities": tuple(possibilities * is_set),
    }
    return runtime.model_copy(update=values | {"fit": fit})


def summary_of(group: Group, used: Array, interval: float) -> FitSummary:
    """What these rows cover. Sizes are of the whole group, whose chips share their parameters."""
    own = [found for found, wanted in zip(group.observations, used, strict=True) if wanted]
    sizes = np.array([[o.plan.macs / 1e9, math.prod(o.plan.size_wh) / 1e6] for o in group.observations])
    gmacs, megapixels = ((significant(column.min()), significant(column.max())) for column in sizes.T)
    batches = [found.plan.batch for found in own]
    left = {o.twin for o in group.observations if (o.plan.columns["away"] > o.plan.columns["decoding"]).any()}
    return FitSummary(
        evidence="proxy" if own[0].engine.runtime.timed_on else "calibrated",
        origin="published",
        timings=len(own),
        sources=len({found.timing.source for found in own}),
        settings=sorted({found.engine.setting for found in own}),
        rates=tuple(sorted({(significant(o.engine.rates[0]), significant(o.engine.rates[1])) for o in own})),
        interval=significant(interval),
        fallback_interval=significant(_FALLBACK_INTERVAL) if left else None,
        gmacs=gmacs,
        megapixels=megapixels,
        batch=(min(batches), max(batches)),
    )


def with_runtimes(chip: Chip, unit: str, runtimes: dict[str, Runtime]) -> Chip:
    changed = chip.units[unit].model_copy(update={"runtimes": runtimes})
    return chip.model_copy(update={"units": chip.units | {unit: changed}})


def ready_for_user(chip: Chip, timings: Sequence[Timing]) -> Chip:
    """The result is the user's board, so fits to anyone else's become a sibling's. New runtimes are added."""
    for name, unit in chip.units.items():
        asked = [timing.runtime or next(iter(unit.runtimes)) for timing in timings if _unit_of(chip, timing) == name]
        runtimes = dict(unit.runtimes)
        for key, runtime in unit.runtimes.items():
            if plain_name(key) in map(plain_name, asked):
                runtimes[key] = runtime.model_copy(update={"timed_on": ""})
            elif runtime.fit and runtime.fit.origin == "published":
                theirs = {"evidence": "proxy", "sibling": runtime.fit.sibling or chip.name}
                runtimes[key] = runtime.model_copy(update={"fit": runtime.fit.model_copy(update=theirs)})
        usual = next(iter(unit.runtimes.values()))
        for key in asked:
            if plain_name(key) not in map(plain_name, runtimes):
                runtimes[key] = Runtime(parameters=usual.parameters, possibilities=usual.possibilities)
        chip = with_runtimes(chip, name, runtimes)
    return chip


def _unit_of(chip: Chip, timing: Timing) -> str:
    try:
        return choose(chip.units, timing.unit, "unit", chip.name)
    except TargetError as error:
        raise TargetError(f"{timing.where}: {error}") from None


def _fallbacks_first(chip: Chip, timings: Sequence[Timing]) -> Iterator[list[Timing]]:
    for falls_back in (False, True):
        yield [timing for timing in timings if bool(chip.units[_unit_of(chip, timing)].fallback) == falls_back]
