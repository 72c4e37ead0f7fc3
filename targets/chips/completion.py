"""From what a chip file says to every value of a chip: its sibling's, its host's, and MACs from TOPS.

These work on plain tables, before validation. A value of the wrong type is left for validation to name.
"""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from targets.chips.rules import Precision
from targets.chips.spec import Chip, Positive
from targets.errors import TargetError

Tables = dict[str, Any]

_NOT_INHERITED = {"name", "title", "heritage", "radiation", "sources", "fitted_from"}
_REPLACED_WHOLE = {"macs_per_cycle", "parameters", "fit"}
# What vendors seldom publish, for a unit whose file leaves it out.
_USUAL: dict[str, Tables] = {
    "gpu": {"vector_bytes_per_cycle": 512, "channel_align": 32, "cache_kib": 2048},
    "npu": {"vector_bytes_per_cycle": 128, "channel_align": 32, "cache_kib": 2048},
    "dataflow": {"vector_bytes_per_cycle": 512, "channel_align": 8, "cache_kib": 16384},
    "dsp": {"vector_bytes_per_cycle": 128, "channel_align": 32, "cache_kib": 512},
    "cpu": {"vector_bytes_per_cycle": 32, "channel_align": 8, "cache_kib": 2048},
}


def tables_of(chip: Chip) -> Tables:
    return chip.model_dump(mode="json", exclude_defaults=True, exclude_none=True)


def merged(under: Tables, over: Tables) -> Tables:
    return under | {
        key: merged(under[key], value)
        if isinstance(value, dict) and isinstance(under.get(key), dict) and key not in _REPLACED_WHOLE
        else value
        for key, value in over.items()
    }


def difference(under: Tables, whole: Tables) -> Tables:
    """What must be merged over `under` to give `whole`."""
    return {
        key: difference(under[key], value)
        if isinstance(value, dict) and key in under and key not in _REPLACED_WHOLE
        else value
        for key, value in whole.items()
        if value != under.get(key)
    }


def from_format_1(tables: Tables) -> Tables:
    """Precisions' factors had their own table, and hand-overs were not fitted."""
    for unit in _table(tables, "units").values():
        for runtime in _table(unit, "runtimes").values():
            if "dram_efficiency" in (old := _table(runtime, "parameters")):
                old |= {f"{name}_efficiency": value for name, value in _table(old, "precision_efficiency").items()}
                old.pop("precision_efficiency", None)
                if unit.get("kind") != "cpu":
                    old |= {name: old.get(name, 1.0) for name in ("fallback_factor", "handover_factor")}
    return tables | {"format": 2}


def with_sibling(own: Tables, sibling: Chip, host_memory_gb: float | None) -> Tables:
    """The sibling's values wherever the file gives none. Its fits come too, marked as another chip's."""
    base = {key: value for key, value in tables_of(sibling).items() if key not in _NOT_INHERITED}
    for name, unit in base["units"].items():
        changed = _table(_table(own, "units"), name)
        if changed.keys() & {"macs_per_cycle", "tops"}:
            unit.pop("loop_macs_per_cycle", None)
        for key, runtime in unit.get("runtimes", {}).items():
            if "parameters" in _table(_table(changed, "runtimes"), key):
                runtime.pop("possibilities", None)
            if "fit" in runtime and not (sibling.host and name == sibling.cpu):  # a host stays itself
                runtime["fit"] |= {"evidence": "proxy", "sibling": runtime["fit"].get("sibling") or sibling.name}
    usual = next(iter(base["power_modes"].values()))
    if modes := _table(own, "power_modes"):  # only these exist; one that gives its memory and clocks stands alone
        alone = {"clock_mhz": {sibling.cpu: usual["clock_mhz"][sibling.cpu]}}
        base["power_modes"] = {
            name: alone
            if _table(modes, name).keys() >= {"dram_gb_per_s", "clock_mhz"}
            else base["power_modes"].get(name, usual)
            for name in modes
        }
    if own.get("host", sibling.host) != sibling.host:
        base = _without_host(base, sibling.cpu)
        if sibling.memory_gb == host_memory_gb:
            base.pop("memory_gb", None)
    whole = merged(base, own)
    clocked = {name for mode in _table(whole, "power_modes").values() for name in _table(mode, "clock_mhz")}
    if isinstance(whole["units"], dict):
        whole["units"] = {
            name: unit for name, unit in whole["units"].items() if name in clocked or name in _table(own, "units")
        }
    return whole


