"""The built-in chip files' fits, remade from the published timings that ship."""

import json
import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from targets.calibration.calibrate import calibrate, problem_of, unfitted
from targets.calibration.fit import significant
from targets.calibration.held_out import folds, leave_out, log_misses, ninetieth
from targets.calibration.observations import Resolve, observe
from targets.calibration.timings import Timing, read_timings
from targets.calibration.validate import Validation, validate
from targets.chips.spec import Chip
from targets.chips.store import VALIDATION_PATH, fitted_path, fitted_text, shipped
from targets.cost.evidence import POOLED_PATH, Pooled

PUBLISHED = Path(__file__).with_name("data") / "published.csv"
_Z90 = 1.645


def published() -> dict[str, tuple[Chip, list[Timing]]]:
    """By chip, the T4 included: it only checks that the GPU model carries over to other families."""
    timings = read_timings(PUBLISHED)
    return {
        name: (shipped(name), [timing for timing in timings if timing.chip == name])
        for name in dict.fromkeys(timing.chip for timing in timings)
    }


def pool_errors(resolve: Resolve) -> Pooled:
    """Each unit and runtime counts equally, however many rows it has."""
    held, blind, scales = [], [], []
    for chip, timings in published().values():
        for observations in observe(unfitted(chip), timings, resolve).values():
            problem = problem_of(observations)
            held_ms = leave_out(problem, folds([found.twin for found in observations])).as_sourced_ms
            held.append(log_misses(held_ms, problem.measured_ms))
            blind.append(log_misses(problem.prior_ms, problem.measured_ms))
            scales += problem.solve().source_scales
    shares = np.linspace(0, 1, 101)
    held_out, unfitted_miss = (ninetieth(np.array([np.quantile(m, shares) for m in part])) for part in (held, blind))
    between = _Z90 * math.sqrt(np.mean(np.square(scales)))
    return Pooled(significant(held_out), significant(between), significant(unfitted_miss))


def refitted_files(resolve: Resolve) -> dict[Path, str]:
    pooled = pool_errors(resolve)
    files, checks = {POOLED_PATH: json.dumps(asdict(pooled), indent=1) + "\n"}, []
    for name, (chip, timings) in published().items():
        files[fitted_path(name)] = fitted_text(calibrate(chip, timings, resolve, pooled, "published")[0])
        checks += validate(chip, timings, resolve, pooled)
    return files | {VALIDATION_PATH: TypeAdapter(list[Validation]).dump_json(checks).decode() + "\n"}
