"""The user's own decode function, which only a model file can name."""

import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from workloads.boxes import Boxes
from workloads.detection.layouts.reading import Outputs, Reader, are_scores, are_whole, boxes_of
from workloads.errors import WorkloadError

_CONTRACT = "boxes of shape (n, 4), n scores of 0 to 1, and n whole class numbers"


def own_reader(layout: str, path: str, source: str) -> Reader:
    with _blamed(path):
        function = getattr(_module(path, source), layout.partition(":")[2], None)
    if not callable(function):
        raise WorkloadError(f"{path}: has no function {layout.partition(':')[2]}")

    def decode(outputs: Outputs, confidence: float) -> Boxes:
        with _blamed(path):
            result = function(list(outputs.arrays), outputs.size_wh)
        try:
            xyxy, scores, classes = (np.asarray(part, np.float64) for part in result)
        except TypeError, ValueError:
            raise WorkloadError(f"{path}: {layout} must return three arrays: {_CONTRACT}") from None
        xyxy = xyxy if xyxy.size else xyxy.reshape(0, 4)
        if xyxy.shape[1:] != (4,) or not scores.shape == classes.shape == xyxy.shape[:1]:
            shapes = ", ".join(str(part.shape) for part in (xyxy, scores, classes))
            raise WorkloadError(f"{path}: {layout} must return {_CONTRACT}, not arrays of shapes {shapes}")
        if not (are_scores(scores) and are_whole(classes)) or (classes < 0).any():
            raise WorkloadError(f"{path}: {layout} must return {_CONTRACT}, in that order")
        return boxes_of(xyxy, classes, scores, confidence)

    return Reader(decode, shown=True)


@lru_cache(maxsize=16)
def _module(path: str, source: str) -> types.ModuleType:
    """Made from the text that was read with the model, so that its digest is of the code that runs."""
    module = types.ModuleType(f"orbitbench_decoder_{Path(path).stem}")
    module.__file__, sys.modules[module.__name__] = path, module  # dataclasses look their module up there
    exec(compile(source, path, "exec"), vars(module))
    return module


@contextmanager
def _blamed(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever the user's code raises
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise WorkloadError(f"{where}: {type(error).__name__}: {error}") from None
