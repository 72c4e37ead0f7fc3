"""What is known of an ONNX model without running it. Our settings travel in its metadata."""

import ast
import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from workloads.boxes import Size
from workloads.errors import WorkloadError
from workloads.imagery.enhance import Enhancement

if TYPE_CHECKING:
    import onnx

Fit = Literal["tile", "resize", "split"]  # `split` is the tiled paper's 2×2
METADATA_KEY = "orbitbench"
MAX_INPUT_SIDE_PX = 8192


@dataclass(frozen=True)
class ModelCard:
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
    fit: Fit = "tile"
    enhancement: Enhancement = field(default_factory=Enhancement)
    trained_on: str = ""

    @property
    def oriented(self) -> bool:
        return self.task == "obb"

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
        if self.task not in ("detect", "obb"):
            kind = {"segment": "segmentation", "classify": "classification"}.get(self.task, self.task)
            raise WorkloadError(f"{self.name}: this is a {kind} model, not a detector")
        if self.channels not in (1, 3):
            raise WorkloadError(f"{self.name}: its input must be batch × 3 (or 1) × height × width")

    def metadata(self) -> dict[str, str]:
        """Ultralytics' keys, so that other tools read our exports, and one of our own."""
        ours = {
            "format": 1,
            "fit": self.fit,
            "enhancement": asdict(self.enhancement),
            "trained_on": self.trained_on,
        }
        return {
            "names": repr(dict(enumerate(self.class_names))),
            "task": self.task,
            "stride": str(self.stride_px),
            "imgsz": str(list(self.usual_wh[::-1])),
            METADATA_KEY: json.dumps(ours),
        }


def read_card(name: str, model: "onnx.ModelProto", has_weights: bool = True) -> ModelCard:
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in stored]
    dims = [max(dim.dim_value, 0) for dim in inputs[0].type.tensor_type.shape.dim] if inputs else []
    if len(dims) != 4:
        raise WorkloadError(f"{name}: its first input must be an image batch of four dimensions, not {len(dims)}")
    channels_last = dims[3] in (1, 3) and dims[1] not in (1, 3)
    height, width = dims[1:3] if channels_last else dims[2:]
    operators = {node.op_type for node in model.graph.node}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    try:
        ours = json.loads(metadata.get(METADATA_KEY, "{}"))
        if ours.get("format", 1) != 1:
            raise ValueError("written by a newer orbitbench")
        usual = _literal(metadata.get("imgsz", "640"))
        usual_height, usual_width = (usual, usual) if isinstance(usual, int) else usual
        task = metadata.get("task") or ("obb" if {"Sin", "Cos"} <= operators else "detect")
        return ModelCard(
            name,
            class_names=_names(metadata.get("names", "")),
            task="pose" if "kpt_shape" in metadata else task,
            selects=bool(operators & {"NonMaxSuppression", "TopK"}) or metadata.get("end2end") == "True",
            has_weights=has_weights,
            fixed_wh=(width, height) if width and height else None,
            fixed_batch=dims[0] or None,
            channels=0 if channels_last else dims[1] or 3,
            stride_px=int(
                metadata.get("stride", 32 if len(model.graph.output[0].type.tensor_type.shape.dim) != 2 else 1)
            ),
            states_stride="stride" in metadata,
            usual_wh=(int(usual_width), int(usual_height)),
            fit=ours.get("fit", "tile"),
            enhancement=Enhancement(**ours.get("enhancement", {})),
            trained_on=ours.get("trained_on", ""),
        )
    except (ValueError, TypeError, SyntaxError, AttributeError, IndexError) as error:
        raise WorkloadError(f"{name}: its metadata or outputs cannot be read: {error}") from None


def _literal(text: str) -> Any:
    return ast.literal_eval(text.strip())


def _names(text: str) -> tuple[str, ...]:
    names = _literal(text) if text.strip() else []
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=int)]
    return tuple(map(str, names))
