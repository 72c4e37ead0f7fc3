"""A program as files: each unit's code, its C header and example, and the constants. The manifest describes them."""

import json
import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from targets.compiler.build import generate
from targets.compiler.order import ENTRY, GPU_BLOCK, Order, routine_name
from targets.compiler.program import Program

_SUFFIXES = {"llvm": (".o", ".s"), "cuda": (".cu",), "opencl": (".cl",)}
_TEMPLATES = Path(__file__).with_name("c")
_C_TYPES = {"float32": "float", "float16": "half", "int8": "signed char", "uint8": "unsigned char", "int32": "int"}


def write_bundle(program: Program, folder: Path) -> dict[str, Any]:
    """Returns what the manifest says of the files. Steps are numbered within their own unit."""
    plan, stem = program.plan, f"{program.plan.unit}-{program.plan.precision}"
    partitions: list[dict[str, Any]] = []
    for unit, steps in groupby(plan.kernels[step.kernel].unit for step in program.steps):
        first = max((before["stop_step"] for before in partitions if before["unit"] == unit), default=0)
        bounds = {"first_step": first, "stop_step": first + len(list(steps))}
        partitions.append({"unit": unit, "isa": program.isas[unit].name, **bounds})
    sizes = {
        "arena": program.arena_bytes,
        "constants": program.constants.size,
        "image": 4 * plan.image_elements,
        "results": program.result_bytes,
    }
    entry: dict[str, Any] = {
        "files": [],
        "entry": ENTRY if program.isas[plan.unit].kind == "llvm" else None,
        "bytes": sizes,
        "results": [{"start": view.start, "shape": view.shape} for view in program.results],
        "partitions": partitions,
    }
    for unit in dict.fromkeys(partition["unit"] for partition in partitions):
        order, name = program.order(unit), stem if unit == plan.unit else f"{stem}-{unit}"
        files, launches = [folder / f"{name}{suffix}" for suffix in _SUFFIXES[order.isa.kind]], folder / f"{name}.json"
        generate(order, *files, launches)
        steps_of = _steps(order, [step.kernel for step in program.steps_on(unit)], json.loads(launches.read_bytes()))
        launches.unlink()
        entry["steps" if unit == plan.unit else "fallback_steps"] = steps_of
        if order.isa.kind != "opencl":
            example = (_TEMPLATES / "example.c").read_text(encoding="utf-8").replace("NETWORK_HEADER", f'"{name}.h"')
            for ending, text in ((".h", _header(entry, unit, name, order, steps_of)), ("-example.c", example)):
                files.append(folder / f"{name}{ending}")
                files[-1].write_text(text, encoding="utf-8")
        entry["files"] += [path.name for path in files]
    program.constants.tofile(folder / f"{stem}.constants")
    return entry | {"files": [*entry["files"], f"{stem}.constants"]}


def _steps(order: Order, kernels: Sequence[int], blocks: Sequence[int]) -> list[dict[str, Any]]:
    return [
        {"kernel": kernel, "function": routine_name(routine, order.routines[routine]), "operands": places}
        | ({} if order.isa.kind == "llvm" else {"blocks": blocks[routine], "threads": GPU_BLOCK, "zeros": zeros})
        for kernel, (routine, places, zeros) in zip(kernels, order.calls, strict=True)
    ]


def _header(entry: dict[str, Any], unit: str, name: str, order: Order, steps: Sequence[dict[str, Any]]) -> str:
    partitions = [
        f"{{{json.dumps(part['unit'])}, {part['unit'] == unit:d}, {part['first_step']}, {part['stop_step']}}}"
        for part in entry["partitions"]
    ]
    results = [
        f"{{{found['start'] // 4}, {math.prod(found['shape'])}}} /* {found['shape']} */" for found in entry["results"]
    ]
    macros = {f"{space.upper()}_BYTES": size for space, size in entry["bytes"].items()} | {
        "PARTITIONS": len(partitions),
        "PARTITION_ROWS": ", ".join(partitions),
        "RESULTS": len(results),
        "RESULT_ROWS": ", ".join(results),
    }
    if order.isa.kind == "cuda":
        cases = []
        for index, (step, call) in enumerate(zip(steps, order.calls, strict=True)):
            operands = zip(order.routines[call.routine].operands, call.places, strict=True)
            pointers = (f"NETWORK_AT({_C_TYPES[dtype]}, {space}, {start})" for (dtype, _), (space, start) in operands)
            arguments = ", ".join(map(str, (step["function"], step["blocks"], GPU_BLOCK, *pointers, call.zeros)))
            cases.append(f" \\\n  case {index}: NETWORK_LAUNCH({arguments}); break;")
        macros |= {"KERNELS": f'"{name}.cu"', "STEP_CASES": "".join(cases)}
    defined = "".join(f"#define NETWORK_{macro} {value}\n" for macro, value in macros.items())
    parts = [(_TEMPLATES / f"{part}.h").read_text(encoding="utf-8") for part in ("common", order.isa.kind)]
    return "\n".join(
        [f"/* A network for {order.isa.name}, compiled by orbitbench. */\n#pragma once\n", defined, *parts]
    )
