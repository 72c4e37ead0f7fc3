"""Training a shortlist by successive halving, beside the paper's two networks. Only a fold of the training images
chooses; the validation part is scored once the choice is made.
"""

import hashlib
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from workloads.data.dataset import Dataset
from workloads.design.choice import Effort, Priced, survivors, winner
from workloads.models.family import Member
from workloads.outputs import scratch_folder
from workloads.training.fit import BEST_FILE
from workloads.training.recipe import Recipe
from workloads.training.run import Run, fingerprint, parts_of, train
from workloads.training.samples import prepare

BASELINE, ORIGINAL = "yolov5s-lite", "yolov5s"
_OVERHEAD_MACS_PER_PIXEL = 500  # what loading, normalising and the loss take, as if they were convolutions


class Entry(NamedTuple):
    priced: Priced
    run: Run


@dataclass
class Search:
    training: Dataset
    recipe: Recipe
    effort: Effort
    folder: Path  # of the runs, which searches on the same data may share
    finished: Callable[[Sequence[Callable[[], object]]], Iterable[tuple[int, object]]]  # as each call ends
    fold_map50: Callable[[Run], float]  # in the chip's arithmetic
    entries: list[Entry] = field(default_factory=list)
    scores: dict[Run, float] = field(default_factory=dict)  # the latest of each, on the fold
    notes: list[str] = field(default_factory=list)
    _work_left: float = 0.0
    _work_done: float = 0.0
    _seconds: float = 0.0

    def run_of(self, model: str | Member, seed: int = 0) -> Run:
        """Every network gets the same recipe. A candidate is checked more often, at each place where it may pause."""
        recipe = replace(self.recipe, seed=self.recipe.seed + seed)
        if isinstance(model, Member):
            recipe = replace(recipe, check_every_epochs=max(1, recipe.epochs // 4))
        key = hashlib.sha256(f"{fingerprint(self.training)}{recipe}".encode()).hexdigest()[:8]
        name = model.name if isinstance(model, Member) else model
        return Run(model, recipe, self.folder / f"{name}-seed{recipe.seed}-{key}")

    def choose(self, shortlist: Sequence[Priced], paper: Sequence[Entry], bar: float | None) -> Entry:
        """`bar` is the mAP50 to reach on the fold; by default, the mean of the baseline's seeds."""
        alive = self.entries = [Entry(priced, self.run_of(priced.member)) for priced in shortlist]
        rungs = self.effort.rungs
        with scratch_folder(self.folder) as copies:
            for rung, (_, quarter) in enumerate(rungs):
                later = [
                    (count, self._epoch(end) - self._epoch(start))
                    for (_, start), (count, end) in pairwise(rungs[rung:])
                ]
                epochs_later = sum(min(count, len(alive)) * epochs for count, epochs in later) + self.recipe.epochs
                self._work_left = epochs_later * fmean(map(_epoch_work, alive))
                jobs = [(entry, self._epoch(quarter)) for entry in alive]
                self._train(jobs + [(entry, self.recipe.epochs) for entry in paper if not rung], copies)
                if bar is None:
                    bar = fmean(self.scores[entry.run] for entry in paper if entry.run.model == BASELINE)
                if later:
                    kept = survivors(self._scores_of(alive), bar, rungs[rung + 1][0], 1 - quarter / 4)
                    alive = [entry for entry in alive if entry.priced in kept]
            assert bar is not None
            self.scores |= {entry.run: self.fold_map50(entry.run) for entry in alive}
            self._work_left = 0.0
            alive = self._distil(alive, bar, copies)
        best = winner(self._scores_of(alive), bar)
        return next(entry for entry in alive if entry.priced == best)

    def _distil(self, finalists: list[Entry], bar: float, copies: Path) -> list[Entry]:
        """Train one finalist again, taught by the best larger one, and keep whichever form scores more.

        The student is the one that could change the choice: the dearest that is cheaper than the winner.
        """
        best = winner(self._scores_of(finalists), bar)
        student = [finalists[0], *(entry for entry in finalists if entry.priced.cost < best.cost)][-1]
        larger = [entry for entry in finalists if entry.priced.cost > student.priced.cost]
        teacher = max(larger, key=lambda entry: self.scores[entry.run], default=None)
        if teacher is None or self.scores[teacher.run] <= self.scores[student.run]:
            self.notes.append("Distillation was not tried, since no larger finalist was more accurate.")
            return finalists
        folder = self.folder / f"{student.run.folder.name}-from-{teacher.priced.member.name}"
        taught = Entry(student.priced, replace(student.run, folder=folder, teacher=teacher.run.folder / BEST_FILE))
        self._train([(taught, self.recipe.epochs)], copies)
        self.entries = [*self.entries, taught]
        self.scores[taught.run] = self.fold_map50(taught.run)
        before, after = self.scores[student.run], self.scores[taught.run]
        self.notes.append(
            f"Distillation from {teacher.priced.member.name} took the mAP50 of {student.priced.member.name} on the "
            f"fold from {before:.3f} to {after:.3f}, so it was {'kept' if after > before else 'not kept'}."
        )
        return [taught if entry is student and after > before else entry for entry in finalists]

    def _scores_of(self, entries: Sequence[Entry]) -> dict[Priced, float]:
        return {entry.priced: self.scores[entry.run] for entry in entries}

    def _epoch(self, quarter: int) -> int:
        """Counted back from the end, as the checks are."""
        return max(1, self.recipe.epochs - (4 - quarter) * max(1, self.recipe.epochs // 4))

    def _train(self, jobs: Sequence[tuple[Entry, int]], copies: Path) -> None:
        calls, work = [], []
        for entry, epoch in jobs:
            run, scale = entry.run, entry.priced.member.scale
            if not run.has_reached(epoch):
                copy = copies / str(scale)
                if not copy.exists():
                    prepare(parts_of(self.training, run.recipe)[0], run.recipe, copy, scale)
                calls.append(partial(train, replace(run, prepared=copy), self.training, epoch))
                work.append(_epoch_work(entry) * (epoch - len(run.summary["history"])))
        self._work_left += sum(work)
        began, before = time.monotonic(), self._seconds
        for count, (index, _) in enumerate(self.finished(calls), 1):
            self._seconds = before + time.monotonic() - began
            self._work_done, self._work_left = self._work_done + work[index], self._work_left - work[index]
            minutes = max(self._work_left, 0) * self._seconds / self._work_done / 60
            print(
                f"Design: {count} of this round's {len(calls)} runs done; about {minutes:.0f} min of training left.",
                file=sys.stderr,
            )
        for entry, epoch in jobs:  # a run that another search took further counts as it stood at this epoch
            self.scores[entry.run] = max(row.get("map50", 0.0) for row in entry.run.summary["history"][:epoch])


def _epoch_work(entry: Entry) -> float:
    return entry.priced.macs_per_pixel + _OVERHEAD_MACS_PER_PIXEL
