"""rebuild: remake the data that ships, in a checkout."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from harness.cli.options import show
from harness.compilation import refresh_loop_rates
from harness.inputs import InputError
from harness.validation import refit_built_in_chips
from workloads.models.catalog import ARCHITECTURES

app = Typer(name="rebuild", no_args_is_help=True, help="Remake the data that ships (for maintainers).")


@app.command()
def chips() -> None:
    """Refit the built-in chips to the published timings."""
    show(*map(str, refit_built_in_chips()))


@app.command()
def loops() -> None:
    """Store the CPUs' rates from their compiled inner loops, through llvm-mca. Refit the chips afterwards."""
    show(*map(str, refresh_loop_rates()))


@app.command()
def graphs(
    names: Annotated[list[str] | None, Argument(help="Default: all. The classifiers need timm.")] = None,
) -> None:
    """Export the weight-free graphs from their torch definitions."""
    from workloads.networks.timed.graphs import regenerate_graph

    if unknown := set(names or ()) - ARCHITECTURES.keys():
        raise InputError(f"{min(unknown)}: not a built-in model")
    for name in names or ARCHITECTURES:
        show(str(regenerate_graph(name)))


@app.command()
def sample(
    cars: Annotated[Path, Option(metavar="DATASET", help="The KIT AIS part of the aerial cars data set.")],
    work: Annotated[Path, Option(metavar="DIR")] = Path("runs/sample"),
) -> None:
    """Train the `sample` model."""
    import workloads.networks  # noqa: F401 - says what to install if torch is missing
    from workloads.training.sample import rebuild_sample

    show(str(rebuild_sample(cars, work)))
