"""The terms of a dataflow chip's contexts, and of the room that a network takes on it."""

from targets.cost.terms.table import term
from targets.cost.work import Amount, Work


@term("compute", dataflow=0.3)
def split_factor(work: Work) -> Amount:
    """Arithmetic that is lost because contexts are balanced less well than one whole pipeline."""
    return work.split * work.matrix_ms


@term("hold", dataflow=3)
def reload_efficiency(work: Work) -> Amount:
    """With several contexts, every batch loads the weights again over the link."""
    return work.split * work["weight_bytes"].sum() * work.link_byte_ms


@term("hold", dataflow=10000)
def context_cycles(work: Work) -> Amount:
    """With several contexts, to set up, fill and drain each layer."""
    return work.split * (~work["is_copy"]).sum() * work.cycle_ms


@term("hold", dataflow=2)
def drain_factor(work: Work) -> Amount:
    """With several contexts, every batch fills and drains each layer's buffer of rows, at the link's pace."""
    return work.split * work.row_bytes * work.link_byte_ms


@term("hold", dataflow=0.3)
def boundary_factor(work: Work) -> Amount:
    """Activations wait in the host between contexts. The more buffers a network needs, the more cuts it has."""
    cuts = work.row_bytes / (work.structure["cache_kib"] * 1024)
    return work.split * cuts * work["written"].sum() * work.link_byte_ms


@term("hold", dataflow=50)
def stall_factor(work: Work) -> Amount:
    """Attention waits for whole maps, so a network that has any passes all its activations on more slowly."""
    return work["is_matmul"].any() * work["written"].sum() * work.lane_byte_ms


@term("compute", dataflow=0.05)
def wide_factor(work: Work) -> Amount:
    """A layer with many weights is spread over clusters, each of which reads its whole input."""
    return work.split * work["weight_bytes"] / 2**16 * work["read"] * work.lane_byte_ms


@term("wait", dataflow=15000)
def fill_cycles(work: Work) -> Amount:
    """With one context, for an image to pass each layer of the pipeline."""
    return (not work.split) * (~work["is_copy"]).sum() * work.cycle_ms


@term("room", dataflow=0.7)
def weights_room(work: Work) -> Amount:
    """Every weight stays on the chip."""
    return float(work["weight_bytes"].sum()) / (work.structure["cache_kib"] * 1024)


@term("room", dataflow=3)
def rows_room(work: Work) -> Amount:
    """Every layer buffers a few rows of its input."""
    return work.row_bytes / (work.structure["cache_kib"] * 1024)


@term("room", dataflow=0.02)
def layers_room(work: Work) -> Amount:
    """Every layer takes control blocks of a cluster."""
    return len(work["rows"]) / work.engine.cores


@term("room", dataflow=0.5)
def attention_room(work: Work) -> Amount:
    """A product of two activations needs a whole map, so it cannot be streamed by rows."""
    return float(work["is_matmul"].sum())
