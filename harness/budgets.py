"""What the pytest fixtures do: get a figure, hand it to pytest-benchmark, and hold it to a budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import pytest

import harness
from harness.evaluation import Scoring, score_model
from harness.grading import candidate_of
from harness.inputs import InputError, Source
from harness.jobs import Runner
from harness.studies.ledger import Flight
from harness.studies.scoring import accuracy_of
from harness.studies.spec import WorkloadSpec, read_study
from harness.studies.topics import topic_of
from harness.studies.trial import Trial
from reports.load import BENCHMARK_KEY, PREDICTED, from_measurement
from reports.record import Accuracy, Budget, Candidate
from reports.verdict import judge
from reports.wording import binding, describe, ranged
from targets.chips.engine import Engine
from workloads.data.digest import data_digest
from workloads.data.load import load_dataset
from workloads.data.resolution import with_gsd
from workloads.detection.tiling import default_overlap_px

InStudy = Callable[[WorkloadSpec, Path], Candidate]


@dataclass(frozen=True)
class Result:
    candidate: Candidate
    _in_study: InStudy = field(repr=False)

    @property
    def latency_ms(self) -> float:
        return self.candidate.latency_ms.value

    def assert_within(self, study: Source | None = None, *, workload: str = "", **limits: float) -> None:
        """Takes a study file, a budget's keys, or both. Only a clear pass passes: not `too close` or `unknown`."""
        __tracebackhide__ = True
        if limits.keys() - Budget.model_fields.keys() or not (study or limits.keys() - {"margin"}):
            raise TypeError(f"give a study, or one or more of {', '.join(Budget.model_fields)}, not {list(limits)}")
        spec = _workload(Path(study), workload) if study else WorkloadSpec()
        spec.budget = Budget(**spec.budget.model_dump() | limits)
        if not spec.judged:
            raise InputError(f"{study}: has neither a budget nor a mission to hold a test to")
        found = self._in_study(spec, Path(study).parent) if study else self.candidate
        verdict = judge(found, spec.budget, found.ledger.scene_interval_ms if found.ledger else None)
        if verdict and verdict.outcome != "pass":
            latency = f"{ranged(found.latency_ms, unit='ms')}, {found.latency_ms.grade}"
            unmet = "; ".join(binding(verdict.model_copy(update={"checks": [check]})) for check in verdict.unmet)
            raise AssertionError(f"{verdict.outcome}: {describe(found)}, {latency}; {unmet}")


def _workload(study: Path, name: str) -> WorkloadSpec:
    specs = {spec.name: spec for spec in read_study(study).each_workload({})}
    if name not in specs and (name or len(specs) > 1):
        raise InputError(f"{study}: choose one of its workloads with workload=: {', '.join(specs)}")
    return specs[name] if name else next(iter(specs.values()))


def predicted(
    request: pytest.FixtureRequest, target: str, model: Source, *, data: Source | None = None, **options: Any
) -> Result:
    prediction = harness.simulate(model, target, **options)
    candidate, scene = candidate_of(prediction), prediction.request.scene
    settings = scene.settings if scene else harness.Settings(candidate.tile_wh)
    if data is not None:
        candidate.accuracy = _accuracy(data, model, settings, prediction.request.engine)
    fixed = {
        "models": [_from_here(model)],
        "variants": "",
        "targets": [_from_here(target)],
        "precisions": [candidate.precision] * bool(options.get("precision")),
        "units": [candidate.unit] * bool(options.get("unit")),
        "power_modes": [candidate.power_mode] * bool(options.get("power_mode")),
        "tiles": [candidate.tile_limit_wh] * bool(options.get("size")),
        "batches": [candidate.batch] * bool(options.get("batch")),
        "instances": [candidate.instances] * bool(options.get("instances")),
        "scene": candidate.scene_wh,
        "overlap": options.get("overlap"),
        "classes": options.get("classes"),
        "data": data and str(Path(data).absolute()),
    }
    given = {key: value for key, value in fixed.items() if value not in (None, [])}
    return Result(_recorded(request, candidate, [prediction.latency_ms]), partial(_best_in_study, given))


def _best_in_study(given: dict[str, Any], spec: WorkloadSpec, folder: Path) -> Candidate:
    """The study is run for the test's model and chip. What the test does not fix is the study's, or is searched."""
    spec, runner = spec.model_copy(update=given), Runner()
    trial = Trial(spec, topic_of(spec, folder), folder).run(runner)
    if runner.failures or not trial.entries:
        raise InputError([*(cause for _, cause in runner.failures.values()), *trial.skipped][0])
    return trial.order[0].candidate


def _from_here(name: Source) -> str:
    return str(Path(name).absolute() if Path(name).is_file() else name)


def measured(request: pytest.FixtureRequest, model: Source, *, data: Source | None = None, **options: Any) -> Result:
    found = harness.measure(model, **options)
    candidate = from_measurement(found.as_json())
    candidate.target = Path(options["target"]).stem if options.get("target") else "host"
    if data is not None:
        candidate.accuracy = _accuracy(data, model, harness.Settings(found.size), found.precision)
    return Result(_recorded(request, candidate, found.samples_ms), partial(_measured_in_study, candidate))


def _measured_in_study(candidate: Candidate, spec: WorkloadSpec, _: Path) -> Candidate:
    """Under a mission it must keep up with the camera. Its score, not taken through that camera, is dropped."""
    if (spec.mission or spec.scene) and (not candidate.scene_wh or spec.scene not in (None, candidate.scene_wh)):
        raise InputError("the study's limits are for a whole scene; give orbit_measure that scene with scene=")
    if not (spec.mission and candidate.scene_wh and candidate.tile_wh):
        return candidate
    if spec.mission.screen:
        raise InputError("the study's mission has a screen, whose time orbit_measure does not include")
    flown = candidate.model_copy(update={"accuracy": None})
    Flight(spec.mission, spec.budget, candidate.scene_wh, 0).fly(flown, default_overlap_px(candidate.tile_wh), None)
    return flown


def _accuracy(data: Source, model: Source, settings: harness.Settings, precision: str | Engine) -> Accuracy:
    found = score_model(model, with_gsd(load_dataset(Path(data))), Scoring(settings, precision))
    return accuracy_of(found, data_digest(found.dataset))


def _recorded(request: pytest.FixtureRequest, candidate: Candidate, samples_ms: Sequence[float]) -> Candidate:
    """pytest-benchmark is given a clock that moves by our figures, so that it never times the simulator."""
    if not request.config.pluginmanager.hasplugin("benchmark"):
        return candidate
    if "benchmark" in request.fixturenames:
        raise TypeError("a test records one figure: parametrise it, and do not ask for `benchmark` as well")
    readings = cycle(reading for ms in samples_ms for reading in (0.0, ms / 1e3))
    is_prediction = candidate.latency_ms.grade != "measured"
    group = "predicted, not timed" if is_prediction else "measured"
    request.node.add_marker(pytest.mark.benchmark(timer=readings.__next__, group=group), append=False)
    benchmark = request.getfixturevalue("benchmark")
    benchmark.name += PREDICTED * is_prediction
    benchmark.fullname += PREDICTED * is_prediction
    benchmark.extra_info.update(
        {"evidence": candidate.latency_ms.grade, BENCHMARK_KEY: candidate.model_dump(mode="json")}
    )
    benchmark.pedantic(lambda: None, rounds=len(samples_ms))
    return candidate
