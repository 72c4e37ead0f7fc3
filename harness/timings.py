"""Tables of timings, and the models that they name."""

from pathlib import Path

from harness.loading import model_of
from targets.calibration.observations import Resolve
from targets.calibration.timings import Timing
from targets.graph.kernels import KernelList


def resolver(folder: Path = Path()) -> Resolve:
    """A table's model files are looked for beside it first."""

    def resolve(timing: Timing) -> KernelList:
        beside = folder / timing.model
        model = model_of(beside if beside.is_file() else timing.model, timing.classes)
        return model.kernels((timing.width, timing.height), timing.batch)

    return resolve
