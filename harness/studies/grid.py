"""From a workload's lists to its jobs, and from their results to judged candidates."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path

from harness.cache import code_digest, digest
from harness.chips import chip_of
from harness.inputs import InputError, Size
from harness.loading import Loaded, model_of
from harness.prediction import SceneSpec
from harness.studies.jobs import Predicted, PredictJob, Scored, ScoreJob, Setting
from harness.studies.spec import WorkloadSpec
from harness.studies.subjects import Subject, Topic, beside, located, topic_of
from reports.decision import judge
from reports.record import Candidate, Orbit, Workload
from reports.wording import size
from targets.chips.spec import Chip, plain_name
from workloads import orbit
from workloads.detection.plan import Settings, plan_for
from workloads.models.store import runnable

MAX_CANDIDATES = 200_000
_SEARCHED_TILES = ((1024, 1024), (2048, 2048))


@dataclass
class Grid:
    spec: WorkloadSpec
    topic: Topic
    cells: list[tuple[Subject, PredictJob, dict[str, ScoreJob]]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    model_digests: dict[str, str] = field(default_factory=dict)  # of users' files

    @property
    def scene_wh(self) -> Size:
        return self.spec.scene or self.topic.scene_wh

    @property
    def objects(self) -> float:
        """Labelled imagery's density carries over to a scene of another size."""
        share = math.prod(self.scene_wh) / math.prod(self.topic.scene_wh) if self.topic.dataset else 1
        return self.topic.objects * share if self.spec.objects is None else self.spec.objects

    @cached_property
    def data_digest(self) -> str:
        """Labels by content. Images, which may be terabytes, by size and time of change."""
        data = self.topic.dataset
        parts: list[object] = [data and (data.name, data.class_names)]
        for sample in data.samples if data else ():
            status, boxes = sample.image.stat(), sample.boxes
            parts += [
                (
                    sample.image.name,
                    sample.size_wh,
                    sample.image_id,
                    status.st_size,
                    status.st_mtime_ns,
                    status.st_ctime_ns,
                )
            ]
            parts += [
                array.tobytes()
                for array in (
                    boxes.xyxy,
                    boxes.classes,
                    sample.flags(sample.difficult),
                    sample.flags(sample.crowd),
                )
            ]
        return digest(*parts)

    def jobs(self) -> Iterator[PredictJob | ScoreJob]:
        for _, predicting, scoring in self.cells:
            yield predicting
            yield from scoring.values()

    def workload(self, results: Mapping[str, bytes]) -> Workload:
        spec, pace = self.spec, None
        if spec.mission:
            pace = Orbit(
                **asdict(orbit.pace(**spec.mission.model_dump(), scene_wh=self.scene_wh, objects=self.objects))
            )
        source = "a JPEG file" if spec.compressed else "a raw frame in memory"
        notes = [
            f"Latency is for one {size(self.scene_wh)} scene (objects: {self.objects:,.0f}), "
            f"from {source} to merged boxes.",
            *self.topic.notes,
        ]
        notes += [note for scored in self.scored(results) for note in scored.notes]
        return Workload(
            name=spec.name,
            notes=list(dict.fromkeys(notes)),
            budget=spec.budget,
            orbit=pace,
            baseline=self.topic.baseline,
        )

    def scored(self, results: Mapping[str, bytes]) -> list[Scored]:
        keys = dict.fromkeys(job.key for job in self.jobs() if isinstance(job, ScoreJob) and job.key in results)
        return [Scored.model_validate_json(results[key]) for key in keys]

    def candidates(self, workload: Workload, results: Mapping[str, bytes]) -> Iterator[tuple[Candidate, PredictJob]]:
        for subject, job, scoring in self.cells:
            scores = subject.scores | {
                p: Scored.model_validate_json(results[s.key]).accuracy for p, s in scoring.items() if s.key in results
            }
            for candidate in Predicted.model_validate_json(results[job.key]).candidates if job.key in results else ():
                candidate.workload, candidate.model = workload.name, subject.label
                candidate.accuracy = scores.get(candidate.precision) or scores.get("")
                if workload.orbit and candidate.energy_mj:
                    candidate.energy_wh_per_orbit = candidate.energy_mj.times(workload.orbit.scenes_per_orbit / 3.6e6)
                candidate.verdict = judge(candidate, workload.budget, workload.scene_interval_ms)
                yield candidate, job


