"""The published timings that ship, in the groups that are fitted together."""

from collections.abc import Collection, Iterator, Mapping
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
    around_ms: dict[object, float] = {}
    for key in sorted(listed):
        yield (group := Group(observed([_network_alone(t, around_ms) for t in listed[key]], resolve), from_priors=True))
        if not key[0] and any(timing.scope == "whole" for timing in listed[key]):
            around_ms |= dict(zip(map(_run, listed[key]), group.whole.extras_ms.tolist(), strict=True))


def _run(timing: Published) -> object:
    return timing.chip, timing.source, timing.model, timing.width, timing.height, timing.precision


def _network_alone(timing: Published, around_ms: Mapping[object, float]) -> Published:
    """A few DLA rows cannot tell a program's own time from the network's, but its many runs on the GPU can."""
    if timing.scope != "whole" or _run(timing) not in around_ms:
        return timing
    return timing.model_copy(update={"scope": "latency", "latency_ms": timing.latency_ms - around_ms[_run(timing)]})


def observed(timings: list[Published], resolve: Resolve) -> list[Observation]:
    return [rows[0] for timing in timings for rows in observe(shipped(timing.chip), [timing], resolve).values()]
