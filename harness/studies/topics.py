"""From a workload's `models`, `data` and `variants` to its topic."""

from dataclasses import replace
from pathlib import Path

from harness.cache import digest
from harness.inputs import InputError
from harness.prediction import USUAL_OBJECTS
from harness.studies.spec import WorkloadSpec
from harness.studies.subjects import Subject, Topic, beside, located, measured, subject_of
from reports.record import Accuracy, Figure
from workloads.design.record import SHIPPED, Design, read_design
from workloads.files import read_json
from workloads.imagery.enhance import Enhancement
from workloads.papers import published
from workloads.papers.ablation import Ablation, read_ablation

_DESIGN_CONFIDENCE = 0.25  # at which a design's recall and false alarms were counted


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
        topic = _known(spec, folder)
        named = {subject.label: subject for subject in topic.subjects}
        if unknown := [name for name in spec.models if name not in named]:
            raise InputError(f"{spec.name}: models: {spec.variants} has no {unknown[0]}; it has {', '.join(named)}")
        chosen = [named[name] for name in dict.fromkeys(spec.models or named)]
        topic = replace(topic, subjects=chosen, gsd_m=spec.data_gsd_m or topic.gsd_m)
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


def _known(spec: WorkloadSpec, folder: Path) -> Topic:
    shipped = {f"designed-{path.stem}": path for path in SHIPPED.glob("*.json")}
    path = shipped.get(spec.variants, beside(spec.variants, folder))
    if path.is_file() and isinstance(content := read_json(path), dict) and "trained" in content:
        return _designed(read_design(path), spec.confidence)
    return _published() if spec.variants == "published" else _retrained(read_ablation(spec.variants, folder))


def _designed(design: Design, confidence: float) -> Topic:
    """Those that were scored in every arithmetic. The search's choice is called `designed-yolo`."""
    subjects = []
    keys = ["map50", "map50_95", *["recall", "false_alarms_per_km2"] * (confidence == _DESIGN_CONFIDENCE)]
    for trained in (trained for trained in design.trained if trained.deployed):
        scores = {
            name: Accuracy.model_validate(
                {"dataset": design.dataset, "protocol": "coco", "gsd_m": design.gsd_m, "arithmetic": name}
                | {key: measured(estimate) for key in keys if (estimate := getattr(deployed, key))}
            )
            for name, deployed in trained.deployed.items()
        }
        network = (trained.member, design.class_count, trained.tile_wh)
        label = "designed-yolo" if trained.role == "chosen" else trained.name
        subjects.append(Subject(label, "model.onnx", None, digest(network), scores=scores, designed=network))
    note = (
        f"designed-yolo is the small YOLOv5 that orbitbench design found for {design.chip.target}. The models were "
        f"trained from scratch, and scored on {design.dataset} in each chip's own arithmetic."
    )
    return Topic(subjects, design.scene_wh, design.objects_per_scene, fit="tile", gsd_m=design.gsd_m, notes=(note,))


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
            "The INT8 scores have one scale for each channel and are not any one chip's. Those that ship with "
            "orbitbench also left the head's last layers in floating point, so they may be a little high.",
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