def plan_grid(spec: WorkloadSpec, folder: Path) -> Grid:
    """Everything that the user can have got wrong is found here, before any job runs."""
    grid = Grid(spec, topic_of(spec, folder))
    chips = _chips(spec, folder)
    settings = {chip.name: tuple(_settings(chip, spec)) for chip in chips}
    grid.skipped += [
        f"{name} has none of the units, precisions and power modes of {spec.name}"
        for name in settings
        if not settings[name]
    ]
    count = len(grid.topic.subjects) * (len(spec.tiles) or 1) * sum(map(len, settings.values()))
    if not 0 < count <= MAX_CANDIDATES:
        raise InputError(f"{spec.name}: has {count:,} candidates; a workload needs 1 to {MAX_CANDIDATES:,}")
    chip_digests = {chip.name: digest(chip.model_dump_json()) for chip in chips}
    data = beside(spec.data, folder).absolute()
    for subject in grid.topic.subjects:
        model = model_of(subject.model, subject.classes)
        graph = hashlib.sha256(model.path.read_bytes() if model.path else model.proto.SerializeToString()).hexdigest()
        grid.model_digests |= {subject.label: graph} if model.path else {}
        scorable = _scorable(
            grid, subject, model, {precision for found in settings.values() for _, precision, _ in found}
        )
        weights = scorable and digest(runnable(model).SerializeToString())
        for position, tiling in enumerate(_tilings(grid, subject, model)):
            scene = SceneSpec(grid.scene_wh, tiling, grid.objects, spec.compressed, subject.enhancement)
            tile_wh = plan_for(model.card, grid.scene_wh, tiling).tile_wh
            what = f"{subject.label} at {size(tile_wh)}"
            scoring: dict[str, ScoreJob] = {}
            for precision in scorable:
                options = (
                    tiling,
                    precision,
                    spec.protocol,
                    spec.rename,
                    tuple(spec.bands),
                    spec.pictures and not position and not scoring,
                )
                key = digest(code_digest(), Path(subject.model).name, weights, grid.data_digest, options)
                scoring[precision] = ScoreJob(key, f"scoring {what} in {precision}", subject.model, data, *options)
            for chip in chips:
                fitting = tuple(setting for setting in settings[chip.name] if chip.units[setting[0]].takes(tile_wh))
                grid.skipped += dict.fromkeys(
                    f"{what} is past the input limit of {chip.name}'s {s[0]}"
                    for s in settings[chip.name]
                    if s not in fitting
                )
                search = (fitting, scene, tuple(spec.batches), tuple(spec.instances), spec.budget.memory_mb)
                key = digest(code_digest(), graph, chip_digests[chip.name], search)
                if fitting:
                    grid.cells.append(
                        (
                            subject,
                            PredictJob(
                                key,
                                f"predicting {what} on {chip.name}",
                                subject.model,
                                subject.classes,
                                chip,
                                *search,
                            ),
                            scoring,
                        )
                    )
    return grid


def _chips(spec: WorkloadSpec, folder: Path) -> list[Chip]:
    chips = [chip_of(located(name, folder)) for name in dict.fromkeys(spec.targets)]
    names = [chip.name for chip in chips]
    chips = [  # a copied chip file often keeps its name
        chip if names.count(chip.name) == 1 else chip.model_copy(update={"name": given})
        for chip, given in zip(chips, dict.fromkeys(spec.targets), strict=True)
    ]
    known = {
        "units": [name for chip in chips for name in chip.units],
        "precisions": ["fp32", "fp16", "int8"],
        "power_modes": [name for chip in chips for name in chip.power_modes],
    }
    for key, options in known.items():
        for asked in getattr(spec, key):
            if plain_name(asked) not in map(plain_name, [*options, "all"]):
                raise InputError(
                    f"{spec.name}: {key}: no chip has {asked!r}; they have {', '.join(dict.fromkeys(options))}"
                )
    return chips


def _settings(chip: Chip, spec: WorkloadSpec) -> Iterator[Setting]:
    """A chip with one power mode keeps it, whatever modes are asked of the others."""

    def chosen(options: Sequence[str], asked: Sequence[str], usual: int | None) -> Sequence[str]:
        wanted = set(map(plain_name, asked))
        return [name for name in options if {plain_name(name), "all"} & wanted] if asked else options[:usual]

    modes = chosen(list(chip.power_modes), spec.power_modes if len(chip.power_modes) > 1 else [], 1)
    for unit, mode in product(chosen(list(chip.units), spec.units, 1), modes):
        if unit in chip.power_modes[mode].clock_mhz:
            yield from (
                (unit, precision, mode)
                for precision in chosen(list(chip.units[unit].macs_per_cycle), spec.precisions, None)
            )


def _tilings(grid: Grid, subject: Subject, model: Loaded) -> list[Settings]:
    """With no sizes given, larger tiles are searched too, unless each would have to be scored."""
    spec, topic, card = grid.spec, grid.topic, model.card
    own_wh = topic.tile_wh or card.input_size(None)
    usual = Settings(own_wh, spec.overlap, fit=spec.fit or topic.fit, scale=subject.scale)
    searched = not (topic.dataset or topic.tile_wh) and (usual.fit or card.fit) == "tile"
    sizes = [own_wh] if card.fixed_wh else spec.tiles or [own_wh, *_SEARCHED_TILES * searched]
    tilings: dict[object, Settings] = {}
    for tiling in (replace(usual, tile_wh=size_wh) for size_wh in sizes):
        plan = plan_for(card, grid.scene_wh, tiling)
        tilings.setdefault(tiling if spec.tiles else plan.tile_wh, tiling)
    return list(tilings.values())


def _scorable(grid: Grid, subject: Subject, model: Loaded, precisions: set[str]) -> list[str]:
    if not grid.topic.dataset or not model.card.has_weights:
        return []
    from harness.evaluation import renamed
    from workloads.scoring.classes import to_dataset_classes
    from workloads.scoring.run import require_images

    model.card.require_detector()
    require_images(grid.topic.dataset)
    if model.card.class_names:
        to_dataset_classes([], renamed(model.card.class_names, grid.spec.rename), grid.topic.dataset, subject.label)
    return [name for name in ("fp32", "fp16", "int8") if name in precisions and model.precision in ("fp32", name)]
