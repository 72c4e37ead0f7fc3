"""The networks themselves, in torch. Importing this package needs the `train` extra.

Ultralytics reads its switches as it is imported, so they are set here, before any module below asks for it.
"""

import importlib.util
import os

import platformdirs

from workloads.errors import WorkloadError

if not all(importlib.util.find_spec(name) for name in ("torch", "ultralytics", "onnxslim")):
    raise WorkloadError('this needs torch and ultralytics: run `pip install ".[train]"` in the orbitbench folder')

import torch  # noqa: F401 - first, or ultralytics would limit it to one thread

os.environ.pop("ULTRALYTICS_API_KEY", None)  # it enables uploads even when offline
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    ULTRALYTICS_SAFE_LOAD="1",
    YOLO_AUTOINSTALL="false",
    YOLO_CONFIG_DIR=platformdirs.user_cache_dir("orbitbench", ensure_exists=True),
    YOLO_OFFLINE="1",
    YOLO_VERBOSE="false",
)
