"""What the pytest fixtures do: get a figure, hand it to pytest-benchmark, and hold it to a budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import pytest

import harness
from harness.grading import candidate_of
from harness.inputs import Source
from reports.decision import judge
from reports.load import BENCHMARK_KEY, PREDICTED
from reports.record import Accuracy, Budget, Candidate, Figure
from reports.wording import binding, describe, ranged


@dataclass(frozen=True)
class Result:
    candidate: Candidate

    @property
    def latency_ms(self) -> float:
        return self.candidate.latency_ms.value

    def assert_within(self, **limits: float) -> None:
        """Takes a study's budget keys. Only a clear pass passes: not `too close`, and not `unknown`."""
        __tracebackhide__ = True
        if not limits or limits.keys() - Budget.model_fields.keys():
            raise TypeError(f"give one or more of {', '.join(Budget.model_fields)}, not {list(limits)}")
        verdict, latency = judge(self.candidate, Budget(**limits)), self.candidate.latency_ms
        if verdict and verdict.outcome != "pass":
            raise AssertionError(
                f"{verdict.outcome}: {describe(self.candidate)}, {ranged(latency, unit='ms')}, "
                f"{latency.grade}; {binding(verdict)}"
            )


def predicted(
    request: pytest.FixtureRequest, target: str, model: Source, *, data: Source | None = None, **options: Any
) -> Result:
    prediction = harness.simulate(model, target, **options)
    candidate = candidate_of(prediction)
    settings = prediction.spec.settings if prediction.spec else harness.Settings(candidate.tile_wh)
    candidate.accuracy = _accuracy(data, model, settings, candidate.precision)
    return _recorded(request, candidate, [prediction.latency_ms])


def measured(request: pytest.FixtureRequest, model: Source, *, data: Source | None = None, **options: Any) -> Result:
    found = harness.measure(model, **options)
    candidate = Candidate(
        model=found.model,
        target=options.get("board", "host"),
        unit=found.backend,
        precision=found.precision,
        tile_limit_wh=found.size,
        tile_wh=found.size,
        batch=found.batch,
        latency_ms=Figure(value=found.latency_ms, grade="measured"),
        accuracy=_accuracy(data, model, harness.Settings(found.size), found.precision),
    )
    return _recorded(request, candidate, found.samples_ms)


def _accuracy(data: Source | None, model: Source, settings: harness.Settings, precision: str) -> Accuracy | None:
    if data is None:
        return None
    from harness.studies.jobs import accuracy_of

    return accuracy_of(harness.evaluate(data, model, settings, precision=precision))


def _recorded(request: pytest.FixtureRequest, candidate: Candidate, samples_ms: Sequence[float]) -> Result:
    """pytest-benchmark is given a clock that moves by our figures, so that it never times the simulator."""
    if not request.config.pluginmanager.hasplugin("benchmark"):
        return Result(candidate)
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
    return Result(candidate)
