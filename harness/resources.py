"""`validate` for power, memory and the CPU's stages."""

from collections.abc import Sequence

from harness.inputs import Source
from harness.timings import resolver
from targets.calibration import resources
from targets.chips.store import BUILT_IN, shipped


def validate_resources(targets: Sequence[Source] = ()) -> list[resources.Check]:
    """The fits span all chips, so they are checked only when no chip is named."""
    return [] if targets else resources.validate({name: shipped(name) for name in BUILT_IN}, resolver())
