"""orbitbench's Python API, which the commands use too. Each name loads its libraries when first asked for."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.calibration import calibrate
    from harness.compilation import compile_kernels
    from harness.detection import detect
    from harness.evaluation import evaluate
    from harness.inspection import inspect
    from harness.measurement import measure
    from harness.prediction import simulate
    from harness.radiation import upsets
    from harness.studies.comparing import compare
    from harness.studies.reporting import report
    from harness.validation import validate
    from workloads.detection.plan import Settings
    from workloads.imagery.camera import Camera

__all__ = [
    "Camera",
    "Settings",
    "calibrate",
    "compare",
    "compile_kernels",
    "detect",
    "evaluate",
    "inspect",
    "measure",
    "report",
    "simulate",
    "upsets",
    "validate",
]

_HOMES = {
    "Camera": "workloads.imagery.camera",
    "Settings": "workloads.detection.plan",
    "calibrate": "harness.calibration",
    "compare": "harness.studies.comparing",
    "compile_kernels": "harness.compilation",
    "detect": "harness.detection",
    "evaluate": "harness.evaluation",
    "inspect": "harness.inspection",
    "measure": "harness.measurement",
    "report": "harness.studies.reporting",
    "simulate": "harness.prediction",
    "upsets": "harness.radiation",
    "validate": "harness.validation",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'harness' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)
