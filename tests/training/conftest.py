from dataclasses import replace

import pytest

import workloads.networks  # noqa: F401 - sets ultralytics' switches before a test imports it
from workloads.data import synthetic
from workloads.data.load import load_dataset
from workloads.data.write import write_dataset
from workloads.training.recipe import SPACE_SMALL


@pytest.fixture(scope="session")
def space(tmp_path_factory):
    """A generated set with training and validation parts."""
    folder = tmp_path_factory.mktemp("data") / "space"
    for seed, (split, count) in enumerate((("train", 10), ("valid", 4))):
        write_dataset(
            folder / split, synthetic.generate("space", count, (96, 96), seed), synthetic.class_names("space")
        )
    return folder


@pytest.fixture(scope="session")
def frames(space):
    return load_dataset(space, "train")


@pytest.fixture
def tiny():
    return replace(SPACE_SMALL, size_px=64, epochs=2, batch=4, check_every_epochs=2, mosaic_off_epochs=0, small_px=20.0)
