import pytest
from hypothesis import given
from hypothesis import strategies as st

from reports.compare import compare
from reports.decision import decide, mark_fronts, within_interval
from reports.record import Accuracy, Budget, Candidate, Figure, Results
from reports.verdict import judge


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


def decided(candidates, tied=within_interval, **limits):
    for index, each in enumerate(candidates):
        each.id, each.verdict = index, judge(each, Budget(**limits))
    return decide(candidates, tied)


def using(mj, high=None):
    return {"energy_mj": Figure(value=mj, low=mj, high=high or mj, grade="calibrated")}


GUESS = {"latency_ms": Figure(value=5, low=2, high=12, grade="datasheet")}


@pytest.mark.parametrize(
    ("winner", "loser", "lost_on"),
    [
        (candidate(50, 0.5), candidate(95, 0.9), "verdict"),
        (candidate(50, 0.7), candidate(10, 0.5), "accuracy"),
        (candidate(50, 0.1), candidate(10), "accuracy"),
        (candidate(50, 0.7, **using(9)), candidate(5, 0.72, **GUESS, **using(1)), "evidence"),
        (candidate(50, 0.7, **using(0.654)), candidate(10, 0.72, **using(0.67)), "energy"),
        (candidate(10, 0.7, **using(0.656)), candidate(50, 0.72, **using(0.654)), "latency"),
        (candidate(50.5, 0.7, **using(0.654)), candidate(50, 0.7, **using(0.656)), "nothing"),
        (candidate(50, 0.7, **using(2)), candidate(10, 0.7, **using(1, 3)), "energy"),
        (candidate(40, 0.7), candidate(50, 0.701), "latency"),
        (candidate(200), candidate(400), "verdict"),
    ],
)
def test_the_choice_and_why_the_runner_up_lost(winner, loser, lost_on):
    decision = decided([loser, winner], latency_ms=100)
    assert (decision.choice, decision.runner_up, decision.lost_on) == (1, 0, lost_on)


def test_the_evidence_for_every_judged_figure_counts():
    guessed, fitted = (Figure(value=5, grade=grade) for grade in ("datasheet", "calibrated"))
    decision = decided([candidate(power_w=guessed, **using(1)), candidate(power_w=fitted, **using(9))], power_w=10)
    assert (decision.choice, "its peak power is graded datasheet" in decision.why) == (1, True)


def test_a_paired_test_can_part_scores_whose_intervals_overlap():
    pair = [candidate(10, 0.7), candidate(50, 0.72)]
    assert (decided(pair).choice, decided(pair, lambda *_: False).choice) == (0, 1)


def test_every_limit_that_the_nearest_misses_is_listed():
    decision = decided([candidate(200, **using(20)), candidate(50, **using(900))], latency_ms=100, energy_mj=10)
    assert {(s.limit, s.passing, s.best) for s in decision.shortfalls} == {("latency_ms", 1, 1), ("energy_mj", 0, 0)}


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


def results(*candidates):
    return Results(title="", workloads=[], candidates=candidates)


@pytest.mark.parametrize(("ms", "inside", "regression"), [(110, True, False), (70, False, False), (130, False, True)])
def test_a_measurement_is_held_against_its_prediction(ms, inside, regression):
    predictions = results(candidate(model="m.onnx", precision="int8"), candidate(model="m.onnx", precision="fp16"))
    run = candidate(target="host", precision="int8", latency_ms=Figure(value=ms, grade="measured"))
    for pair in ((predictions, results(run)), (results(run), predictions)):
        (change,) = compare(*pair)
        assert (change.inside_interval, change.regression) == (inside, regression)


def test_a_calibrated_chip_is_compared_with_the_one_that_it_came_from():
    (change,) = compare(results(candidate(100)), results(candidate(90, target="my-board", based_on="t")))
    assert (change.quantity, change.inside_interval, change.regression) == ("latency_ms", True, False)
