"""The scene that a workload prices, and the ways of feeding it to a model: tile sizes and scales."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from harness.inputs import Size
from harness.studies.spec import WorkloadSpec
from harness.studies.subjects import Subject, Topic
from reports.wording import number, size
from targets.chips.engine import Engine
from workloads.detection.plan import Settings, plan_for, size_to_fit
from workloads.detection.tiling import default_overlap_px
from workloads.models.card import ModelCard

if TYPE_CHECKING:
    from harness.studies.imagery import View
    from harness.studies.scoring import ScoreJob

SEARCHED_TILES = ((1024, 1024), (2048, 2048))
_STRIP_LINES = 4096  # at most, in a push-broom camera's scene
_ALIKE = 1.05  # scales and resolutions closer than this count as one
_WORTH_RESCALING = 1.2


class Feed(NamedTuple):
    priced: Settings
    scored: Settings  # gives the model the same scale on the labelled scenes, whose size may differ
    overlap_px: int  # in the camera's pixels


@dataclass(frozen=True)
class Scene:
    spec: WorkloadSpec
    topic: Topic

    @property
    def size_wh(self) -> Size:
        line = self.spec.mission.line_pixels if self.spec.mission else None
        return self.spec.scene or ((line, min(line, _STRIP_LINES)) if line else self.topic.scene_wh)

    @property
    def objects(self) -> float:
        """Labelled imagery's density carries over to a scene of another size, on the ground where that is known."""
        mission, topic, pixels = self.spec.mission, self.topic, math.prod(self.size_wh)
        if mission and mission.objects_per_km2 is not None:
            return mission.objects_per_km2 * pixels * mission.gsd_m**2 / 1e6
        if self.spec.objects is not None:
            return self.spec.objects
        if not (topic.imagery or (self.spec.variants and topic.fit == "tile")):
            return topic.objects
        return topic.objects * pixels / math.prod(topic.scene_wh) * self._coarser(topic.gsd_m) ** 2

    @cached_property
    def _seen(self) -> View | str:
        return self.topic.imagery.through(self.spec.mission) if self.topic.imagery else ""

    @property
    def view(self) -> View | None:
        """The labelled imagery, as the mission's camera sees it."""
        return None if isinstance(self._seen, str) else self._seen

    def score_job(self, subject: Subject, feed: Feed, engine: Engine) -> ScoreJob | None:
        """None where there is nothing to score on, or where a quantised file would have to run in floating point."""
        model, spec = subject.load(), self.spec
        if not (self.view and model.card.has_weights) or model.precision == "int8" != engine.precision:
            return None
        from harness.emulation import planned  # these load the scorers and OpenCV
        from harness.evaluation import Scoring
        from harness.studies.scoring import ScoreJob

        arithmetic = planned(model, engine, feed.scored).arithmetic
        how = Scoring(feed.scored, arithmetic, spec.protocol, spec.rename, tuple(spec.bands) or None)
        return ScoreJob(subject, self.view, how, spec.confidence)

    @cached_property
    def accuracy_unknown(self) -> str:
        """Why no score holds for this scene, or nothing if one does."""
        topic, mission = self.topic, self.spec.mission
        if topic.imagery:
            weighted = any(subject.load().card.has_weights for subject in topic.subjects)
            untrained = "" if weighted else "These models have no trained weights; give your own ONNX file."
            return self._seen if isinstance(self._seen, str) else untrained
        if not self.spec.variants:
            return "Nothing was scored; give labelled imagery with `data`, and a model with trained weights."
        again = "To score a model for this mission, give it with `models`, and labelled imagery with `data`."
        if mission and not topic.gsd_m:
            return "The ground resolution of the variants' scores is not stated; give it with `data_gsd_m`."
        if not _alike(self._coarser(topic.gsd_m), 1):
            return f"The variants were scored at {topic.gsd_m:g} m a pixel, which is not the camera's. {again}"
        if mission and (mission.mtf or mission.snr or mission.bit_depth or mission.single_band):
            return f"The variants were scored without this camera's blur, noise and bands. {again}"
        if topic.fit == "resize" and not _alike(max(self.size_wh), max(topic.scene_wh)):
            return f"The variants were scored on resized {size(topic.scene_wh)} frames, which is another scale. {again}"
        return ""

    def notes(self) -> list[str]:
        spec, mission = self.spec, self.spec.mission
        source = "a JPEG file" if spec.compressed else "a raw frame in memory"
        objects = f"{self.objects:,.0f}" if self.objects >= 10 else f"{self.objects:.2g}"
        notes = [f"Latency is for one {size(self.size_wh)} scene (objects: {objects}), from {source} to merged boxes."]
        if mission and mission.objects_per_km2 is None and spec.objects is None:
            notes.append(
                f"The downlink assumes {number(self.objects / math.prod(self.size_wh) / mission.gsd_m**2 * 1e6)} "
                "objects per km² everywhere. Set `objects_per_km2` under [mission] to your own figure."
            )
        if mission and mission.screen:
            notes.append(
                "The screen is priced but not scored: objects in scenes that it wrongly drops are not counted."
            )
        elif mission and mission.cloud_share:
            notes.append("`cloud_share` saves nothing without a `screen`, so every scene is processed.")
        return notes + list(self.topic.notes if not self.accuracy_unknown else ())

    def feeds(self, subject: Subject) -> list[Feed]:
        """With no sizes given, larger tiles are searched too, unless each would have to be scored."""
        spec, topic, card = self.spec, self.topic, subject.load().card
        own_wh, fit = topic.tile_wh or card.input_size(None), spec.fit or topic.fit or card.fit
        searched = not (topic.imagery or spec.variants) and fit == "tile"
        feeds: dict[object, Feed] = {}
        for tile_wh in [own_wh] if card.fixed_wh else spec.tiles or [own_wh, *SEARCHED_TILES * searched]:
            usual = Settings(tile_wh, spec.overlap, fit=fit, scale=subject.scale)
            for priced in self._scaled(card, usual):
                planned_wh = plan_for(card, self.size_wh, priced).tile_wh
                feeds.setdefault(priced if spec.tiles else (planned_wh, priced.scale), self._feed(card, priced))
        return list(feeds.values())

    def _scaled(self, card: ModelCard, usual: Settings) -> list[Settings]:
        """The scene as it is; and, where it can be scored, with its objects as large as the model has learnt them."""
        tiled = replace(usual, fit="tile")
        if self.spec.scales:
            return [replace(tiled, scale=scale) for scale in self.spec.scales]
        if not (self.view and card.has_weights) or usual.fit == "split":
            return [usual]
        if usual.fit == "tile":
            now, learnt = 1.0, self._coarser(card.gsd_m or self.topic.gsd_m)
        else:
            now = _shrinking(self.size_wh, usual) / card.scale
            learnt = _shrinking(self.topic.scene_wh, usual) / card.scale * self._coarser(self.topic.gsd_m)
        if self.spec.fit == "resize" or max(now / learnt, learnt / now) < _WORTH_RESCALING:
            return [usual]
        between = [math.sqrt(now * learnt)] * (learnt > 3 * now)
        return [usual, *(replace(tiled, scale=_tidy(scale)) for scale in [*between, learnt])]

    def _feed(self, card: ModelCard, priced: Settings) -> Feed:
        scored, scale = priced, priced.scale * card.scale
        if priced.fit == "resize":
            scale = _shrinking(self.size_wh, priced)
            if self.view and not _alike(scale, _shrinking(self.view.scored.usual_wh, priced)):
                scored = replace(priced, fit="tile", scale=min(scale / card.scale, 16))
        overlap_px = (
            default_overlap_px(card.input_size(priced.tile_wh)) if priced.overlap_px is None else priced.overlap_px
        )
        return Feed(priced, scored, math.ceil(overlap_px / scale))

    def _coarser(self, gsd_m: float | None) -> float:
        """How many times coarser than that the mission's camera is."""
        return self.spec.mission.gsd_m / gsd_m if self.spec.mission and gsd_m else 1.0


def _shrinking(scene_wh: Size, settings: Settings) -> float:
    """The scale at which a whole scene fits the model's input."""
    return max(size_to_fit(scene_wh, settings.tile_wh or scene_wh)) / max(scene_wh)


def _alike(one: float, other: float) -> bool:
    return max(one / other, other / one) < _ALIKE


def _tidy(scale: float) -> float:
    return min(max(float(f"{scale:.3g}"), 0.01), 16)
