"""Importing TVM without its side effects."""

import importlib
import sys
from typing import Any


def quietly(name: str) -> Any:
    """TVM imports torch wherever it is installed, which takes seconds and half a gigabyte, and takes over
    `excepthook`.
    """
    hide, hook = "torch" not in sys.modules, sys.excepthook
    if hide:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(name)
    finally:
        sys.excepthook = hook
        if hide:
            del sys.modules["torch"]
