"""`compile`: a bundle of TVM kernels for each programmable unit of a chip."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.chips import chip_of
from harness.conventions import settle
from harness.emulation import calibrated, calibration_tiles
from harness.execution import plans_of, seeded_batch
from harness.inputs import InputError, SizeLike, Source, optional_size
from harness.loading import Loaded, model_of
from targets.backends.runner import usable_cores
from targets.chips.engine import Engine
from targets.chips.spec import Chip, choose
from targets.chips.store import BUILT_IN, fitted_path, fitted_text, shipped
from targets.compiler.bundle import write_bundle
from targets.compiler.inner_loops import with_loop_rates
from targets.compiler.isa import isa_named
from targets.compiler.program import lower
from targets.cost.inference import Inference, price
from targets.plan import plan
from workloads.boxes import Array
from workloads.data.load import load_dataset, training_scenes
from workloads.detection.plan import Settings
from workloads.outputs import check_outputs, kind_of, mark, scratch_folder, write_file, write_json

MANIFEST, _KIND = "manifest.json", "bundle"
_NO_SCALES = "INT8 needs scales: give --calibration with a data set of your imagery, or compile a Q/DQ model."
_RELEASED_KEYS = ["format", "model", "target", "size", "batch", "units"]  # of a manifest from before there were marks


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
    calibration: Source | None = None,
) -> dict[str, Any]:
    """Write the bundles and their manifest into `out`, and return the manifest. `calibration` sets INT8 scales."""
    loaded, chip, folder = model_of(model, classes), chip_of(target), Path(out)
    graph, earlier = loaded.graph(optional_size(size), batch), _earlier_files(folder)
    precision = precision or ("int8" if loaded.precision == "int8" else None)
    engines = [engine for engine in _engines(chip, unit) if engine.precision == (precision or engine.precision).lower()]
    if not engines:
        raise InputError(f"{chip.name}: has no unit with {precision} kernels")
    loaded, tiles = _calibration(loaded, calibration, Settings(graph.size_wh, shrink=False))
    if tiles is None and all(engine.precision == "int8" for engine in engines) and any(e.unit.isa for e in engines):
        raise InputError(f"{loaded.card.name}: {_NO_SCALES}")
    inferences = [price(plan(graph, engine), engine) for engine in engines]
    # Nothing in `out` changes until every unit has compiled.
    with scratch_folder(folder) as scratch, ThreadPoolExecutor(usable_cores()) as pool:
        units = list(pool.map(lambda inference: _entry(loaded, inference, tiles, scratch), inferences))
        written = {path.name: _checksum(path) for path in sorted(scratch.iterdir())}
        check_outputs({folder / name: _KIND for name in written if name not in earlier}, loaded.files)
        manifest = {
            "format": 1,
            "generator": mark(_KIND),
            "model": loaded.card.name,
            "target": chip.name,
            "size": graph.size_wh,
            "batch": graph.batch,
            "input": dict(zip(("mean", "std"), loaded.card.levels, strict=True)) | {"colour": loaded.card.colour},
            "units": units,
            "sha256": earlier | written,
        }
        for name in written:
            (scratch / name).replace(folder / name)
        write_json(folder / MANIFEST, manifest)
    return manifest


def _calibration(model: Loaded, data: Source | None, settings: Settings) -> tuple[Loaded, Sequence[Array] | None]:
    """The model as it is fed, and the batches that set its INT8 scales, or None if nothing can."""
    if data is None:
        seeded = [seeded_batch(model.card, model.card.input_size(settings.tile_wh), model.card.fixed_batch or 1)]
        return model, [] if model.precision == "int8" else None if model.card.has_weights else seeded
    scenes = training_scenes(load_dataset(Path(data)))
    model = model.under(settle(model, settings, scenes)) if model.card.has_weights else model
    return model, list(calibration_tiles(model.card, scenes, settings))


def _entry(model: Loaded, inference: Inference, tiles: Sequence[Array] | None, folder: Path) -> dict[str, Any]:
    """A unit that gets no code still gets its placement and predicted cost."""
    engine, chosen, estimate = inference.engine, inference.plan, inference.estimate()
    kernels = [
        {
            "name": k.name,
            "operators": k.operators,
            "macs": k.product.macs,
            "unit": k.unit,
            "precision": k.precision,
            "predicted_ms": ms,
        }
        for k, ms in zip(chosen.kernels, inference.kernel_ms.tolist(), strict=True)
    ]
    entry = {
        "unit": engine.unit_name,
        "precision": engine.precision,
        "isa": engine.unit.isa or None,
        "predicted_ms": estimate.latency_ms,
        "evidence": estimate.basis,
        "predicted_for": engine.runtime_name,
        "files": [],
        "kernels": kernels,
    }
    isas = {name: engine.chip.units[name].isa for name in (chosen.unit, chosen.fallback or chosen.unit)}
    if not all(isas.values()):
        return entry | {"note": "It has no public compiler, so it is modelled analytically and gets no code."}
    if tiles is None and engine.precision == "int8":
        return entry | {"note": f"No code. {_NO_SCALES}"}
    chosen = plans_of(model, calibrated(model, chosen, tiles or ()))(chosen.size_wh, chosen.batch)
    program = lower(chosen, {name: isa_named(isa) for name, isa in isas.items()})
    note = "" if model.card.has_weights else "Its weights are seeded, so this bundle is for timing only."
    return entry | write_bundle(program, folder) | {"note": note}


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _earlier_files(folder: Path) -> dict[str, str]:
    """The files that an earlier `compile` wrote here and that nobody has changed since, with their checksums."""
    path = folder / MANIFEST
    try:
        old = json.loads(path.read_bytes())
        listed = old["sha256"] if kind_of(path) == _KIND else None
        if list(old) == _RELEASED_KEYS:
            listed = dict.fromkeys(name for entry in old["units"] for name in entry["files"])
    except OSError, ValueError, LookupError, TypeError:
        listed = None
    if listed is None:
        check_outputs({path: _KIND})
        return {}
    present = {file.name: _checksum(file) for file in folder.iterdir() if file.name in listed and file.is_file()}
    return {name: checksum for name, checksum in present.items() if listed[name] in (checksum, None)}


def _engines(chip: Chip, only: str | None) -> list[Engine]:
    engines = []
    for name in [choose(chip.units, only, "unit", chip.name)] if only else chip.units:
        unit = chip.units[name]
        precisions = [found for found in unit.macs_per_cycle if not unit.isa or found in isa_named(unit.isa).precisions]
        engines += [Engine.of(chip, name, found) for found in precisions]
    return engines


def refresh_loop_rates() -> list[Path]:
    """Store each built-in CPU's rate from its compiled inner loops."""
    rated = [with_loop_rates(chip) for chip in map(shipped, BUILT_IN) if not chip.host]
    for chip in rated:
        write_file(fitted_path(chip.name), fitted_text(chip))
    return [fitted_path(chip.name) for chip in rated]
