from dataclasses import replace
from functools import partial

import workloads.networks  # noqa: F401 - sets ultralytics' switches
from tests.benchmarks.clock import orbitbench, row, seconds
from workloads.data import synthetic
from workloads.data.load import load_dataset
from workloads.data.write import write_dataset
from workloads.imagery.enhance import Enhancement
from workloads.networks.build import build
from workloads.training.loop import Trainer
from workloads.training.recipe import SPACE_SMALL
from workloads.training.samples import Samples, prepare


def run(options):
    folder = options.folder
    for seed, (split, count) in enumerate((("train", 32), ("valid", 4))):
        write_dataset(
            folder / "space" / split,
            synthetic.generate("space", count, (640, 640), seed),
            synthetic.class_names("space"),
        )
    row("YOLO11n-p2", "Step (ms)", "Loss split", "Loading a batch, plain", "Enhanced", header=True)
    for side, batch in ((128, 16), (640, 8)):
        keys, loads = [(0, n) for n in range(batch)], []
        for enhanced in (False, True):
            recipe = replace(
                SPACE_SMALL, size_px=side, batch=batch, replay_tau=0.4, enhancement=Enhancement(enhanced, enhanced)
            )
            samples = Samples(
                prepare(load_dataset(folder / "space", "train"), recipe, folder / f"{side}-{enhanced}"), recipe
            )
            loads.append(seconds(partial(samples.batch, keys, side), 9))
        trainer = Trainer(build("yolo11n-p2", 3).train(), samples, recipe)
        step = seconds(partial(trainer.step, *samples.batch(keys, side)), 3)
        row(
            f"{side} px, batch {batch}",
            1e3 * step,
            *(f"{taken / step:.1%}" for taken in (seconds(trainer.loss.parts, 9), *loads)),
        )
    print()
    row("Command", "Seconds", header=True)
    quick = "--data space --profile small --size 64 --epochs 1 --set images_per_epoch=32"
    for line in (f"train yolo11n {quick}", "export runs/yolo11n/best.pt", f"reproduce tiled-targets {quick} --seeds 1"):
        row(f"`{line}`", seconds(partial(orbitbench, *line.split(), folder=folder)))
