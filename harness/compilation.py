"""`compile`: TVM kernels for each programmable unit of a chip."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.chips import chip_of
from harness.inputs import InputError, SizeLike, Source, optional_size
from harness.loading import model_of
from targets.backends.runner import usable_cores
from targets.chips.engine import Engine
from targets.chips.spec import Chip, choose
from targets.chips.store import BUILT_IN, DATA, chip_text, read_chip
from targets.compiler.bundle import bundle
from targets.compiler.inner_loops import with_loop_rates
from targets.compiler.isa import isa_named
from targets.cost.inference import price
from targets.plan import plan
from workloads.models.store import runnable
from workloads.outputs import write_file, write_json

MANIFEST = "manifest.json"


def compile_kernels(
    model: Source,
    target: Source,
    out: Source,
    *,
    size: SizeLike | None = None,
    batch: int | None = None,
    classes: int | None = None,
    unit: str | None = None,
    precision: str | None = None,
) -> dict[str, Any]:
    """Write the kernels and their manifest into `out`, and return the manifest."""
    loaded, chip, folder = model_of(model, classes), chip_of(target), Path(out)
    kernels, proto = loaded.graph(optional_size(size), batch), runnable(loaded)
    engines = [engine for engine in _engines(chip, unit) if engine.precision == (precision or engine.precision).lower()]
    if not engines:
        raise InputError(f"{chip.name}: has no unit with {precision} kernels")
    inferences = [price(plan(kernels, engine), engine) for engine in engines]
    folder.mkdir(parents=True, exist_ok=True)
    # Nothing in `out` changes until every unit has compiled.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch, ThreadPoolExecutor(usable_cores()) as pool:
        units = list(
            pool.map(lambda inference: bundle(inference, proto, Path(scratch), loaded.card.has_weights), inferences)
        )
        manifest = {
            "format": 1,
            "model": loaded.card.name,
            "target": chip.name,
            "size": kernels.size_wh,
            "batch": kernels.batch,
            "units": units,
        }
        write_json(Path(scratch) / MANIFEST, manifest)
        for path in Path(scratch).iterdir():
            path.replace(folder / path.name)
    return manifest


def _engines(chip: Chip, only: str | None) -> list[Engine]:
    engines = []
    for name in [choose(chip.units, only, "unit", chip.name)] if only else chip.units:
        unit = chip.units[name]
        precisions = [found for found in unit.macs_per_cycle if not unit.isa or found in isa_named(unit.isa).precisions]
        engines += [Engine.of(chip, name, found) for found in precisions]
    return engines


def refresh_loop_rates() -> list[Path]:
    """Store each built-in CPU's rate from its compiled inner loops."""
    paths = [DATA / f"{name}.toml" for name in BUILT_IN]
    for path in paths:
        write_file(path, chip_text(with_loop_rates(read_chip(path))))
    return paths
