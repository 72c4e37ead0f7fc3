"""Models by the names that users give."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import onnx

from harness.inputs import Size, Source, stamp
from targets.chips.spec import Precision
from targets.graph.network import Network, is_quantised, read_network
from targets.graph.traced import Graph, graph_of
from workloads.detection.plan import SCORING_CONFIDENCE
from workloads.models.card import Conventions
from workloads.models.head import keeping_scores_above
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

    def graph(self, size_wh: Size | None = None, batch: int | None = None) -> Graph:
        usual_batch = self.card.fixed_batch or 1
        return graph_of(self.network, self.card.input_size(size_wh), usual_batch if batch is None else batch)

    def under(self, conventions: Conventions, confidence: float = SCORING_CONFIDENCE) -> Self:
        """The model fed in this way, with any score threshold in its graph lowered to `confidence`."""
        card, proto = conventions.applied(self.card), keeping_scores_above(self.proto, confidence)
        return self if card == self.card and proto is self.proto else replace(self, card=card, proto=proto)


def model_of(name: Source, classes: int | None = None) -> Loaded:
    """Loaded once for as long as none of its files changes."""
    held = _held(str(name), classes, stamp(name))
    stamps, model = held[0] if held else (None, None)
    if model is None or stamps != [stamp(file) for file in model.files]:
        model = Loaded(**vars(load_model(str(name), classes)))
        held[:] = [([stamp(file) for file in model.files], model)]
    return model


@lru_cache(maxsize=128)
def _held(*_: object) -> list[tuple[list[tuple[int, ...]], Loaded]]:
    """A place for one model. Which files it is made of is known only once it is loaded."""
    return []
