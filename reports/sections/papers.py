"""The two papers, each introduced, with our results beside theirs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from reports.chart import Axis, Bar, Chart
from reports.document import Block, Cell, Fold, Heading, Table, Text
from reports.record import AblationSheet, Candidate, Claim, Gain, Workload
from reports.sections.tables import Chips, figure_cell, key_to, weakest_cell
from reports.wording import number, percent, ranged

# Its heading, what it is in two sentences, and what its variants are.
PAPERS = {
    "tiled-targets": (
        "The tiled paper",
        "“On-Orbit Fast Small Target Detection Method Based on Improved YOLOv5 Model” finds small objects in large "
        "satellite scenes on a Black Sesame A1000. It cuts each scene into four tiles, and trims YOLOv5s to a "
        "lightweight network with a single head.",
    ),
    "space-objects": (
        "The space-object paper",
        "“Improved Space Object Detection Based on YOLO11” (Aerospace 2025, 12(7), 568) finds spacecraft and debris "
        "in pictures taken in orbit. It adds four things to YOLO11: a denoising filter (bilateral), a contrast filter "
        "(clahe), extra training on the images whose small objects were missed (replay, checked against random-extra "
        "images), and a head for small objects (p2); the variant with all four is called complete.",
    ),
}


def claim_in_short(claim: Claim, chips: Chips) -> str:
    gain = claim.gains[0]
    return (
        f"On the {chips.title(gain.target)}, the lightweight YOLOv5s is predicted to save "
        f"{ranged(gain.gain_ms, unit='ms')} a scene against the original. Its paper reports about "
        f"{claim.gain_ms.value:g} ms on the A1000."
    )


def claim(found: Claim, chips: Chips) -> Iterator[Block]:
    first = found.gains[0]
    yield Heading(f"The lightweight YOLOv5s and its {found.gain_ms.value:g} ms gain")
    yield Text(claim_in_short(found, chips), "answer", first.gain_ms.grade)
    low, high = first.gain_ms.span
    side = "inside" if low <= found.gain_ms.value <= high else "outside"
    yield Text(
        f"The paper is “{found.paper}”, and its figure lies {side} our 90% interval. The gain is in the network's "
        f"time for {found.scene}. No timing from the paper enters a prediction."
        + f" The chip's structure is not published, so the interval spans {first.structures} possible ones, each "
        "weighted by how well it explains the vendor's timings." * (first.structures > 1)
    )
    rows = [
        [
            chips.cell(gain.target, gain.setting),
            *(Cell(number(ms), ms) for ms in gain.network_ms),
            figure_cell(gain.gain_ms),
        ]
        for gain in found.gains
    ]
    table = Table(["Chip", "Original (ms)", "Lightweight (ms)", "Gain (ms)"], rows, style="one-line")
    yield Fold(
        "The gain on other chips, and the layers that it comes from", [table, *key_to([table]), _by_block(first, chips)]
    )


def _by_block(gain: Gain, chips: Chips) -> Chart:
    bars = [
        Bar(
            row,
            0,
            old - new,
            f"{name}: {number(old)} ms in the original, {number(new)} in the lightweight",
            chips.colour(gain.target),
        )
        for row, (name, (old, new)) in enumerate(gain.by_block_ms.items())
    ]
    return Chart(
        f"Where the gain on the {chips.title(gain.target)} comes from",
        "Each row is a block of layers. A negative gain is a block that the lightweight network adds or enlarges.",
        Axis("Milliseconds saved in a scene"),
        Axis("", names=[name[:20] for name in gain.by_block_ms]),
        bars=bars,
    )


def introduction(paper: str) -> Iterator[Block]:
    heading, summary = PAPERS[paper]
    yield Heading(heading)
    yield Text(summary)


def accuracy_against_latency(workload: Workload, chips: Chips) -> Iterator[Block]:
    """A row for each model, and a column for each chip at the precision with which that chip is fastest."""
    by_chip: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in chips.results.of(workload):
        by_chip[candidate.target].append(candidate)
    settings = {target: min(members, key=lambda c: c.latency_ms.value).setting for target, members in by_chip.items()}
    rows: dict[str, dict[str, Candidate]] = defaultdict(dict)
    for target, members in by_chip.items():
        for candidate in members:
            if candidate.setting == settings[target]:
                rows[candidate.model].setdefault(target, candidate)
    if not rows:
        return
    figures = {
        model: [first.map50, first.map50_95, *(on[target].latency_ms if target in on else None for target in settings)]
        for model, on in rows.items()
        for first in list(on.values())[:1]
    }
    cells = [
        [
            model,
            *(figure_cell(figure, ".3f" if at < 2 else None, "none", graded=False) for at, figure in enumerate(row)),
        ]
        for model, row in figures.items()
    ]
    grades = ["Weakest evidence", *map(weakest_cell, zip(*figures.values(), strict=True))]
    yield Table(["Model", "mAP50", "mAP50-95", *(f"{chips.title(name)} (ms)" for name in settings)], [*cells, grades])
    precisions = sorted({next(iter(on.values())).precision.upper() for on in rows.values()})
    scored = any(c.accuracy and c.accuracy.map50.grade == "measured" for on in rows.values() for c in on.values())
    yield Text(
        "Latencies are for a whole scene, at each chip's fastest precision, with 90% intervals."
        + f" The scores are in {' and '.join(precisions)}." * scored,
        "note",
    )


def gains_for_the_time(workload: Workload, chips: Chips) -> Iterator[Block]:
    """On each chip's first setting, which is its usual one."""
    candidates, bases = chips.results.of(workload), dict[str, Candidate]()
    for candidate in candidates:
        if candidate.model == workload.baseline:
            bases.setdefault(candidate.target, candidate)
    rows: dict[str, dict[str, Cell]] = {}
    for c in candidates:
        base = bases.get(c.target)
        if base and c is not base and c.setting == base.setting and c.map50_95 and base.map50_95:
            points = 100 * (c.map50_95.value - base.map50_95.value)
            ms = c.latency_ms.value - base.latency_ms.value
            rows.setdefault(c.model, {"": Cell(f"{points:+.1f}", points, c.map50_95.grade)})
            rows[c.model][c.target] = Cell(f"{ms:+.2f}", ms, c.latency_ms.grade)
    if rows:
        yield Text(f"What each variant gains against the {workload.baseline}, and the milliseconds that it adds:")
        headers = ["Variant", "Points of mAP50-95", *(f"{chips.title(target)} (ms)" for target in bases)]
        yield Table(headers, [[model, *(cells.get(key, "") for key in ("", *bases))] for model, cells in rows.items()])


