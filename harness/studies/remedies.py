"""The fewest changes that make a workload pass. Each is shown only after the changed study has run and passed."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from harness.jobs import Runner
from harness.studies.changes import Change, ladders, looser_budget
from harness.studies.hardware import Hardware, Setting
from harness.studies.spec import WorkloadSpec
from harness.studies.subjects import Subject, subject_of
from harness.studies.trial import Entry, Trial
from reports.decision import distance
from reports.record import REQUIREMENTS, Candidate, Edit, Remedy
from reports.record.workload import Value
from reports.wording import capitalised, describe, listed

_MOST_CHANGES, _MOST_REMEDIES, _FOLLOWED = 4, 4, 3
_PHRASES = {
    "power_modes": "use power mode {0.power_mode}",
    "precisions": "run in {0.precision}",
    "units": "use the {0.unit}",
    "targets": "use {0.target}",
    "models": "train the lighter {0.model}",
    "tiles": "use tiles of {1}",
    "batches": "export the model for batches of {0.batch}",
    "scene": "work on scenes of {1}",
    "scales": "resize each scene by {1}",
    "between_passes": "switch off between passes",
    "cutout_px": "send cut-outs of {1} px",
    "duty": "image for {1:.3g} of each orbit",
    "line_pixels": "process {1:,} pixels of each line",
    "swath_km": "process a swath of {1:g} km",
    "gsd_m": "fly a camera of {1:g} m a pixel",
}


@dataclass(frozen=True)
class _Search:
    first: Trial
    runner: Runner

    def tried(self, changes: tuple[Change, ...], near: Sequence[Entry]) -> Trial | None:
        """None where the changed study cannot run, as with a tile that the model does not take."""

        def promising(subject: Subject, hardware: Hardware, setting: Setting) -> bool:
            """To stay quick, only the nearest candidates are varied, and only in what the last change opens."""
            key = changes[-1].key
            return any(
                (key == "models" or subject in (entry.job.subject, self.first.topic.screen))
                and (key == "targets" or hardware.given == entry.job.hardware.given)
                and (key in ("targets", "units", "precisions") or setting[:2] == entry.setting[:2])
                for entry in (near[:1] if key == "targets" else near)
            )

        content: dict[str, Any] = self.first.spec.model_dump(exclude_defaults=True)
        for table, key, value in changes:
            (content.setdefault(table, {}) if table else content)[key] = value
        try:
            spec, topic = WorkloadSpec.model_validate(content), self.first.topic
            added = [subject_of(name, name, spec.classes) for name in spec.models[len(self.first.spec.models) :]]
            trial = Trial(spec, replace(topic, subjects=[*topic.subjects, *added]), self.first.folder, promising)
        except ValueError:
            return None
        return trial if trial.run(self.runner, only_hopeful=True).entries else None

    def steps(self, made: tuple[Change, ...], trial: Trial) -> list[tuple[tuple[Change, ...], Trial]]:
        """For each key, the smallest further change that passes, or else the one that comes nearest."""
        found = []
        for ladder in ladders(trial, self.runner, first=not made):
            rungs = []
            for change in (change for change in ladder if all(change.key != old.key for old in made)):
                if after := self.tried((*made, change), trial.nearest()):
                    rungs.append(((*made, change), after))
                    if after.passes:
                        break
            found += sorted(rungs, key=lambda rung: _gap(rung[1]))[:1]
        return found

    def remedy(self, changes: tuple[Change, ...], best: Entry) -> Remedy | None:
        """A list that was thrown open is cut back to what the passing candidate needs, and the study run again."""
        spec = self.first.spec
        needed = tuple(change for change in (_narrowed(each, spec, best) for each in changes) if change)
        trial = self.tried(needed, [best]) if needed else None
        if not (trial and trial.passes):
            return None
        candidate, stated = trial.order[0].candidate, spec.model_dump(mode="json")
        stated |= {"tiles": _texts(spec.tiles), "scene": spec.scene and _texts([spec.scene])[0]}
        edits = [
            Edit(table=table, key=key, old=stated.get(table, stated)[key] or None, new=new, line=_line(key, new))
            for table, key, new in needed
        ]
        text = f"{_in_words(needed, candidate)}. Then {describe(candidate, best.job.hardware.chip.title)} passes."
        return Remedy(text=text, edits=edits, candidate=candidate)


def remedies_for(first: Trial, runner: Runner) -> list[Remedy]:
    """Single changes, then pairs that build on the nearest of those, and so on. A looser budget comes last."""
    search, remedies = _Search(first, runner), list[Remedy | None]()
    followed: list[tuple[tuple[Change, ...], Trial]] = [((), first)]
    for _ in range(_MOST_CHANGES):
        steps = {
            frozenset(change.key for change in changes): (changes, after)
            for made, trial in followed
            for changes, after in search.steps(made, trial)
            if after.passes or _gap(after) < _gap(trial) or _opens_a_way(changes)
        }.values()
        remedies = [search.remedy(changes, after.order[0]) for changes, after in steps if after.passes]
        if any(remedies):
            break
        followed = sorted(steps, key=lambda step: (not _opens_a_way(step[0]), _gap(step[1])))[:_FOLLOWED]
    found = [remedy for remedy in remedies if remedy][:_MOST_REMEDIES]
    looser = looser_budget(first)
    last = search.remedy(*looser) if looser else None
    return found + ([last] if last else [])


def partial_remedies(first: Trial, runner: Runner, limits: Collection[str]) -> dict[str, str]:
    """For each of these limits, the least painful single change that meets it, whatever the other limits say."""
    search, found = _Search(first, runner), dict[str, str]()
    for change in chain.from_iterable(ladders(first, runner, first=True)) if limits else ():
        trial = search.tried((change,), first.nearest()) if set(limits) - found.keys() else None
        for entry in trial.order if trial else ():
            for check in entry.candidate.verdict.checks if entry.candidate.verdict else ():
                if check.outcome == "pass" and check.limit in limits and check.limit not in found:
                    needed = _narrowed(change, first.spec, entry) or change
                    line = _line(needed.key, needed.value)
                    found[check.limit] = f"{_in_words([needed], entry.candidate)} ({line})."
    return found


def _in_words(changes: Sequence[Change], candidate: Candidate) -> str:
    phrases = [
        f"set the limit on {REQUIREMENTS[key].label} to {value:g} {REQUIREMENTS[key].unit}".strip()
        if table == "budget"
        else _PHRASES[key].format(candidate, value[-1] if isinstance(value, list) else value)
        for table, key, value in changes
    ]
    return capitalised(listed(phrases))


def _opens_a_way(changes: tuple[Change, ...]) -> bool:
    """Some changes help only with another: switching off needs a lower duty, and a finer camera a narrower swath."""
    return changes[-1].key in ("between_passes", "gsd_m")


def _gap(trial: Trial) -> float:
    return min(distance(entry.candidate) for entry in trial.entries)


def _narrowed(change: Change, spec: WorkloadSpec, best: Entry) -> Change | None:
    candidate = best.candidate
    used = {
        "power_modes": candidate.power_mode,
        "precisions": candidate.precision,
        "units": candidate.unit,
        "targets": best.job.hardware.given,
        "tiles": _texts([best.feed.priced.tile_wh or (0, 0)])[0],
    }
    if change.table or change.key not in used:
        return change
    old = _texts(spec.tiles) if change.key == "tiles" else getattr(spec, change.key)
    return None if used[change.key] in old else change._replace(value=[*old, used[change.key]])


def _texts(sizes: list[tuple[int, int]]) -> list[str]:
    return [f"{width}x{height}" for width, height in sizes]


def _line(key: str, value: Value) -> str:
    """JSON writes text, numbers and their lists as TOML does."""
    whole = isinstance(value, float) and value.is_integer() and value < 1e15
    return f"{key} = {json.dumps(value, ensure_ascii=False).removesuffix('.0' * whole)}"
