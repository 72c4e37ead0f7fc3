"""The published timings that ship, in the groups that are fitted together."""

from collections.abc import Collection, Iterator
from pathlib import Path

from targets.calibration.group import Group
from targets.calibration.observations import Observation, Published, Resolve, observe
from targets.calibration.timings import read_rows
from targets.chips.spec import choose
from targets.chips.store import shipped

PUBLISHED = Path(__file__).with_name("data") / "published.csv"
RATIOS = PUBLISHED.with_name("ratios.csv")  # hand-tuned or noisy runs: never fitted, but good for measuring steps

# Units of one design share one set of parameters, so that the slower of two never comes out faster.
TOGETHER = (
    ("npu", ("hailo-8", "hailo-8l", "pi-5-hailo-8l", "pi-5-hailo-8")),
    ("npu", ("kv260", "zcu102", "zcu104")),
    ("gpu", ("jetson-nano", "tx2")),
    ("dla", ("agx-orin", "orin-nx")),
)


def published(path: Path = PUBLISHED) -> list[Published]:
    return read_rows(path, Published)


def groups(resolve: Resolve, chips: Collection[str] = ()) -> Iterator[Group]:
    """Those that hold any of `chips`, or all. A fallback comes before the unit that falls back on it."""
    listed: dict[tuple[bool, tuple[str, ...], str, str], list[Published]] = {}
    for timing in published():
        chip = shipped(timing.chip)
        unit = chip.units[timing.unit]
        members = next((names for on, names in TOGETHER if on == timing.unit and chip.name in names), (chip.name,))
        if not chips or set(chips) & set(members):
            runtime = choose(unit.runtimes, timing.runtime, "runtime", chip.name)
            listed.setdefault((bool(unit.fallback), members, timing.unit, runtime), []).append(timing)
    for key in sorted(listed):
        yield Group(observed(listed[key], resolve), from_priors=True)


def observed(timings: list[Published], resolve: Resolve) -> list[Observation]:
    return [rows[0] for timing in timings for rows in observe(shipped(timing.chip), [timing], resolve).values()]
