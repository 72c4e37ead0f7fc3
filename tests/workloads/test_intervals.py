from pathlib import Path

import numpy as np
import pytest

from workloads.boxes import Boxes
from workloads.data.dataset import Dataset, Sample
from workloads.scoring.bootstrap import spread_of, tied
from workloads.scoring.intervals import rate, ratio
from workloads.scoring.matching import Matching
from workloads.scoring.precision import scores_of

ROW = Boxes.of([[20 * n, 0, 20 * n + 9, 9] for n in range(20)])


def spread(found_by_scene, objects=20):
    samples = tuple(Sample(Path(f"{n}.png"), (400, 9), ROW[:objects]) for n in range(len(found_by_scene)))
    matching = Matching(Dataset(Path("set"), "test", ("a",), samples), [ROW[:n] for n in found_by_scene], "coco")
    return spread_of(matching, scores_of(matching))


def test_a_perfect_score_is_less_sure_with_fewer_scenes_and_fewer_objects():
    lows = [spread([objects] * scenes, objects).map50.low for scenes, objects in ((1, 1), (1, 20), (3, 20), (50, 20))]
    assert lows == sorted(lows)
    assert (lows[0] < 0.05, lows[1] < 0.5, lows[2] < 0.85, 0.97 < lows[3] < 1) == (True,) * 4


@pytest.mark.parametrize("scenes", [1, 3, 30])
def test_intervals_hold_the_truth_nine_times_in_ten_when_scenes_differ(scenes):
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        objects = 1 + rng.poisson(20, scenes)
        recall = ratio(rng.binomial(objects, rng.beta(4, 1, scenes)), objects)
        false_alarms = rate(rng.poisson(rng.gamma(2, 1.5, scenes)), np.ones(scenes))
        held.append((recall.low <= 0.8 <= recall.high, false_alarms.low <= 3 <= false_alarms.high))
    assert np.mean(held, 0).min() >= 0.87


def test_with_many_independent_trials_the_intervals_are_the_textbook_ones():
    recall, none = ratio(np.arange(1000) < 900, np.ones(1000)), rate(np.zeros(1000), np.full(1000, 0.1))
    assert (recall.low, recall.high) == pytest.approx((0.883, 0.915), abs=1e-3)
    assert (none.low, none.high) == pytest.approx((0, 3 / 100), rel=0.01)  # the rule of three


def test_a_small_but_steady_gain_is_told_apart_and_a_chance_one_is_a_tie():
    found = np.random.default_rng(0).integers(5, 19, 20)
    base, steady, shuffled = spread(found), spread(found + 1), spread(np.minimum(found[::-1] + (found > 15), 20))
    assert steady.map50.value < base.map50.high
    assert (tied(steady, base), tied(shuffled, base), tied(base, base)) == (False, True, True)
    assert (tied(spread([15]), spread([14])), tied(spread([20]), spread([0]))) == (True, False)
