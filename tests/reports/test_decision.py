import pytest
from hypothesis import given
from hypothesis import strategies as st

from reports.compare import compare
from reports.decision import choice, judge, mark_fronts
from reports.record import Accuracy, Budget, Candidate, Figure, Results
from workloads.orbit import pace


def candidate(ms=100.0, map50=None, dataset="ships", **fields):
    score = Figure(value=map50 or 0, low=(map50 or 0) - 0.05, high=(map50 or 0) + 0.05, grade="measured")
    accuracy = None if map50 is None else Accuracy(dataset=dataset, protocol="coco", map50=score, map50_95=score)
    latency = Figure(value=ms, low=0.8 * ms, high=1.25 * ms, grade="calibrated")
    return Candidate(**{"model": "m", "target": "t", "latency_ms": latency, "accuracy": accuracy} | fields)


@pytest.mark.parametrize(
    ("limits", "outcome", "binds", "margin"),
    [
        ({"latency_ms": 200}, "pass", "latency_ms", 75 / 200),
        ({"latency_ms": 200, "margin": 0.2}, "pass", "latency_ms", 35 / 160),
        ({"latency_ms": 150, "margin": 0.2}, "too close", "latency_ms", -5 / 120),
        ({"latency_ms": 110}, "too close", "latency_ms", -15 / 110),
        ({"latency_ms": 90}, "too close", "latency_ms", -35 / 90),
        ({"latency_ms": 50}, "fail", "latency_ms", -30 / 50),
        ({"latency_ms": 400, "map50": 0.5, "margin": 0.5}, "pass", "map50", 0.1),
        ({"latency_ms": 200, "map50": 0.75}, "fail", "map50", -0.1 / 0.75),
        ({"latency_ms": 110, "power_w": 10}, "unknown", "power_w", None),
        ({"latency_ms": 50, "power_w": 10}, "fail", "latency_ms", -0.6),
    ],
)
def test_verdicts(limits, outcome, binds, margin):
    verdict = judge(candidate(map50=0.6), Budget(**limits))
    assert (verdict.outcome, verdict.checks[0].limit, verdict.checks[0].margin) == (
        outcome,
        binds,
        pytest.approx(margin),
    )


def test_unmeasured_accuracy_never_passes_and_capacity_always_counts():
    assert judge(candidate(), Budget(map50=0)).outcome == "unknown"
    assert judge(candidate(), Budget()) is None
    assert judge(candidate(memory_mb=Figure(value=9, grade="datasheet"), capacity_mb=8), Budget()).outcome == "fail"


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6), st.sampled_from("ab"), st.sampled_from("xy")), max_size=25)
)
def test_the_front_is_what_nothing_on_the_same_data_dominates(points):
    candidates = [candidate(ms, score / 10, data, target=target) for ms, score, data, target in points]
    mark_fronts(candidates)
    for (ms, score, data, target), found in zip(points, candidates, strict=True):
        better = [p for p in points if p[2] == data and p[0] <= ms and p[1] >= score and p[:2] != (ms, score)]
        assert (found.on_front, found.on_chip_front) == (not better, all(p[3] != target for p in better))


def test_the_choice_is_the_most_accurate_that_passes():
    candidates = [candidate(10, 0.5), candidate(50, 0.7), candidate(40, 0.701), candidate(95, 0.9)]
    for each in candidates:
        each.verdict = judge(each, Budget(latency_ms=100))
    assert choice(candidates) is candidates[2]


@pytest.mark.parametrize(
    ("new", "regression"),
    [
        ([candidate(104, 0.6)], False),
        ([candidate(106, 0.6)], True),
        ([candidate(50, 0.59)], True),
        ([candidate(100)], True),
        ([candidate(100, 0.9, "other")], True),
        ([candidate(100, 0.6), candidate(model="new")], False),
        ([], True),
    ],
)
def test_regressions(new, regression):
    changes = compare(*(Results(title="", workloads=[], candidates=either) for either in ([candidate(100, 0.6)], new)))
    assert changes[0].regression == regression


def test_the_pace_of_sentinel_2s_orbit():
    """At 786 km its period is published as 100.6 minutes."""
    found = pace(786, 10, 290, 0.25, 24, (1000, 1000), 5)
    assert found.period_s / 60 == pytest.approx(100.6, rel=0.003)
    assert found.scene_interval_ms == pytest.approx(1e3 * 10 * 10 / (290 * 40_030 / found.period_s), rel=1e-3)
    assert found.pixel_bytes_per_orbit == pytest.approx(0.25 * 40_030 * 290 * 1e4 * 3, rel=1e-3)
    assert found.detection_bytes_per_orbit == pytest.approx(found.scenes_per_orbit * 100)
