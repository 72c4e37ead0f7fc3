"""Memory, fitted to data/memory.csv: one table for each runtime, whichever chip it runs on."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
from pydantic import BaseModel

from targets.calibration.observations import Resolve
from targets.calibration.resources.sums import DATA, Check, Prior, Sums, check_of, line_through
from targets.calibration.timings import Timing, read_rows
from targets.chips.resources import Memory
from targets.chips.spec import Chip, Precision
from targets.cost.memory import amounts
from targets.plan import plan

_START = {"runtime_mb": 100.0, "instance_mb": 5.0, "weights_factor": 1.0, "activations_factor": 1.5}
_SPREAD = {"runtime_mb": 0.7, "instance_mb": 1.0, "weights_factor": 0.15, "activations_factor": 0.4}
_CUDA_MB = 600.0
_LOADS_CUDNN = ("tensorrt-8", "tensorrt-card", "onnxruntime-gpu", "unknown-gpu")  # and so hold hundreds of MB
_PARTS = {
    "process": tuple(_START),
    "cpu side": ("runtime_mb", "instance_mb"),  # of a process; TensorRT logs the GPU's buffers apart
    "engine": ("instance_mb", "weights_factor"),
    "weights": ("weights_factor",),
    "activations": ("activations_factor",),
}
_TENSORRT = {"sm_53": "tensorrt-8", "sm_62": "tensorrt-8", "sm_72": "tensorrt-8", "sm_87": "tensorrt-10"}
_VERSIONS = {
    "tensorrt-8": "TensorRT 7 or 8, the last for this board. ",
    "tensorrt-10": "TensorRT 10; version 8 holds some 600 MB more. ",
    "tensorrt-card": "TensorRT 8, in the card's own memory. ",
}


class Row(BaseModel):
    runtime: str
    chip: str = ""
    part: Literal["process", "cpu side", "engine", "weights", "activations"]
    precision: Precision = "fp32"
    model: str = ""
    width: int = 0
    height: int = 0
    instances: int = 1
    megabytes: float
    device: str
    source: str
    unused: str = ""


class Megabytes:
    def __init__(self, resolve: Resolve) -> None:
        self.rows = [row for row in read_rows(DATA / "memory.csv", Row) if not row.unused]
        found, self._macs = [], np.zeros(len(self.rows))
        for index, row in enumerate(self.rows):
            graph = resolve(Timing(**row.model_dump(), batch=1, latency_ms=1))
            each, self._macs[index] = amounts(plan(graph, row.precision), row.instances), graph.macs
            found.append({(row.runtime, name): each[name] for name in _PARTS[row.part]})
        runtimes = dict.fromkeys([*(row.runtime for row in self.rows), "unknown", "unknown-gpu"])
        priors = {(runtime, name): _prior(runtime, name) for runtime in runtimes for name in _START}
        # The rows of one program share its habits, so together they count as one.
        programs = [(row.runtime, row.part, row.source) for row in self.rows]
        noise = 0.2 * np.sqrt([programs.count(program) for program in programs])
        self._problem = Sums(priors, found, [row.megabytes for row in self.rows], noise)
        self._values = self._problem.solve()

    def unknown_runtime(self) -> dict[str, float]:
        return self._terms("unknown") | {"gpu runtime_mb": self._values["unknown-gpu", "runtime_mb"]}

    def given(self, chip: Chip) -> Chip:
        """The chip with a table for each runtime that was measured, on it or on another."""
        units = {}
        for key, unit in chip.units.items():
            runtimes = {
                name: runtime.model_copy(update={"memory": self._table(_runtime_of(chip, key, name), chip)})
                for name, runtime in unit.runtimes.items()
            }
            units[key] = unit.model_copy(update={"runtimes": runtimes})
        return chip.model_copy(update={"units": units})

    def _terms(self, runtime: str) -> dict[str, float]:
        return {name: self._values[runtime, name] for name in _START}

    def _table(self, runtime: str, chip: Chip) -> Memory | None:
        rows = [row for row in self.rows if row.runtime == runtime]
        if not rows:
            return None
        boards = [row.chip or row.device for row in rows if row.part in ("process", "cpu side")]
        source = (
            _VERSIONS.get(runtime, "") + "Fitted to " + ", ".join(dict.fromkeys(row.source.split()[0] for row in rows))
        )
        measured_on = chip.name if chip.name in boards else next(iter(boards), "")
        return Memory.model_validate(self._terms(runtime) | {"measured_on": measured_on, "source": source})

    def checks(self) -> list[Check]:
        """Of whole processes. The interval comes from leaving a source out, since a user's program is another one."""
        rows, measured = self.rows, self._problem.measured
        whole = np.array([row.part in ("process", "cpu side") for row in rows])

        def check(name: str, left_out: str, groups: list[Hashable], needs_others: bool = True) -> Check:
            plain = line_through(self._macs, np.where(whole, measured, np.nan), groups, [row.runtime for row in rows])
            return check_of(
                (name, left_out, "FLOPs plus a constant" * needs_others),
                lambda index: (f"{rows[index].model}, {rows[index].runtime}, {rows[index].device}", rows[index].source),
                groups,
                measured,
                self._problem.held_out(groups, whole & (np.isfinite(plain) | (not needs_others))),
                plain,
            )

        return [
            check("memory, by model", "a model", [(row.runtime, row.model) for row in rows]),
            check("memory", "a source", [(row.runtime, row.source.split()[0]) for row in rows]),
            check("memory, of an unknown runtime", "a runtime", [row.runtime for row in rows], needs_others=False),
        ]


def _prior(runtime: str, name: str) -> Prior:
    is_heavy = name == "runtime_mb" and runtime in _LOADS_CUDNN
    return Prior(
        _CUDA_MB if is_heavy else _START[name], {(name, is_heavy): _SPREAD[name], (runtime, name): _SPREAD[name]}
    )


def _runtime_of(chip: Chip, unit: str, name: str) -> str:
    gpu = next((found for found in chip.units.values() if found.kind == "gpu"), None)
    if name == "tensorrt" and gpu:
        return "tensorrt-card" if gpu.link_gb_per_s else _TENSORRT.get(gpu.isa, "tensorrt-8")
    return f"{name}-gpu" if chip.units[unit].kind == "gpu" else name
