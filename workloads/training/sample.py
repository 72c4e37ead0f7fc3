"""How the shipped `sample` model is made: generated scenes plus KIT AIS cars, whose terms allow it."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from workloads.data import synthetic
from workloads.data.load import load_dataset
from workloads.data.write import write_dataset
from workloads.imagery.scene import read_rgb
from workloads.models.catalog import DOTA_CLASSES
from workloads.models.store import SAMPLE_PATH
from workloads.outputs import write_file
from workloads.training.recipe import TILED_SMALL
from workloads.training.run import Run, train

SEED = 1000  # away from the seeds that tests and first runs draw their scenes from
_LARGE = ("truck", "bus")
_RECIPE = replace(TILED_SMALL, epochs=14, check_every_epochs=7, centre_share=0.0)


def rebuild_sample(kit: Path, work: Path) -> Path:
    cars, folder = load_dataset(kit), work / "generated+kit-ais"
    classes = np.array(
        [DOTA_CLASSES.index("large-vehicle" if name in _LARGE else "small-vehicle") for name in cars.class_names]
    )
    real = (
        (
            sample.image.stem,
            read_rgb(sample.image),
            replace(sample.boxes, classes=classes[sample.boxes.classes]),
        )
        for sample in cars.samples
    )
    if not folder.exists():
        write_dataset(folder, chain(synthetic.generate("overhead", 100, (544, 544), SEED), real), DOTA_CLASSES)
    run = Run("yolov5s-lite", _RECIPE, work / "run")
    train(run, load_dataset(folder))
    write_file(SAMPLE_PATH, _stored_in_half(onnx.load(run.onnx)).SerializeToString())
    return SAMPLE_PATH


def _stored_in_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """Half the file size. The weights are cast back as the model loads, so it still computes in FP32."""
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4 and tensor.data_type == onnx.TensorProto.FLOAT:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    return model
