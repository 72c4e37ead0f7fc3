"""The figures, as SVG."""

import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from reports.decision import choice_by_target, map50_of
from reports.record import Candidate, ChipSheet, Gain, HeldOutError, Workload

Draw = Callable[[Axes], None]
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#555555", "#8c6d31")
_BOUNDS = dict(zip(("compute", "memory", "launch", "fallback"), _COLOURS, strict=False))
_MARKERS = "os^DvPX*<>hp"
_STYLE: Any = {
    "text.parse_math": False,  # names are text
    "svg.fonttype": "none",
    "svg.hashsalt": "orbitbench",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_MOST_VECTOR_POINTS, _MOST_NAMES = 1000, 14


def as_svg(draw: Draw, inches: tuple[float, float] = (7.2, 4.2)) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure(inches, layout="constrained")
        draw(figure.subplots())
        figure.savefig(
            buffer,
            format="svg",
            dpi=130,
            metadata={"Date": None, "Creator": None, "Format": None, "Type": None},
        )
    return buffer.getvalue()


def _ranges(
    draw: Callable[..., object], places: Sequence[float], spans: Sequence[tuple[float, float]], colours: Sequence[str]
) -> None:
    draw(places, *np.transpose(spans), colours, lw=0.9, alpha=0.55)


def trade_off(workload: Workload, candidates: Sequence[Candidate], axes: Axes) -> None:
    """Accuracy against latency. The candidates share one data set."""
    colours, markers = (
        _keyed([c.target for c in candidates], _COLOURS),
        _keyed([c.model for c in candidates], _MARKERS),
    )
    crowded, series = len(candidates) > _MOST_VECTOR_POINTS, defaultdict(list)
    for candidate in candidates:
        series[colours[candidate.target], markers[candidate.model]].append(
            (candidate.latency_ms.value, map50_of(candidate))
        )
    for (colour, marker), points in series.items():
        axes.plot(*np.transpose(points), marker, color=colour, markersize=4.5, alpha=0.8, rasterized=crowded)
    marked = [c for c in candidates if c.on_chip_front or len(candidates) <= 16]
    shades = [colours[c.target] for c in marked]
    _ranges(axes.hlines, [map50_of(c) for c in marked], [c.latency_ms.span for c in marked], shades)
    scores = [c.accuracy.map50.span for c in marked if c.accuracy]
    _ranges(axes.vlines, [c.latency_ms.value for c in marked], scores, shades)
    front = sorted((c.latency_ms.value, map50_of(c)) for c in candidates if c.on_front)
    (line,) = axes.plot(
        *np.transpose(front),
        "o-",
        color="black",
        drawstyle="steps-post",
        lw=1,
        markersize=10,
        fillstyle="none",
    )
    if workload.budget.map50 is not None:
        axes.axhline(workload.budget.map50, color="grey", linestyle="--", lw=1)
    accuracy = candidates[0].accuracy
    axes.set_ylabel(f"mAP50 on {_short(accuracy.dataset)} ({accuracy.map50.grade})" if accuracy else "")
    shapes = {name: Line2D([], [], marker=marker, color="grey", lw=0) for name, marker in markers.items()}
    _latency_axis(axes, workload)
    _legend(axes, _swatches(colours) | (shapes if len(shapes) <= len(_MARKERS) else {}) | {"Pareto front": line})


def latencies(workload: Workload, candidates: Sequence[Candidate], axes: Axes) -> None:
    """Where accuracy was not measured: each model's best setting on each chip."""
    colours, by_model = _keyed([c.target for c in candidates], _COLOURS), defaultdict(list)
    for candidate in candidates:
        by_model[candidate.model].append(candidate)
    models = list(by_model)[: 2 * _MOST_NAMES]
    shown = [(row, c) for row, model in enumerate(models) for c in choice_by_target(by_model[model])]
    rows = [row + 0.7 * ((list(colours).index(c.target) + 0.5) / len(colours) - 0.5) for row, c in shown]
    shades = [colours[c.target] for _, c in shown]
    _ranges(axes.hlines, rows, [c.latency_ms.span for _, c in shown], shades)
    axes.scatter([c.latency_ms.value for _, c in shown], rows, 16, shades)
    axes.set_yticks(range(len(models)), [_short(model) for model in models])
    axes.set(ylim=(len(models) - 0.5, -0.5), ylabel="Accuracy not measured")
    _latency_axis(axes, workload)
    _legend(axes, _swatches(colours))


def roofline(chip: ChipSheet, axes: Axes) -> None:
    layers = [layer for layer in chip.layers if layer.macs and layer.ms]
    ridge = chip.peak_gmacs_per_s / chip.dram_gb_per_s
    intensity = np.array([layer.macs / layer.bytes for layer in layers])
    ends = np.array([intensity.min(initial=ridge) / 2, ridge, intensity.max(initial=ridge) * 2])
    axes.plot(ends, np.minimum(ends * chip.dram_gb_per_s, chip.peak_gmacs_per_s), color="black", lw=1)
    axes.scatter(
        intensity,
        [layer.macs / layer.ms / 1e6 for layer in layers],
        12,
        [_BOUNDS[layer.bound] for layer in layers],
    )
    axes.set(xlabel="MACs per byte", ylabel="Predicted GMAC/s")
    _logarithmic(axes, "xy")


def breakdown(chip: ChipSheet, axes: Axes) -> None:
    """Each kernel's time, in graph order."""
    edges = np.arange(len(chip.layers) + 1)
    for bound, colour in _BOUNDS.items():
        if any(times := [layer.ms * (layer.bound == bound) for layer in chip.layers]):
            axes.stairs(times, edges, fill=True, color=colour, label=bound)
    axes.set(xlabel="Kernel", ylabel="Milliseconds a batch")
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        columnspacing=0.8,
        handlelength=0.8,
        handletextpad=0.3,
    )


