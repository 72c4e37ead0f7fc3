"""Each chip in detail: its record in space, where its time goes, and where its figures are from."""

from collections import Counter
from collections.abc import Iterator

from reports.chart import Axis, Bar, Chart, Line, Point
from reports.document import Block, Cell, Fold, Table, Text
from reports.record import ChipSheet
from reports.sections.tables import Chips
from reports.wording import listed, number, ranged

_BOUNDS = {
    "compute": "arithmetic",
    "memory": "moving data",
    "launch": "starting kernels",
    "fallback": "layers that the accelerator cannot run",
}
_SLOWEST = 8


def chip_sheets(chips: Chips) -> Iterator[Block]:
    for sheet in chips.results.chips:
        title = f"{sheet.title or sheet.name}: its record in space, where its time goes, and its sources"
        yield Fold(title, list(_sheet(sheet, chips)))


def _sheet(sheet: ChipSheet, chips: Chips) -> Iterator[Block]:
    example, colour = sheet.example, chips.colour(sheet.name)
    yield Text(sheet.heritage, tag="published") if sheet.heritage else Text("No use in space is recorded.")
    if sheet.radiation:
        yield Text(f"Radiation: {sheet.radiation}", tag="published")
    spent: Counter[str] = Counter()
    for layer in sheet.layers:
        spent[_BOUNDS[layer.bound]] += layer.ms  # type: ignore[assignment]
    shares = listed(f"{ms / spent.total():.0%} {cause}" for cause, ms in spent.most_common() if ms)
    yield Text(
        f"{chips.describe(example)} takes {ranged(example.latency_ms, unit='ms')}. Its longest stage is "
        f"“{example.binds}”. Inside the network, the time is set by: {shares}.",
        tag=example.latency_ms.grade,
    )
    stages = [
        [stage.name, stage.unit, Cell(number(stage.busy_ms), stage.busy_ms, stage.grade)] for stage in example.stages
    ]
    yield from [Table(["Stage", "Runs on", "Busy for (ms)"], stages)] * bool(stages)
    if sheet.timeline:
        names = list(dict.fromkeys(stage for stage, *_ in sheet.timeline))
        bars = [
            Bar(names.index(stage), start, end, f"{stage}, copy {instance + 1} of the model", colour)
            for stage, instance, start, end in sheet.timeline
        ]
        yield Chart(
            "A scene, stage by stage",
            "The first batches of tiles.",
            Axis("Milliseconds"),
            Axis("", names=names),
            bars=bars,
        )
    yield _roofline(sheet, colour)
    slowest = sorted(sheet.layers, key=lambda layer: -layer.ms)[:_SLOWEST]
    rows = [[layer.name, Cell(number(layer.ms), layer.ms), _BOUNDS[layer.bound]] for layer in slowest]
    yield Table(["Slowest layers", "Time for a batch (ms)", "Set by"], rows)
    yield Table(["Value in the chip file", "Source"], list(sheet.sources.items()))


def _roofline(sheet: ChipSheet, colour: int) -> Chart:
    points = [
        Point(layer.macs / layer.bytes, layer.macs / layer.ms / 1e6, f"{layer.name}: {number(layer.ms)} ms", colour)
        for layer in sheet.layers
        if layer.macs and layer.ms and layer.bytes
    ]
    ridge = sheet.peak_gmacs_per_s / sheet.dram_gb_per_s
    reach = [ridge, *(point.x for point in points)]
    roof = [(x, min(x * sheet.dram_gb_per_s, sheet.peak_gmacs_per_s)) for x in (min(reach) / 2, ridge, max(reach) * 2)]
    return Chart(
        "Each layer against the chip's limits",
        "The line is what the memory and the arithmetic allow. A layer above its slope keeps its data in the cache.",
        Axis("Multiply-adds for each byte moved", log=True),
        Axis("Billions of multiply-adds a second", log=True),
        points,
        lines=[Line(roof)],
    )
