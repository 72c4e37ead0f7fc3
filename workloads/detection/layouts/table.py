"""The table of output layouts. A model's layout is recognised for certain, or refused with the line that names it."""

from collections.abc import Callable
from dataclasses import dataclass

from workloads.detection.layouts import dense, raw, selected
from workloads.detection.layouts.own import own_reader
from workloads.detection.layouts.reading import Outputs, Reader
from workloads.errors import WorkloadError
from workloads.models.card import Colour, ModelCard


@dataclass(frozen=True)
class Layout:
    reader: Callable[[ModelCard, Outputs], Reader | None]  # None where the outputs cannot be of this layout
    summary: str
    # How its toolchain usually feeds it.
    pixels: str = "0-1"
    colour: Colour = "rgb"
    stretch: bool = False


LAYOUTS = {
    "yolov8": Layout(dense.yolov8, "a box and class scores for each cell"),
    "yolov5": Layout(dense.yolov5, "a box, an objectness and class scores for each cell or anchor"),
    "yolox": Layout(dense.yolox, "a box, decoded or not, an objectness and class scores for each cell", "0-255", "bgr"),
    "boxes-scores": Layout(dense.boxes_and_scores, "boxes in one output and class scores in another"),
    "corners": Layout(selected.corners, "rows of x1, y1, x2, y2, score and class"),
    "yolov7-rows": Layout(selected.yolov7, "rows of image, x1, y1, x2, y2, class and score"),
    "yolo-nas-rows": Layout(selected.yolo_nas, "rows of image, x1, y1, x2, y2, score and class"),
    "paddle": Layout(selected.paddle, "rows of class, score, x1, y1, x2 and y2, and their count", stretch=True),
    "torchvision": Layout(
        selected.torchvision, "corners in pixels, scores and labels as separate outputs", stretch=True
    ),
    "rt-detr": Layout(
        selected.rt_detr, "rows of centre and size as shares of the input, score and class", stretch=True
    ),
    "detr": Layout(selected.detr, 'boxes, and logits whose last class is "no object"', "imagenet"),
    "detr-sigmoid": Layout(selected.detr_sigmoid, "boxes, and a logit for each class", "imagenet", stretch=True),
    "yolov8-raw": Layout(raw.yolov8_raw, "raw heads of distances to a box's sides, and class scores"),
    "yolov5-raw": Layout(raw.yolov5_raw, "raw heads with anchors"),
    "yolox-raw": Layout(raw.yolox_raw, "raw heads of offsets, objectness and class scores", "0-255", "bgr"),
}
_OWN = 'layout = "my_module:decode"'


def readers_of(card: ModelCard, outputs: Outputs) -> dict[str, Reader]:
    """By layout, every way in which these outputs could be read."""
    shapes = [one.shape for one in outputs.arrays]  # [1, 0] is a batch's empty list of scores or labels
    if any((len(s) > 2 and s[0] != 1) or (len(s) > 1 and not s[-1] and s != (1, 0)) for s in shapes):
        return {}
    names = [card.layout] if card.layout else LAYOUTS
    return {name: reader for name in names if (reader := LAYOUTS[name].reader(card, outputs))}


def recognise(card: ModelCard, outputs: Outputs, confidence: float = 0.0) -> tuple[str, Reader] | None:
    """The layout's name and reader. None if it is still open, but no reading finds anything in these outputs."""
    if card.decoder:
        return card.layout, own_reader(card.layout, *card.decoder)
    if card.layout not in ("", *LAYOUTS):
        raise WorkloadError(
            f"{card.name}: has the layout {card.layout!r}; choose {', '.join(LAYOUTS)} or module:function"
        )
    if _holds_masks(outputs):
        raise WorkloadError(f"{card.name}: this is a segmentation model (outputs {outputs}), not a detector")
    possible = readers_of(card, outputs)
    shown = {name: reader for name, reader in possible.items() if reader.shown or card.layout}
    if len(shown) == 1:
        ((name, reader),) = shown.items()
        if reader.needs:
            raise WorkloadError(
                f"{card.name}: its outputs are {LAYOUTS[name].summary}, which the file does not hold. "
                f"Add them to a model file:\n  {reader.needs}"
            )
        return name, reader
    if not possible:
        raise WorkloadError(_unknown(card, outputs))
    if not any(reader.needs or len(reader.decode(outputs, confidence)) for reader in possible.values()):
        return None
    lines = [f'layout = "{name}"  # {LAYOUTS[name].summary}' for name in shown or possible]
    lines += [reader.needs for reader in (shown or possible).values() if reader.needs]
    names = f"Check that you have the names of all its classes ({len(card.class_names)} now). " * bool(card.class_names)
    raise WorkloadError(
        f"{card.name}: its outputs ({outputs}) could be read in more than one way. {names}"
        'Say which is right in a model file, below onnx = "its name":\n  '
        + "\n  ".join([*lines, f"{_OWN}  # anything else, through your own function"])
    )


def _holds_masks(outputs: Outputs) -> bool:
    """A table of boxes beside 32 prototype masks."""
    ranks = sorted(array.ndim for array in outputs.arrays)
    return ranks == [3, 4] and any(array.ndim == 4 and 32 in array.shape[1::2] for array in outputs.arrays)


def _unknown(card: ModelCard, outputs: Outputs) -> str:
    classes = f" with {len(card.class_names)} class{'es' * (len(card.class_names) > 1)}" * bool(card.class_names)
    if card.layout:
        return f"{card.name}: its outputs ({outputs}) are not {LAYOUTS[card.layout].summary}{classes}"
    return (
        f"{card.name}: its outputs ({outputs}) fit no known layout of a detector{classes}. If it is one, and not a "
        f"pose or segmentation model, write a decode function and name it in a model file:\n  {_OWN}"
    )
