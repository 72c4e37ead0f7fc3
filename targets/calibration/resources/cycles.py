"""The CPU's stages, fitted to data/stages.csv."""

import numpy as np
from pydantic import BaseModel

from targets.calibration.resources.sums import DATA, Check, Prior, Sums, check_of, line_through
from targets.calibration.timings import read_rows
from targets.cost.stages import PRIOR_CYCLES, cycles_per_ms

# Costs of how some sources wrote their programs. They enter no prediction, which is of compiled, vectorised code.
_OF_THE_SOURCE = {"python call": 5e6, "numpy pixel": 100.0, "row loop": 300.0}


class Row(BaseModel):
    case: str
    size: str = ""
    counts: str = ""  # a photograph is assumed to leave 50 candidates
    threads: int
    clock_mhz: float  # assumed where the source gives none
    vector_bytes: float
    latency_ms: float
    device: str
    source: str
    unused: str = ""

    def amounts(self) -> dict[str, float]:
        rate = self.threads * cycles_per_ms(self.clock_mhz, self.vector_bytes)
        return {name: float(count) / rate for name, count in (pair.split("=") for pair in self.counts.split("; "))}


def _problem() -> tuple[list[Row], Sums[str]]:
    rows = [row for row in read_rows(DATA / "stages.csv", Row) if not row.unused]
    priors = {name: Prior(value, {name: 0.7, "all": 0.3}) for name, value in (PRIOR_CYCLES | _OF_THE_SOURCE).items()}
    return rows, Sums(priors, [row.amounts() for row in rows], [row.latency_ms for row in rows], 0.25)


def fitted() -> dict[str, float]:
    return {name: value for name, value in _problem()[1].solve().items() if name in PRIOR_CYCLES}


def checks() -> list[Check]:
    rows, problem = _problem()
    groups = [(row.case, row.device) for row in rows]
    work = np.array([max(row.amounts().values()) for row in rows])
    return [
        check_of(
            ("stages", "a stage on a board", "items plus a constant"),
            lambda index: (f"{rows[index].case} {rows[index].size}, {rows[index].device}", rows[index].source),
            groups,
            problem.measured,
            problem.held_out(groups),
            line_through(work, problem.measured, groups, [""] * len(rows)),
        )
    ]
