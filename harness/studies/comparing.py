"""`compare`, and reading the results that it compares."""

from pathlib import Path

from harness.inputs import Source
from reports import compare as comparing
from reports.load import load_results
from reports.record import Results
from workloads.files import explained


def saved_results(path: Source) -> Results:
    with explained(Results, Path(path)):
        return load_results(Path(path))


def compare(old: Source, new: Source, tolerance: float = 0.05, map_tolerance: float = 0.005) -> list[comparing.Change]:
    """What changed between two files: `results.json`, pytest-benchmark's, or the JSON of `simulate` or `measure`."""
    return comparing.compare(saved_results(old), saved_results(new), tolerance, map_tolerance)
