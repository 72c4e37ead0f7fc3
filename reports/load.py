"""Reading results: our own file, pytest-benchmark's JSON, or the JSON of one `simulate` or `measure`."""

import json
from pathlib import Path
from typing import Any

from reports.decision import conclude
from reports.errors import ReportError
from reports.record import FORMAT, Candidate, Figure, Results, Workload
from reports.verdict import judge

BENCHMARK_KEY = "orbitbench"  # in a benchmark's `extra_info`

PREDICTED = " (predicted)"  # ends its name


def load_results(path: Path) -> Results:
    if not path.is_file():
        raise ReportError(f"{path}: no such results file")
    try:
        content = json.loads(path.read_bytes())
        if "benchmarks" in content:
            return _from_benchmarks(path, content)
        if "evidence" in content and "latency_ms" in content:
            return _of_candidates(path.name, [from_measurement(content)])
        if content["format"] > FORMAT:
            raise ReportError(
                f"{path}: has format {content['format']}, from a newer orbitbench; this one reads {FORMAT}"
            )
        return _from_format_1(content) if content["format"] == 1 else Results.model_validate(content)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ReportError(f"{path}: not valid JSON: {error}") from None
    except AttributeError, KeyError, TypeError:
        raise ReportError(f"{path}: is not the JSON of report, simulate, measure or pytest-benchmark") from None


def from_measurement(found: dict[str, Any]) -> Candidate:
    """From the JSON of `measure`, or of `simulate`."""
    latency = {"value": "latency_ms", "low": "latency_low_ms", "high": "latency_high_ms", "grade": "evidence"}
    return Candidate(
        workload="One run",
        model=found["model"],
        target=found.get("target", "host"),
        unit=found.get("unit") or found["backend"],
        precision=found["precision"],
        power_mode=found.get("power_mode", ""),
        tile_limit_wh=found["size"],
        tile_wh=found["size"],
        scene_wh=found.get("scene") or found.get("scene_wh"),
        tiles=found.get("tiles") or 1,
        batch=found["batch"],
        latency_ms=Figure.model_validate({key: found.get(name) for key, name in latency.items()}),
    )


def _of_candidates(title: str, candidates: list[Candidate], **provenance: str) -> Results:
    workloads = [Workload(name=name) for name in dict.fromkeys(candidate.workload for candidate in candidates)]
    results = Results(title=title, workloads=workloads, candidates=candidates, provenance=provenance)
    conclude(results)
    return results


def _from_format_1(content: dict[str, Any]) -> Results:
    """Its margins were from the middle of each interval, and it had no decision, so both are worked out again."""
    unjudged = [candidate | {"verdict": None} for candidate in content["candidates"]]
    sheets = [sheet | {"example": sheet["example"] | {"verdict": None}} for sheet in content.get("chips", [])]
    results = Results.model_validate(content | {"format": FORMAT, "candidates": unjudged, "chips": sheets})
    for workload in results.workloads:
        examples = [sheet.example for sheet in results.chips if sheet.example.workload == workload.name]
        for candidate in results.of(workload) + examples:
            candidate.verdict = judge(candidate, workload.budget, workload.scene_interval_ms)
        if workload.orbit:
            workload.notes.append(
                "An earlier version made these results. Their scores are at the data's own resolution, not through "
                "the mission's camera, and their energy leaves out idle power. Run the study again to get both."
            )
    conclude(results)
    return results


def _from_benchmarks(path: Path, content: dict[str, Any]) -> Results:
    candidates = []
    for benchmark in content["benchmarks"]:
        if ours := benchmark.get("extra_info", {}).get(BENCHMARK_KEY):
            candidate = Candidate.model_validate(ours)
        else:
            latency = Figure(value=1e3 * benchmark["stats"]["median"], grade="measured")
            candidate = Candidate(model=benchmark["name"], target="host", latency_ms=latency)
        # One test's chips and parameters belong together.
        candidates.append(
            candidate.model_copy(update={"workload": benchmark["fullname"].partition("[")[0].removesuffix(PREDICTED)})
        )
    machine = str(content.get("machine_info", {}).get("cpu", {}).get("brand_raw"))
    return _of_candidates(f"Benchmarks in {path.name}", candidates, Date=str(content.get("datetime")), Machine=machine)
