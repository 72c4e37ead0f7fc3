"""What a workload is about: its models, its scene, and where their scores come from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.inputs import InputError, Size
from harness.loading import model_of
from harness.prediction import USUAL_OBJECTS
from harness.studies.spec import WorkloadSpec
from reports.record import Accuracy, Figure
from workloads.imagery.enhance import Enhancement
from workloads.models.card import Fit
from workloads.papers import published
from workloads.papers.ablation import Ablation, Estimate, read_ablation

if TYPE_CHECKING:
    from workloads.data.dataset import Dataset


@dataclass(frozen=True)
class Subject:
    label: str
    model: str
    classes: int | None = None
    enhancement: Enhancement | None = None
    scale: float = 1.0
    scores: dict[str, Accuracy] = field(default_factory=dict)  # known beforehand, by precision; "" for any


@dataclass(frozen=True)
class Topic:
    subjects: list[Subject]
    scene_wh: Size
    objects: float
    tile_wh: Size | None = None  # at which the known scores were obtained
    fit: Fit | None = None
    dataset: "Dataset | None" = None
    ablation: Ablation | None = None
    baseline: str = ""
    notes: tuple[str, ...] = ()


def beside(name: str, folder: Path) -> Path:
    return folder / Path(name).expanduser()


def located(name: str, folder: Path) -> str:
    """A file beside the study, or else the name as it is."""
    path = beside(name, folder)
    return str(path.absolute()) if path.is_file() else str(path) if path.suffix else name


def topic_of(spec: WorkloadSpec, folder: Path) -> Topic:
    if bool(spec.models) == bool(spec.variants):
        raise InputError(f"{spec.name}: give either `models` or `variants`")
    if spec.variants:
        if spec.data or spec.tiles or spec.fit or spec.overlap is not None:
            raise InputError(
                f"{spec.name}: `variants` bring their own scores, so data, tiles, overlap and fit cannot be set"
            )
        return _published() if spec.variants == "published" else _retrained(read_ablation(spec.variants, folder))
    paths = {name: located(name, folder) for name in spec.models}
    tails = [Path(name).name for name in paths]
    subjects = [
        Subject(
            tail if tails.count(tail) == 1 else name,
            path,
            None if model_of(path).card.has_weights else spec.classes,
        )
        for tail, (name, path) in zip(tails, paths.items(), strict=True)
    ]
    if not spec.data:
        return Topic(subjects, published.SCENE_WH, USUAL_OBJECTS)
    from workloads.data.load import load_dataset

    dataset = load_dataset(beside(spec.data, folder))
    note = (
        f"Scored on the {len(dataset.samples)} whole scenes of {dataset.name} by the "
        f"{spec.protocol} rule, at each precision."
    )
    return Topic(subjects, dataset.usual_wh, dataset.objects_per_scene, dataset=dataset, notes=(note,))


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
            subjects.append(
                Subject(variant.name, variant.model, ablation.class_count, enhancement, variant.scale, scores)
            )
    return Topic(
        subjects,
        ablation.scene_wh,
        ablation.objects_per_scene,
        ablation.input_wh,
        ablation.recipe["fit"],
        ablation=ablation,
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
        subjects.append(Subject(name, model, None, Enhancement(bilateral, clahe), scores={"": accuracy}))
    note = (
        f"Scores are from Table 3 of {published.SPACE_TITLE}, which names no deployed "
        f"precision, so they do not show what FP16 "
        "or INT8 would lose. It gives no input size or enhancement settings either; these are ours."
    )
    return Topic(subjects, (1024, 1024), 1, (640, 640), "resize", baseline="baseline", notes=(note,))
