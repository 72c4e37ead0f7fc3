"""This machine as a chip, before any timing: a CPU of its core count and vector width."""

import importlib
import os
import platform
import re
from functools import cache
from pathlib import Path

from targets.chips.spec import Chip, PowerMode, Runtime, Unit
from targets.chips.store import HOST

_ASSUMED_MHZ, _ASSUMED_GB_PER_S = 3000.0, 30.0


@cache
def cpu_features() -> frozenset[str]:
    found: dict[str, bool] = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return frozenset(name for name, present in found.items() if present)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*:\s*(.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def vector_bytes() -> int:
    return 64 if "AVX512F" in cpu_features() else 32 if "AVX2" in cpu_features() else 16


def unfitted_host(cores: int) -> Chip:
    lanes = vector_bytes() // 4
    cpu = Unit(
        kind="cpu",
        title=f"{cores} × {cpu_name()}",
        isa="native",
        cores=cores,
        macs_per_cycle={"fp32": 2 * lanes},
        vector_bytes_per_cycle=2 * vector_bytes(),
        channel_align=lanes,
        cache_kib=16384,
        runtimes={"onnxruntime": Runtime(fusion="relu")},
        sources={"macs_per_cycle, cache_kib": "Assumed: two vector pipes and 16 MiB. The fit absorbs any difference."},
    )
    mode = PowerMode(dram_gb_per_s=_ASSUMED_GB_PER_S, clock_mhz={"cpu": _ASSUMED_MHZ})
    sources = {"clock_mhz, dram_gb_per_s": "Assumed. The fit absorbs any difference."}
    return Chip(
        name=HOST,
        title="This machine",
        memory_gb=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9 if os.name == "posix" else None,
        sources=sources,
        power_modes={"default": mode},
        units={"cpu": cpu},
    )
