"""What stands behind the figures: held-out error, the study, and the digests of its inputs."""

from collections.abc import Callable, Iterator, Sequence

from reports.chart import Axis, Chart, Line, Point
from reports.document import Block, Cell, Code, Fold, Heading, Photo, Table, Text
from reports.record import HeldOutError, Results
from reports.record.chips import ResourceError
from reports.sections.chips import chip_sheets
from reports.sections.tables import Chips
from reports.wording import number, percent

_MOST_POINTS = 400


def evidence(chips: Chips) -> Iterator[Block]:
    results = chips.results
    yield Heading("Evidence")
    yield Text(
        "A 90% interval is the range that should hold the true figure nine times in ten. For a prediction it comes "
        "from how far orbitbench missed measurements that it was not fitted to. For a score it comes from how few "
        "scenes and objects were labelled."
    )
    if results.validation:
        yield Fold("How far the predictions miss, chip by chip", list(_errors(results.validation, chips)))
    if results.resource_errors:
        yield Fold("How far power, memory and the CPU's stages miss", [_resource_table(results.resource_errors)])
    yield from chip_sheets(chips)
    if results.skipped:
        yield Fold(
            "Combinations that a chip cannot run", [Table(["Combination"], [[line] for line in results.skipped])]
        )
    if results.pictures:
        yield Fold("Sample detections", [Photo(p.caption, p.jpeg_base64) for p in results.pictures], in_markdown=True)
    yield Fold("The study, its inputs and the software", list(_provenance(results)), in_markdown=True)


def _errors(errors: Sequence[HeldOutError], chips: Chips) -> Iterator[Block]:
    yield Text(
        "Each timed network was left out of the fit in turn, and predicted from the others. The table gives the mean "
        "miss, beside two simple rules that were tested in the same way. The cost model's form was chosen with the "
        "published timings in view, so expect somewhat more error on new ones."
    )
    yield error_table(errors, chips.cell)
    if any(predicted for error in errors for _, predicted in error.points_ms):
        yield predicted_against_measured(errors, chips.colour)


def _resource_table(errors: Sequence[ResourceError]) -> Table:
    rows = [
        [e.label, e.left_out, str(e.rows), *map(percent, (e.error, e.baseline_error, e.inside_interval))]
        for e in errors
    ]
    return Table(["Figure", "Left out", "Measurements", "Error", "Work plus a constant", "Inside the interval"], rows)


def error_table(errors: Sequence[HeldOutError], chip_cell: Callable[[str], Cell] = Cell) -> Table:
    has_notes = any(error.note for error in errors)
    rows = []
    for error in errors:
        timings = error.timings or len(error.points_ms)
        inside = error.inside_interval / timings if timings and error.inside_interval is not None else None
        shares = (error.model_out, error.detectors_out, error.family_out, error.flops_plus_constant, error.roofline)
        rows.append(
            [
                chip_cell(error.chip),
                f"{error.unit} {error.runtime}",
                *(Cell(str(count or "–"), count) for count in (timings, error.models)),
                *(Cell(percent(share), share) for share in (*shares, inside)),
                *[error.note] * has_notes,
            ]
        )
    headers = ["Chip", "Unit and runtime", "Timings", "Networks", "Network left out", "Detectors alone"]
    headers += ["Family left out", "FLOPs plus a constant", "Roofline", "Inside the interval", *["Note"] * has_notes]
    return Table(headers, rows)


def predicted_against_measured(errors: Sequence[HeldOutError], colour: Callable[[str], int] | None = None) -> Chart:
    legend = {
        name: colour(name) if colour else index for index, name in enumerate(dict.fromkeys(e.chip for e in errors))
    }
    points = [
        Point(
            timed,
            predicted,
            f"{e.chip} {e.unit}: timed {number(timed)} ms, predicted {number(predicted)}",
            legend[e.chip],
            faint=True,
        )
        for e in errors
        for timed, predicted in e.points_ms
        if predicted
    ]
    stride, times = 1 + len(points) // _MOST_POINTS, [point.x for point in points] or [1]
    return Chart(
        "Predicted against measured",
        "A point on the line is predicted exactly." + f" One timing in {stride} is drawn." * (stride > 1),
        Axis("Timed on the board (ms)", log=True),
        Axis("Predicted with that network left out (ms)", log=True),
        points[::stride],
        lines=[Line([(min(times), min(times)), (max(times), max(times))])],
        legend=legend,
    )


def _provenance(results: Results) -> Iterator[Block]:
    if results.study:
        yield Code(results.study.strip())
    if results.overrides:
        yield Table(["Option", "Given in place of the study's own"], list(results.overrides.items()))
    if results.inputs:
        yield Table(["Input", "Kind", "Digest of its content"], [(i.name, i.kind, i.digest) for i in results.inputs])
    yield Table(["Item", "Value"], list(results.provenance.items()))
