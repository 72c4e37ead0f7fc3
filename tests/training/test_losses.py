import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from ultralytics.cfg import get_cfg

from workloads.boxes import iou
from workloads.networks.build import build
from workloads.training.anchor_loss import cells_of
from workloads.training.anchors import kmeans_anchors
from workloads.training.loop import Trainer, learning_rate
from workloads.training.recipe import TILED
from workloads.training.replay import Replay
from workloads.training.samples import Samples
from workloads.training.split_loss import SplitLoss, Varifocal

LABELS = torch.tensor([[0, 0, 30, 30, 12, 14], [0, 1, 80, 70, 60, 50], [1, 2, 64, 64, 18, 16.0]])


def network_and_images(name="yolo11n"):
    torch.manual_seed(0)
    return build(name, 3).train(), torch.rand(2, 3, 128, 128)


@pytest.mark.parametrize(("name", "class_loss"), [("yolo11n", "bce"), ("yolo11n-p2", "varifocal")])
def test_the_parts_of_the_loss_sum_to_ultralytics_total(tiny, name, class_loss):
    network, images = network_and_images(name)
    outputs, shares = network(images), []
    for small_px in (1.0, 20.0, 200.0):
        loss = SplitLoss(network, replace(tiny, class_loss=class_loss, small_px=small_px))
        total, parts = loss(outputs, LABELS, 128).sum().item() / 2, loss.parts()
        assert parts.small + parts.regular + parts.background == pytest.approx(total, rel=1e-5)
        shares.append(parts.small_share)
    assert 0 == shares[0] < shares[1] < shares[2]


def test_with_replay_off_the_loss_and_gradients_are_stock_trainings(tiny):
    network, images = network_and_images()
    stock = copy.deepcopy(network)
    stock.args = get_cfg()
    theirs = stock({"img": images, "batch_idx": LABELS[:, 0], "cls": LABELS[:, 1:2], "bboxes": LABELS[:, 2:] / 128})[
        0
    ].sum()
    ours = SplitLoss(network, tiny)(network(images), LABELS, 128).sum()
    theirs.backward()
    ours.backward()
    assert ours.item() == theirs.item()
    for a, b in zip(network.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad)


def test_varifocal_loss_is_its_equation():
    p, q = 0.3, 0.8
    found = Varifocal()(torch.logit(torch.tensor([p, p])), torch.tensor([q, 0]))
    assert found.tolist() == pytest.approx(
        [-q * (q * np.log(p) + (1 - q) * np.log(1 - p)), -0.75 * p**2 * np.log(1 - p)]
    )


def test_varifocals_q_is_the_iou_of_each_positive(tiny):
    network, images = network_and_images()
    loss, seen = SplitLoss(network, replace(tiny, class_loss="varifocal")), {}
    loss.stock.assigner.register_forward_hook(lambda _, given, found: seen.update(boxes=given[1], found=found))
    loss.stock.bce.register_forward_hook(lambda _, given, __: seen.update(q=given[1]))
    loss(network(images), LABELS, 128)
    classes, truth, _, positive, _ = seen["found"]
    positive = positive.bool()
    expected = iou(seen["boxes"][positive].numpy(), truth[positive].numpy())
    np.testing.assert_allclose(seen["q"][positive][range(len(expected)), classes[positive]], expected, atol=1e-4)
    assert seen["q"].count_nonzero() == len(expected) > 0


def test_more_cells_answer_for_a_large_object_only():
    def cells(side, share):
        return sorted(cells_of(torch.tensor([[5.3, 7.8, side, side]]), share, 16)[0].tolist())

    assert cells(12.0, 0.0) == cells(2.0, 0.25) == [[4, 7], [5, 7], [5, 8]]  # YOLOv5's three
    assert cells(6.0, 0.25) == [[4, 7], [4, 8], [5, 6], [5, 7], [5, 8], [6, 7], [6, 8]]


@pytest.mark.parametrize(("share", "fires"), [(0.399, True), (0.4, False), (0.9, False)])
def test_replay_fires_exactly_under_tau_with_small_object_samples(tiny, share, fires):
    replay = Replay(replace(tiny, replay_tau=0.4), 10)
    labels = np.array([[0, 0, 9, 9, 50, 50], [2, 0, 9, 9, 5, 5]])
    assert replay.observe([(0, k) for k in range(4)], labels, share) == fires
    assert (replay.extras(0, 1), replay.extras(0, 2)) == ([(0, 2)] * fires, [])


def batches_of(frames, recipe):
    """Each step's images, and whether that step's small share was under τ."""
    trainer, seen = Trainer(build("yolo11n", 3), Samples(frames, recipe), recipe), []
    real = trainer.step

    def step(images, labels):
        terms = real(images, labels)
        seen.append((images, trainer.loss.parts().small_share < (recipe.replay_tau or 0)))
        return terms

    trainer.step = step
    return seen, [trainer.run_epoch(epoch, lambda: None) for epoch in range(2)]


def test_replayed_samples_reach_the_next_step(frames, tiny):
    seen, _ = batches_of(frames, replace(tiny, replay_tau=0.9))
    assert seen[0][1]
    for step in range(1, len(seen)):
        images = seen[step][0]
        assert len(images) == 4 + seen[step - 1][1]
        assert all(any((extra == old).all() for earlier, _ in seen[:step] for old in earlier) for extra in images[4:])


def test_the_control_adds_as_many_samples(frames, tiny):
    seen, rows = batches_of(frames, replace(tiny, random_extra=(3, 1)))
    assert ([row["extra_samples"] for row in rows], sum(len(images) - 4 for images, _ in seen)) == ([3, 1], 4)


def test_k_means_finds_planted_shapes():
    rng, shapes = np.random.default_rng(0), np.array([[9, 8], [40, 12], [140, 130]])
    sizes = np.repeat(shapes, 200, 0) * rng.uniform(0.9, 1.1, (600, 2))
    np.testing.assert_allclose(kmeans_anchors(sizes, 3), shapes, rtol=0.03)


def test_the_papers_rate_steps_every_fifty_epochs():
    assert [learning_rate(TILED, epoch, 0, 100) for epoch in (49, 50, 199)] == pytest.approx([1e-2, 1e-3, 1e-5])


def test_augmented_labels_stay_on_their_objects(tmp_path, tiny):
    from workloads.boxes import Boxes
    from workloads.data.load import load_dataset
    from workloads.data.write import write_dataset

    rgb = np.zeros((64, 64, 3), np.uint8)
    rgb[10:22, 30:54] = 255
    write_dataset(tmp_path / "set", [("a", rgb, Boxes.of([30, 10, 54, 22]))], ["a"])
    samples = Samples(load_dataset(tmp_path / "set"), replace(tiny, mosaic=0.5, jitter=0.0))
    for position in range(30):
        image, boxes = samples.sample((0, position), 96)
        assert len(boxes)
        for x1, y1, x2, y2 in boxes.xyxy.round().astype(int):
            assert image[y1:y2, x1:x2].mean() > 215
