"""One timed run on a real board, and the published tables of them that ship."""

import csv
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from targets.chips.spec import Positive


class Timing(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str
    width: PositiveInt
    height: PositiveInt
    batch: PositiveInt
    precision: str
    latency_ms: Positive  # per batch
    power_w: Positive | None = None  # at the board's input, during the run
    idle_w: Positive | None = None
    memory_mb: Positive | None = None  # of the whole process
    unit: str = ""
    power_mode: str = ""
    runtime: str = ""
    classes: PositiveInt | None = None  # for a built-in model
    activation: str = ""  # the ONNX operator that replaced the model's SiLU, Mish or hard swish
    head: Literal["decoded", "raw", "nms"] = "decoded"  # `nms`: may include it
    # `throughput`: the gap between batches. `whole`: with the library's pre- and post-processing.
    scope: Literal["latency", "throughput", "whole"] = "latency"
    threads: PositiveInt | None = None
    clock_mhz: Positive | None = None
    dram_gb_per_s: Positive | None = None
    source: str = ""
    published_as: str = ""
    device: str = ""
    twin: str = ""  # rows with the same twin are left out together; default: the model
    family: str = ""
    chip: str = ""
    where: str = ""  # the file and line, for messages


def read_rows[Row: BaseModel](path: Path, kind: type[Row]) -> list[Row]:
    """A table that ships. An empty cell takes its field's default."""
    with path.open(encoding="utf-8", newline="") as file:
        return [
            kind.model_validate({name: cell for name, cell in row.items() if cell} | {"where": f"{path}, line {line}"})
            for line, row in enumerate(csv.DictReader(file), 2)
        ]
