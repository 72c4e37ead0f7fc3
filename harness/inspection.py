"""`inspect`: how a model is fed and read, and the model file that says so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.advice import advice as advise
from harness.conventions import settle, trial_runner
from harness.inputs import SizeLike, Source, optional_size
from harness.loading import Loaded, model_of
from workloads.conventions import probe
from workloads.data.load import load_dataset, training_scenes
from workloads.detection.layouts.table import recognise
from workloads.detection.plan import Settings
from workloads.errors import WorkloadError
from workloads.models.card import CONVENTIONS, Conventions, ModelCard
from workloads.models.model_file import model_file_text, pixels_value
from workloads.outputs import check_outputs, sealed, write_outputs

if TYPE_CHECKING:
    from reports.advice import Advice

_KIND = "model file"


@dataclass(frozen=True)
class Inspection:
    model: Loaded
    card: ModelCard  # with its conventions and its layout, as far as they are known
    conventions: Conventions
    sources: dict[str, str]  # of pixels, colour and fit: `stated`, `tried` or `assumed`
    outputs: dict[str, list[int]]  # shapes, from a run
    notes: list[str]
    advice: Advice | None

    def as_json(self) -> dict[str, Any]:
        def fed(way: Conventions) -> dict[str, Any]:
            return {key: getattr(way, key) for key in CONVENTIONS} | {"pixels": pixels_value(way.pixels)}

        card = self.card
        return {
            "model": card.name,
            "task": card.task,
            "precision": self.model.precision,
            "input": self.model.original_input or None,
            "size": list(card.input_size(None)),
            "fixed_size": bool(card.fixed_wh),
            "bands": card.channels,
            "outputs": self.outputs,
            "layout": card.layout or None,
            "classes": list(card.class_names),
            **fed(self.conventions),
            "scale": card.scale,
            "gsd_m": card.gsd_m,
            "sources": self.sources,
            "trials": [fed(way) | {"map50": map50} for way, map50 in self.conventions.trials],
            "target": self.advice and self.advice.as_json(),
            "notes": self.notes,
        }


def inspect(
    model: Source,
    data: Source | None = None,
    target: Source | None = None,
    out: Source | None = None,
    *,
    size: SizeLike | None = None,
    rename: Mapping[str, str] | None = None,
    bands: Sequence[int] | None = None,
) -> Inspection:
    """With `data` every convention is tried, stated or not. `out` names a model file to write."""
    loaded, size_wh = model_of(model), optional_size(size)
    own = loaded.card
    if out:
        if loaded.path is None or Path(out).suffix.lower() != ".toml":
            raise WorkloadError(f"{out}: a model file's name ends in .toml, and it describes an ONNX file")
        if (
            own.decoder
            and Path(own.decoder[0]).parent == loaded.files[0].parent.absolute() != Path(out).parent.absolute()
        ):
            raise WorkloadError(f"{out}: must lie beside {own.decoder[0]}, which it names")
        check_outputs({Path(out): _KIND}, loaded.files)
    advice = None
    if target:
        advice = advise(loaded, target, size_wh)
    try:
        own.require_detector()
    except WorkloadError as error:
        if data:
            raise
        found = Inspection(loaded, own, Conventions.of(own), _sources(own, ()), {}, [str(error)], advice)
    else:
        found = replace(_of_detector(loaded, data, Settings(size_wh), rename, bands), advice=advice)
    if out and loaded.path:
        assumed = [key for key, source in found.sources.items() if source == "assumed"]
        text = model_file_text(found.card, loaded.path, Path(out), assumed, loaded.side_inputs)
        write_outputs({Path(out): sealed(_KIND, text)}, loaded.files)
    return found


def _of_detector(
    model: Loaded,
    data: Source | None,
    settings: Settings,
    rename: Mapping[str, str] | None,
    bands: Sequence[int] | None,
) -> Inspection:
    own, notes = model.card, []
    if not data:
        conventions = settle(model, settings)
    else:
        scenes = training_scenes(load_dataset(Path(data)))
        conventions = settle(model, settings, scenes, rename, bands, doubting=True)
        notes += [
            *scenes.notes,
            f"Each way was tried on {conventions.scenes} of the scenes of the data set “{scenes.name}”.",
        ]
        if overruled := [
            key for key in CONVENTIONS if key not in own.unstated and getattr(own, key) != getattr(conventions, key)
        ]:
            notes.append(
                f"The {' and '.join(overruled)} that the model states scored clearly worse. --out saves what won."
            )
    card = conventions.applied(own)
    outputs, layout = probe(card, trial_runner(model).run), conventions.layout
    try:
        layout = layout or (recognise(card, outputs) or [""])[0]
        notes += ["It found nothing in a test pattern, so its layout will show only on real scenes."] * (not layout)
    except WorkloadError as error:
        notes.append(str(error))
    shapes = {
        value.name: list(array.shape) for value, array in zip(model.proto.graph.output, outputs.arrays, strict=True)
    }
    return Inspection(
        model, replace(card, layout=layout), conventions, _sources(own, conventions.tried), shapes, notes, None
    )


def _sources(card: ModelCard, tried: Sequence[str]) -> dict[str, str]:
    return {
        key: "tried" if key in tried else "assumed" if key in card.unstated else "stated"
        for key in ("pixels", "colour", "fit")
    }
