"""The logs of NVIDIA's trtexec, as rows of a table of timings."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from targets.errors import TargetError

_START = re.compile(r"&&&& RUNNING TensorRT\.trtexec")


class Run(NamedTuple):
    where: str
    cells: dict[str, str]  # all but the model
    file: PureWindowsPath  # the model or the engine; such a path takes either kind of slash
    output_rows: int  # of a YOLO's output: four for the box, and one for each class. Zero for any other shape.


def is_log(text: str) -> bool:
    return bool(_START.search(text) or re.search(r"\[I\] (GPU Compute|=== Model Options)", text))


def runs(path: Path, text: str, given: Mapping[str, str]) -> Iterator[Run]:
    """`given` holds what the user says of every run."""
    parts = _START.split(text)
    parts = parts[1:] or parts
    for number, log in enumerate(parts, 1):
        yield _run(log, f"{path}, run {number}" if len(parts) > 1 else str(path), given)


def _run(log: str, where: str, given: Mapping[str, str]) -> Run:
    def find(pattern: str) -> str:
        found = re.search(pattern, log, re.MULTILINE)
        return found[1].strip() if found else ""

    # TensorRT 7 puts each statistic on a line of its own.
    latency_ms = find(r"GPU Compute(?: Time:[^\n]*?|\s*\n(?:[^\n]*\n){0,4}?[^\n]*?)median(?: =|:) ([\d.e+-]+) ms")
    if not latency_ms or "&&&& FAILED" in log:
        raise TargetError(f"{where}: this trtexec run failed, or was cut off before its `GPU Compute Time`")
    if int(find(r"(?:--(?:infS|s)treams=|\] (?:Inference )?Streams: )(\d+)") or 1) > 1:
        raise TargetError(f"{where}: ran several streams, which slow each other; time one stream")
    dims = find(r"[Ii]nput binding for \S+ with dimensions (\d+(?:x\d+){3})\b") or find(
        r"--(?:opt)?[sS]hapes=\S*?:(\d+(?:x\d+){3})\b"
    )
    if not dims:
        raise TargetError(f"{where}: does not give the input's size; write this timing in a CSV table")
    batch, *sides = dims.split("x")
    height, width = sides[1:] if int(sides[0]) < int(sides[2]) else sides[:2]
    row = {"batch": batch, "width": width, "height": height, "latency_ms": latency_ms}
    if find(r"(?:--useDLACore=|\] DLACore: )(\d+)"):
        row["unit"] = "dla"
    # An engine that was built earlier is logged with the default flags, whatever its precision.
    engine = find(r"(?:--loadEngine=|\] Load engine: )(\S+)")
    flags = find(r"\] Precision: ([^\n]+)") or " ".join(re.findall(r"--(?:[a-z]+\d+|best|stronglyTyped)\b", log))
    if not (engine or re.search("(?i)strongly|bf16|fp8|int4", flags)):
        row["precision"] = (
            "int8" if re.search("(?i)int8|best", flags) else "fp16" if "fp16" in flags.lower() else "fp32"
        )
    elif "precision" not in given:
        raise TargetError(f"{where}: the log does not say which precision the engine has; give --precision")
    file = find(r"\] Model: +(\S[^\n]*)") or find(r"--onnx=(\S+)") or engine or "model"
    output_rows = find(r"[Oo]utput binding for \S+ with dimensions \d+x(\d+)x\d{3,}\b")
    return Run(where, row, PureWindowsPath(file), int(output_rows or 0))
