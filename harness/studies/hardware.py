"""The chips that a workload tries, and on each the units, precisions and power modes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from harness.cache import digest
from harness.chips import chip_of
from harness.inputs import InputError, Size
from harness.studies.spec import WorkloadSpec
from harness.studies.subjects import located
from targets.chips.spec import Chip, plain_name
from targets.chips.store import BUILT_IN, FIRST_SIX


class Setting(NamedTuple):
    unit: str
    precision: str
    power_mode: str


@dataclass(frozen=True)
class Hardware:
    given: str  # as the study names it
    source: str  # that name, or the file's path
    chip: Chip
    digest: str
    settings: tuple[Setting, ...]

    def keeping(self, wanted: Callable[[Setting], bool]) -> Hardware:
        return replace(self, settings=tuple(filter(wanted, self.settings)))

    def taking(self, tile_wh: Size) -> Hardware:
        return self.keeping(lambda setting: self.chip.units[setting.unit].takes(tile_wh))


def targets_of(spec: WorkloadSpec) -> list[str]:
    """A workload with something to pass searches every chip."""
    asked = spec.targets or (["all"] if spec.judged else FIRST_SIX)
    return list(dict.fromkeys(name for given in asked for name in (BUILT_IN if given.lower() == "all" else [given])))


def hardware_of(spec: WorkloadSpec, folder: Path) -> list[Hardware]:
    chips = {given: chip_of(located(given, folder)) for given in targets_of(spec)}
    names = [chip.name for chip in chips.values()]
    _require_known(spec, list(chips.values()))
    found = []
    for given, chip in chips.items():
        if names.count(chip.name) > 1:  # a copied chip file often keeps its name
            chip = chip.model_copy(update={"name": given})
        found.append(
            Hardware(given, located(given, folder), chip, digest(chip.model_dump_json()), tuple(_settings(chip, spec)))
        )
    return found


def _require_known(spec: WorkloadSpec, chips: Sequence[Chip]) -> None:
    known = {
        "units": [name for chip in chips for name in chip.units],
        "precisions": ["fp32", "fp16", "int8"],
        "power_modes": [name for chip in chips for name in chip.power_modes],
    }
    for key, options in known.items():
        for asked in getattr(spec, key):
            if plain_name(asked) not in map(plain_name, [*options, "all"]):
                raise InputError(
                    f"{spec.name}: {key}: no chip has {asked!r}; they have {', '.join(dict.fromkeys(options))}"
                )


def _settings(chip: Chip, spec: WorkloadSpec) -> Iterator[Setting]:
    """A chip with one power mode keeps it, whatever modes are asked of the others."""

    def chosen(options: Sequence[str], asked: Sequence[str], usual: int | None) -> Sequence[str]:
        wanted = set(map(plain_name, asked))
        return [name for name in options if {plain_name(name), "all"} & wanted] if asked else options[:usual]

    usual = None if spec.judged else 1
    modes = chosen(list(chip.power_modes), spec.power_modes if len(chip.power_modes) > 1 else [], usual)
    for unit, mode in product(chosen(list(chip.units), spec.units, usual), modes):
        if unit in chip.power_modes[mode].clock_mhz:
            for precision in chosen(list(chip.units[unit].macs_per_cycle), spec.precisions, None):
                yield Setting(unit, precision, mode)