def host_tables(host: Chip, modes: Tables) -> Tables:
    """What a module takes from its host: the CPU and its memory, in the host's usual power mode."""
    usual, cpu = next(iter(host.power_modes.values())), tables_of(host)["units"][host.cpu]
    mode = {"dram_gb_per_s": usual.dram_gb_per_s, "clock_mhz": {"cpu": usual.clock_mhz[host.cpu]}}
    memory = {"memory_gb": host.memory_gb} if host.memory_gb else {}
    return memory | {"units": {"cpu": cpu}, "power_modes": dict.fromkeys(modes, mode)}


def with_host(own: Tables, host: Chip) -> Tables:
    whole = merged(host_tables(host, _table(own, "power_modes")), own)
    if isinstance(whole["units"], dict):  # the module's own units stay first
        whole["units"] = _table(own, "units") | whole["units"]
    return whole


def _without_host(tables: Tables, cpu: str) -> Tables:
    modes = {
        name: {key: value for key, value in mode.items() if key != "dram_gb_per_s"}
        | {"clock_mhz": {unit: mhz for unit, mhz in mode["clock_mhz"].items() if unit != cpu}}
        for name, mode in tables["power_modes"].items()
    }
    return tables | {"power_modes": modes, "units": {k: unit for k, unit in tables["units"].items() if k != cpu}}


def with_structure(tables: Tables) -> Tables:
    """Each unit with MACs in place of `tops`, and with the usual structure where the file gives none."""
    units = {}
    for name, unit in _table(tables, "units").items():
        if isinstance(unit, dict):
            if "tops" in unit:
                unit = {key: value for key, value in unit.items() if key != "tops"} | {
                    "macs_per_cycle": _macs_per_cycle(name, unit, _table(tables, "power_modes"))
                }
            if usual := {key: value for key, value in _USUAL.get(str(unit.get("kind")), {}).items() if key not in unit}:
                unit = merged(usual | {"sources": {", ".join(usual): "Assumed: the chip file gives none"}}, unit)
        units[name] = unit
    return tables | {"units": units} if units else tables


def _macs_per_cycle(name: str, unit: Tables, modes: Tables) -> dict[str, float]:
    """TOPS count a MAC as two operations, over all cores and engines, at the highest clock."""
    clocks = [clock[name] for mode in modes.values() if name in (clock := _table(mode, "clock_mhz"))]
    numbers = TypeAdapter(list[Positive])
    try:
        mhz = max(numbers.validate_python(clocks, strict=True))
        cores, engines = numbers.validate_python([unit.get("cores", 1), unit.get("engines", 1)], strict=True)
    except ValueError:
        raise TargetError(f"units.{name}.tops: needs the unit's clock_mhz, cores and engines, above zero") from None
    try:
        given = unit["tops"] if isinstance(unit["tops"], dict) else {"int8": unit["tops"]}
        tops = TypeAdapter(dict[Precision, Positive]).validate_python(given, strict=True)
    except ValidationError:
        raise TargetError(
            f"units.{name}.tops: is {unit['tops']!r}; it must be a number above zero, or a table like {{ fp16 = 4 }}"
        ) from None
    macs = {str(key): value * 1e6 / (2 * mhz * cores * engines) for key, value in tops.items()}
    if isinstance(unit["tops"], dict) or not (before := _table(unit, "macs_per_cycle")):
        return macs
    # One figure scales all of a sibling's precisions. It is of INT8, where there is any.
    return {key: value * macs["int8"] / before.get("int8", max(before.values())) for key, value in before.items()}


def _table(tables: object, key: str) -> Tables:
    found = tables.get(key) if isinstance(tables, dict) else None
    return found if isinstance(found, dict) else {}
