"""Megabytes that a process holds, the runtime's own included, and the time that it takes to load them."""

from functools import cache

from targets.chips.engine import Engine
from targets.chips.resources import Memory, Power
from targets.cost.evidence import Basis
from targets.cost.ranges import Range, around, common
from targets.plan import Plan

_LOAD_MB_PER_S = 100.0  # assumed: eMMC or a good SD card
_STARTUP_WIDTH = 1.1  # assumed: a factor of three, from a trimmed system to a desktop one


def amounts(plan: Plan, instances: int) -> dict[str, float]:
    """What multiplies each term of the table."""
    return {
        "runtime_mb": 1.0,
        "instance_mb": instances,
        "weights_factor": instances * plan.weight_bytes / 1e6,
        "activations_factor": instances * plan.peak_live_bytes / 1e6,
    }


def memory_table(engine: Engine) -> Memory:
    return engine.runtime.memory or _unmeasured(engine.unit.kind)


@cache
def _unmeasured(kind: str) -> Memory:
    terms = dict(common().memory)
    on_gpu_mb = terms.pop("gpu runtime_mb")
    return Memory.model_validate(terms | ({"runtime_mb": on_gpu_mb} if kind == "gpu" else {}))


def memory_of(plan: Plan, engine: Engine, instances: int = 1, frames_mb: float = 0) -> Range:
    """The runtime's part is known less well than the model's, and `frames_mb` is known exactly."""
    table, widths = memory_table(engine), common().widths
    model_mb = sum(getattr(table, name) * times for name, times in amounts(plan, instances).items()) - table.runtime_mb
    basis: Basis = "calibrated" if table.measured_on == engine.chip.name else "proxy"
    width = table.interval or widths["memory" if table.measured_on else "memory, of an unknown runtime"]
    runtime = around(table.runtime_mb, width, basis if table.measured_on else "datasheet")
    model = around(model_mb, min(width, widths["memory"]), basis)
    return Range(
        runtime.value + model.value + frames_mb,
        runtime.low + model.low + frames_mb,
        runtime.high + model.high + frames_mb,
        runtime.basis,
    )


def startup_of(table: Power, memory_mb: float) -> Range:
    """Milliseconds from power-on until the model is loaded. No measurement of this was found."""
    return around(1e3 * (table.boot_s + memory_mb / _LOAD_MB_PER_S), _STARTUP_WIDTH, "datasheet")