def timeline(chip: ChipSheet, axes: Axes) -> None:
    stages = list(dict.fromkeys(stage for stage, *_ in chip.timeline))
    for row, name in enumerate(stages):
        spans = [span for span in chip.timeline if span[0] == name]
        shades = [_COLOURS[instance % len(_COLOURS)] for _, instance, _, _ in spans]
        axes.broken_barh([(start, end - start) for *_, start, end in spans], (row - 0.35, 0.7), color=shades, lw=0.4)
    axes.set_yticks(range(len(stages)), stages)
    axes.set(xlabel="Milliseconds", ylim=(len(stages) - 0.5, -0.5))


def gain_by_block(gain: Gain, axes: Axes) -> None:
    rows = np.arange(len(gain.by_block_ms))
    for side, label in enumerate(("original", "lightweight")):
        axes.barh(
            rows + 0.4 * side - 0.2,
            [pair[side] for pair in gain.by_block_ms.values()],
            0.4,
            color=_COLOURS[side],
            label=label,
        )
    axes.set_yticks(rows, list(gain.by_block_ms))
    axes.set(
        xlabel=f"Milliseconds a scene on {_short(gain.target)} ({gain.gain_ms.grade})",
        ylim=(len(rows) - 0.5, -0.5),
    )
    axes.legend()


def predicted_against_measured(errors: Sequence[HeldOutError], axes: Axes) -> None:
    colours = _keyed([error.chip for error in errors], _COLOURS)
    for error in errors:
        points = np.array(error.points_ms, float)
        axes.scatter(points[:, 0], points[:, 1], 9, colours[error.chip], alpha=0.7, linewidths=0)
    times = [measured for error in errors for measured, _ in error.points_ms]
    axes.plot([min(times), max(times)], [min(times), max(times)], color="black", lw=0.7)
    axes.set(xlabel="Timed on the board (ms)", ylabel="Predicted with that model left out (ms)")
    _logarithmic(axes, "xy")
    _legend(axes, _swatches(colours))


def _keyed(names: Sequence[str], styles: Sequence[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle(styles), strict=False))


def _swatches(colours: dict[str, str]) -> dict[str, Any]:
    return {name: Line2D([], [], color=colour, lw=4) for name, colour in list(colours.items())[:_MOST_NAMES]}


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= 28 else "…" + name[-27:]


def _legend(axes: Axes, handles: dict[str, Any]) -> None:
    axes.legend(list(handles.values()), [_short(name) for name in handles], loc="upper left", bbox_to_anchor=(1, 1))


def _latency_axis(axes: Axes, workload: Workload) -> None:
    for limit_ms in filter(None, (workload.budget.latency_ms, workload.scene_interval_ms)):
        axes.axvline(limit_ms, color="grey", linestyle="--", lw=1)
    axes.set_xlabel("Latency (ms), with 90% intervals")
    _logarithmic(axes, "x")
    axes.grid(axis="x", alpha=0.25)


def _logarithmic(axes: Axes, which: str) -> None:
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 60 * low else (1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())
        axis.set_minor_locator(LogLocator(subs=(1,)))
