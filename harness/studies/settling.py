"""What to measure next: the runs that would settle an uncertain verdict, or confirm a pass."""

import math
import shlex
from pathlib import Path

from harness.studies.trial import Entry, Trial
from reports.record import CAPACITY, KEEP_UP, Check, NextStep

_MOST_BOARDS = 2
_BY_POWER = {"power_w", "average_power_w", "energy_mj", "radiator_m2"}
_BY_BOARD = _BY_POWER | {"latency_ms", KEEP_UP, "memory_mb", CAPACITY}
_DOWNLINK = "downlink_gb_per_day"


def next_steps(trial: Trial) -> list[NextStep]:
    best = trial.order[0]
    if not best.candidate.verdict:
        return []
    if trial.passes:
        tightest = [check for check in best.candidate.verdict.checks if check.limit in _BY_BOARD][:1]
        return [_on_the_board(trial, best, tightest, "confirm")] if tightest else []
    open_checks = [
        (entry, [check for check in verdict.unmet if check.limit in _BY_BOARD])
        for entry in trial.nearest()
        if (verdict := entry.candidate.verdict) and verdict.outcome != "fail"
    ]
    boards = [_on_the_board(trial, entry, checks, "settle") for entry, checks in open_checks if checks]
    return [*_of_accuracy(trial, best.candidate.verdict.unmet), *boards[:_MOST_BOARDS]]


def _on_the_board(trial: Trial, entry: Entry, checks: list[Check], verb: str) -> NextStep:
    """Three runs, since one timing cannot show how a fit carries over to other sizes."""
    candidate, subject, hardware = entry.candidate, entry.job.subject, entry.job.hardware
    card, (width, height) = subject.load().card, candidate.tile_wh or (0, 0)
    shapes = {(f"{width}x{height}", candidate.batch): None}
    if not card.fixed_batch:
        shapes[f"{width}x{height}", 1 if candidate.batch > 1 else 2] = None
    if not card.fixed_wh:
        half = (max(side // 2 // card.stride_px, 1) * card.stride_px for side in (width, height))
        shapes["x".join(map(str, half)), candidate.batch] = None
    options = ["--precision", candidate.precision, *(["--classes", str(subject.classes)] if subject.classes else [])]
    model, target = _typed(subject.model), _typed(hardware.source)
    commands = [
        ["orbitbench", "measure", model, "--size", tile, "--batch", str(batch), *options, "--out", "timings.csv"]
        for tile, batch in shapes
    ]
    commands.append(["orbitbench", "calibrate", target, "timings.csv", "--out", "my-board.toml"])
    limits = [check.limit for check in checks]
    mode = "" if candidate.power_mode == "default" else f" in power mode {candidate.power_mode}"
    meter = ", with a meter on its input," if _BY_POWER & set(limits) else ""
    names = " and ".join(check.requirement.label for check in checks)
    text = (
        f"To {verb} the {names}, time {subject.label} on the {candidate.unit} of a {hardware.chip.title}{mode}{meter} "
        "and run the study again with my-board.toml as a target."
    )
    return NextStep(text=text, limits=limits, target=candidate.target, commands=list(map(shlex.join, commands)))


def _typed(name: str) -> str:
    """A file as it is reached from here, and never so that it reads as an option."""
    path = Path(name)
    if not path.is_absolute() or not path.is_relative_to(Path.cwd()):
        return name
    relative = str(path.relative_to(Path.cwd()))
    return f"./{relative}" if relative.startswith("-") else relative


def _of_accuracy(trial: Trial, unmet: list[Check]) -> list[NextStep]:
    steps, data, candidate = [], trial.scene.view, trial.order[0].candidate
    scores = [check for check in unmet if not check.requirement.resource]
    if unknown := [check.limit for check in scores if check.outcome == "unknown"]:
        text = trial.scene.accuracy_unknown or (
            "False alarms per km² need the data's ground resolution; give it with `data_gsd_m`."
            if data and candidate.accuracy
            else "This candidate has no such score; give a trained model with `models`, and imagery with `data`."
        )
        steps.append(NextStep(text=text, limits=unknown))
    if close := [check for check in scores if check.outcome == "too close"]:
        names, times = " and ".join(check.requirement.label for check in close), max(map(_more_data, close))
        amount = f"about {math.ceil(times * len(data.scored.samples)):,}" if data and times < 1000 else "more"
        text = f"To settle the {names}, score on {amount} labelled scenes."
        steps.append(NextStep(text=text, limits=[check.limit for check in close]))
    if not candidate.false_alarms_per_km2 and any(c.limit == _DOWNLINK and c.outcome == "too close" for c in unmet):
        text = (
            "The downlink depends on false alarms, which were not scored. Give labelled imagery with `data`, "
            "or state a rate with `false_alarms_per_km2` under [mission]."
        )
        steps.append(NextStep(text=text, limits=[_DOWNLINK]))
    return steps


def _more_data(check: Check) -> float:
    """An interval narrows with the root of the data's size; one on a count of none, with the size itself."""
    if not check.figure:
        return math.inf
    value, (low, high) = check.figure.value, check.figure.span
    reach = (high if check.allowed > value else low) - value
    times = reach / (check.allowed - value) if check.allowed != value else math.inf
    return times if value in (0, 1) else times**2
