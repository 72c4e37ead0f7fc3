"""Detectors designed for a chip, beside the tiled paper's two."""

from collections.abc import Iterator, Sequence

from reports.chart import Axis, Chart, Point
from reports.document import Block, Cell, Fold, Heading, Items, Table, Text
from reports.record.training import DesignRow, DesignSheet
from reports.sections.tables import figure_cell
from reports.wording import number, ranged, size

_COLOURS = {"chosen": 0, "candidate": 0, "baseline": 1, "paper": 1}


def in_short(sheet: DesignSheet) -> str:
    chosen, baseline = sheet.rows[:2]
    speed = (
        f"{number(chosen.speed_up, 2)} times as fast as"
        if chosen.speed_up >= 1
        else f"{number(1 / chosen.speed_up, 2)} times slower than"
    )
    return (
        f"On {sheet.target}, the detector designed for {sheet.dataset} is predicted to be {speed} {baseline.name}, "
        f"and scores mAP50 {chosen.map50.value:.3f} against {baseline.map50.value:.3f}: a difference of "
        f"{ranged(sheet.map50_gain, '+.3f')}." + " It misses the accuracy that was aimed at." * (not sheet.met)
    )


def network_table(sheet: DesignSheet, count: int | None = None) -> Table:
    rows = [
        [
            Cell(row.name, note="chosen" * (row.role == "chosen")),
            Cell(f"{row.epochs} of {sheet.epochs}", row.epochs),
            Cell(f"{row.fold_map50:.3f}", row.fold_map50),
            figure_cell(row.map50, ".3f", graded=False),
            figure_cell(row.latency_ms),
            Cell(f"{number(row.speed_up, 2)}×", row.speed_up),
        ]
        for row in sheet.rows[:count]
    ]
    return Table(["Network", "Epochs", "mAP50, fold", "mAP50, validation", "Scene (ms)", "Speed-up"], rows)


def designs(sheets: Sequence[DesignSheet]) -> Iterator[Block]:
    if sheets:
        yield Heading("Detectors designed for the chip")
        yield Text(
            "A search prices thousands of small YOLOv5 networks and trains a few. It gives the tiled paper's two "
            "networks the same training, so their scores here may differ from those that longer training reaches."
        )
    for sheet in sheets:
        method = Items([*_method(sheet), *sheet.notes])
        detail: list[Block] = [_chart(sheet), network_table(sheet), _structures(sheet), method]
        yield Text(in_short(sheet), "answer" * (len(sheets) == 1))
        if len(sheets) == 1:
            yield from detail
        else:
            yield network_table(sheet, 3)
            yield Fold(f"All {len(sheet.rows)} trained networks, and the method", detail)


def _method(sheet: DesignSheet) -> list[str]:
    seeds = ", ".join(f"{score:.3f}" for score in sheet.rows[1].seeds)
    return [
        f"The aim was {sheet.aim}. Of {sheet.priced:,} networks that were priced, those listed were trained from "
        f"scratch, which took {sheet.training_minutes:.0f} minutes in all. The less promising were stopped early.",
        "The choice was made on a fold of the training images. The validation part was scored afterwards, in the "
        f"arithmetic of {sheet.target} ({sheet.setting}). Ranges are 90% intervals over scenes, and leave out the "
        f"effect of the seed; the baseline's seeds scored {seeds}.",
        f"Times are predicted for one {size(sheet.scene_wh)} scene, from a raw frame in memory to merged boxes.",
    ]


def _structures(sheet: DesignSheet) -> Table:
    rows = [
        [
            row.name,
            row.description,
            figure_cell(row.map50_95, ".3f", graded=False),
            figure_cell(row.energy_mj),
            Cell(str(row.fallback_kernels), row.fallback_kernels),
        ]
        for row in sheet.rows
    ]
    return Table(["Network", "Structure", "mAP50-95", "Energy (mJ)", "Layers that leave the unit"], rows)


def _chart(sheet: DesignSheet) -> Chart:
    def point(row: DesignRow) -> Point:
        return Point(
            row.latency_ms.value,
            row.map50.value,
            f"{row.name}: mAP50 {row.map50.value:.3f}, {number(row.latency_ms.value)} ms",
            _COLOURS[row.role],
            row.latency_ms.span,
            row.map50.span,
            "dot" if row.epochs == sheet.epochs else "ring",
            faint=row.role == "candidate",
            label="Chosen" * (row.role == "chosen"),
        )

    return Chart(
        f"Designs for {sheet.dataset} on {sheet.target}",
        "Every trained network. A ring is one that was stopped early.",
        Axis("Predicted time for a scene (ms)", log=True),
        Axis("mAP50 on the validation part"),
        [point(row) for row in sheet.rows],
        legend={"Designed": 0, "The paper's": 1},
    )
