"""The instruction sets that kernels are scheduled for."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from targets.chips.rules import Precision
from targets.errors import TargetError

NATIVE = "native"
_LEVEL_2_BYTES = 191  # glibc's name for it in `sysconf`


@dataclass(frozen=True)
class Isa:
    name: str
    target: dict[str, Any] = field(hash=False, repr=False)  # TVM's
    lanes: int  # of 32-bit values
    registers: int  # vector ones
    precisions: tuple[Precision, ...] = ("fp32", "int8")
    # What holds an INT8 activation. With no instruction that multiplies bytes exactly, it is 16 bits wide: AVX2's
    # `vpmaddubsw` saturates, so it is never used.
    integers: str = "int16"
    dot: str = ""  # the LLVM intrinsic that adds four 8-bit products to each lane
    pair: str = ""  # the one that gives each lane the sum of two 16-bit products
    mca_cpu: str = ""  # the core that llvm-mca has a model of
    cache_bytes: int = 1 << 19  # a core's share of the second level
    cores: int = 4  # that share one kernel
    tensor_cores: bool = False

    @property
    def kind(self) -> Literal["llvm", "cuda", "opencl"]:
        kind: Literal["llvm", "cuda", "opencl"] = self.target["kind"]
        return kind

    @property
    def is_hexagon(self) -> bool:
        """Its vectors hold only integers, and its words must be aligned."""
        return "hexagon" in self.name

    @property
    def index_type(self) -> str:
        return "int64" if self.kind == "llvm" and not self.is_hexagon else "int32"


def _arm(cpu: str, mca_cpu: str, cache_kib: int, dot: bool = False) -> Isa:
    target = {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mcpu": cpu}
    isa = Isa(cpu, target, 4, 32, mca_cpu=mca_cpu, cache_bytes=cache_kib << 10)
    return replace(isa, integers="int8", dot="llvm.aarch64.neon.sdot") if dot else isa


def _x86(name: str, features: str, mca_cpu: str) -> Isa:
    """The features are named one by one, since a virtual machine may hide some of its CPU's."""
    target = {"kind": "llvm", "mtriple": "x86_64-linux-gnu", "mattr": [f"+{flag}" for flag in features.split()]}
    if "avx512f" in features:
        isa = Isa(name, target, 16, 32, pair="llvm.x86.avx512.pmaddw.d.512", mca_cpu=mca_cpu, cache_bytes=1 << 20)
    else:
        isa = Isa(name, target, 8, 16, pair="llvm.x86.avx2.pmadd.wd", mca_cpu=mca_cpu)
    vnni = f"llvm.x86.avx512.vpdpbusd.{32 * isa.lanes}"
    return replace(isa, integers="uint8", dot=vnni) if "vnni" in features else isa


_AVX512 = "avx2 fma avx512f avx512vl avx512dq avx512bw"
_X86 = [  # the best first
    _x86("cascadelake", f"{_AVX512} avx512vnni", "cascadelake"),
    _x86("skylake-avx512", _AVX512, "skylake-avx512"),
    _x86("alderlake", "avx2 fma avxvnni", "alderlake"),
    _x86("haswell", "avx2 fma", "znver3"),
]
_HEXAGON = {
    "kind": "llvm",
    "mtriple": "hexagon-unknown-linux-musl",
    "mcpu": "hexagonv66",
    "mattr": ["+hvxv66", "+hvx-length128b"],
}
_KNOWN = [
    _arm("cortex-a53", "cortex-a53", 128),
    _arm("cortex-a55", "cortex-a55", 128, dot=True),
    _arm("cortex-a57", "cortex-a57", 512),
    _arm("cortex-a72", "cortex-a72", 256),
    # LLVM schedules these two as the much older A57. Neoverse N1 is the A76's own design.
    _arm("cortex-a76", "neoverse-n1", 256, dot=True),
    _arm("cortex-a78ae", "neoverse-n1", 256, dot=True),
    _arm("carmel", "", 1024),
    *_X86,
    Isa("hexagonv66", _HEXAGON, 32, 32, ("int8",), "int8", "llvm.hexagon.V6.vrmpybv.acc.128B"),
    Isa("adreno", {"kind": "opencl"}, 4, 0, ("fp16", "fp32")),
    *(
        Isa(
            f"sm_{sm}",
            {"kind": "cuda", "arch": f"sm_{sm}"},
            1,
            0,
            ("fp16", "int8", "fp32"),
            "int8",
            tensor_cores=sm > 70,
        )
        for sm in (53, 62, 72, 75, 80, 86, 87, 89, 90)
    ),
]


@cache
def _native() -> Isa:
    info = Path("/proc/cpuinfo")
    if not info.exists():  # the kernels also keep more on the stack than other systems' threads have
        raise TargetError("the TVM back end runs only on Linux")
    listed = re.search(r"(?m)^(?:flags|Features)\s*:(.*)", info.read_text())
    flags = {f"+{flag.replace('_', '')}" for flag in (listed[1].split() if listed else ())}
    isa = next((isa for isa in _X86 if flags.issuperset(isa.target["mattr"])), None)
    if isa is None:
        isa = _arm("generic", "", 512, "+asimddp" in flags)
        target = {"kind": "llvm", "mattr": ["+dotprod"] * bool(isa.dot)}
        isa = replace(isa, target=target, registers=32 if "+asimd" in flags else 16)
    cache_bytes = os.sysconf(_LEVEL_2_BYTES) if "CS_GNU_LIBC_VERSION" in os.confstr_names else 0
    return replace(isa, name=NATIVE, mca_cpu=NATIVE, cache_bytes=max(cache_bytes, 0) or isa.cache_bytes)


def isa_named(name: str) -> Isa:
    if name == NATIVE:
        return _native()
    for isa in _KNOWN:
        if isa.name == name:
            return isa
    raise TargetError(
        f"there is no instruction set {name!r}; there are {NATIVE}, {', '.join(isa.name for isa in _KNOWN)}"
    )
