"""Changes to an ONNX file itself, on onnx-ir. Importing that is slow, so pricing a tidy file does without it."""

import onnx
import onnx_ir as ir
from onnx_ir.passes import PassError, Sequential, common

from targets.errors import TargetError


def opened(name: str, model: onnx.ModelProto) -> ir.Model:
    """With local functions written out and the nodes in running order."""
    try:
        return Sequential(common.TopologicalSortPass(), common.InlinePass())(ir.from_proto(model)).model
    except (PassError, ValueError, ir.serde.SerdeError) as error:
        raise TargetError(f"{name}: its graph is damaged: {error.__cause__ or error}") from None


def tidied(name: str, model: onnx.ModelProto) -> onnx.ModelProto:
    return ir.to_proto(opened(name, model))
