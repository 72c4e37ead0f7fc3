"""What a workload is about: its models, its imagery, and where their scores come from."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from harness.inputs import InputError, Size
from harness.loading import Loaded, model_of
from harness.prediction import USUAL_OBJECTS
from harness.studies.spec import WorkloadSpec
from reports.record import Accuracy, Figure
from workloads.imagery.enhance import Enhancement
from workloads.models.card import Conventions, Fit
from workloads.papers import published
from workloads.papers.ablation import Ablation, Estimate, read_ablation

if TYPE_CHECKING:
    from harness.studies.imagery import Imagery


@dataclass(frozen=True)
class Subject:
    """A model as a study uses it. It is small, so that it can be sent to a worker."""

    label: str
    model: str
    classes: int | None
    content: str  # the model's digest when the study began
    conventions: Conventions | None = None
    enhancement: Enhancement | None = None
    scale: float = 1.0
    scores: dict[str, Accuracy] = field(default_factory=dict)  # known beforehand, by precision; "" for any

    @property
    def identity(self) -> tuple[object, ...]:
        return self.content, self.conventions

    def load(self) -> Loaded:
        return _loaded(self.model, self.classes, self.content, self.conventions)


@lru_cache(maxsize=32)
def _loaded(name: str, classes: int | None, content: str, conventions: Conventions | None) -> Loaded:
    """A cached result must be of the bytes that its key names."""
    model = model_of(name, classes)
    if model.digest != content:
        raise InputError(f"{name}: changed while the study ran; run it again")
    return model.under(conventions) if conventions else model


@dataclass(frozen=True)
class Topic:
    subjects: list[Subject]
    scene_wh: Size
    objects: float  # in a scene of that size
    tile_wh: Size | None = None  # at which the known scores were obtained
    fit: Fit | None = None
    gsd_m: float | None = None  # of the imagery that the scores are from
    imagery: "Imagery | None" = None
    ablation: Ablation | None = None
    paper: Literal["tiled-targets", "space-objects", ""] = ""
    baseline: str = ""
    notes: tuple[str, ...] = ()
    screen: Subject | None = None


def beside(name: str, folder: Path) -> Path:
    return folder / Path(name).expanduser()


def located(name: str, folder: Path) -> str:
    """A file beside the study, or else the name as it is."""
    path = beside(name, folder)
    return str(path.absolute()) if path.is_file() else str(path) if path.suffix else name


def subject_of(label: str, model: str, classes: int | None = None) -> Subject:
    classes = None if classes is None or model_of(model).card.has_weights else classes
    return Subject(label, model, classes, model_of(model, classes).digest)


def topic_of(spec: WorkloadSpec, folder: Path) -> Topic:
    if not (spec.models or spec.variants):
        raise InputError(f"{spec.name}: give either `models` or `variants`")
    if not spec.variants:
        topic = _given(spec, folder)
    elif spec.data or spec.tiles or spec.scales or spec.fit or spec.overlap is not None:
        raise InputError(
            f"{spec.name}: `variants` bring their own scores, so data, tiles, scales, overlap and fit cannot be set"
        )
    else:
        topic = _published() if spec.variants == "published" else _retrained(read_ablation(spec.variants, folder))
        named = {subject.label: subject for subject in topic.subjects}
        if unknown := [name for name in spec.models if name not in named]:
            raise InputError(f"{spec.name}: models: {spec.variants} has no {unknown[0]}; it has {', '.join(named)}")
        chosen = [named[name] for name in dict.fromkeys(spec.models or named)]
        topic = replace(topic, subjects=chosen, gsd_m=spec.data_gsd_m)
    screen = spec.mission.screen if spec.mission else ""
    return replace(topic, screen=subject_of(Path(screen).name, located(screen, folder))) if screen else topic


def _given(spec: WorkloadSpec, folder: Path) -> Topic:
    paths = {name: located(name, folder) for name in spec.models}
    tails = [Path(name).name for name in paths]
    subjects = [
        subject_of(tail if tails.count(tail) == 1 else name, path, spec.classes)
        for tail, (name, path) in zip(tails, paths.items(), strict=True)
    ]
    if not spec.data:
        return Topic(subjects, published.SCENE_WH, USUAL_OBJECTS)
    from harness.studies.imagery import read_imagery  # it loads the scorers and OpenCV

    imagery = read_imagery(beside(spec.data, folder), spec)
    subjects = [replace(subject, conventions=imagery.conventions_for(subject.load(), spec)) for subject in subjects]
    data = imagery.scored
    notes = (
        f"Scored on {data.name} ({len(data.samples)} whole scenes) by the {spec.protocol} rule, "
        "in each chip's own arithmetic.",
        *(subject.conventions.note for subject in subjects if subject.conventions and subject.conventions.note),
    )
    return Topic(subjects, data.usual_wh, data.objects_per_scene, gsd_m=imagery.gsd_m, imagery=imagery, notes=notes)


def measured(estimate: Estimate) -> Figure:
    return Figure(**estimate.model_dump(), grade="measured")


def _retrained(ablation: Ablation) -> Topic:
    subjects = []
    for variant in ablation.variants:
        if variant.subset == "all":
            scores = {
                precision: Accuracy(
                    dataset=ablation.dataset,
                    protocol="coco",
                    map50=measured(at50),
                    map50_95=measured(over_all),
                )
                for precision, (at50, over_all) in {
                    "fp32": (variant.map50, variant.map50_95),
                    **variant.deployed,
                }.items()
            }
            enhancement = Enhancement(
                **ablation.recipe["enhancement"] | {"bilateral": variant.bilateral, "clahe": variant.clahe}
            )
            subject = subject_of(variant.name, variant.model, ablation.class_count)
            subjects.append(replace(subject, enhancement=enhancement, scale=variant.scale, scores=scores))
    return Topic(
        subjects,
        ablation.scene_wh,
        ablation.objects_per_scene,
        ablation.input_wh,
        ablation.recipe["fit"],
        ablation=ablation,
        paper=ablation.paper,
        baseline="baseline" if ablation.paper == "space-objects" else "",
        notes=(
            f"Trained from scratch by the {ablation.profile} profile, and scored on "
            f"{ablation.dataset} at each precision. "
            "The ablation below says which differences are within noise.",
        ),
    )


def _published() -> Topic:
    subjects = []
    for name, (model, bilateral, clahe, _) in published.SPACE_VARIANTS.items():
        at50, over_all = (Figure(value=value, grade="published") for value in published.SPARK_SCORES[name])
        accuracy = Accuracy(dataset="SPARK 2022", protocol="the paper's", map50=at50, map50_95=over_all)
        enhancement = Enhancement(bilateral, clahe)
        subjects.append(replace(subject_of(name, model), enhancement=enhancement, scores={"": accuracy}))
    note = (
        f"Scores are from Table 3 of {published.SPACE_TITLE}, which names no deployed "
        f"precision, so they do not show what FP16 "
        "or INT8 would lose. It gives no input size or enhancement settings either; these are ours."
    )
    return Topic(
        subjects, (1024, 1024), 1, (640, 640), "resize", paper="space-objects", baseline="baseline", notes=(note,)
    )
