"""What to measure next: the runs that would settle an uncertain verdict, or confirm a pass."""

import csv
import io
import math
import shlex
from pathlib import Path

from harness.studies.trial import Entry, Trial
from reports.record import CAPACITY, KEEP_UP, Check, NextStep
from reports.record.budget import OF_AN_ORBIT
from reports.wording import listed
from targets.chips.spec import plain_name

_MOST_BOARDS = 2
_CHIP = "my-board.toml"
_BY_POWER = {"power_w", "average_power_w", "energy_mj", "radiator_m2"}
_BY_BOARD = _BY_POWER | {"latency_ms", KEEP_UP, "memory_mb", CAPACITY}
_DOWNLINK = "downlink_gb_per_day"


def next_steps(trial: Trial) -> list[NextStep]:
    best = trial.order[0]
    if not best.candidate.verdict:
        return []
    if trial.passes:
        tightest = [check for check in best.candidate.verdict.checks if check.limit in _BY_BOARD][:1]
        return [_on_the_board(best, tightest, "confirm")] if tightest else []
    of_an_orbit = [key for key in trial.spec.budget.limits if key in OF_AN_ORBIT]
    if of_an_orbit and not trial.spec.mission:
        return [NextStep(text=f"To judge {listed(of_an_orbit)}, add a [mission] to the study.", limits=of_an_orbit)]
    open_checks = [
        (entry, [check for check in verdict.unmet if check.limit in _BY_BOARD])
        for entry in trial.nearest()
        if (verdict := entry.candidate.verdict) and verdict.outcome != "fail"
    ]
    boards = [_on_the_board(entry, checks, "settle") for entry, checks in open_checks if checks]
    return [*_of_accuracy(trial, best.candidate.verdict.unmet), *boards[:_MOST_BOARDS]]


def _on_the_board(entry: Entry, checks: list[Check], verb: str) -> NextStep:
    candidate, hardware, engine = entry.candidate, entry.job.hardware, entry.job.engine(entry.setting)
    limits, mode = [check.limit for check in checks], candidate.power_mode * (len(hardware.chip.power_modes) > 1)
    table, also, blanks = f"timings-{plain_name(Path(hardware.given).stem)}.csv", [], []
    if _BY_POWER & set(limits):
        also, blanks = ["power"], ["power_w", "idle_w"]
    if {"memory_mb", CAPACITY} & set(limits):
        also, blanks = [*also, "memory"], [*blanks, "memory_mb"]
    if (engine.unit.kind, engine.runtime_name) == ("gpu", "tensorrt"):
        commands = _by_measure(entry, table, "--provider", "tensorrt")
    elif engine.unit.kind == "cpu" and candidate.precision != "fp16":
        commands = _by_measure(entry, table)
    else:
        blanks = ["latency_ms", *blanks]
        commands = [*_by_hand(entry, table, blanks), "# Time each row with the vendor's own tool."]
    if entry.job.fixed_batch(entry.setting) not in (None, candidate.batch):
        commands.insert(0, f"# First export the model for batches of {candidate.batch}.")
    commands += [f"# Fill in the table's {', '.join(blanks)}."] * bool(blanks)
    fitted = ["--target", _typed(hardware.source), *["--power-mode", mode] * bool(mode), "--out", _CHIP]
    commands += [shlex.join(["orbitbench", "calibrate", table, *fitted]), f"# Run the study with --target {_CHIP}."]
    runs = {1: "once", 2: "in two runs", 3: "in three runs"}[len(_runs(entry))]
    text = (
        f"Time {candidate.model} {runs} on the {candidate.unit.upper()} of the {hardware.chip.title}"
        + f" in its {mode} mode" * bool(mode)
        + f", and read its {listed(also)}" * bool(also)
        + f". That would {verb} the {listed(check.requirement.label for check in checks)}."
    )
    return NextStep(text=text, limits=limits, target=candidate.target, commands=commands)


def _runs(entry: Entry) -> list[tuple[int, int, int]]:
    """Width, height and batch: the candidate's own, and two more, since one timing cannot show how a fit carries."""
    card, (width, height), batch = (
        entry.job.subject.load().card,
        entry.candidate.tile_wh or (0, 0),
        entry.candidate.batch,
    )
    half = [max(side // 2 // card.stride_px, 1) * card.stride_px for side in (width, height)]
    other_batch = [(width, height, 1 if batch > 1 else 2)] * (not card.fixed_batch)
    return [(width, height, batch), *other_batch, *[(half[0], half[1], batch)] * (not card.fixed_wh)]


def _by_measure(entry: Entry, table: str, *options: str) -> list[str]:
    subject = entry.job.subject
    start = ["orbitbench", "measure", _typed(subject.model), "--precision", entry.candidate.precision, *options]
    start += ["--classes", str(subject.classes)] * bool(subject.classes)
    return [
        shlex.join([*start, "--size", f"{width}x{height}", "--batch", str(batch), "--out", table])
        for width, height, batch in _runs(entry)
    ]


def _by_hand(entry: Entry, table: str, blanks: list[str]) -> list[str]:
    """`measure` cannot drive such a unit, so these write the table with its figures left blank."""
    subject, candidate, text = entry.job.subject, entry.candidate, io.StringIO()
    fixed = {"precision": candidate.precision, "unit": candidate.unit}
    fixed |= {"classes": str(subject.classes)} if subject.classes else {}
    rows = [[_typed(subject.model), *run, *fixed.values(), *[""] * len(blanks)] for run in _runs(entry)]
    csv.writer(text).writerows([["model", "width", "height", "batch", *fixed, *blanks], *rows])
    header, *lines = map(shlex.quote, text.getvalue().splitlines())
    table = shlex.quote(table)
    return [f"test -e {table} || echo {header} > {table}", *(f"echo {line} >> {table}" for line in lines)]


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
        names, times = listed(check.requirement.label for check in close), max(map(_more_data, close))
        amount = f"about {math.ceil(times * len(data.scored.samples)):,}" if data and times < 1000 else "more"
        text = f"To settle the {names}, score on {amount} labelled scenes."
        steps.append(NextStep(text=text, limits=[check.limit for check in close]))
    if any(check.limit == _DOWNLINK and check.outcome == "too close" for check in unmet):
        text = (
            "To settle the downlink, score on more labelled scenes, which narrows the rate of false alarms."
            if candidate.false_alarms_per_km2
            else "The downlink depends on false alarms, which were not scored. Give labelled imagery with `data`, "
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
