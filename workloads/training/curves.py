"""Plots of a training run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from workloads.outputs import replacing


def plot_curves(history: Sequence[Mapping[str, float]], path: Path) -> None:
    keys = list(dict.fromkeys(key for row in history for key in row))
    panels = {
        "Training loss": [key for key in keys if key.endswith("_loss")],
        "Held-out score": ["map50", "map50_95"],
    }
    if any(row["extra_samples"] for row in history):
        panels["Replay per epoch"] = [key for key in ("extra_samples", "steps_under_tau") if key in keys]
    figure = Figure((4 * len(panels), 3.2), layout="constrained")
    for axes, (title, columns) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for column in columns:
            rows = [row for row in history if column in row]
            axes.plot([row["epoch"] for row in rows], [row[column] for row in rows], ".-", label=column)
        axes.set(title=title, xlabel="Epoch", ylim=(0, None))
        axes.legend()
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
