"""Models by the names that users give."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import onnx

from harness.inputs import Size, Source, stamp
from targets.chips.spec import Precision
from targets.graph.kernels import KernelList, kernels_of
from targets.graph.network import Network, is_quantised, read_network
from workloads.models.store import Model, load_model


@dataclass(frozen=True)
class Loaded(Model):
    @cached_property
    def network(self) -> Network:
        return read_network(self.card.name, self.proto)

    @cached_property
    def precision(self) -> Precision:
        """What the file itself computes in."""
        halves = {
            tensor.name for tensor in self.proto.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT16
        }
        in_half = any(node.op_type == "Conv" and node.input[1] in halves for node in self.proto.graph.node)
        return "int8" if is_quantised(self.proto) else "fp16" if in_half else "fp32"

    def kernels(self, size_wh: Size | None = None, batch: int | None = None) -> KernelList:
        return kernels_of(
            self.network,
            self.card.input_size(size_wh),
            (self.card.fixed_batch or 1) if batch is None else batch,
        )


def model_of(name: Source, classes: int | None = None) -> Loaded:
    return _model(str(name), classes, stamp(name))


@lru_cache(maxsize=128)
def _model(name: str, classes: int | None, _: tuple[int, ...]) -> Loaded:
    return Loaded(**vars(load_model(name, classes)))
