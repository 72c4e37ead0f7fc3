"""`validate` for power, memory and the CPU's stages."""

from collections.abc import Sequence

from harness.host_stages import check_host_stages
from harness.inputs import Source
from harness.timings import resolver
from targets.calibration import resources
from targets.chips.store import BUILT_IN, HOST, shipped


def validate_resources(targets: Sequence[Source] = ()) -> list[resources.Check]:
    """The fits span all chips, so they are checked when no chip is named. `host` times our own stages."""
    if targets:
        return [check_host_stages()] if HOST in (str(target).lower() for target in targets) else []
    return resources.validate({name: shipped(name) for name in BUILT_IN}, resolver())
