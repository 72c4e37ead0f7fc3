"""What both papers' ablations share: train variants, score them on the same scenes, and compare."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from workloads.boxes import Array, Boxes
from workloads.data.dataset import Dataset
from workloads.detection.pipeline import SCORING_CONFIDENCE, Detector, Settings
from workloads.files import write_file
from workloads.papers.ablation import Ablation, Difference, Estimate, Pair, Variant
from workloads.scoring.bootstrap import interval, resampled_scores
from workloads.scoring.coco import score_coco
from workloads.scoring.run import detect_all
from workloads.training.recipe import Recipe
from workloads.training.run import MODEL_FILE, train

OpenDetector = Callable[[Path], Detector]
Subset = Literal["all", "small"]
_METRICS: tuple[Literal["map50", "map50_95"], ...] = ("map50", "map50_95")


@dataclass(frozen=True)
class Run:
    model: str
    recipe: Recipe
    folder: Path
    summary: dict[str, Any]


@dataclass
class Experiment:
    training: Dataset
    test: Dataset
    folder: Path
    open_detector: OpenDetector
    runs: dict[Path, Run] = field(default_factory=dict)
    variants: dict[tuple[str, Subset], Variant] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    input_wh: tuple[int, int] = (0, 0)
    _draws: dict[tuple[str, Subset], Array] = field(default_factory=dict)

    def train(self, name: str, model: str, recipe: Recipe) -> Run:
        folder = self.folder / f"{name}-seed{recipe.seed}"
        self.runs[folder] = Run(model, recipe, folder, train(model, self.training, recipe, folder))
        return self.runs[folder]

    def detect(self, run: Run, scale: float = 1.0) -> list[Boxes]:
        detector = self.open_detector(run.folder / MODEL_FILE)
        self.input_wh = detector.card.usual_wh
        found = detect_all(detector, self.test, Settings(confidence=SCORING_CONFIDENCE, scale=scale))
        return [result.boxes for result in found]

    def score(
        self,
        name: str,
        runs: Sequence[Run],
        detections: Sequence[Sequence[Boxes]],
        small: Sequence[int] | None = None,
    ) -> None:
        """Score one variant's seeds, on every test image or on those listed in `small`."""
        subset: Subset = "all" if small is None else "small"
        images = range(len(self.test.samples)) if small is None else small
        test, detections = (
            self.test.subset(images),
            [[found[index] for index in images] for found in detections],
        )
        scores = [score_coco(test, found) for found in detections]
        seeds = [(score.map50, score.map50_95) for score in scores]
        draws = self._draws[name, subset] = np.mean(
            [resampled_scores(test, found) for found in detections], 0
        )
        at50, over_all = (_estimate(value, draws[:, k]) for k, value in enumerate(np.mean(seeds, 0)))
        first, history = runs[0], runs[0].summary["history"]
        under = sum(row.get("steps_under_tau", 0) for row in history) / (
            len(history) * first.summary["steps_per_epoch"]
        )
        self.variants[name, subset] = Variant(
            name=name,
            model=first.model,
            subset=subset,
            images=len(images),
            map50=at50,
            map50_95=over_all,
            seeds=seeds,
            by_class={
                key: np.mean([score.by_class[key] for score in scores], 0).tolist()
                for key in scores[0].by_class
            },
            images_seen=first.summary["images_seen"],
            extra_samples=sum(row["extra_samples"] for row in history),
            replay_rate=None if first.recipe.replay_tau is None else under,
            bilateral=first.recipe.enhancement.bilateral,
            clahe=first.recipe.enhancement.clahe,
        )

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
                    measured=_estimate(
                        getattr(ours, metric).value - getattr(theirs, metric).value, draws[:, k]
                    ),
                    seed_noise=max((float(np.ptp(np.array(v.seeds)[:, k])) for v in repeated), default=None),
                    published=published[k] if published else None,
                )
            )

    def save(
        self, paper: Literal["tiled-targets", "space-objects"], profile: str, recipe: Recipe, notes: list[str]
    ) -> Ablation:
        summaries = [run.summary for run in self.runs.values()]
        record = Ablation(
            paper=paper,
            dataset=self.test.name,
            class_count=len(self.test.class_names),
            profile=profile,
            recipe=asdict(recipe),
            input_wh=self.input_wh,
            scene_wh=Counter(sample.size_wh for sample in self.test.samples).most_common(1)[0][0],
            training_minutes=round(
                sum(row["seconds"] for summary in summaries for row in summary["history"]) / 60, 1
            ),
            device=summaries[0]["device"],
            variants=list(self.variants.values()),
            differences=self.differences,
            notes=notes + list(dict.fromkeys(note for summary in summaries for note in summary["notes"])),
        )
        write_file(self.folder / "ablation.json", record.model_dump_json(indent=1) + "\n")
        return record


def _estimate(value: float, draws: Array) -> Estimate:
    low, high = interval(draws)
    return Estimate(value=value, low=low, high=high)
