"""The built-in chips' fits and the pooled errors, remade from the published timings."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from targets.calibration.calibrate import fitted_runtime, with_runtimes
from targets.calibration.errors import needed_widths
from targets.calibration.fit import significant
from targets.calibration.group import Group
from targets.calibration.observations import Resolve
from targets.calibration.shipped import RATIOS, groups, observed, published
from targets.calibration.steps import step_widths, trials
from targets.calibration.validate import Validation, validations
from targets.chips.store import VALIDATION_PATH, fitted_path, fitted_text, shipped
from targets.cost.evidence import POOLED_PATH, Pooled, family_of, pooled_errors
from targets.graph.nodes import Array

Write = Callable[[Path, str], object]
_Z90 = 1.645
_FEW, _DRAWS = (1, 2, 3, 5, 8, 16), 6


def rebuild(resolve: Resolve, write: Write) -> None:
    """Each fit is stored at once, since a module is priced with its host's and a DLA with its GPU's."""
    fitted = []
    for group in groups(resolve):
        _store(group, pooled_errors(), write)
        fitted.append(group)
    pooled = pool_errors(fitted, resolve)
    write(POOLED_PATH, json.dumps(asdict(pooled)) + "\n")
    pooled_errors.cache_clear()
    for group in fitted:
        _store(group, pooled, write)
    checks = [found for group in fitted for found in validations(group, pooled)]
    write(VALIDATION_PATH, TypeAdapter(list[Validation]).dump_json(checks).decode() + "\n")


def pool_errors(fitted: Sequence[Group], resolve: Resolve) -> Pooled:
    """Each unit and runtime counts equally, however many rows it has."""
    held = _ninetieth([np.log(group.model_out.as_sourced_ms / group.measured_ms) for group in fitted])
    blind = _ninetieth([np.log(group.unfitted_ms / group.measured_ms) for group in fitted])
    scales = [np.unique(group.whole.scales.round(9)) for group in fitted]
    variance = sum(len(each) * each.var() for each in scales) / sum(len(each) - 1 for each in scales)
    steps = step_widths(list(trials(fitted, observed(published(RATIOS), resolve))))
    return Pooled(held, significant(_Z90 * math.sqrt(variance)), blind, steps, _few(fitted))


def _ninetieth(misses: Sequence[Array]) -> float:
    evened = [np.nanquantile(np.abs(each), np.linspace(0, 1, 101)) for each in misses if np.isfinite(each).any()]
    return significant(float(np.quantile(evened, 0.9)))


def _few(fitted: Sequence[Group]) -> dict[str, list[tuple[int, float]]]:
    """A user is played by a few rows of one source, starting from the priors or from another chip's parameters."""
    random, misses = np.random.default_rng(0), defaultdict(list)
    for group in fitted:
        engine, boards = group.observations[0].engine, [(o.timing.chip, o.timing.source) for o in group.observations]
        board, size = Counter(boards).most_common(1)[0]
        alike = [g for g in fitted if g.observations[0].engine.unit.kind == engine.unit.kind]
        if size < 2 * _FEW[-1]:
            continue
        rows = Group([o for o, own in zip(group.observations, boards, strict=True) if own == board], from_priors=False)
        for count, draw in np.ndindex(len(_FEW), 2 * _DRAWS):
            donor = alike[random.integers(len(alike))].whole.possibilities[0].parameters
            starts = [start.model_copy(update={"parameters": donor}) for start in group.starts[:1]]
            used = random.permutation(size) < _FEW[count]
            few = Group(
                [rows.observations[at] for at in np.flatnonzero(used).tolist()],
                False,
                starts if draw % 2 else group.starts,
            )
            extras_ms = np.array([found.extras_ms.sum() for found in rows.observations])
            extras_ms *= (few.whole.extras_ms.sum() + 1e-9) / (extras_ms[used].sum() + 1e-9)
            predictions = rows.predict(replace(few.whole, extras_ms=extras_ms, scales=0 * extras_ms), ~used)
            key = f"{family_of(engine)} {'fitted' if draw % 2 else 'priors'}"
            misses[key, _FEW[count]].append(needed_widths(predictions, rows.measured_ms))
    keys = sorted({key for key, _ in misses})
    # Past the last count, the user's own held-out misses take over.
    return {key: [*((count, _ninetieth(misses[key, count])) for count in _FEW), (2 * _FEW[-1], 0.0)] for key in keys}


def _store(group: Group, pooled: Pooled, write: Write) -> None:
    engine = group.observations[0].engine
    for name in dict.fromkeys(found.timing.chip for found in group.observations):
        chip = shipped(name)
        runtimes, made = chip.units[engine.unit_name].runtimes, fitted_runtime(group, chip, pooled, "published")
        own = runtimes[engine.runtime_name].model_copy(
            update={key: getattr(made, key) for key in ("parameters", "possibilities", "fit")}
        )
        write(
            fitted_path(name), fitted_text(with_runtimes(chip, engine.unit_name, runtimes | {engine.runtime_name: own}))
        )
        shipped.cache_clear()
