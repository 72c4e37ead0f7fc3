"""The instruction sets that kernels are scheduled for."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from targets.chips.host import cpu_features, vector_bytes
from targets.chips.spec import Precision
from targets.errors import TargetError

NATIVE = "native"


@dataclass(frozen=True)
class Isa:
    name: str
    target: dict[str, Any] = field(hash=False, repr=False)  # TVM's
    lanes: int  # of 32-bit values
    registers: int  # vector ones
    precisions: tuple[Precision, ...]
    dot: str = ""  # the LLVM intrinsic that adds four 8-bit products to each lane
    mca_cpu: str = ""  # the core that llvm-mca has a model of

    @property
    def kind(self) -> Literal["llvm", "cuda", "opencl"]:
        kind: Literal["llvm", "cuda", "opencl"] = self.target["kind"]
        return kind

    @property
    def index_type(self) -> str:
        return "int64" if self.kind == "llvm" and "hexagon" not in self.name else "int32"

    def tile(self, columns: int, dtype: str) -> "Tile":
        """The largest block of sums that the registers hold, without many lanes past the last column."""
        if self.kind == "cuda" and dtype != "float32":
            return Tile(64, 64, 32, tensor_cores=True)
        if self.kind != "llvm":
            return Tile(4, 4)

        def rows(vectors: int) -> int:
            # Arm has no broadcast from memory, so each row's value takes a register.
            spare = self.registers - vectors - 1
            return min(12 if self.lanes != 4 else 8, spare // (vectors + (self.lanes == 4)))

        def worth(vectors: int) -> float:
            used = columns / (math.ceil(columns / (vectors * self.lanes)) * vectors * self.lanes)
            return used / (1 + 0.3 * (1 / vectors + 1 / rows(vectors)))

        vectors = max(range(1, 6 if self.registers > 16 else 4), key=worth)
        return Tile(rows(vectors), vectors * self.lanes, 4 if dtype == "int8" and self.dot else 1)


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    depth: int = 1  # input channels taken at once
    tensor_cores: bool = False


def _arm(cpu: str, mca_cpu: str, dot: bool = True) -> Isa:
    target = {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mcpu": cpu}
    return Isa(cpu, target, 4, 32, ("fp32", "int8"), "llvm.aarch64.neon.sdot" * dot, mca_cpu)


_HEXAGON = {
    "kind": "llvm",
    "mtriple": "hexagon-unknown-linux-musl",
    "mcpu": "hexagonv66",
    "mattr": ["+hvxv66", "+hvx-length128b"],
}
_KNOWN = [
    _arm("cortex-a55", "cortex-a55"),
    # LLVM schedules these two as the much older A57. Neoverse N1 is the A76's own design.
    _arm("cortex-a76", "neoverse-n1"),
    _arm("cortex-a78ae", "neoverse-n1"),
    _arm("carmel", "", dot=False),
    _arm("cortex-a53", "cortex-a53", dot=False),
    _arm("cortex-a57", "cortex-a57", dot=False),
    _arm("cortex-a72", "cortex-a72", dot=False),
    Isa(
        "haswell",
        {"kind": "llvm", "mtriple": "x86_64-linux-gnu", "mcpu": "haswell"},
        8,
        16,
        ("fp32",),
        mca_cpu="znver3",
    ),
    Isa("hexagonv66", _HEXAGON, 32, 32, ("int8",), "llvm.hexagon.V6.vrmpybv.acc.128B"),
    Isa("adreno", {"kind": "opencl"}, 4, 0, ("fp16", "fp32")),
    *(
        Isa(f"sm_{sm}", {"kind": "cuda", "arch": f"sm_{sm}"}, 1, 0, ("fp16", "int8", "fp32"))
        for sm in (53, 62, 72, 75, 80, 86, 87, 89, 90)
    ),
]


def isa_named(name: str) -> Isa:
    if name == NATIVE:
        # The features are named one by one, since a virtual machine may hide some of its CPU's.
        wanted = {
            "AVX2": "+avx2",
            "FMA3": "+fma",
            "AVX512F": "+avx512f",
            "AVX512VL": "+avx512vl",
            "AVX512DQ": "+avx512dq",
        }
        features = [flag for feature, flag in wanted.items() if feature in cpu_features()]
        registers = 32 if cpu_features() & {"AVX512F", "ASIMD"} else 16
        return Isa(
            NATIVE, {"kind": "llvm", "mattr": features}, vector_bytes() // 4, registers, ("fp32",), mca_cpu=NATIVE
        )
    for isa in _KNOWN:
        if isa.name == name:
            return isa
    raise TargetError(
        f"there is no instruction set {name!r}; there are {NATIVE}, {', '.join(isa.name for isa in _KNOWN)}"
    )
