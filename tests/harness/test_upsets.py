import numpy as np
import pytest

from harness import radiation
from harness.inputs import InputError
from targets.backends.emulation import emulate, measured_ranges, weights_of
from targets.backends.faults import bits_of, flipped, from_each_layer, seeded_flips
from targets.plan import plan
from targets.plan.weights import Stored
from tests.graphs import reference, small_detector, traced
from workloads.boxes import Boxes
from workloads.detection.plan import Settings
from workloads.scoring.harm import is_spoiled


@pytest.mark.parametrize(
    ("dtype", "before", "bit", "after"),
    [("f4", 0.5, 30, 2.0**127), ("f4", 0.5, 31, -0.5), ("f2", 0.5, 14, 2.0**15), ("i1", 3, 7, -125), ("i4", 1, 0, 0)],
)
def test_a_bit_is_flipped_in_the_stored_format(dtype, before, bit, after):
    stored = Stored("w", np.full((2, 2), before, dtype), np.float32(1))
    damaged = flipped(stored, np.array([bits_of(stored) // 4 + bit]))
    assert damaged.real().tolist() == [[before, after], [before, before]]
    assert (stored.codes == before).all()


def test_every_bit_is_as_likely_as_any_other():
    tensors = [Stored("small", np.zeros(100, "f4"), 1), Stored("large", np.zeros(1200, "i1"), 1)]
    assert len(seeded_flips(tensors, 2000, np.random.default_rng(0))["small"]) == pytest.approx(500, abs=60)
    everything = seeded_flips(tensors, 12800, np.random.default_rng(0))
    assert [sorted(everything[stored.name]) for stored in tensors] == [[*range(3200)], [*range(9600)]]


@pytest.mark.parametrize(("precision", "bit"), [("fp32", 25), ("int8", 7)])
def test_rerunning_from_a_layer_gives_what_a_rebuilt_model_gives(precision, bit):
    model, rng = small_detector(), np.random.default_rng(0)
    batches = [rng.random((1, 3, side, 32), np.float32) for side in (32, 48)]
    chosen = plan(traced(model), precision)
    chosen = chosen.scaled(measured_ranges(chosen, model, batches)) if precision == "int8" else chosen
    weights = weights_of(chosen, model)
    places = {stored.name: place for place, stored in weights.items()}
    clean, changes = reference(emulate(chosen, model), batches[1])[1], []
    for name, rerun in from_each_layer("test", emulate(chosen, model), places, batches, 1):
        damaged = flipped(weights[places[name]], np.array([bit]))
        rebuilt = reference(emulate(chosen, model, weights | {places[name]: damaged}), batches[1])[1]
        assert np.isclose(rerun(1, damaged)[1], rebuilt, atol=1e-3).mean() > 0.99
        changes.append(np.isclose(clean, rebuilt, atol=1e-3).mean() < 0.99)
    assert len(changes) == len(weights)
    assert sum(changes) >= len(changes) / 3


def test_boxes_lost_or_invented_spoil_a_picture_and_drifting_scores_do_not():
    clean = Boxes.of([[20 * at, 0, 20 * at + 10, 10] for at in range(10)], 0, [0.9] * 9 + [0.26])
    drifted = Boxes.of(clean.xyxy + 1, 0, [0.5] * 9 + [0.2])
    assert not any(is_spoiled(clean, faulty, 0.25) for faulty in (drifted, clean[1:]))
    invented = Boxes.joined([clean, Boxes.of(clean.xyxy[:2] + 50)])
    assert all(is_spoiled(clean, faulty, 0.25) for faulty in (clean[2:], invented, Boxes.of(clean.xyxy, 1)))


def test_int8_outlasts_fp32(scenes, monkeypatch):
    """Fewer bits and bounded activations are more robust (arXiv 2603.22770), and 1e-5 of FP32's bits are fatal."""
    for name, value in {"DRAWS": 1, "_SCORED_TILES": 1, "_TRIAL_TILES": 1}.items():
        monkeypatch.setattr(radiation, name, value)
    fp32, int8 = (
        radiation.upsets("sample", scenes, Settings((256, 256)), precision=precision, flips=3, totals=[1400])
        for precision in ("fp32", "int8")
    )
    assert fp32.bits == pytest.approx(4 * int8.bits, rel=0.01)
    assert fp32.harmful_low <= fp32.harmful_share < fp32.harmful_high
    assert [at.map50 > 0.8 for at in (*fp32.accuracy, *int8.accuracy)] == [True, False, True, True]
    assert fp32.accuracy[1].map50 < 0.05


@pytest.mark.parametrize("options", [{"flips": 0}, {"totals": [-1]}, {"seed": -1}])
def test_senseless_counts_are_refused(scenes, options):
    with pytest.raises(InputError, match="must be 1 to"):
        radiation.upsets("sample", scenes, **options)
