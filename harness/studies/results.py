"""A study, run: from its file's content to the results record."""

import datetime
import platform
from importlib import metadata
from pathlib import Path

from harness.cache import code_digest, digest
from harness.grading import chip_sheet
from harness.inputs import InputError
from harness.jobs import run_jobs
from harness.studies import findings
from harness.studies.grid import plan_grid
from harness.studies.jobs import SampleJob, Scored
from harness.studies.spec import Study
from reports.decision import choice_by_target, conclude
from reports.record import ChipSheet, Failure, Results

_MOST_SHEETS, _MOST_PICTURES = 8, 6


def run_study(study: Study, overrides: dict[str, object], folder: Path, scheduler: str | None) -> Results:
    # Planning times `host` if it must, here and before any job starts, so that no job shares its cores.
    grids = [plan_grid(spec, folder) for spec in study.each_workload(overrides)]
    extras = [SampleJob(digest(code_digest(), "sample"))] * study.sample
    done, failures = run_jobs([*(job for grid in grids for job in grid.jobs()), *extras], scheduler)
    workloads = [grid.workload(done) for grid in grids]
    found = [list(grid.candidates(workload, done)) for grid, workload in zip(grids, workloads, strict=True)]
    candidates = [candidate for pairs in found for candidate, _ in pairs]
    skipped = list(dict.fromkeys(line for grid in grids for line in grid.skipped))
    if not candidates:
        raise InputError([*failures.values(), *skipped][0])
    job_of = {id(candidate): job for pairs in found for candidate, job in pairs}
    chips = {job.chip.name: job.chip for job in job_of.values()}
    sheets: dict[str, ChipSheet] = {}
    for best in (best for pairs in found for best in choice_by_target([candidate for candidate, _ in pairs])):
        if best.target not in sheets and len(sheets) < _MOST_SHEETS:
            sheets[best.target] = chip_sheet(job_of[id(best)].best((best.unit, best.precision, best.power_mode)), best)
    scored = [
        *(s for grid in grids for s in grid.scored(done)),
        *(Scored.model_validate_json(done[job.key]) for job in extras if job.key in done),
    ]
    results = Results(
        title=study.title,
        workloads=workloads,
        candidates=candidates,
        skipped=skipped,
        failures=[Failure(job=title, message=message) for title, message in failures.items()],
        chips=list(sheets.values()),
        claim=findings.claim_on(chips.values()) if study.claim else None,
        ablations=[findings.ablation_sheet(grid.topic.ablation) for grid in grids if grid.topic.ablation],
        validation=findings.shipped_errors(list(chips.values())),
        pictures=[found.picture for found in scored if found.picture][:_MOST_PICTURES],
        provenance={
            "Date": datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC"),
            "orbitbench": f"{metadata.version('orbitbench')}, source digest {code_digest()[:12]}",
            "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
            "Libraries": ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "onnx", "hotcoco")),
        }
        | {f"SHA-256 of {name}": text for grid in grids for name, text in grid.model_digests.items()},
    )
    conclude(results)
    return results
