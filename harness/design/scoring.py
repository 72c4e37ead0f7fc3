"""Scoring trained networks in a chip's arithmetic, each once."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from harness.cache import code_digest, digest, keep, recall
from harness.chips import chip_of
from harness.evaluation import Scoring, score_model
from harness.loading import model_of
from targets.chips.engine import Engine
from targets.chips.store import BUILT_IN
from targets.plan import Arithmetic, plan
from workloads.data.dataset import Dataset
from workloads.data.digest import data_digest
from workloads.design.record import Deployed
from workloads.papers.ablation import Estimate
from workloads.scoring.bootstrap import Spread


class Scored(BaseModel):
    spread: Spread
    deployed: Deployed


@dataclass(frozen=True)
class Scorer:
    data: Dataset
    calibration: Dataset  # the scenes that give the INT8 ranges

    def score(self, onnx: Path, engine: Engine) -> Scored:
        """Through the pipeline that users run."""
        model, arithmetic = model_of(onnx), arithmetic_of(onnx, engine)
        key = digest(code_digest(), model.digest, arithmetic.key, *map(data_digest, (self.data, self.calibration)))
        if kept := recall(key):
            return Scored.model_validate_json(kept)
        found = score_model(model, self.data, Scoring(precision=arithmetic, backend="onnxruntime"), self.calibration)
        point, spread = vars(found.at_threshold()), found.spread
        figures = {name: _rounded(*vars(getattr(spread, name)).values()) for name in ("map50", "map50_95")} | {
            name: _rounded(point[name], point[f"{name}_low"], point[f"{name}_high"])
            for name in ("recall", "false_alarms_per_km2")
        }
        scored = Scored(spread=spread, deployed=Deployed.model_validate(figures))
        keep(key, scored.model_dump_json().encode())
        return scored


def arithmetic_of(onnx: Path, engine: Engine) -> Arithmetic:
    return plan(model_of(onnx).graph(), engine).arithmetic


def every_engine() -> Iterator[Engine]:
    """Each precision of each built-in chip's first unit."""
    for chip in map(chip_of, BUILT_IN):
        yield from (Engine.of(chip, precision=precision) for precision in Engine.of(chip).unit.macs_per_cycle)


def _rounded(value: float | None, low: float, high: float) -> Estimate | None:
    return None if value is None else Estimate(value=round(value, 4), low=round(low, 4), high=round(high, 4))
