"""A graph as it computes at a deployed precision. Box decoding stays in FP32 in both."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter

from targets.errors import TargetError
from targets.graph.kernels import Array, KernelList, kernels_of
from targets.graph.network import read_network

_QUANTISED_OPERATORS = ["Conv", "ConvTranspose", "Gemm", "Add", "Concat", "MaxPool", "Resize", "Split"]


def in_fp16(model: onnx.ModelProto, kernels: KernelList) -> onnx.ModelProto:
    """Weights and every kernel's output rounded to FP16, with sums in FP32, as on tensor cores."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    learned = [kernel for kernel in kernels.kernels if not kernel.decoding]
    weights = {name for kernel in learned if kernel.product.macs for name in kernel.nodes[0].inputs}
    for tensor in result.graph.initializer:
        if tensor.name in weights and tensor.data_type == TensorProto.FLOAT:
            rounded = numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    stored = {name for kernel in learned if kernel.product.macs or kernel.vector_ops for name in kernel.outputs}
    del result.graph.node[:]
    for node in model.graph.node:
        copied = result.graph.node.add()
        copied.CopyFrom(node)
        for index, name in enumerate(node.output):
            if name in stored:
                copied.output[index] = f"{name}.exact"
                result.graph.node.append(
                    helper.make_node("Cast", [f"{name}.exact"], [f"{name}.half"], to=TensorProto.FLOAT16)
                )
                result.graph.node.append(helper.make_node("Cast", [f"{name}.half"], [name], to=TensorProto.FLOAT))
    return result


def in_int8(name: str, model: onnx.ModelProto, size_wh: tuple[int, int], batches: Iterable[Array]) -> onnx.ModelProto:
    """Static quantisation: weights by channel, and each fused kernel's output by its range over `batches`."""
    from onnxruntime import quantization, set_default_logger_severity

    set_default_logger_severity(3)
    model = _prepared(model)
    kernels = kernels_of(read_network(name, model), size_wh)
    feeds = ({kernels.image: batch} for batch in batches)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    logging.disable(logging.WARNING)  # it logs advice to the root logger
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_static(
                model,
                Path(folder) / "int8.onnx",
                Reader(),
                op_types_to_quantize=_QUANTISED_OPERATORS,
                per_channel=True,
                activation_type=quantization.QuantType.QInt8,
                nodes_to_exclude=[node.name for kernel in kernels.kernels if kernel.decoding for node in kernel.nodes],
                # An accelerator applies the activation to the 32-bit sum, and rounds only afterwards.
                extra_options={"OpTypesToExcludeOutputQuantization": ["Conv", "ConvTranspose", "Gemm"]},
            )
            return onnx.load(Path(folder) / "int8.onnx")
    except (AssertionError, RuntimeError, ValueError) as error:
        raise TargetError(f"{name}: cannot be quantised to INT8: {str(error)[:200]}") from None
    finally:
        logging.disable(logging.NOTSET)


def _prepared(model: onnx.ModelProto) -> onnx.ModelProto:
    """Per-channel scales need opset 13, exclusion needs node names, and weights must be plain FP32."""
    result = onnx.ModelProto()
    result.CopyFrom(version_converter.convert_version(model, 13) if model.opset_import[0].version < 13 else model)
    stored = {tensor.name: tensor for tensor in result.graph.initializer}
    for index, node in reversed(list(enumerate(result.graph.node))):
        node.name = f"{node.name}#{index}"
        if node.op_type == "Cast" and node.input[0] in stored and node.attribute[-1].i == TensorProto.FLOAT:
            values = numpy_helper.to_array(stored[node.input[0]]).astype(np.float32)
            result.graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
            del result.graph.node[index]
    read = {name for node in result.graph.node for name in node.input}
    for tensor in [tensor for tensor in result.graph.initializer if tensor.name not in read]:
        result.graph.initializer.remove(tensor)
    return result
