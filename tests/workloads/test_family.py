"""The parts of `design` that need no torch."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.chips import chip_of
from harness.design.aim import Aim
from harness.design_pricing import Pricing
from harness.inputs import InputError
from harness.studies.spec import WorkloadSpec
from reports.record import Budget
from targets.chips.engine import Engine
from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample
from workloads.design import space
from workloads.design.choice import EFFORTS, Priced, shortlist, survivors, winner
from workloads.errors import WorkloadError
from workloads.models.catalog import BUILT_IN
from workloads.models.family import Member, member_of


def objects_of(side_px):
    sample = Sample(Path("a.png"), (2560, 2560), Boxes.of([0, 0, side_px, side_px]))
    return Dataset(Path("set"), "yolo", ("a",), (sample,))


def pricing(target):
    return Pricing(Engine.of(chip_of(target), precision="int8"), (2560, 2560), 200, 5)


def priced(*costs):
    return [Priced(Member((8, 16, 32 + 8 * k), (0, 1)), cost, cost) for k, cost in enumerate(costs)]


@pytest.fixture
def few_members(monkeypatch):
    monkeypatch.setattr(space, "_WIDTHS_AT_8", (32,))
    monkeypatch.setattr(space, "_DEPTHS", ((0, 1, 1, 1),))
    monkeypatch.setattr(space, "SCALES", (0.5,))


@pytest.mark.parametrize("name", ["yolov5s", "yolov5s-lite"])
def test_the_papers_networks_are_members_and_cost_what_their_exports_do(name):
    outlined = pricing("a1000").predict(member_of(BUILT_IN[name]), (576, 576))
    exported = harness.simulate(name, "a1000", scene=2560, size=576)
    assert (outlined.macs, outlined.latency_ms) == (exported.macs, pytest.approx(exported.latency_ms, rel=1e-3))


def test_object_sizes_rule_out_scales_and_strides():
    tiny, large = ({(m.scale, m.heads) for m in space.members(objects_of(px), ["relu"])} for px in (6, 64))
    assert tiny == {(1.0, (4,))}
    assert min(scale for scale, _ in large) == 0.125
    assert {heads for scale, heads in large if scale == 1} == {(16,)}
    assert len(list(space.members(objects_of(64), ["relu", "silu"]))) > 2000


@pytest.mark.parametrize(("target", "activations"), [("kv260", {"relu"}), ("a1000", {"relu", "silu"})])
def test_only_operators_that_the_chip_runs_are_used(few_members, target, activations):
    eligible, _ = Aim().eligible(objects_of(64), pricing(target))
    assert {entry.member.activation for entry in eligible} == activations


def test_members_are_ranked_and_judged_at_the_cautious_end(few_members):
    data, prices = objects_of(64), pricing("a1000")
    everything, _ = Aim().eligible(data, prices)
    assert everything[0].cost == prices.predict(everything[0].member, (640, 640)).latency_high_ms
    limit = float(np.median([entry.cost for entry in everything]))
    within, _ = Aim(study=WorkloadSpec(budget=Budget(latency_ms=limit))).eligible(data, prices)
    assert within == [entry for entry in everything if entry.cost <= limit]
    with pytest.raises(InputError, match="no network of the family fits a1000"):
        Aim(study=WorkloadSpec(budget=Budget(latency_ms=0.01))).eligible(data, prices)


def test_the_shortlist_is_on_the_front_and_can_be_trained():
    tiny, small, middling, large, too_large, wasteful = priced(2, 10, 12, 20, 30, 25)
    listed = [tiny, small, middling, large, too_large, wasteful._replace(macs_per_pixel=18)]
    assert shortlist(listed, priced(100)[0], EFFORTS["small"], math.inf) == [small, large]


@pytest.mark.parametrize(("relu_cost", "expected"), [(9.9, "silu"), (8, "relu")])
def test_silu_is_kept_unless_relu_saves_time(relu_cost, expected):
    (with_silu,) = priced(10)
    with_relu = with_silu._replace(member=replace(with_silu.member, activation="relu"), cost=relu_cost)
    (chosen,) = shortlist([with_relu, with_silu], priced(100)[0], EFFORTS["small"], math.inf)
    assert chosen.member.activation == expected


def test_halving_drops_the_hopeless_the_beaten_and_the_needlessly_dear():
    entries = priced(1, 2, 3, 4, 5, 6)
    scores = dict(zip(entries, (0.2, 0.75, 0.7, 0.78, 0.85, 0.9), strict=True))
    assert survivors(scores, 0.8, 3, 0.5) == [entries[1], entries[3], entries[4]]
    assert entries[5] in survivors(scores, math.inf, 1, 0.5)


@pytest.mark.parametrize(("bar", "expected"), [(0.7, 0), (0.79, 2), (0.95, 3)])
def test_the_winner_is_the_cheapest_that_clears_the_bar_or_else_the_best(bar, expected):
    entries = priced(1, 2, 2.1, 4)
    assert winner(dict(zip(entries, (0.8, 0.82, 0.84, 0.9), strict=True)), bar) == entries[expected]


@pytest.mark.parametrize("change", [{"heads": (8, 32)}, {"heads": ()}, {"depths": (1,)}, {"scale": 0}, {"anchors": 0}])
def test_an_impossible_member_is_refused(change):
    with pytest.raises(WorkloadError):
        replace(member_of(BUILT_IN["yolov5s"]), **change)
