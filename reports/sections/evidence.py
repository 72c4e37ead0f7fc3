"""What stands behind the figures: the chips, held-out error, sample detections and provenance."""

from collections.abc import Iterator, Sequence

from reports.document import Block, Cell, Heading, Images, Table, Text
from reports.figures import CHIP_PLOTS, VALIDATION, chip_file, picture_file
from reports.record import HeldOutError, Results, StageTime
from reports.wording import GRADES, describe, number, percent, ranged


def stage_table(stages: Sequence[StageTime], folded_as: str = "") -> Table:
    rows = [[stage.name, stage.unit, Cell(number(stage.busy_ms), stage.busy_ms, stage.grade)] for stage in stages]
    return Table(["Stage", "Unit", "Busy (ms)"], rows, folded_as)


def chips(results: Results) -> Iterator[Block]:
    if results.chips:
        yield Heading("Chips")
    for index, chip in enumerate(results.chips):
        example = chip.example
        yield Heading(chip.title or chip.name, 3)
        yield (
            Text(f"Space heritage: {chip.heritage}", tag="published")
            if chip.heritage
            else Text("No space heritage is recorded.")
        )
        yield Text(
            f"Shown: {describe(example)}, {ranged(example.latency_ms, unit='ms')}, bound by {example.binds}.",
            tag=example.latency_ms.grade,
        )
        yield Images({chip_file(index, plot): caption for plot, caption in CHIP_PLOTS.items()})
        yield stage_table(example.stages, "The scene's stages")
        slowest = sorted(chip.layers, key=lambda layer: -layer.ms)[:15]
        rows = [[layer.name, Cell(number(layer.ms), layer.ms), layer.bound] for layer in slowest]
        yield Table(["Kernel", "ms a batch", "Bound by"], rows, "The slowest kernels")
        yield Table(["Field", "Source"], list(chip.sources.items()), "Where the chip's figures are from")


def error_table(errors: Sequence[HeldOutError]) -> Table:
    rows = [
        [
            error.chip,
            f"{error.unit} {error.runtime}",
            *(Cell(str(count), count) for count in (len(error.points_ms), error.models)),
            *(
                Cell(percent(share), share)
                for share in (error.model_out, error.family_out, error.flops_plus_constant, error.roofline)
            ),
            percent(None if error.inside_interval is None else error.inside_interval / len(error.points_ms)),
        ]
        for error in errors
    ]
    return Table(
        [
            "Chip",
            "Unit",
            "Rows",
            "Models",
            "Model out",
            "Family out",
            "FLOPs + constant",
            "Roofline",
            "In interval",
        ],
        rows,
    )


def validation(errors: Sequence[HeldOutError]) -> Iterator[Block]:
    if errors:
        yield Heading("How far the predictions miss")
        yield Text(
            "Mean absolute error on published timings that were left out of the fit, one "
            "model or one family at a time, beside "
            "two baselines. The model's form was chosen with these timings in view, so expect more on new ones."
        )
        yield error_table(errors)
        yield Images({VALIDATION: "Predicted against measured"})


def pictures(results: Results) -> Iterator[Block]:
    if results.pictures:
        yield Heading("Sample detections")
        yield Images({picture_file(index): picture.caption for index, picture in enumerate(results.pictures)})


def provenance(results: Results) -> Iterator[Block]:
    yield Heading("Evidence and provenance")
    yield Table(["Grade", "Meaning"], [[Cell("", tag=grade), meaning] for grade, meaning in GRADES.items()])
    yield Text(
        "Ranges are 90% intervals: from held-out error for a prediction, and from a bootstrap "
        "over scenes for a score. Energy is the "
        "power mode's whole budget for the whole time. Memory is weights, live activations and "
        "the scene, without the runtime's own.",
        "note",
    )
    yield Table(["Item", "Value"], list(results.provenance.items()))
