"""A study of one model on every chip, unit and power mode."""

import json
import shutil
from functools import partial
from pathlib import Path

from harness.cache import cache_folder
from tests.benchmarks.clock import orbitbench, row, seconds

CUBESAT = Path(__file__).parents[2] / "docs/examples/cubesat.toml"


def run(options):
    folder = options.folder
    study = Path(shutil.copy(CUBESAT, folder))
    orbitbench("dataset", "generate", "--out", "scenes", "--size", 640, folder=folder)
    report = partial(orbitbench, "report", study, "--out", "cubesat", folder=folder)
    row("`report cubesat.toml`", "Seconds", "Candidates", "Scores", header=True)
    for case in ("Cold", "Scored, but with every prediction to make again", "Wholly cached"):
        if case.startswith("Scored"):
            for entry in cache_folder().rglob("*"):
                if entry.is_file() and b'"latency_ms"' in entry.read_bytes():
                    entry.unlink()
        took = seconds(report)
        candidates = json.loads((folder / "cubesat/results.json").read_bytes())["candidates"]
        scores = sum(b'"spread"' in entry.read_bytes() for entry in cache_folder().rglob("*") if entry.is_file())
        row(case, took, len(candidates), scores)
