"""What is known of an ONNX model without running it. Our settings travel in its metadata."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from workloads.boxes import Size
from workloads.errors import WorkloadError
from workloads.imagery.enhance import Enhancement

if TYPE_CHECKING:
    import onnx

    from workloads.models.head import Head

Fit = Literal["tile", "resize", "split"]  # `split` is the tiled paper's 2×2
Colour = Literal["rgb", "bgr"]
Levels = tuple[tuple[float, ...], tuple[float, ...]]  # mean and std by band: input = (byte − mean) / std
Pixels = str | Levels
PIXELS: dict[str, Levels] = {
    "0-1": ((0,), (255,)),
    "0-255": ((0,), (1,)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "-1-1": ((127.5,), (127.5,)),
}
_PIXEL_WORDS: dict[Pixels, str] = {
    "0-1": "pixels 0-1",
    "0-255": "pixels 0-255",
    "imagenet": "pixels normalised as for ImageNet",
    "-1-1": "pixels from -1 to 1",
}
CONVENTIONS = ("pixels", "colour", "fit", "stretch", "first_class")
METADATA_KEY = "orbitbench"
MAX_INPUT_SIDE_PX = 8192
MAX_CLASSES = 10_000


@dataclass(frozen=True)
class ModelCard:
    """Plain values only, since checkpoints store it."""

    name: str
    class_names: tuple[str, ...] = ()
    task: str = "detect"
    selects: bool = False  # the graph holds NMS or a top-k
    has_weights: bool = True
    fixed_wh: Size | None = None
    fixed_batch: int | None = None
    channels: int = 3
    stride_px: int = 32
    states_stride: bool = True  # otherwise it is a guess, and any size may be tried
    usual_wh: Size = (640, 640)
    trained_on: str = ""
    gsd_m: float | None = None  # the ground resolution of the imagery that it was trained on, before `scale`

    # How it is fed.
    fit: Fit = "tile"
    stretch: bool = False  # a resized scene fills the input instead of keeping its shape
    scale: float = 1.0  # every scene is resized by this before it is cut
    enhancement: Enhancement = field(default_factory=Enhancement)
    pixels: Pixels = "0-1"
    colour: Colour = "rgb"
    unstated: tuple[str, ...] = ()  # which of the CONVENTIONS are only defaults
    unfed: tuple[str, ...] = ()  # further inputs whose meaning is not known

    # How it is read.
    layout: str = ""  # a row of the table of layouts, or `module:function`; empty until an output has shown it
    decoder: tuple[str, str] | None = field(default=None, repr=False)  # that module's path and source
    anchors: tuple[tuple[float, ...], ...] = ()  # for each head, finest first: width, height, width... in pixels
    first_class: int = 0  # the number that the model gives its first class
    head_widths: tuple[int, ...] = ()  # the output channels of the last layers that have weights
    top_k: int = 0  # the cells that a top-k in the graph needs, so that a smaller input would fail
    deformable: bool = False  # it has deformable attention, as RT-DETR and its kin do

    @property
    def oriented(self) -> bool:
        return self.task == "obb"

    @property
    def score_count(self) -> int:
        """How many scores a box has, by the class names and any background before them; 0 if it has no names."""
        return len(self.class_names) and len(self.class_names) + self.first_class

    @property
    def levels(self) -> Levels:
        """The mean and the std of each of the model's bands, in its own order."""
        order = -1 if self.colour == "bgr" and isinstance(self.pixels, str) else 1
        given = PIXELS[self.pixels] if isinstance(self.pixels, str) else self.pixels
        mean, std = (values * self.channels if len(values) == 1 else values[::order] for values in given)
        return mean, std

    def input_size(self, asked_wh: Size | None) -> Size:
        width, height = size = asked_wh or self.fixed_wh or self.usual_wh
        if self.fixed_wh and size != self.fixed_wh:
            raise WorkloadError(
                f"{self.name}: its input is fixed at {self.fixed_wh[0]}x{self.fixed_wh[1]}, not {width}x{height}; "
                "export it with free dimensions to choose a size"
            )
        if self.states_stride and not self.fixed_wh and (width % self.stride_px or height % self.stride_px):
            raise WorkloadError(
                f"{self.name}: needs sides that are multiples of {self.stride_px}, not {width}x{height}"
            )
        if max(size) > MAX_INPUT_SIDE_PX:
            raise WorkloadError(f"an input of {width}x{height} is past the limit of {MAX_INPUT_SIDE_PX} px a side")
        return size

    def require_detector(self) -> None:
        if not self.has_weights:
            raise WorkloadError(
                f"{self.name}: has no trained weights; use `sample`, your own ONNX file, or `orbitbench train`"
            )
        if self.task not in ("detect", "obb") and not self.decoder:
            kind = {"segment": "segmentation", "classify": "classification"}.get(self.task, self.task)
            raise WorkloadError(f"{self.name}: this is a {kind} model, not a detector")
        self.require_fed()

    def require_fed(self) -> None:
        if self.unfed:
            given = ", ".join(f"{json.dumps(name)} = [...]" for name in self.unfed)
            raise WorkloadError(
                f"{self.name}: takes more than an image, and the meaning of {', '.join(self.unfed)} is not known. "
                f"Give the values in a model file: inputs = {{ {given} }}"
            )

    def metadata(self) -> dict[str, str]:
        """Ultralytics' keys, so that other tools read our exports, and one of our own."""
        ours = {
            "format": 1 if self.scale == 1 else 2,  # a reader that knows no scale must refuse, not ignore it
            "fit": self.fit,
            "enhancement": asdict(self.enhancement),
            "trained_on": self.trained_on,
            "scale": self.scale,
            "gsd_m": self.gsd_m,
        }
        return {
            "names": repr(dict(enumerate(self.class_names))),
            "task": self.task,
            "stride": str(self.stride_px),
            "imgsz": str(list(self.usual_wh[::-1])),
            METADATA_KEY: json.dumps(ours),
        }


