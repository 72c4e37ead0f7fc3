"""A study, run: from its file's content to the results record."""

import datetime
import platform
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from harness.cache import code_digest
from harness.design_pricing import shipped_sheets
from harness.grading import chip_sheet
from harness.inputs import InputError
from harness.jobs import Runner
from harness.studies import details, findings
from harness.studies.remedies import partial_remedies, remedies_for
from harness.studies.settling import next_steps
from harness.studies.spec import Study
from harness.studies.topics import topic_of
from harness.studies.trial import Trial
from reports.decision import decide, mark_fronts
from reports.record import ChipSheet, Failure, Input, Results, Workload

_MOST_SHEETS = 8
_MOST_DETAILED = 1000  # candidates of a workload, past which only the best keep their stages and ledger


def run_study(study: Study, overrides: dict[str, object], folder: Path, scheduler: str | None) -> Results:
    # This times `host` if it must, here and before any job starts, so that no job shares its cores.
    trials = [Trial(spec, topic_of(spec, folder), folder) for spec in study.each_workload(overrides)]
    runner = Runner(scheduler)
    candidates = [entry.candidate for trial in trials for entry in trial.run(runner).entries]
    skipped = list(dict.fromkeys(line for trial in trials for line in trial.skipped))
    failures = [Failure(job=title, message=cause) for title, cause in sorted(runner.failures.values())]
    if not candidates:
        raise InputError([*(failure.message for failure in failures), *skipped][0])
    for index, candidate in enumerate(candidates):
        candidate.id = index
    mark_fronts(candidates)
    chips = {entry.candidate.target: entry.job.hardware.chip for trial in trials for entry in trial.entries}
    return Results(
        title=study.title,
        study=study.text,
        overrides={key: _as_typed(value) for key, value in overrides.items()},
        inputs=list({(found.kind, found.name): found for trial in trials for found in _inputs(trial)}.values()),
        workloads=[workload_of(trial, runner) for trial in trials],
        candidates=candidates,
        skipped=skipped,
        failures=failures,
        chip_titles={name: chip.title for name, chip in chips.items()},
        chips=_sheets(trials),
        claim=findings.claim_on(chips.values()) if study.claim else None,
        ablations=[
            findings.ablation_sheet(ablation)
            for ablation in {t.spec.variants: t.topic.ablation for t in trials}.values()
            if ablation
        ],
        designs=shipped_sheets() if study.designs else [],
        validation=findings.shipped_errors(list(chips.values())),
        resource_errors=findings.resource_errors(),
        pictures=details.pictures(trials, study.sample),
        provenance={
            "Date": datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC"),
            "orbitbench": f"{metadata.version('orbitbench')}, source digest {code_digest()[:12]}",
            "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
            "Libraries": ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "onnx", "scipy")),
        },
    )


def workload_of(trial: Trial, runner: Runner) -> Workload:
    spec, scene = trial.spec, trial.scene
    notes = scene.notes() + [note for scored in trial.scores.values() for note in scored.notes]
    workload = Workload(
        name=spec.name,
        notes=list(dict.fromkeys(notes)),
        budget=spec.budget,
        mission=spec.mission,
        orbit=trial.flight.orbit() if trial.flight else None,
        scene_wh=scene.size_wh,
        confidence=spec.confidence,
        data_gsd_m=trial.topic.gsd_m,
        accuracy_unknown=scene.accuracy_unknown,
        decision=decide([entry.candidate for entry in trial.entries], trial.tied),
        paper=trial.topic.paper,
        baseline=trial.topic.baseline,
    )
    if decision := workload.decision:
        workload.resolutions = details.resolutions(trial, runner)
        workload.object_sizes = details.object_sizes(trial)
        workload.reload = details.reload(trial, runner)
        decision.next_steps = next_steps(trial)
        decision.remedies = [] if trial.passes else remedies_for(trial, runner)
        if not decision.remedies:
            changes = partial_remedies(trial, runner, [each.limit for each in decision.shortfalls if not each.passing])
            for shortfall in decision.shortfalls:
                shortfall.change = changes.get(shortfall.limit, "")
        named = {*decision.by_chip, decision.runner_up}
        for entry in trial.entries if len(trial.entries) > _MOST_DETAILED else ():
            if entry.candidate.id not in named:
                entry.candidate.stages, entry.candidate.ledger = [], None
    return workload


def _sheets(trials: Sequence[Trial]) -> list[ChipSheet]:
    best = {entry.candidate.target: entry for trial in reversed(trials) for entry in trial.nearest(None)}
    names = dict.fromkeys(entry.candidate.target for trial in trials for entry in trial.nearest(None))
    entries = [best[name] for name in names][:_MOST_SHEETS]
    return [chip_sheet(entry.job.best(entry.setting), entry.candidate) for entry in entries]


def _inputs(trial: Trial) -> Iterator[Input]:
    topic = trial.topic
    for subject in filter(None, [*topic.subjects, topic.screen]):
        if subject.load().path:
            yield Input(kind="model", name=subject.label, digest=subject.content)
    if topic.imagery:
        yield Input(kind="data", name=topic.imagery.scored.name, digest=topic.imagery.digest)
    for hardware in trial.hardware:
        yield Input(kind="chip", name=hardware.chip.name, digest=hardware.digest)


def _as_typed(value: object) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return ", ".join(Path(name).name for name in value) if isinstance(value, list) else Path(str(value)).name
