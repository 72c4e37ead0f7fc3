"""What the mission asks of the chosen candidate: the camera, the orbit's ledger, and radiation."""

from collections.abc import Iterator

from reports.chart import Axis, Chart, Line, Point
from reports.document import Block, Cell, Fold, Table, Text
from reports.record import Candidate, Figure, Ledger, Orbit, Workload
from reports.sections.tables import figure_cell
from reports.wording import amount, number, percent, ranged

Row = tuple[str, Cell | str]


def mission(workload: Workload, best: Candidate) -> Iterator[Block]:
    if workload.orbit:
        rows = [*_orbit(workload.orbit), *(_ledger(best, best.ledger) if best.ledger else ()), *_upsets(workload)]
        if best.energy_wh_per_orbit:
            rows.append(("Energy for an orbit (Wh)", figure_cell(best.energy_wh_per_orbit)))
        table = Table(["Item", "Figure (90% interval)"], rows, style="one-line")
        yield Fold("The orbit's ledger: data rates, power, heat, downlink and upsets", [table], in_markdown=True)
    if camera := list(_camera(workload)):
        yield Fold("What the camera can see: accuracy against resolution", camera, in_markdown=True)


def _orbit(orbit: Orbit) -> Iterator[Row]:
    yield "An orbit takes (minutes)", number(orbit.period_s / 60)
    yield "Speed over the ground (km/s)", number(orbit.ground_speed_km_per_s)
    if orbit.km2_per_day is not None and orbit.pixels_gb_per_day is not None and orbit.lines_per_s is not None:
        yield "Ground imaged in a day (km²)", number(orbit.km2_per_day)
        yield "Downlink if every pixel were sent (GB a day)", number(orbit.pixels_gb_per_day)
        yield "Lines a second that the camera gives", number(orbit.lines_per_s)
    else:
        yield "A scene arrives every (ms)", number(orbit.scene_interval_ms)
        yield "Pixels of an orbit (GB)", number(orbit.pixel_bytes_per_orbit / 1e9)
        yield "Detections of an orbit (MB)", number(orbit.detection_bytes_per_orbit / 1e6)


def _ledger(best: Candidate, ledger: Ledger) -> Iterator[Row]:
    def known(label: str, figure: Figure | None) -> Row:
        return label, figure_cell(figure)

    yield known("Lines a second that the candidate sustains", ledger.lines_per_s)
    yield "Lines by which scenes overlap along the track", f"{ledger.overlap_lines:,}"
    yield known("Buffer for the lines that wait (MB)", ledger.buffer_mb)
    yield known("Time for a scene, at worst (ms)", best.latency_ms)
    if ledger.screen_ms:
        yield known("Of which the screening classifier takes (ms)", ledger.screen_ms)
        yield "Time for a scene, averaged over clear and cloudy ones (ms)", number(ledger.mean_latency_ms)
    yield known("Peak power (W)", best.power_w)
    yield known("Idle power (W)", best.idle_w)
    yield known("Time to start (s)", best.startup_ms and best.startup_ms.times(1e-3))
    yield known("Average power, left on between passes (W)", ledger.left_on_w)
    yield known("Average power, switched off between passes (W)", ledger.switched_off_w)
    yield (
        "Greatest share of the orbit that can be imaged within the limits",
        percent(ledger.greatest_duty).replace("–", "unknown"),
    )
    yield known("Heat to shed, on average (W)", best.average_power_w)
    yield known("Radiator area that sheds it (m²)", best.radiator_m2)
    if ledger.peak_radiator_m2 is not None:
        yield "Radiator area that sheds the peak (m²)", number(ledger.peak_radiator_m2)
    yield "Detections in a day", number(ledger.detections_per_day)
    yield known("Downlink, with a cut-out for each detection (GB a day)", best.downlink_gb_per_day)


def _upsets(workload: Workload) -> Iterator[Row]:
    if reload := workload.reload:
        yield "Bits of the weights that flip in a day", number(reload.upsets_per_day)
        share = reload.harmful_share and reload.harmful_share.times(100)
        yield "Flips that spoil a scene (%)", figure_cell(share, missing="not measured, so all are counted")
        yield "Reload the weights every (hours); plan on the low end", figure_cell(reload.interval_h)


def _camera(workload: Workload) -> Iterator[Block]:
    scores = [(found.accuracy.gsd_m, found) for found in workload.resolutions if found.accuracy.gsd_m]
    if scores:
        points = [
            Point(
                gsd_m,
                found.accuracy.map50.value,
                f"At {amount(gsd_m, 'm')}, scale {amount(found.scale)}: mAP50 {ranged(found.accuracy.map50, '.3f')}",
                None,
                y_span=found.accuracy.map50.span,
            )
            for gsd_m, found in scores
        ]
        mission_m = workload.mission.gsd_m if workload.mission else None
        yield Chart(
            "Accuracy against ground resolution",
            f"{scores[0][1].model} on the data, resampled to each resolution and fed at the scale that scores best. "
            "Bars are 90% intervals.",
            Axis("Metres a pixel", log=True, limit=mission_m, limit_text=f"this camera, {amount(mission_m or 0, 'm')}"),
            Axis("mAP50"),
            points,
            lines=[Line([(point.x, point.y) for point in points])],
        )
    if workload.object_sizes:
        yield Text("The median of the labelled objects' longer sides.")
        rows = [
            [size.name, Cell(f"{size.objects:,}", size.objects), *map(_side_cell, (size.metres, size.pixels))]
            for size in workload.object_sizes
        ]
        yield Table(["Class", "Objects", "Metres", "Pixels through this camera"], rows, style="one-line")


def _side_cell(side: float | None) -> Cell:
    return Cell("unknown" if side is None else number(side, 2), side)