def ablations(sheets: Sequence[AblationSheet]) -> Iterator[Block]:
    for sheet in sheets:
        yield Fold(
            f"Our retraining on {sheet.dataset}: which differences are real", list(_ablation(sheet)), in_markdown=True
        )
        yield Fold(f"Each variant's scores on {sheet.dataset}, in FP32", list(_variants(sheet)))


def _ablation(sheet: AblationSheet) -> Iterator[Block]:
    yield from (Text(note, "note") for note in sheet.notes)
    rows = [
        [
            found.comparison,
            found.subset,
            found.metric,
            figure_cell(found.measured.times(100), "+.1f"),
            "one seed" if found.seed_noise is None else f"{100 * found.seed_noise:.1f}",
            figure_cell(found.published.times(100) if found.published else None, "+.1f", "not given"),
            found.finding,
        ]
        for found in sheet.findings
    ]
    headers = ["Comparison", "Images", "Score", "Ours", "Gap between seeds", "The paper's", "Finding"]
    yield Table(headers, rows, style="one-line")
    yield Text(
        "Differences are in points, which are hundredths of mAP. A difference is within noise if its interval holds "
        "zero, or if two training runs with different seeds differ by as much.",
        "note",
    )


def _variants(sheet: AblationSheet) -> Iterator[Block]:
    rows = [
        [
            variant.name,
            f"{variant.subset} ({variant.images})",
            *(figure_cell(score, ".3f") for score in (variant.map50, variant.map50_95)),
            ", ".join(f"{at50:.3f}" for at50, _ in variant.seeds),
            *(Cell(f"{count:,}", count) for count in (variant.images_seen, variant.extra_samples)),
            percent(variant.replay_rate),
        ]
        for variant in sheet.variants
    ]
    headers = ["Variant", "Images", "mAP50", "mAP50-95", "mAP50 of each seed", "Images trained on", "Extra images"]
    yield Table([*headers, "Steps that called for a replay"], rows)
    whole = [variant for variant in sheet.variants if variant.subset == "all"]
    if whole and len(whole[0].by_class) > 1:
        by_class = [[name, *("{:.3f} / {:.3f}".format(*v.by_class[name]) for v in whole)] for name in whole[0].by_class]
        yield Table(["Class: AP50 / AP50-95", *(variant.name for variant in whole)], by_class)
