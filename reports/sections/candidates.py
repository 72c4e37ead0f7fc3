"""The answer, and each workload's candidates."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from reports.decision import OUTCOMES, accuracy_rank, choice, choice_by_target
from reports.document import Block, Cell, Heading, Images, Table, Text, figure_cell
from reports.figures import axes_of
from reports.record import Candidate, Orbit, Results, Workload
from reports.sections.papers import claim_in_short
from reports.wording import binding, describe, number, ranged, size

NOT_MEASURED = "not measured"


def answer(results: Results) -> Iterator[Block]:
    yield Heading("Answer")
    if results.claim:
        yield Text(claim_in_short(results.claim), "answer")
    for workload in results.workloads:
        yield _answer_for(f"{workload.name}. " * (len(results.workloads) > 1), results.of(workload))
    if results.failures:
        yield Text(
            f"{len(results.failures)} of the study's jobs failed, so their results are missing.",
            "answer",
            "fail",
        )
        yield Table(["Job", "Cause"], [(failure.job, failure.message) for failure in results.failures])


def _answer_for(prefix: str, candidates: Sequence[Candidate]) -> Text:
    if not candidates:
        return Text(f"{prefix}No candidate could be run.", "answer", "fail")
    best = choice(candidates)
    figures = f"{ranged(best.latency_ms, unit='ms')}, {best.latency_ms.grade}; " + (
        f"mAP50 {ranged(best.accuracy.map50, '.3f')}, {best.accuracy.map50.grade}"
        if best.accuracy
        else f"accuracy {NOT_MEASURED}"
    )
    if not best.verdict:
        equals = [c for c in candidates if c.energy_mj and accuracy_rank(c) == accuracy_rank(best)]
        lead = "Of the most accurate (to two places), the fastest is" if best.accuracy else "The fastest is"
        text = f"{prefix}{lead} {describe(best)}: {figures}."
        frugal = min(equals, key=lambda c: c.energy_mj.value if c.energy_mj else 0, default=best)
        if frugal is not best:
            text += (
                f" The least energy is taken by {describe(frugal)}: "
                f"{ranged(frugal.latency_ms, unit='ms')}, {frugal.latency_ms.grade}."
            )
        return Text(text, "answer")
    counts = Counter(candidate.verdict.outcome for candidate in candidates if candidate.verdict)
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES if counts[outcome])
    lead = {"pass": "Choose", "fail": "Nothing fits. The nearest is"}.get(
        best.verdict.outcome, "Nothing is sure to fit. The likeliest is"
    )
    text = f"{prefix}{lead} {describe(best)}: {figures}; {binding(best.verdict)}. Candidates: {tally}."
    return Text(text, "answer", best.verdict.outcome)


def workloads(results: Results) -> Iterator[Block]:
    yield Heading("Accuracy against latency")
    for index, workload in enumerate(results.workloads):
        candidates = results.of(workload)
        yield Heading(workload.name, 3)
        yield from (Text(note, "note") for note in workload.notes)
        if limits := workload.budget.model_dump(exclude_none=True):
            yield Text(
                "Budget: "
                + ", ".join(f"{name} {'≥' if 'map' in name else '≤'} {limit:g}" for name, limit in limits.items())
                + "."
            )
        if workload.orbit:
            yield Text(_orbit_in_words(workload.orbit))
        if candidates:
            yield Images(dict.fromkeys(axes_of(results, index), "A dashed line is a limit; a bar is a 90% interval."))
            yield Text("The choice on each chip:")
            yield candidate_table(choice_by_target(candidates))
            yield candidate_table(candidates, f"All {len(candidates):,} candidates")
            yield from _gains_per_ms(workload, candidates)
    if results.skipped:
        yield Table(["Combination"], [[line] for line in results.skipped], "Combinations that a chip cannot run")


def _orbit_in_words(orbit: Orbit) -> str:
    saved = 1 - orbit.detection_bytes_per_orbit / orbit.pixel_bytes_per_orbit
    return (
        f"The ground track moves at {orbit.ground_speed_km_per_s:.2f} km/s, so a scene arrives every "
        f"{number(orbit.scene_interval_ms)} ms while imaging: {number(orbit.scenes_per_orbit)} scenes in an orbit of "
        f"{orbit.period_s / 60:.1f} minutes. Their pixels are {number(orbit.pixel_bytes_per_orbit / 1e9)} GB and their "
        f"detections {number(orbit.detection_bytes_per_orbit / 1e6)} MB, which saves {saved:.3%} of the downlink."
    )


_COLUMNS: dict[str, Callable[[Candidate], Cell | str]] = {
    "Model": lambda c: c.model,
    "Chip": lambda c: c.target,
    "Setting": lambda c: c.setting,
    "Verdict": lambda c: Cell("", OUTCOMES.index(c.verdict.outcome), c.verdict.outcome) if c.verdict else "",
    "Latency (ms)": lambda c: figure_cell(c.latency_ms),
    "mAP50": lambda c: figure_cell(c.accuracy.map50 if c.accuracy else None, ".3f", NOT_MEASURED),
    "mAP50-95": lambda c: figure_cell(c.accuracy.map50_95 if c.accuracy else None, ".3f", NOT_MEASURED),
    "Limit that binds": lambda c: Cell(binding(c.verdict), c.verdict.checks[0].margin) if c.verdict else "",
    "Front": lambda c: "all chips" if c.on_front else "this chip" if c.on_chip_front else "",
    "Tiles": lambda c: Cell(f"{c.tiles} × {size(c.tile_wh)}", c.tiles) if c.tile_wh else "",
    "Batch × instances": lambda c: f"{c.batch} × {c.instances}",
    "Stage that binds": lambda c: c.binds,
    "Energy (mJ)": lambda c: figure_cell(c.energy_mj),
    "Wh an orbit": lambda c: figure_cell(c.energy_wh_per_orbit) if c.energy_wh_per_orbit else "",
    "Memory (MB)": lambda c: figure_cell(c.memory_mb),
    "Extrapolates": lambda c: "; ".join(c.extrapolates),
}


def candidate_table(
    candidates: Sequence[Candidate], folded_as: str = "", headers: Sequence[str] = tuple(_COLUMNS)
) -> Table:
    columns = {header: [_COLUMNS[header](candidate) for candidate in candidates] for header in headers}
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    return Table(list(columns), list(zip(*columns.values(), strict=True)), folded_as)


def _gains_per_ms(workload: Workload, candidates: Sequence[Candidate]) -> Iterator[Block]:
    """On each chip's first setting, which is its usual one."""
    bases: dict[str, Candidate] = {}
    for candidate in candidates:
        if candidate.model == workload.baseline:
            bases.setdefault(candidate.target, candidate)
    rows: dict[str, dict[str, Cell]] = {}
    for c in candidates:
        base = bases.get(c.target)
        if base and c is not base and c.setting == base.setting and c.accuracy and base.accuracy:
            points = 100 * (c.accuracy.map50_95.value - base.accuracy.map50_95.value)
            ms = c.latency_ms.value - base.latency_ms.value
            text = (
                f"{points / ms:+.2f} ({points:+.1f} in {ms:+.2f} ms)" if abs(ms) > 1e-9 else f"{points:+.1f} at no cost"
            )
            rows.setdefault(c.model, {})[c.target] = Cell(
                text, points / ms if abs(ms) > 1e-9 else None, c.latency_ms.grade
            )
    if rows:
        yield Text(
            f"Points of mAP50-95 gained per millisecond added, against "
            f"{workload.baseline}, at each chip's usual precision:"
        )
        headers = [f"{target} {base.precision}" for target, base in bases.items()]
        yield Table(
            ["Variant", *headers],
            [[model, *(cells.get(target, "") for target in bases)] for model, cells in rows.items()],
        )
