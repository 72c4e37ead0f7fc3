"""Reading results: our own file, or pytest-benchmark's JSON."""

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
        if content["format"] > FORMAT:
            raise ReportError(
                f"{path}: has format {content['format']}, from a newer orbitbench; this one reads {FORMAT}"
            )
        return _from_format_1(content) if content["format"] == 1 else Results.model_validate(content)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ReportError(f"{path}: not valid JSON: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise ReportError(f"{path}: neither an orbitbench results.json nor pytest-benchmark's JSON") from None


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
    machine = content.get("machine_info", {})
    results = Results(
        title=f"Benchmarks in {path.name}",
        workloads=[Workload(name=name) for name in dict.fromkeys(candidate.workload for candidate in candidates)],
        candidates=candidates,
        provenance={
            "Date": str(content.get("datetime")),
            "Machine": str(machine.get("cpu", {}).get("brand_raw")),
        },
    )
    conclude(results)
    return results