@dataclass(frozen=True)
class Conventions:
    """How a model is fed, once that is settled. Two are equal if they feed it alike."""

    pixels: Pixels
    colour: Colour
    fit: Fit
    stretch: bool
    first_class: int
    note: str = field(default="", compare=False)  # one line for the user; empty if nothing was open
    trials: tuple[Trial, ...] = field(default=(), compare=False, repr=False)  # the best first
    scenes: int = field(default=0, compare=False, repr=False)  # that each trial ran on
    tried: tuple[str, ...] = field(default=(), compare=False, repr=False)  # the conventions that trials settled
    layout: str = field(default="", compare=False, repr=False)  # as trials showed it

    @classmethod
    def of(cls, card: ModelCard) -> Self:
        return cls(*(getattr(card, key) for key in CONVENTIONS))

    def applied(self, card: ModelCard) -> ModelCard:
        return replace(card, **{key: getattr(self, key) for key in CONVENTIONS}, unstated=())

    def words(self) -> dict[str, str]:
        resized = "each scene resized to the input" + " without keeping its shape" * self.stretch
        return {
            "pixels": _PIXEL_WORDS.get(self.pixels, "pixels less a given mean, over a given std"),
            "colour": self.colour.upper(),
            "fit": resized if self.fit == "resize" else "scenes cut into tiles",
        }

    def described(self, keys: Sequence[str] = ("pixels", "colour", "fit")) -> str:
        return ", ".join([self.words()[key] for key in keys] + ["classes counted from 1"] * (self.first_class == 1))


class Trial(NamedTuple):
    conventions: Conventions
    map50: float


def read_card(name: str, model: onnx.ModelProto, head: Head, has_weights: bool = True) -> ModelCard:
    """Of a graph whose first input is the image, as batch × bands × height × width."""
    batch, channels, height, width = (max(dim.dim_value, 0) for dim in model.graph.input[0].type.tensor_type.shape.dim)
    operators = {node.op_type for node in model.graph.node}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    ranks = [len(output.type.tensor_type.shape.dim) for output in model.graph.output]
    deformable = "GridSample" in operators or bool(re.search("rt-?detr", metadata.get("description", "").lower()))
    try:
        ours = json.loads(metadata.get(METADATA_KEY, "{}"))
        if ours.get("format", 1) not in (1, 2):
            raise ValueError("written by a newer orbitbench")
        if not 0 < ours.get("scale", 1) <= 16:
            raise ValueError(f"a scale of {ours['scale']}")
        usual, strides = _numbers(metadata.get("imgsz", "")) or [640], _numbers(metadata.get("stride", ""))
        selects = bool(operators & {"NonMaxSuppression", "TopK"}) or metadata.get("end2end") == "True"
        task = metadata.get("task", "").lower()
        if not task or "detect" in task:
            task = "obb" if head.turns and not task else "detect"
        # YOLOv5 and ultralytics write these two keys, and both always train on RGB in 0 to 1.
        from_ultralytics = {"stride", "names"} <= metadata.keys()
        return ModelCard(
            name,
            class_names=_names(metadata.get("names", ""), selects),
            task="pose" if "kpt_shape" in metadata else task,
            selects=selects,
            has_weights=has_weights,
            fixed_wh=(width, height) if width and height else None,
            fixed_batch=batch or None,
            channels=channels or 3,
            stride_px=max(strides, default=1 if ranks == [2] else 32),
            states_stride=bool(strides),
            usual_wh=(usual[-1], usual[-2:][0]),
            trained_on=ours.get("trained_on", ""),
            gsd_m=ours.get("gsd_m") and float(ours["gsd_m"]),
            fit=ours.get("fit", "tile"),
            stretch=deformable,
            scale=ours.get("scale", 1.0),
            enhancement=Enhancement(**ours.get("enhancement", {})),
            unstated=() if ours else ("fit",) if from_ultralytics else CONVENTIONS,
            head_widths=head.widths,
            top_k=head.top_k,
            deformable=deformable,
        )
    except (ValueError, TypeError, SyntaxError, AttributeError, IndexError) as error:
        raise WorkloadError(f"{name}: its metadata or outputs cannot be read: {error}") from None


def _numbers(text: str) -> list[int]:
    """`640`, `[480, 640]`, `640x640` or `32.0`."""
    return [number for digits in re.findall(r"(\d+)(?:\.\d*)?", text) if (number := int(digits))]


def _names(text: str, keep_numbers: bool) -> tuple[str, ...]:
    """`keep_numbers` is for a graph that returns class numbers, which the names of a table must then follow."""
    if not text.strip().startswith(("{", "[", "(")):
        return tuple(name for part in re.split("[,\n]", text) if (name := part.strip(" \r'\"")))
    names = ast.literal_eval(text.strip())
    if isinstance(names, dict):
        table = {int(key): name for key, name in names.items()}
        numbers = range(min(max(table, default=-1) + 1, MAX_CLASSES)) if keep_numbers else sorted(table)
        names = [table.get(number, number) for number in numbers]
    return tuple(map(str, names))
