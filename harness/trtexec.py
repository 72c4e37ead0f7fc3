"""The logs of NVIDIA's trtexec, as rows of a table of timings."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath

from harness.inputs import InputError
from workloads.models.catalog import ARCHITECTURES

_START = re.compile(r"&&&& RUNNING TensorRT\.trtexec")


def is_log(text: str) -> bool:
    return bool(_START.search(text) or re.search(r"\[I\] (GPU Compute|=== Model Options)", text))


def runs(path: Path, text: str, given: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """One row for each run in the file. `given` holds what the user says of every run."""
    parts = _START.split(text)
    parts = parts[1:] or parts
    for number, log in enumerate(parts, 1):
        where = f"{path}, run {number}" if len(parts) > 1 else str(path)
        yield where, _row(log, path.parent, where, given)


def _row(log: str, folder: Path, where: str, given: Mapping[str, str]) -> dict[str, str]:
    def find(pattern: str) -> str:
        found = re.search(pattern, log, re.MULTILINE)
        return found[1].strip() if found else ""

    # TensorRT 7 puts each statistic on a line of its own.
    latency_ms = find(r"GPU Compute(?: Time:[^\n]*?|\s*\n(?:[^\n]*\n){0,4}?[^\n]*?)median(?: =|:) ([\d.e+-]+) ms")
    if not latency_ms or "&&&& FAILED" in log:
        raise InputError(f"{where}: this trtexec run failed, or was cut off before its `GPU Compute Time`")
    if int(find(r"(?:--(?:infS|s)treams=|\] (?:Inference )?Streams: )(\d+)") or 1) > 1:
        raise InputError(f"{where}: ran several streams, which slow each other; time one stream")
    dims = find(r"[Ii]nput binding for \S+ with dimensions (\d+(?:x\d+){3})\b") or find(
        r"--(?:opt)?[sS]hapes=\S*?:(\d+(?:x\d+){3})\b"
    )
    if not dims:
        raise InputError(f"{where}: does not give the input's size; write this timing in a CSV table")
    batch, *sides = dims.split("x")
    height, width = sides[1:] if int(sides[0]) < int(sides[2]) else sides[:2]
    row = {"batch": batch, "width": width, "height": height, "latency_ms": latency_ms}
    if find(r"(?:--useDLACore=|\] DLACore: )(\d+)"):
        row["unit"] = "dla"
    # An engine that was built earlier is logged with the default flags, whatever its precision.
    engine = find(r"(?:--loadEngine=|\] Load engine: )(\S+)")
    flags = (find(r"\] Precision: ([^\n]+)") or " ".join(re.findall(r"--(?:int8|fp16|best)\b", log)) or "fp32").lower()
    if not engine and "fp32" in flags.replace("--", "fp32") and "--stronglyTyped" not in log:
        row["precision"] = "int8" if re.search("int8|best", flags) else "fp16" if "fp16" in flags else "fp32"
    elif "precision" not in given:
        raise InputError(f"{where}: the log does not say which precision the engine has; give --precision")
    if "model" in given:
        return row
    file = PureWindowsPath(find(r"\] Model: +(\S[^\n]*)") or find(r"--onnx=(\S+)") or engine or "model")
    if (folder / f"{file.stem}.onnx").is_file():
        return row | {"model": f"{file.stem}.onnx"}
    known = ARCHITECTURES.get(file.stem.lower())
    if known is None:
        raise InputError(f"{where}: timed {file.name}; put {file.stem}.onnx beside the log, or give --model")
    values = find(r"[Oo]utput binding for \S+ with dimensions \d+x(\d+)x\d{3,}\b")
    if values and known.builder == "ultralytics" and known.task == "detect":
        row["classes"] = str(int(values) - 4)
    return row | {"model": file.stem.lower()}
