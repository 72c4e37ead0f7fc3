"""Graphs that reach every kernel, and what ONNX Runtime makes of them."""

import os
import shutil

import numpy as np
import onnx
import pytest

from harness.emulation import calibrated, emulated
from harness.execution import plans_of
from harness.loading import model_of
from targets.plan import plan
from tests.graphs import Graph, reference
from workloads.models.store import runnable


def tool(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("ORBITBENCH_TEST_TOOLS") else pytest.skip)(f"{names[0]} is not installed")
    return found


def pixels(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def saved(proto, folder):
    onnx.save(proto, folder / "m.onnx")
    return model_of(folder / "m.onnx")


def plan_and_answers(model, batch, target):
    """The plan with its weights, calibrated on `batch`, and the outputs of its emulation."""
    size_wh = batch.shape[:1:-1]
    chosen = calibrated(model, plan(model.graph(size_wh, len(batch)), target), [batch])
    return plans_of(model, chosen)(size_wh, len(batch)), reference(runnable(emulated(model, chosen)), batch)


def assert_agree(chosen, ours, theirs):
    """In INT8, a value on the edge of a step may round the other way, and move a few later ones by a step."""
    for name, own, expected in zip(chosen.graph.network.outputs, ours, theirs, strict=True):
        if chosen.precisions[name] == "int8":
            steps = np.abs(own - expected) / chosen.scales[name].step
            assert expected.std() > 4 * chosen.scales[name].step
            assert steps.max() < 3.1, name
            assert (steps > 0.5).mean() < 0.1, name
        else:
            tolerance = {"fp32": 1e-4, "fp16": 5e-3, "int8": 2e-2}[chosen.precision]
            np.testing.assert_allclose(own, expected, atol=tolerance * np.abs(expected).max(), err_msg=name)


def integer_network():
    """Shallow branches, so that a wrong kernel cannot hide among the roundings of the others."""
    g = Graph()
    stem = g("HardSwish", g.conv("image", 3, 32, strides=[2, 2]))
    residual = g("Add", stem, g("Relu", g.conv(stem, 32, 32)))
    pooled = g("MaxPool", g.conv(stem, 32, 32, group=32), kernel_shape=[3, 3], pads=[1] * 4)
    joined = g.silu(g.conv(g("Concat", pooled, residual, axis=1), 64, 21, (1, 1)))
    low = g("LeakyRelu", g.conv(stem, 32, 67, strides=[2, 2]), alpha=0.1)
    up = g("Resize", low, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    mean = g("AveragePool", low, kernel_shape=[3, 3], pads=[1] * 4)
    spread = g("ConvTranspose", stem, g.rng.normal(0, 0.1, (32, 5, 3, 3)), strides=[2, 2], pads=[1] * 4)
    dense = g("Gemm", g("Flatten", g("GlobalAveragePool", stem)), g.rng.normal(0, 0.1, (32, 40)))
    return g.model(joined, g.conv(up, 67, 9, (1, 1)), g.conv(mean, 67, 8), spread, dense)
