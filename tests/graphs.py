"""Small ONNX graphs for tests."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from targets.backends.onnx_runtime import open_runner
from targets.graph.network import read_network
from targets.graph.traced import graph_of
from targets.plan import plan


class Graph:
    def __init__(self, shape=("n", 3, "h", "w")):
        self.shape, self.nodes, self.constants, self.rng = shape, [], [], np.random.default_rng(0)

    def constant(self, value):
        array = np.asarray(value)
        name = f"c{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype == float else array, name)
        )
        return name

    def __call__(self, op, *inputs, outputs=1, **attributes):
        name = f"{op.lower()}{len(self.nodes)}"
        names = [f"{name}.{index}" for index in range(outputs)]
        inputs = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        self.nodes.append(helper.make_node(op, inputs, names, name, **attributes))
        return names if outputs > 1 else names[0]

    def conv(self, source, depth, channels, taps=(3, 3), **attributes):
        shape = (channels, depth // attributes.get("group", 1), *taps)
        filters = self.rng.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))
        attributes.setdefault("pads", [taps[0] // 2, taps[1] // 2] * 2)
        return self("Conv", source, filters, self.rng.uniform(-0.5, 0.5, channels), **attributes)

    def silu(self, source):
        return self("Mul", source, self("Sigmoid", source))

    def model(self, *outputs, opset=17, **metadata):
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, self.shape)
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", [image], results, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
        helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        return model


def traced(model, size_wh=(64, 64), batch=1):
    return graph_of(read_network("test", model), size_wh, batch)


def kernels(model, size_wh=(64, 64), batch=1):
    return plan(traced(model, size_wh, batch), "fp32")


def quantised_by_onnx_runtime(model, batch, path, form="QDQ", **options):
    from onnxruntime import quantization

    feeds = iter([{"image": batch}])
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)})()
    quantization.quantize_static(model, path, reader, quantization.QuantFormat[form], **options)
    return onnx.load(path)


def reference(model, batch):
    return open_runner("test", model, 1).run(batch)


def constant_detector(path, *outputs, size=64, **metadata):
    """A model that returns these arrays whatever it is shown."""
    g = Graph((1, 3, size, size))
    nothing = g("Mul", g("ReduceMean", g.conv("image", 3, 4), keepdims=0), 0.0)
    onnx.save(g.model(*(g("Add", nothing, np.asarray(output, float)) for output in outputs), **metadata), path)
    return path


def small_detector():
    """Every kind of kernel that a YOLO has, at awkward channel counts."""
    g = Graph()
    stem = g.silu(g.conv("image", 3, 32, strides=[2, 2]))
    left, right = g("Split", g.silu(g.conv(stem, 32, 64, (1, 1))), [32, 32], axis=1, outputs=2)
    residual = g("Add", right, g.silu(g.conv(g("Relu", g.conv(right, 32, 24)), 24, 32)))
    low = g.silu(g.conv(g("Concat", left, right, residual, axis=1), 96, 40, strides=[2, 2]))
    pooled = g("MaxPool", g.silu(g.conv(low, 40, 40, group=40)), kernel_shape=[5, 5], pads=[2] * 4)
    up = g(
        "Resize",
        pooled,
        "",
        [1.0, 1.0, 2.0, 2.0],
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    head = g("Reshape", g.conv(g("Concat", up, stem, axis=1), 72, 21, (1, 1)), [0, 21, -1])
    boxes, scores = g("Split", head, [16, 5], axis=1, outputs=2)
    return g.model(g("Concat", g("Softmax", boxes, axis=1), g("Sigmoid", scores), axis=1), head)
