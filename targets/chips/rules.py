"""The part of a unit's table that the plan reads: what runs there, what fuses, and how it rounds."""

import difflib
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict

from targets.graph.operators import KIND_OF, Kind

Precision = Literal["fp32", "fp16", "int8"]
BYTES: dict[Precision, int] = {"fp32": 4, "fp16": 2, "int8": 1}

_BY_LOWER_CASE = {name.lower(): name for name in KIND_OF} | {"silu": "Swish", "relu6": "Clip"}


def _onnx_names(listed: tuple[str, ...]) -> tuple[str, ...]:
    if set(listed) <= set(get_args(Kind)):  # format 1 listed kinds, and took a dense layer for a convolution
        return tuple(name for name, kind in (KIND_OF | {"Gemm": "conv"}).items() if kind in listed)
    for name in listed:
        if name.lower() not in _BY_LOWER_CASE:
            close = difflib.get_close_matches(name.lower(), _BY_LOWER_CASE, 1)
            hint = f"; did you mean {_BY_LOWER_CASE[close[0]]}?" if close else ""
            raise ValueError(f"{name!r} is not an ONNX operator that can be priced{hint}")
    return tuple(dict.fromkeys(_BY_LOWER_CASE[name.lower()] for name in listed))


Operators = Annotated[tuple[str, ...], AfterValidator(_onnx_names)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Quantiser(Table):
    """How a unit's INT8 stands for real numbers: real = scale × (integer − zero point)."""

    weights: Literal["channel", "tensor"] = "channel"  # what shares one scale
    scales: Literal["free", "power-of-two"] = "free"
    zero_points: bool = True  # of activations; without them a range is symmetric about zero, as weights always are

    def __str__(self) -> str:
        return f"by {self.weights}, {self.scales} scales, {'zero points' if self.zero_points else 'symmetric'}"


class Rules(Table):
    # By ONNX name; default: all. SiLU is `Swish`, and `Gemm` is any product with stored weights. An operator that
    # others spell out, as Sigmoid and Mul do Swish, also runs wherever they all do.
    operators: Operators | None = None
    # What a convolution's kernel applies before it stores, with `Add` for a residual; default: every element-wise
    # operator that the unit runs. One that is listed only here runs behind a convolution and nowhere else.
    fused_activations: Operators | None = None
    fallback: str | None = None  # the unit that runs the other operators, and box decoding
    single_cut: bool = False  # nothing comes back from the fallback, as on the Edge TPU
    quantiser: Quantiser = Quantiser()
