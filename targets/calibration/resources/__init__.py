"""Fitting watts, megabytes and the CPU's stages to published measurements, and checking them on ones left out."""

import json
from collections.abc import Mapping
from pathlib import Path

from targets.calibration.observations import Resolve
from targets.calibration.resources import cycles, megabytes, watts
from targets.calibration.resources.sums import Check
from targets.chips.spec import Chip
from targets.cost.ranges import COMMON_PATH

__all__ = ["Check", "fitted", "validate"]


def fitted(chips: Mapping[str, Chip], resolve: Resolve) -> tuple[dict[str, Chip], dict[Path, str]]:
    """The chips with their tables of power and memory, and the file of what all chips share."""
    power, memory = watts.Watts(chips, resolve), megabytes.Megabytes(resolve)
    checks = [*power.checks(), *memory.checks(), *cycles.checks()]
    shown = ("name", "label", "left_out", "error", "baseline_error", "inside_interval")
    common = {
        "power_shares": power.shares(),
        "memory": memory.unknown_runtime(),
        "stage_cycles": cycles.fitted(),
        "widths": {check.name: round(check.width, 3) for check in checks},
        "errors": [{key: _short(getattr(check, key)) for key in shown} | {"rows": len(check.rows)} for check in checks],
    }
    tables = {name: memory.given(chip).model_copy(update={"power": power.table(name)}) for name, chip in chips.items()}
    return tables, {COMMON_PATH: json.dumps(common, indent=1) + "\n"}


def validate(chips: Mapping[str, Chip], resolve: Resolve) -> list[Check]:
    return [*watts.Watts(chips, resolve).checks(), *megabytes.Megabytes(resolve).checks(), *cycles.checks()]


def _short(value: object) -> object:
    return round(value, 3) if isinstance(value, float) else value
