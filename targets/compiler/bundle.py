"""A network's kernels for one unit of a chip, as files and their entry in a manifest."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from targets.compiler.build import generate, order_of
from targets.compiler.isa import isa_named
from targets.compiler.order import ENTRY, GPU_BLOCK, routine_name
from targets.compiler.program import lower
from targets.compiler.steps import INT8_SCALE
from targets.cost.inference import Inference

_SUFFIXES = {"llvm": (".o", ".s"), "cuda": (".cu",), "opencl": (".cl",)}


def bundle(inference: Inference, model: onnx.ModelProto, folder: Path, with_constants: bool) -> dict[str, Any]:
    """A unit with no instruction set gets placement and predicted cost, and no code."""
    engine, kernels, estimate = inference.engine, inference.kernels, inference.estimate()
    listed: list[dict[str, Any]] = [
        {
            "name": kernel.name,
            "operators": kernel.operators,
            "macs": kernel.product.macs,
            "unit": engine.unit.fallback if away else engine.unit_name,
            "predicted_ms": ms,
        }
        for kernel, away, ms in zip(kernels.kernels, inference.away, inference.kernel_ms.tolist(), strict=True)
    ]
    entry = {
        "unit": engine.unit_name,
        "precision": engine.precision,
        "isa": engine.unit.isa or None,
        "predicted_ms": estimate.latency_ms,
        "evidence": estimate.basis,
        "predicted_for": engine.runtime_name,
        "files": [],
        "kernels": listed,
    }
    if not engine.unit.isa:
        return entry | {"note": "It has no public compiler, so it is modelled analytically and gets no code."}
    isa = isa_named(engine.unit.isa)
    program = lower(kernels.name, model, kernels.size_wh, kernels.batch, isa, engine.precision)
    # The copies in and out, like the kernels that the unit lacks, are its fallback's.
    elsewhere = np.append(inference.away, bool(engine.unit.fallback))
    steps = [step for step in program.steps if not elsewhere[step.kernel]]
    order, stem = order_of(isa, steps), folder / f"{engine.unit_name}-{engine.precision}"
    files, launches = [stem.with_suffix(suffix) for suffix in _SUFFIXES[isa.kind]], stem.with_suffix(".json")
    generate(order, *files, launches)
    blocks = json.loads(launches.read_bytes())
    launches.unlink()
    if with_constants:
        files.append(stem.with_suffix(".constants"))
        program.constants.tofile(files[-1])
    calls = [
        {
            "kernel": step.kernel if step.kernel >= 0 else None,
            "function": routine_name(routine, step.routine),
            "operands": places,
        }
        | (
            {}
            if isa.kind == "llvm"
            else {"blocks": blocks[routine], "threads": GPU_BLOCK, "zeros": order.zeros(position)}
        )
        for position, (step, (routine, places)) in enumerate(zip(steps, order.calls, strict=True))
    ]
    sizes = {
        "arena": program.arena_bytes,
        "constants": program.constants.size,
        "image": 4 * kernels.image_elements,
        "results": program.result_bytes,
    }
    return entry | {
        "files": [path.name for path in files],
        "entry": ENTRY if isa.kind == "llvm" else None,
        "bytes": sizes,
        "results": [{"start": view.start, "shape": view.shape} for view in program.results],
        "steps": calls,
        "note": f"Every activation has the scale {INT8_SCALE}, which is not calibrated." * (engine.precision == "int8"),
    }
