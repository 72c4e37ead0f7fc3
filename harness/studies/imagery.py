"""A study's labelled imagery, read once and pinned to its content."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from harness.cache import code_digest, digest, keep, recall
from harness.loading import Loaded
from harness.studies.spec import WorkloadSpec
from reports.record import Mission
from workloads.data.dataset import Dataset
from workloads.data.digest import data_digest, pinned
from workloads.data.load import load_dataset, training_scenes
from workloads.data.resolution import ResolutionError, through, with_gsd
from workloads.detection.plan import Settings
from workloads.imagery.camera import Camera
from workloads.models.card import Conventions
from workloads.scoring.classes import to_dataset_classes
from workloads.scoring.run import require_images

_KEY = "`data_gsd_m`"
_CONVENTIONS = TypeAdapter(Conventions)
_LIBRARIES = (
    *("numpy", "scipy", "onnx", "onnx-ir", "onnxruntime", "onnxruntime-gpu", "pillow", "rasterio", "shapely"),
    *(f"opencv-{kind}{headless}" for kind in ("python", "contrib-python") for headless in ("", "-headless")),
)


@cache
def library_versions() -> list[str]:
    """Of those that a score passes through."""
    return [f"{name} {found.version}" for name in _LIBRARIES for found in metadata.distributions(name=name)]


class View(NamedTuple):
    """The imagery through one camera."""

    scored: Dataset
    training: Dataset
    digest: str  # of the scored files and labels
    key: str  # of all that a score depends on


@dataclass(frozen=True)
class Imagery:
    scored: Dataset
    training: Dataset  # a few scenes, on which a model's conventions and INT8 ranges are found

    @cached_property
    def digest(self) -> str:
        return data_digest(self.scored)

    @cached_property
    def _key(self) -> str:
        return digest(self.digest, data_digest(self.training), self.scored.name, self.training.name, self.scored.notes)

    @cached_property
    def gsd_m(self) -> float | None:
        """Of its coarsest scene."""
        stated = [sample.gsd_m or 0 for sample in self.scored.samples]
        return float(f"{max(stated):.4g}") if all(stated) else None

    def through(self, mission: Mission | None) -> View | str:
        """Or why this imagery cannot show what the mission's camera would see."""
        if not mission:
            return View(self.scored, self.training, self.digest, self._key)
        camera = Camera(mission.gsd_m, mission.mtf, mission.snr, mission.bit_depth, mission.single_band)
        try:
            scored, training = (through(data, camera, gsd_key=_KEY) for data in (self.scored, self.training))
        except ResolutionError as error:
            return f"{error}."
        return View(scored, training, self.digest, digest(self._key, camera))

    def conventions_for(self, model: Loaded, spec: WorkloadSpec) -> Conventions | None:
        """Found at the data's own resolution, where the right ones stand out most."""
        card = model.card
        if not card.has_weights:
            return None
        card.require_detector()
        require_images(self.scored)
        if card.class_names:  # before the long part
            to_dataset_classes([], card.class_names, self.scored, card.name, spec.rename)
        asked = (Settings(fit=spec.fit), self.training, spec.rename, spec.bands or None)
        key = digest(code_digest(), library_versions(), card.name, model.digest, self._key, asked[0], asked[2:])
        if (kept := recall(key)) is None:
            from harness.conventions import settle  # it loads ONNX Runtime

            keep(key, kept := _CONVENTIONS.dump_json(replace(settle(model, *asked), trials=())))
        return _CONVENTIONS.validate_json(kept)


def read_imagery(path: Path, spec: WorkloadSpec) -> Imagery:
    data = with_gsd(load_dataset(path.absolute()), spec.data_gsd_m)
    return Imagery(pinned(data), pinned(training_scenes(data)))
