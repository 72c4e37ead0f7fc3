"""Finding a model by name or path, without torch."""

import difflib
import hashlib
import lzma
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from workloads.errors import WorkloadError
from workloads.models.card import MAX_CLASSES, ModelCard, read_card
from workloads.models.catalog import ARCHITECTURES, SAMPLE
from workloads.models.feeding import SideInput, standardise
from workloads.models.head import Head

GRAPHS = Path(__file__).with_name("graphs")
SAMPLE_PATH = Path(__file__).with_name("sample.onnx")

# Graphs are stored with a class count that matches no layer's width, so every dimension that depends on it
# can be found and replaced. Ultralytics caps its class branch at 100 channels, which is recognisable too.
PLACEHOLDER_CLASSES = 101
CLASS_WIDTH_KEY = "least_class_width"


@dataclass(frozen=True)
class Model:
    card: ModelCard
    proto: onnx.ModelProto = field(repr=False)  # with the standard input of `feeding.py`
    path: Path | None = None  # the ONNX file; None for a weight-free graph
    files: tuple[Path, ...] = ()  # every file that was read
    original_input: str = ""
    side_inputs: Mapping[str, SideInput] = field(default_factory=dict)  # as its model file gave them

    @cached_property
    def digest(self) -> str:
        """Of the graph, weights, settings and decode module as they were loaded, wherever they lay."""
        card = replace(self.card, name="", decoder=None)
        described = repr((card, self.card.decoder and self.card.decoder[1])).encode()
        return hashlib.sha256(self.proto.SerializeToString(deterministic=True) + described).hexdigest()


def load_model(name: str, class_count: int | None = None) -> Model:
    if name.lower() in (*ARCHITECTURES, SAMPLE):
        name = name.lower()
    if name in ARCHITECTURES:
        proto = onnx.load_from_string(lzma.decompress(graph_path(name).read_bytes()))
        count = ARCHITECTURES[name].class_count if class_count is None else class_count
        _set_class_count(proto, name, count)
        card = replace(
            read_card(name, proto, Head(proto.graph), has_weights=False), class_names=tuple(map(str, range(count)))
        )
        return Model(card, proto)
    if class_count is not None:
        raise WorkloadError(f"{name}: a class count can be set only for a built-in, weight-free model")
    path = SAMPLE_PATH if name == SAMPLE else Path(name)
    if not path.is_file():
        close = difflib.get_close_matches(name.lower(), [*ARCHITECTURES, SAMPLE], 1)
        hint = f"did you mean {close[0]}?" if close and not path.suffix else "see `orbitbench models`"
        raise WorkloadError(f"{name}: no such model file or built-in model; {hint}")
    return _from_model_file(name, path) if path.suffix.lower() == ".toml" else _from_onnx(name, path, {})


def _from_model_file(name: str, path: Path) -> Model:
    from workloads.models.model_file import read_model_file  # pydantic is slow to load

    stated = read_model_file(path)
    network = path.parent / Path(stated.onnx.replace("\\", "/")).expanduser()
    if not network.is_file():
        raise WorkloadError(f"{name}: names {network}, which is not there; paths count from the model file's folder")
    model = _from_onnx(str(network), network, stated.inputs)
    card = stated.applied(replace(model.card, name=name), path)
    return replace(model, card=card, files=(path, *model.files, *map(Path, (card.decoder or ())[:1])))


def _from_onnx(name: str, path: Path, side_inputs: Mapping[str, SideInput]) -> Model:
    if path.suffix.lower() in (".pt", ".pth"):
        raise WorkloadError(f"{name}: this is a checkpoint; turn it into ONNX with `orbitbench export`")
    try:
        proto = onnx.load_from_string(path.read_bytes())
    except DecodeError:
        raise WorkloadError(f"{name}: not an ONNX model, or damaged") from None
    if not proto.graph.node or not proto.graph.output or not proto.opset_import:
        raise WorkloadError(f"{name}: not an ONNX model, or damaged: it has no complete graph")
    weights = {path.parent / ExternalDataInfo(tensor).location for tensor in _external(proto)}
    if all(file.is_file() for file in weights):  # without them it can still be priced, and `runnable` refuses it
        _load_weights(proto, path)
    feeding = standardise(name, proto, side_inputs)
    card = replace(read_card(name, proto, Head(proto.graph)), unfed=feeding.unfed)
    known = ["pixels"] * bool(feeding.pixels) + ["colour"] * (card.channels != 3)
    unstated = tuple(key for key in card.unstated if key not in known)
    card = replace(card, pixels=feeding.pixels or card.pixels, unstated=unstated)
    return Model(card, proto, path, (path, *sorted(weights)), feeding.original, side_inputs)


def _external(proto: onnx.ModelProto) -> list[onnx.TensorProto]:
    held = [attribute.t for node in proto.graph.node if node.op_type == "Constant" for attribute in node.attribute]
    return [tensor for tensor in (*proto.graph.initializer, *held) if uses_external_data(tensor)]


def _load_weights(proto: onnx.ModelProto, path: Path) -> None:
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise WorkloadError(f"{path}: its external weights cannot be read: {error}") from None


def graph_path(name: str) -> Path:
    return GRAPHS / f"{name}.onnx.xz"


def _set_class_count(proto: onnx.ModelProto, name: str, count: int) -> None:
    if not 1 <= count <= MAX_CLASSES:
        raise WorkloadError(f"the class count must be 1 to {MAX_CLASSES}, not {count}")
    swaps = {times * PLACEHOLDER_CLASSES: times * count for times in range(1, 10)}  # for each count of anchors
    for head in ARCHITECTURES[name].anchors:
        swaps[PLACEHOLDER_CLASSES + 1] = count + 1
        swaps |= {times * (PLACEHOLDER_CLASSES + 5): times * (count + 5) for times in (1, len(head))}
    for entry in proto.metadata_props:
        if entry.key == CLASS_WIDTH_KEY:
            swaps[100] = max(int(entry.value), min(count, 100))
    for tensor in proto.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.dims[:] = [swaps.get(dim, dim) for dim in tensor.dims]
        elif tensor.data_type == onnx.TensorProto.INT64:
            values = numpy_helper.to_array(tensor).ravel().tolist()
            tensor.raw_data = np.array([swaps.get(value, value) for value in values], "<i8").tobytes()
            del tensor.int64_data[:]
    for node in proto.graph.node:
        if node.op_type == "Conv":
            for attribute in node.attribute:
                if attribute.name == "group":
                    attribute.i = swaps.get(attribute.i, attribute.i)


def runnable(model: Model, seed: int = 0) -> onnx.ModelProto:
    """The graph with all its weights: its own, or seeded ones if it is a weight-free built-in."""
    model.card.require_fed()
    if not _external(model.proto):
        return model.proto
    if model.path:
        missing = model.path.parent / ExternalDataInfo(_external(model.proto)[0]).location
        raise WorkloadError(f"{model.path}: its external weights cannot be read: {missing} is not there")
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    # Scaled so that activations neither vanish nor overflow.
    rng = np.random.default_rng(seed)
    for tensor in proto.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            shape = tuple(tensor.dims)
            if len(shape) > 1:
                values = rng.standard_normal(shape, np.float32) * np.float32(np.prod(shape[1:]) ** -0.5)
            else:
                values = rng.uniform(0.1, 0.3, shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return proto
