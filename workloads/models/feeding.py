"""Giving every graph one form of input: a floating-point image of batch × bands × height × width, and nothing else.

Pricing, quantising and both back ends then need to know no other form.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from workloads.errors import WorkloadError
from workloads.models.card import Pixels

SideInput = Sequence[float | str]  # numbers, `height` and `width`; one value fills the whole input
_SIDE_INPUTS: dict[str, SideInput] = {
    "im_shape": ("height", "width"),  # PaddleDetection
    "scale_factor": (1,),
    "image_shape": ("height", "width"),  # Keras' YOLOv3
    "im_info": ("height", "width", 1),  # Detectron
    "orig_target_sizes": ("width", "height"),  # RT-DETR, D-FINE
    "pixel_mask": (1,),  # Hugging Face's DETR
}
_WHOLE_NUMBERS: dict[int, Pixels] = {TensorProto.UINT8: "0-255", TensorProto.INT8: ((128,), (1,))}
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
_KEEP_AXES = ("Cast", "Identity", "Add", "Sub", "Mul", "Div", "QuantizeLinear", "DequantizeLinear", "Pad")
_KEEP_VALUES = ("Cast", "Identity", "Transpose", "Unsqueeze", "Squeeze")
_TO_CHANNELS_FIRST = [0, 3, 1, 2]


@dataclass(frozen=True)
class Feeding:
    original: str  # the file's own input, in words
    pixels: Pixels | None  # where the input's type or the first node shows them
    unfed: tuple[str, ...]


def standardise(name: str, model: onnx.ModelProto, given: Mapping[str, SideInput]) -> Feeding:
    """Rewrites `model` in place. `given` are the values of side inputs, from a model file."""
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in stored]
    image = _image_among(name, [value for value in inputs if value.name not in given])
    sides = {value.name: value for value in inputs if value is not image}
    if unknown := [key for key in given if key not in sides]:
        raise WorkloadError(
            f"{name}: has no input {unknown[0]!r}; beside its image it takes {', '.join(sides) or 'nothing'}"
        )
    dims, kind = _dims(image), image.type.tensor_type.elem_type
    if kind not in (*_FLOATS, *_WHOLE_NUMBERS):
        raise WorkloadError(f"{name}: its image is of type {_type_name(kind)}, not floating point, uint8 or int8")
    last = _has_channels_last(graph, image.name, dims)
    original = f"{image.name}: {_type_name(kind)} [{', '.join(str(dim or '?') for dim in dims)}]"
    original += ", channels last" * last

    pixels = _WHOLE_NUMBERS.get(kind) or _range_shown(graph, image.name)
    ours, nodes = _standard_image(graph, image, last)
    values = _SIDE_INPUTS | dict(given)
    fed = [value for key, value in sides.items() if key in values]
    for value in fed:
        nodes += _side_nodes(name, value, values[value.name], ours)
    for node in reversed(nodes):
        graph.node.insert(0, node)
    others = [value for value in graph.input if value is not image and value not in fed]
    del graph.input[:]
    graph.input.extend([ours, *others])
    return Feeding(original, pixels, tuple(key for key in sides if key not in values))


def _image_among(name: str, inputs: Sequence[onnx.ValueInfoProto]) -> onnx.ValueInfoProto:
    for rank in (4, 3):  # torchvision's detectors take one image, with no batch axis
        found = [value for value in inputs if len(_dims(value)) == rank and value.name not in _SIDE_INPUTS]
        if found:
            return found[0]  # any other is then an unfed input: it is priced, and refused when run
    listed = ", ".join(f"{value.name} has {len(_dims(value))}" for value in inputs) or "it has no input"
    raise WorkloadError(f"{name}: none of its inputs is an image of three or four dimensions ({listed})")


def _has_channels_last(graph: onnx.GraphProto, tensor: str, dims: Sequence[int]) -> bool:
    """By the first node that cares for the order of axes; failing that, bands are fewer than rows."""
    for node in _first_nodes(graph, tensor):
        if node.op_type in ("Conv", "QLinearConv") or _moves_channels_first(node):
            return node.op_type == "Transpose"
        if node.op_type not in _KEEP_AXES:
            break
    return (dims[-1] or np.inf) < (dims[-3] or 5)


def _range_shown(graph: onnx.GraphProto, tensor: str) -> Pixels | None:
    """A graph that begins by dividing by 255, or by taking away a mean of such a size, takes bytes."""
    node = next((node for node in _first_nodes(graph, tensor) if node.op_type not in _KEEP_VALUES), None)
    if node is None or node.op_type not in ("Sub", "Div", "Mul"):
        return None
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    constant = stored.get(node.input[1])
    if constant is None or not constant.data_type or constant.data_location == TensorProto.EXTERNAL:
        return None
    low, high = (1 / 256.5, 1 / 50) if node.op_type == "Mul" else (50, 256.5)
    values = numpy_helper.to_array(constant)
    return "0-255" if ((low < values) & (values < high)).all() else None


def _first_nodes(graph: onnx.GraphProto, tensor: str) -> Iterator[onnx.NodeProto]:
    """One path from a tensor's values onwards."""
    readers = {name: node for node in graph.node if node.op_type != "Shape" for name in node.input}
    while node := readers.pop(tensor, None):
        yield node
        tensor = node.output[0]


