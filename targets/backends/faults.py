"""Flipped bits in the stored weights, and a network that is rerun only from the layer that was hit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import onnx
import onnx_ir as ir

from targets.backends.onnx_runtime import open_session
from targets.graph.nodes import Array
from targets.graph.surgery import Surgery
from targets.plan.weights import Stored

Rerun = Callable[[int, Stored], Sequence[Array]]  # a batch's number and damaged weights → the graph's outputs


def bits_of(stored: Stored) -> int:
    return 8 * stored.codes.nbytes


def seeded_flips(weights: Sequence[Stored], count: int, rng: np.random.Generator) -> dict[str, Array]:
    """`count` different bits, each as likely as any other, by the name of their tensor."""
    ends = np.cumsum([bits_of(stored) for stored in weights])
    bits = rng.choice(ends[-1], count, replace=False)
    owners = np.searchsorted(ends, bits, "right")
    return {weights[at].name: bits[owners == at] - (ends[at] - bits_of(weights[at])) for at in np.unique(owners)}


def flipped(stored: Stored, bits: Array) -> Stored:
    """Bits count up from the lowest of the first weight."""
    codes = stored.codes.copy(order="C")
    words, (word, bit) = codes.reshape(-1).view(f"u{codes.itemsize}"), np.divmod(bits, 8 * codes.itemsize)
    np.bitwise_xor.at(words, word, (1 << bit).astype(words.dtype))
    return stored._replace(codes=codes)


def from_each_layer(
    name: str, model: onnx.ModelProto, hit: Mapping[str, object], batches: Sequence[Array], threads: int
) -> Iterator[tuple[str, Rerun]]:
    """For each tensor of weights that was `hit`, in running order: the rest of the network, with that as an input.

    Each batch's clean activations are carried from one such layer to the next, so the layers before run only once.
    """
    file = Surgery(name, model)
    place = {node: index for index, node in enumerate(file.graph)}
    for node, index in list(place.items()):
        place |= dict.fromkeys(ir.traversal.RecursiveGraphIterator(ir.GraphView((), (), nodes=[node])), index)

    def readers(value: ir.Value) -> list[int]:
        return [place[node] for node in value.consumers()] + [len(place)] * value.is_graph_output()

    made = [(value, place[node], max(readers(value), default=0)) for node in file.graph for value in node.outputs]
    made += [(value, -1, max(readers(value), default=0)) for value in file.graph.inputs[:1]]
    alive = [{str(file.graph.inputs[0].name): batch} for batch in batches]
    for start, weights in sorted((min(readers(file.values[key])), key) for key in hit):
        wanted = [str(value.name) for value, first, last in made if first < start <= last]
        if new := [key for key in wanted if key not in alive[0]]:
            run = _part(name, file, alive, new, threads)
            alive = [clean | dict(zip(new, run(clean), strict=True)) for clean in alive]
        alive = [{key: clean[key] for key in wanted} for clean in alive]
        rest = _part(name, file, alive, [str(value.name) for value in file.graph.outputs], 1, weights)
        yield weights, partial(_rerun, rest, alive)


def _rerun(
    run: Callable[..., Sequence[Array]], alive: Sequence[dict[str, Array]], batch: int, stored: Stored
) -> Sequence[Array]:
    return run(alive[batch] | {stored.name: stored.real()})


def _part(
    name: str, file: Surgery, alive: Sequence[dict[str, Array]], outputs: Sequence[str], threads: int, *weights: str
) -> Callable[[dict[str, Array]], Sequence[Array]]:
    """The nodes between the `alive` tensors and `outputs`. ONNX Runtime is faster for knowing the shapes."""
    for key, array in alive[0].items():
        sides = zip(*(clean[key].shape for clean in alive), strict=True)
        file.values[key].shape = ir.Shape([first if set(rest) <= {first} else None for first, *rest in sides])
        file.values[key].type = ir.TensorType(ir.DataType.from_numpy(array.dtype))
    part = ir.convenience.extract(file.graph, [*alive[0], *weights], outputs)
    for key in weights:
        part.initializers.pop(key, None)
    model = ir.Model(part, ir_version=file.model.ir_version, metadata_props=file.model.metadata_props)
    return partial(open_session(name, ir.to_proto(model), threads).run, None)
