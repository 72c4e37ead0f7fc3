"""A model made ready to run on this machine: its precision, its back end, and its share of the cores."""

import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from harness import cache
from harness.emulation import calibrated, emulated, has_integer_operators, planned
from harness.inputs import InputError, Size
from harness.loading import Loaded
from targets.backends.runner import Runner, usable_cores
from targets.backends.timing import once_ms
from targets.backends.tvm_runtime import MOST_SHAPES, Compiled
from targets.chips.engine import Engine
from targets.compiler.build import BuildError, compiler_digest
from targets.compiler.isa import NATIVE, isa_named
from targets.compiler.steps import UnsupportedError
from targets.errors import TargetError
from targets.graph.network import read_network
from targets.graph.traced import traced
from targets.plan import Arithmetic, Plan, plan
from workloads.boxes import Array
from workloads.detection.plan import Settings, plan_for
from workloads.models.card import ModelCard
from workloads.models.store import runnable

Backend = Literal["auto", "onnxruntime", "tvm"]
_MOST_LANES = 4  # each holds a tile's activations
# Only to choose a back end, and all on the cautious side: ONNX Runtime's rate for each lane of a core's vectors, the
# share of its time that TVM saves, and TVM's time to load, to pack a weight, and to compile an operation.
_MACS_PER_LANE_S, _SAVED_SHARE = 4.5e9, 0.3
_LOAD_S, _PACK_S, _COMPILE_S = 0.15, 3e-8, 0.04
_COMPILED, _FASTER = b"compiled", b"faster"


@dataclass(frozen=True)
class Rounding:
    """The arithmetic to run in, and the batches that set INT8 scales. They are read only if scales are needed."""

    precision: str | Arithmetic | Engine
    calibration: Iterable[Array] = ()


def open_runner(
    model: Loaded,
    backend: Backend,
    threads: int | None = None,
    tiles: Sequence[Size] = (),
    provider: str | None = None,
    *,
    rounding: Rounding | None = None,
    offers_bytes: bool = False,
) -> Runner:
    """`tiles` are the inputs to come, which decide how the cores are shared and whether compiling pays.

    With `offers_bytes`, the caller feeds bytes if the runner `takes_bytes`. Without `rounding`, it runs as stored.
    """
    threads, batch = usable_cores() if threads is None else threads, model.card.fixed_batch or 1
    if not 1 <= threads <= 1024:
        raise InputError(f"the threads must be 1 to 1024, not {threads}")
    if backend not in get_args(Backend) or (provider and backend == "tvm"):
        raise InputError(f"the back end is one of {', '.join(get_args(Backend))}, and only onnxruntime has providers")
    most = 1 if provider else max(1, min(len(tiles) // (2 * batch), _MOST_LANES))
    lanes = max(count for count in range(1, most + 1) if threads % count == 0)
    size_wh, levels = tiles[0] if tiles else model.card.input_size(None), model.card.levels if offers_bytes else None

    def scaled(asked: Rounding) -> Plan:
        return calibrated(model, planned(model, asked.precision, Settings(size_wh)), asked.calibration)

    def on_onnx_runtime() -> Runner:
        from targets.backends import onnx_runtime

        proto = runnable(emulated(model, chosen) if chosen else model)
        return onnx_runtime.open_runner(model.card.name, proto, threads, lanes, provider)

    chosen = rounding and scaled(rounding)
    may_compile = sys.platform == "linux" and (chosen or model.precision == "fp32")
    if backend == "onnxruntime" or provider or (backend == "auto" and not may_compile):
        return on_onnx_runtime()
    try:
        work = (model.digest, chosen and chosen.arithmetic.key, sorted({*tiles}), threads, lanes, levels)
        known = cache.recall(key := cache.digest(compiler_digest(), isa_named(NATIVE), work))
        if backend == "auto" and not _pays(model, tiles, threads, bool(known)):
            return on_onnx_runtime()
        plans = plans_of(model, chosen or scaled(Rounding(model.precision)))
        compiled = Compiled(plans, cache.cache_folder() / "kernels", threads, lanes, levels)
        compiled.load(size_wh, batch)
    except TargetError as error:
        if backend == "tvm" and isinstance(error, BuildError):
            raise
        return replace(on_onnx_runtime(), note=f"Ran on ONNX Runtime, not TVM: {error}")
    runner = compiled.runner()
    if backend == "auto" and known != _FASTER:  # only a win is remembered, so a busy moment decides nothing for good
        runner = min(runner, on_onnx_runtime(), key=lambda rival: _trial_ms(rival, model.card, size_wh))
        known = _FASTER if runner.backend == "tvm" else None
    cache.keep(key, known or _COMPILED)
    return runner


def plans_of(model: Loaded, chosen: Plan) -> Callable[[Size, int], Plan]:
    """`chosen` at any size and batch, with the model's weights."""
    if has_integer_operators(model) or (model.precision == "int8" != chosen.precision):
        raise UnsupportedError(
            f"{model.card.name}: is stored in int8, and only a Q/DQ file run in int8 can be compiled"
        )
    network = read_network(model.card.name, runnable(model), weights=True)

    def plan_at(size_wh: Size, batch: int) -> Plan:
        weightless = plan(model.graph(size_wh, batch), chosen.arithmetic)  # plans are kept, and weights should not be
        return replace(weightless, graph=traced(network, size_wh, batch), scales=chosen.scales)

    return plan_at


def _pays(model: Loaded, tiles: Sequence[Size], threads: int, is_compiled: bool) -> bool:
    """Whether TVM should save more time than it takes to start."""
    if not 0 < len({*tiles}) <= MOST_SHAPES:
        return False
    graphs = [model.graph(size_wh) for size_wh in {*tiles}]
    macs = sum(graph.macs * tiles.count(graph.size_wh) / graph.batch for graph in graphs)
    start_s = _LOAD_S + _PACK_S * graphs[0].weights + _COMPILE_S * len(graphs[0].operations) * (not is_compiled)
    return _SAVED_SHARE * macs / (_MACS_PER_LANE_S * isa_named(NATIVE).lanes * threads) > start_s * len(graphs)


def _trial_ms(runner: Runner, card: ModelCard, size_wh: Size) -> float:
    """The better of two turns with every lane busy."""
    batch = seeded_batch(card, size_wh, card.fixed_batch or 1)
    batch = np.ascontiguousarray(255 * batch.transpose(0, 2, 3, 1), np.uint8) if runner.takes_bytes else batch
    with ThreadPoolExecutor(runner.lanes) as pool:
        return min(once_ms(lambda: list(pool.map(runner.run, [batch] * runner.lanes))) for _ in range(2))


def planned_tiles(card: ModelCard, scenes_wh: Sequence[Size], settings: Settings) -> list[Size]:
    plans = {size_wh: plan_for(card, size_wh, settings) for size_wh in set(scenes_wh)}
    return [plans[size_wh].tile_wh for size_wh in scenes_wh for _ in range(len(plans[size_wh]))]


def seeded_batch(card: ModelCard, size_wh: Size, batch: int) -> Array:
    return np.random.default_rng(0).random((batch, card.channels, *size_wh[::-1]), np.float32)
