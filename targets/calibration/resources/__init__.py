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
    common = {
        "power_shares": power.shares(),
        "memory": memory.unknown_runtime(),
        "stage_cycles": cycles.fitted(),
        "widths": {
            check.name: round(check.width, 3) for check in (*power.checks(), *memory.checks(), *cycles.checks())
        },
    }
    tables = {name: memory.given(chip).model_copy(update={"power": power.table(name)}) for name, chip in chips.items()}
    return tables, {COMMON_PATH: json.dumps(common, indent=1) + "\n"}


def validate(chips: Mapping[str, Chip], resolve: Resolve) -> list[Check]:
    return [*watts.Watts(chips, resolve).checks(), *megabytes.Megabytes(resolve).checks(), *cycles.checks()]
