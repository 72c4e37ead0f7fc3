"""From labelled imagery and a chip to a trained detector and its record. Importing this needs the `train` extra."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import tomli_w

import workloads.networks  # noqa: F401 - says what to install if torch is missing
from harness.design.aim import Aim
from harness.design.scoring import Scored, Scorer, arithmetic_of, every_engine
from harness.loading import model_of
from harness.training import finished
from targets.chips.engine import Engine
from workloads.data.dataset import Dataset
from workloads.data.digest import pinned
from workloads.design.choice import EFFORTS, shortlist
from workloads.design.record import Chip, Design, Trained
from workloads.design.search import BASELINE, ORIGINAL, Entry, Search
from workloads.models.catalog import BUILT_IN
from workloads.models.family import member_of
from workloads.outputs import check_outputs, sealed, write_outputs
from workloads.papers.ablation import Estimate
from workloads.progress import progress
from workloads.scoring.bootstrap import interval
from workloads.training.recipe import Profile, Recipe
from workloads.training.run import Run, parts_of

FILES = {"model.onnx": "model", "network.toml": "network", "design.json": "design"}
_CALIBRATION_SCENES = 32


@dataclass(frozen=True)
class Brief:
    training: Dataset
    validation: Dataset
    engine: Engine
    aim: Aim
    profile: Profile
    recipe: Recipe
    seeds: int = 2  # of the baseline
    original: bool = True  # train yolov5s too, for the report
    every_chip: bool = False  # score the chosen network and the baseline in every built-in chip's arithmetic too


def design(brief: Brief, out: Path, runs: Path, scheduler: str | None = None) -> Design:
    check_outputs({out / name: kind for name, kind in FILES.items()})
    data, aim, engine, effort = brief.training, brief.aim, brief.engine, EFFORTS[brief.profile]
    fitted, fold = parts_of(pinned(data), brief.recipe)
    pricing = aim.pricing(data, engine)
    calibration = fitted.subset(np.random.default_rng(0).permutation(len(fitted.samples))[:_CALIBRATION_SCENES])
    search = Search(
        data,
        brief.recipe,
        effort,
        runs.absolute(),
        partial(finished, scheduler=scheduler),
        lambda run: Scorer(fold, calibration).score(run.onnx, engine).spread.map50.value,
    )
    tile_wh = (max(brief.recipe.size_px, 640),) * 2
    paper = [
        Entry(aim.priced(member_of(BUILT_IN[name]), tile_wh, pricing)[0], search.run_of(name, seed))
        for name, seeds in ((BASELINE, brief.seeds), (ORIGINAL, int(brief.original)))
        for seed in range(seeds)
    ]
    eligible, priced = aim.eligible(data, pricing)
    most_cost = math.inf if aim.study.judged else paper[0].priced.cost / 2  # a smaller gain is not worth a search
    chosen = search.choose(shortlist(eligible, paper[0].priced, effort, most_cost), paper, aim.map50)

    others = [*paper[brief.seeds :], *(entry for entry in search.entries if entry != chosen)]
    groups = [[chosen], paper[: brief.seeds], *([entry] for entry in others)]
    engines = {entry.run: [engine] for group in groups for entry in group}
    for entry in (chosen, paper[0]) if brief.every_chip else ():
        engines[entry.run] += every_engine()
    scores = _score_all(engines, Scorer(pinned(brief.validation), calibration), scheduler)
    spreads = {run: next(iter(found.values())).spread for run, found in scores.items()}
    ours, theirs = ([spreads[entry.run] for entry in group] for group in groups[:2])
    roles = ["chosen", "baseline", *("paper" if entry in paper else "candidate" for entry in others)]
    trained = [_trained(role, group, search, scores) for role, group in zip(roles, groups, strict=True)]
    low, high = interval(np.subtract(ours[0].draws, np.mean([spread.draws for spread in theirs], 0)))
    bar = trained[1].map50.value if aim.map50 is None else aim.map50
    record = Design(
        dataset=brief.validation.name,
        gsd_m=model_of(chosen.run.onnx).card.gsd_m,
        class_count=pricing.class_count,
        scene_wh=pricing.scene_wh,
        objects_per_scene=round(pricing.objects, 1),
        chip=Chip(
            target=engine.chip.name, unit=engine.unit_name, precision=engine.precision, power_mode=engine.power_mode
        ),
        profile=brief.profile,
        recipe=asdict(brief.recipe),
        aim=str(aim),
        met=bar == math.inf or trained[0].map50.value >= bar,
        priced=priced,
        training_minutes=round(sum(row["seconds"] for run in spreads for row in run.summary["history"]) / 60, 1),
        trained=trained,
        map50_gain=Estimate(value=trained[0].map50.value - trained[1].map50.value, low=low, high=high),
        notes=[*data.notes, *search.notes, *aim.notes()],
    )
    network = sealed(FILES["network.toml"], tomli_w.dumps(asdict(chosen.priced.member)))
    contents: tuple[str | bytes, ...] = (chosen.run.onnx.read_bytes(), network, record.model_dump_json(indent=1) + "\n")
    write_outputs({out / name: content for name, content in zip(FILES, contents, strict=True)})
    return record


def _score_all(
    engines: Mapping[Run, Sequence[Engine]], scorer: Scorer, scheduler: str | None
) -> dict[Run, dict[str, Scored]]:
    """By run and by the name of the arithmetic. The first of the engines that share a name stands for them all."""
    jobs: dict[tuple[Run, str], Callable[[], Scored]] = {}
    for run, listed in engines.items():
        for engine in listed:
            jobs.setdefault((run, str(arithmetic_of(run.onnx, engine))), partial(scorer.score, run.onnx, engine))
    with progress("Scoring on the validation part", len(jobs)) as bar:
        results = {}
        for index, scored in finished(list(jobs.values()), scheduler):
            results[index] = scored
            bar.advance()
    found: dict[Run, dict[str, Scored]] = {run: {} for run in engines}
    for index, (run, name) in enumerate(jobs):
        found[run][name] = results[index]
    return found


def _trained(role: str, group: Sequence[Entry], search: Search, scores: dict[Run, dict[str, Scored]]) -> Trained:
    """Several seeds give the mean of their scores, and of the ends of their intervals."""
    spreads = [next(iter(scores[entry.run].values())).spread for entry in group]

    def mean(metric: str) -> Estimate:
        estimates = [getattr(spread, metric) for spread in spreads]
        return Estimate(**{end: round(fmean(getattr(e, end) for e in estimates), 4) for end in Estimate.model_fields})

    priced, run = group[0]
    return Trained.model_validate(
        {
            "name": run.summary["model"] + "-taught" * bool(run.teacher),
            "role": role,
            "member": priced.member,
            "tile_wh": model_of(run.onnx).card.usual_wh,
            "epochs": len(run.summary["history"]),
            "teacher": run.teacher.parent.name.partition("-seed")[0] if run.teacher else "",
            "fold_map50": round(fmean(search.scores[entry.run] for entry in group), 4),
            "map50": mean("map50"),
            "map50_95": mean("map50_95"),
            "seeds": [round(spread.map50.value, 4) for spread in spreads],
            "deployed": {name: scored.deployed for name, scored in scores[run].items()},
        }
    )
