"""The model file: a few lines of TOML beside an ONNX file, saying how it is fed and read."""

import importlib.machinery
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, TypeAdapter

from workloads.errors import WorkloadError
from workloads.files import read_text, read_toml, validated
from workloads.models.card import PIXELS, Colour, Fit, ModelCard, Pixels

_AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Positive = Annotated[_Number, Field(gt=0)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class _Levels(_Table):
    mean: Annotated[tuple[_Number, ...], _Listed]
    std: Annotated[tuple[_Positive, ...], _Listed]


class ModelFile(_Table):
    onnx: str
    layout: str | None = None
    pixels: (
        Annotated[
            Annotated[str, _AnyCase, Tag("name")] | Annotated[_Levels, Tag("table")],
            Discriminator(lambda value: "table" if isinstance(value, dict) else "name"),
        ]
        | None
    ) = None
    colour: Annotated[Colour | None, _AnyCase] = None
    fit: Annotated[Fit | None, _AnyCase] = None
    stretch: Annotated[bool, Field(strict=True)] | None = None
    scale: Annotated[_Positive, Field(le=16)] | None = None
    classes: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    first_class: Annotated[int, Field(ge=0, strict=True)] | None = None
    gsd_m: _Positive | None = None
    anchors: tuple[tuple[_Positive, ...], ...] | None = None
    inputs: dict[str, Annotated[tuple[_Number | Literal["height", "width"], ...], _Listed, Field(min_length=1)]] = {}

    def applied(self, card: ModelCard, path: Path) -> ModelCard:
        """The card with what this file states in place of what the graph showed."""
        stated: dict[str, Any] = {
            key: value for key, value in self if value is not None and key not in ("onnx", "inputs")
        }
        if self.classes:
            stated["class_names"] = stated.pop("classes")
        if self.pixels is not None:
            stated["pixels"] = _pixels(self.pixels, card.channels, path)
        if self.colour == "bgr" and card.channels != 3:
            raise WorkloadError(f"{path}: colour applies to a model of 3 bands, and this one takes {card.channels}")
        if self.layout and ":" in self.layout:
            stated["decoder"] = _module(self.layout, path)
        elif self.layout:
            stated["layout"] = self.layout.strip().lower()
        return replace(card, **stated, unstated=tuple(key for key in card.unstated if key not in stated))


def read_model_file(path: Path) -> ModelFile:
    content = read_toml(path)
    if "onnx" not in content:
        raise WorkloadError(f'{path}: a model file must name its network, as in onnx = "model.onnx"')
    if "color" in content and "colour" not in content:
        content["colour"] = content.pop("color")
    return validated(TypeAdapter(ModelFile), content, path)


def model_file_text(
    card: ModelCard, network: Path, path: Path, assumed: Sequence[str], inputs: Mapping[str, Sequence[float | str]]
) -> str:
    """What is only assumed is written as a comment, so that it is still tried when there is labelled data."""
    values = {
        "onnx": Path(os.path.relpath(network.resolve(), path.resolve().parent)).as_posix(),
        "layout": card.layout,
        "pixels": pixels_value(card.pixels),
        "colour": card.colour if card.channels == 3 else None,
        "fit": card.fit,
        "stretch": card.stretch if card.fit == "resize" and "fit" not in assumed else None,
        "scale": card.scale if card.scale != 1 else None,
        "classes": card.class_names,
        "first_class": card.first_class or None,
        "gsd_m": card.gsd_m,
        "anchors": card.anchors,
        "inputs": dict(inputs),
    }
    known = {key: value for key, value in values.items() if value not in (None, "", (), {})}
    comments = [f"# {tomli_w.dumps({key: known.pop(key)}).strip()}  # assumed\n" for key in assumed if key in known]
    hints = {"layout": '"my_module:decode"', "classes": '["ship"]', "gsd_m": "0.5"}
    comments += [
        f"# {key} = {example}  # not known; an example\n" for key, example in hints.items() if key not in known
    ]
    plain = {key: value for key, value in known.items() if not isinstance(value, dict)}
    tables = tomli_w.dumps({key: value for key, value in known.items() if key not in plain})
    return tomli_w.dumps(plain) + "".join(comments) + (tables and f"\n{tables}")


def pixels_value(pixels: Pixels) -> str | dict[str, list[float]]:
    """As a model file gives it."""
    if isinstance(pixels, str):
        return pixels
    unit = 1 if max(*pixels[0], *pixels[1]) > 1 else 255
    return {key: [value / unit for value in values] for key, values in zip(("mean", "std"), pixels, strict=True)}


def _pixels(given: str | _Levels, bands: int, path: Path) -> Pixels:
    if isinstance(given, str) and given not in PIXELS:
        names = ", ".join(f'"{name}"' for name in PIXELS)
        raise WorkloadError(f"{path}: pixels is one of {names} or {{ mean = [...], std = [...] }}, not {given!r}")
    mean, std = PIXELS[given] if isinstance(given, str) else (given.mean, given.std)
    if {len(mean), len(std)} - {1, bands}:
        raise WorkloadError(f"{path}: pixels needs one mean and std, or one for each of the model's {bands} bands")
    if isinstance(given, str):
        return given
    if set(mean) == {0} and set(std) == {1}:
        raise WorkloadError(f'{path}: a mean of 0 and a std of 1 leave the range open; write pixels = "0-1" or "0-255"')
    # Toolchains give these either for bytes or for values of 0 to 1. Only the first kind is ever above 1.
    unit = 1 if max(*mean, *std) > 1 else 255
    return tuple(value * unit for value in mean), tuple(value * unit for value in std)


def _module(layout: str, path: Path) -> tuple[str, str]:
    """Its path and source, found beside the model file or else where Python looks. Nothing is run yet."""
    parts = re.fullmatch(r"(\w+(?:\.\w+)*?)(?:\.py)?:\w+", layout)
    if not parts:
        raise WorkloadError(f'{path}: a decode function is named as "module:function", not {layout!r}')
    folders, spec = [str(path.parent.absolute()), *sys.path], None
    importlib.invalidate_caches()
    for part in parts[1].split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        folders = list((spec and spec.submodule_search_locations) or ())
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        raise WorkloadError(f"{path}: there is no {parts[1]}.py beside this file, nor where Python looks for modules")
    return spec.origin, read_text(Path(spec.origin))
