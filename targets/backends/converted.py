"""A model converted by ONNX Runtime's own tools, so that ONNX Runtime really computes at a lower precision.

This is for timing. Accuracy comes from the plan's emulation, which is no faster than FP32.
"""

import copy
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnx import version_converter
from onnxruntime import quantization, set_default_logger_severity

from targets.backends.onnx_runtime import ONLY_TIMED
from targets.errors import TargetError
from targets.graph.nodes import Array

_PER_CHANNEL_OPSET = 13


def only_timed(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime may then use its fastest INT8 products, which can saturate."""
    marked = copy.deepcopy(model)
    marked.metadata_props.add(key=ONLY_TIMED)
    return marked


def in_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    converted: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True)
    return converted


def in_int8(
    name: str, model: onnx.ModelProto, batches: Iterable[Array], left_out: Iterable[str], on_cpu: bool
) -> onnx.ModelProto:
    """Static Q/DQ, as its manual advises: unsigned activations for a CPU, and symmetric ones for TensorRT.

    `left_out` are the outputs of the nodes that stay in FP32.
    """
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    feeds, floats = ({model.graph.input[0].name: batch} for batch in batches), set(left_out)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    set_default_logger_severity(3)
    logging.disable(logging.WARNING)  # it logs advice to the root logger
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            source = version_converter.convert_version(model, max(opset, _PER_CHANNEL_OPSET))
            for node in source.graph.node:
                node.name = node.output[0]
            onnx.save(source, path)
            quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
            quantization.quantize_static(
                path,
                path,
                Reader(),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8 if on_cpu else quantization.QuantType.QInt8,
                nodes_to_exclude=sorted(floats),
                extra_options={"ActivationSymmetric": not on_cpu, "QuantizeBias": on_cpu},
            )
            return onnx.load(path)
    except (AssertionError, RuntimeError, ValueError) as error:
        raise TargetError(f"{name}: ONNX Runtime cannot quantise it: {str(error)[:200]}") from None
    finally:
        logging.disable(logging.NOTSET)
