"""What both papers' ablations share: train variants, score them on the same scenes, and compare."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from workloads.boxes import Array, Boxes
from workloads.data.dataset import Dataset
from workloads.errors import WorkloadError
from workloads.models.store import load_model
from workloads.outputs import write_file
from workloads.papers.ablation import Ablation, Difference, Estimate, Pair, Variant
from workloads.scoring.bootstrap import interval, resampled_scores
from workloads.scoring.precision import score
from workloads.scoring.scores import Scores
from workloads.training.recipe import Recipe
from workloads.training.run import Run, train

Subset = Literal["all", "small"]
_METRICS: tuple[Literal["map50", "map50_95"], ...] = ("map50", "map50_95")


@dataclass(frozen=True)
class Machinery:
    """What an experiment needs from outside."""

    detect: Callable[[Path, Dataset, str, float], list[Boxes]]  # by a model, in a set, at a precision and a scale
    call_all: Callable[[Sequence[Callable[[], object]]], Iterable[object]]  # here in turn, or on a cluster


@dataclass
class Experiment:
    training: Dataset
    test: Dataset
    folder: Path
    machinery: Machinery
    runs: list[Run] = field(default_factory=list)
    variants: dict[tuple[str, Subset], Variant] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    input_wh: tuple[int, int] = (0, 0)
    _draws: dict[tuple[str, Subset], Array] = field(default_factory=dict)

    @property
    def record(self) -> Path:
        return self.folder / "ablation.json"

    def plan(self, name: str, model: str, recipe: Recipe) -> Run:
        self.runs.append(Run(model, recipe, self.folder.absolute() / f"{name}-seed{recipe.seed}"))
        return self.runs[-1]

    def train(self) -> None:
        """Every planned run. Those that are finished return at once."""
        if self.folder.exists() and any(self.folder.iterdir()) and not any(self.folder.glob("*/run.json")):
            raise WorkloadError(f"{self.folder}: holds files that are not an ablation's; choose another folder")
        list(self.machinery.call_all([partial(train, run, self.training) for run in self.runs]))

    def detect(self, run: Run, precision: str, scale: float) -> list[Boxes]:
        self.input_wh = load_model(str(run.onnx)).card.usual_wh
        return self.machinery.detect(run.onnx, self.test, precision, scale)

    def score(self, name: str, runs: Sequence[Run], scale: float = 1.0, small: Sequence[int] = ()) -> list[Boxes]:
        """Score a variant's seeds at each precision, and in FP32 on the images listed in `small` too.

        Returns the first seed's detections.
        """
        detections = [self.detect(run, "fp32", scale) for run in runs]
        deployed = {
            precision: _scored(self.test, [self.detect(run, precision, scale) for run in runs])[0]
            for precision in ("fp16", "int8")
        }
        first, history = runs[0], runs[0].summary["history"]
        under = sum(row.get("steps_under_tau", 0) for row in history)
        subsets: dict[Subset, Sequence[int]] = {"all": range(len(self.test.samples)), "small": small}
        for subset, images in subsets.items():
            if not images:
                continue
            kept = [[found[index] for index in images] for found in detections]
            estimates, scores, self._draws[name, subset] = _scored(self.test.subset(images), kept)
            self.variants[name, subset] = Variant(
                name=name,
                model=str(first.model),
                scale=scale,
                subset=subset,
                images=len(images),
                map50=estimates[0],
                map50_95=estimates[1],
                deployed=deployed if subset == "all" else {},
                seeds=[(each.map50, each.map50_95) for each in scores],
                by_class={
                    key: np.mean([each.by_class[key] for each in scores], 0).tolist() for key in scores[0].by_class
                },
                images_seen=first.summary["images_seen"],
                extra_samples=sum(row["extra_samples"] for row in history),
                replay_rate=first.recipe.replay_tau and under / (len(history) * first.summary["steps_per_epoch"]),
                bilateral=first.recipe.enhancement.bilateral,
                clahe=first.recipe.enhancement.clahe,
            )
        return detections[0]

    def compare(self, name: str, against: str, published: Pair | None, subset: Subset = "all") -> None:
        ours, theirs = self.variants[name, subset], self.variants[against, subset]
        draws = self._draws[name, subset] - self._draws[against, subset]
        # A variant that ran once is taken to be as noisy as those that ran twice.
        repeated = [v for v in (ours, theirs) if len(v.seeds) > 1] or [
            v for v in self.variants.values() if len(v.seeds) > 1 and v.subset == subset
        ]
        for k, metric in enumerate(_METRICS):
            self.differences.append(
                Difference(
                    variant=name,
                    against=against,
                    subset=subset,
                    metric=metric,
                    measured=_estimate(getattr(ours, metric).value - getattr(theirs, metric).value, draws[:, k]),
                    seed_noise=max((float(np.ptp(np.array(v.seeds)[:, k])) for v in repeated), default=None),
                    published=published[k] if published else None,
                )
            )

    def save(
        self, paper: Literal["tiled-targets", "space-objects"], profile: str, recipe: Recipe, notes: list[str]
    ) -> Path:
        summaries = [run.summary for run in self.runs]
        record = Ablation(
            paper=paper,
            dataset=self.test.name,
            class_count=len(self.test.class_names),
            profile=profile,
            recipe=asdict(recipe),
            input_wh=self.input_wh,
            scene_wh=self.test.usual_wh,
            objects_per_scene=round(self.test.objects_per_scene, 1),
            training_minutes=round(sum(row["seconds"] for summary in summaries for row in summary["history"]) / 60, 1),
            device=summaries[0]["device"],
            variants=list(self.variants.values()),
            differences=self.differences,
            notes=notes + list(dict.fromkeys(note for summary in summaries for note in summary["notes"])),
        )
        write_file(self.record, record.model_dump_json(indent=1) + "\n")
        return self.record


def _scored(test: Dataset, by_seed: Sequence[Sequence[Boxes]]) -> tuple[tuple[Estimate, Estimate], list[Scores], Array]:
    scores = [score(test, found) for found in by_seed]
    draws = np.mean([resampled_scores(test, found) for found in by_seed], 0)
    at50, over_all = np.mean([(each.map50, each.map50_95) for each in scores], 0)
    return (_estimate(at50, draws[:, 0]), _estimate(over_all, draws[:, 1])), scores, draws


def _estimate(value: float, draws: Array) -> Estimate:
    low, high = interval(draws)
    return Estimate(value=value, low=low, high=high)
