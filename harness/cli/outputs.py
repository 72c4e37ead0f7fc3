"""The files that `detect` writes on request."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from harness.detection import Detections
from harness.inputs import InputError
from workloads.boxes import Boxes
from workloads.data import detections as formats
from workloads.imagery.draw import drawing
from workloads.imagery.scene import IMAGE_SUFFIXES, PICTURE_SUFFIXES, Scene
from workloads.outputs import check_outputs, write_outputs

_Maker = Callable[[Sequence[Path], Sequence[Boxes], Sequence[str]], str | bytes]


@dataclass(frozen=True)
class Wanted:
    images: Sequence[Path]
    model_files: Sequence[Path]
    pictures: Path | None
    coco: Path | None
    dota: Path | None
    geojson: Path | None

    def check(self) -> None:
        """Before any work is done."""
        drawn = self._picture_names()
        if (self.dota or drawn) and len({image.stem for image in self.images}) < len(self.images):
            raise InputError("two images have the same name, so the files written could not tell them apart")
        named = [(self.coco, formats.COCO_KIND), (self.dota, formats.DOTA_KIND), (self.geojson, formats.GEOJSON_KIND)]
        kinds = [(path, kind) for path, kind in named if path] + [(path, "drawing") for path in drawn]
        given = [path for path in (self.coco, self.dota, self.geojson, self.pictures) if path]
        if twice := [path for path in given if given.count(path) > 1]:
            raise InputError(f"{twice[0]}: is named for two outputs; give each its own name")
        if self.geojson:
            formats.geojson(self.images, [Boxes.of()] * len(self.images), ())  # refuses a scene with no position
        check_outputs(dict(kinds), [*self.images, *self.model_files])

    def write(self, found: Detections, open_scene: Callable[[Path], AbstractContextManager[Scene]]) -> None:
        boxes, inputs = [result.boxes for result in found.found], [*self.images, *self.model_files]
        makers: dict[Path | None, _Maker] = {
            self.coco: formats.coco_results,
            self.dota: formats.dota_submission,
            self.geojson: formats.geojson,
        }
        files = {path: make(self.images, boxes, found.class_names) for path, make in makers.items() if path}
        write_outputs(files, inputs)
        for image, own, path in zip(self.images, boxes, self._picture_names(), strict=False):
            with open_scene(image) as scene:
                write_outputs({path: drawing(scene, own, found.class_names, path.suffix)})

    def _picture_names(self) -> list[Path]:
        if self.pictures is None:
            return []
        if (suffix := self.pictures.suffix.lower()) not in PICTURE_SUFFIXES:
            if suffix in (*IMAGE_SUFFIXES, ".pdf", ".svg") and not self.pictures.is_dir():
                raise InputError(f"{self.pictures}: a drawing's name ends in one of {', '.join(PICTURE_SUFFIXES)}")
            return [self.pictures / f"{image.stem}-detections.jpg" for image in self.images]
        if len(self.images) > 1:
            raise InputError(f"{self.pictures}: several images need a folder to draw into")
        return [self.pictures]