def _moves_channels_first(node: onnx.NodeProto) -> bool:
    return node.op_type == "Transpose" and any(list(order.ints) == _TO_CHANNELS_FIRST for order in node.attribute)


def _standard_image(
    graph: onnx.GraphProto, image: onnx.ValueInfoProto, last: bool
) -> tuple[onnx.ValueInfoProto, list[onnx.NodeProto]]:
    """Our input, and the nodes that make the file's own from it."""
    dims, kind = _dims(image), image.type.tensor_type.elem_type
    if len(dims) == 4 and not last and kind in _FLOATS:
        return image, []
    batch, *rest = [1, *dims][-4:]
    shape = [batch, *(np.roll(rest, 1).tolist() if last else rest)]
    ours = helper.make_tensor_value_info(
        f"{image.name}.planes",
        kind if kind in _FLOATS else TensorProto.FLOAT,
        [dim or free for dim, free in zip(shape, ("batch", "bands", "height", "width"), strict=True)],
    )
    readers = [node for node in graph.node if image.name in node.input]
    if kind in _FLOATS and len(readers) == 1 and _moves_channels_first(readers[0]):
        # The host lays each tile out in either order for the same cost, so neither transpose is needed.
        readers[0].CopyFrom(helper.make_node("Identity", [ours.name], readers[0].output, readers[0].name))
        return ours, []
    nodes = [helper.make_node("Identity", [ours.name], [f"{image.name}.0"])]

    def then(operator: str, *inputs: str, **attributes: object) -> None:
        made = [f"{image.name}.{len(nodes)}"]
        nodes.append(helper.make_node(operator, [nodes[-1].output[0], *inputs], made, **attributes))  # type: ignore[arg-type]

    if last:
        then("Transpose", perm=[0, 2, 3, 1])
    if kind not in _FLOATS:
        then("Cast", to=kind)
    if len(dims) == 3:
        nodes.insert(0, _constant(f"{image.name}.first", np.array(0)))
        then("Gather", f"{image.name}.first", axis=0)
    nodes[-1].output[0] = image.name
    return ours, nodes


def _side_nodes(
    name: str, value: onnx.ValueInfoProto, parts: SideInput, image: onnx.ValueInfoProto
) -> list[onnx.NodeProto]:
    """Nodes that compute a side input from the image's shape."""
    key, dims = value.name, _dims(value)
    nodes: list[onnx.NodeProto] = []
    if len(parts) != 1 and dims[-1:] not in ([0], [len(parts)]):
        raise WorkloadError(f"{name}: its input {key} has the shape {dims}, which {len(parts)} values do not fill")

    def add(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{key}.{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return str(nodes[-1].output[0])

    def vector(entries: SideInput) -> str:
        """Looked up in the image's shape, followed by the entries that are plain numbers."""
        axes = ["batch", "bands", "height", "width"]
        numbers = [0 if isinstance(entry, str) else entry for entry in entries]
        places = [axes.index(entry) if isinstance(entry, str) else 4 + at for at, entry in enumerate(entries)]
        table = add("Concat", shape, add("Constant", value=numpy_helper.from_array(np.array(numbers, "f4"))), axis=0)
        return add("Gather", table, add("Constant", value=numpy_helper.from_array(np.array(places))))

    shape = add("Cast", add("Shape", image.name), to=TensorProto.FLOAT)
    free: SideInput = {1: [len(parts)], 2: ["batch", max(len(parts), 2)], 3: ["batch", "height", "width"]}.get(
        len(dims), ["batch", 1, "height", "width"]
    )  # type: ignore[assignment]
    if dims:
        wanted = add(
            "Cast", vector([dim or other for dim, other in zip(dims, free, strict=False)]), to=TensorProto.INT64
        )
        filled = add("Expand", vector(parts), wanted)
    else:
        filled = add("Gather", vector(parts), add("Constant", value=numpy_helper.from_array(np.array(0))))
    return [*nodes, helper.make_node("Cast", [filled], [key], to=value.type.tensor_type.elem_type)]


def _constant(name: str, value: np.ndarray) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))


def _dims(value: onnx.ValueInfoProto) -> list[int]:
    """0 where free."""
    return [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim]


def _type_name(kind: int) -> str:
    return str(TensorProto.DataType.Name(kind)).lower().replace("float", "float32").replace("3216", "16")
