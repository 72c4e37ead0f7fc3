"""Options that several commands share, and how commands print."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from harness.inputs import InputError
from reports.document import Block, Text, as_text

if TYPE_CHECKING:
    from workloads.imagery.camera import Camera

Model = Annotated[str, Argument(metavar="MODEL", help="A built-in name, an ONNX file or a model file (.toml).")]
Target = Annotated[str, Option(help="A built-in chip, `host`, or a chip file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Size = Annotated[
    str | None, Option(metavar="S", help="The input: WIDTHxHEIGHT, or one number. Default: the model's own.")
]
Tile = Annotated[
    str | None,
    Option(metavar="S", help="The largest tile: WIDTHxHEIGHT, or one number. Default: the model's own."),
]
Overlap = Annotated[int | None, Option(metavar="PX", help="The least overlap of tiles. Default: 64.")]
Batch = Annotated[int | None, Option(help="Images in one call. Default: 1, or the model's own.")]
Classes = Annotated[int | None, Option(help="The class count of a built-in model.")]
Fit = Annotated[
    Literal["tile", "resize", "split"] | None,
    Option(
        case_sensitive=False,
        help="Tile the scene, resize it, or use the tiled paper's 2×2 split. Default: as trained.",
    ),
]
Scale = Annotated[float, Option(help="Resize the scene by this before cutting it.")]
Shrink = Annotated[bool, Option(help="Use smaller tiles where that computes fewer pixels.")]
Merge = Annotated[
    Literal["whole", "paper"], Option(case_sensitive=False, help="`paper` is its boundary filter and NMS.")
]
NmsIou = Annotated[float, Option(help="The overlap above which a weaker box is dropped.")]
Backend = Annotated[
    Literal["auto", "onnxruntime", "tvm"],
    Option(case_sensitive=False, help="`auto` takes the faster, compiling included."),
]
Provider = Annotated[str | None, Option(help="An ONNX Runtime provider, such as cuda.")]
Threads = Annotated[int | None, Option(help="Default: every core.")]
Bands = Annotated[str | None, Option(metavar="R,G,B", help="The bands to use, counted from 1.")]
Rename = Annotated[list[str] | None, Option(metavar="MODEL_CLASS=DATA_CLASS", help="Score a class under another name.")]
Coco = Annotated[Path | None, Option(metavar="FILE.json", help="Also write the detections as COCO results.")]
Dota = Annotated[Path | None, Option(metavar="FILE.zip", help="Also write a DOTA Task 2 submission.")]
Split = Annotated[Literal["train", "valid", "test"], Option(help="The part to read, where the path holds several.")]
AtGsd = Annotated[float | None, Option(metavar="M", help="See the data through a camera of this many metres a pixel.")]
Gsd = Annotated[float | None, Option(metavar="M", help="The data's own metres a pixel, where its files do not say.")]
Mtf = Annotated[float | None, Option(help="That camera's MTF at Nyquist, such as 0.2. Default: no blur.")]
Snr = Annotated[float | None, Option(help="That camera's signal-to-noise ratio. Default: no noise.")]
Bits = Annotated[int | None, Option(help="That camera's bits a pixel.")]
SingleBand = Annotated[bool, Option("--single-band", help="That camera is panchromatic.")]
Stretch = Annotated[
    str | None, Option(metavar="LOW,HIGH", help="The pixel values taken as black and white. Default: each scene's.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")]


def pairs(texts: Sequence[str] | None, option: str) -> dict[str, str]:
    if bad := [text for text in texts or () if "=" not in text]:
        raise InputError(f"{option} takes NAME=VALUE, not {bad[0]!r}")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts or ())}


def class_list(text: str | None) -> Sequence[str]:
    from workloads.models.catalog import DOTA_CLASSES

    return DOTA_CLASSES if text == "paper" else [name.strip() for name in (text or "").split(",") if name.strip()]


def camera_of(
    at_gsd: float | None,
    mtf: float | None = None,
    snr: float | None = None,
    bits: int | None = None,
    single_band: bool = False,
) -> Camera | None:
    from workloads.imagery.camera import Camera

    if at_gsd is None and (single_band or any(value is not None for value in (mtf, snr, bits))):
        raise InputError("--mtf, --snr, --bits and --single-band describe a camera; give its resolution with --at-gsd")
    return None if at_gsd is None else Camera(at_gsd, mtf, snr, bits, single_band)


def stretch_limits(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--stretch takes two numbers such as 200,3000, not {text!r}") from None
    return low, high


def band_numbers(text: str | None) -> list[int] | None:
    try:
        return [int(part) for part in text.split(",")] if text else None
    except ValueError:
        raise InputError(f"--bands takes numbers such as 3,2,1, not {text!r}") from None


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def show(*blocks: Block | str) -> None:
    print(as_text([Text(block) if isinstance(block, str) else block for block in blocks]))


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)
