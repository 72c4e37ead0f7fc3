"""All that a plan depends on besides the graph. Clocks and power modes are not in it."""

from typing import NamedTuple, Self

from targets.chips.engine import Engine
from targets.chips.rules import Precision, Quantiser, Rules


class Site(NamedTuple):
    """A unit, and the precision that each sort of kernel takes there."""

    name: str
    usual: Precision
    floating: Precision  # of what INT8 does not suit; INT8 all the same where the unit has nothing else
    decoding: Precision

    @classmethod
    def of(cls, name: str, precisions: tuple[Precision, ...], asked: Precision | None = None) -> Self:
        floating = next((found for found in (asked, *precisions) if found in ("fp16", "fp32")), precisions[0])
        return cls(name, asked or floating, floating, "fp32" if "fp32" in precisions else floating)


class Setting(NamedTuple):
    main: Site
    fallback: Site | None
    operators: tuple[str, ...] | None
    fused: tuple[str, ...] | None
    single_cut: bool
    quantiser: Quantiser


def setting_of(target: Engine | Precision) -> Setting:
    """A bare precision stands for a unit that runs and fuses everything, with FP32 beside it."""
    if isinstance(target, str):
        rules, main, fallback = Rules(), Site.of("cpu", ("fp32",), target), None
    else:
        rules, units = target.unit, target.chip.units
        main = Site.of(target.unit_name, tuple(target.unit.macs_per_cycle), target.precision)
        # Boxes and scores share no integer scale, so a unit without floats always hands them over.
        other = rules.fallback or (target.chip.cpu if main.decoding == "int8" else None)
        fallback = Site.of(other, tuple(units[other].macs_per_cycle)) if other and other != main.name else None
    return Setting(main, fallback, rules.operators, rules.fused_activations, rules.single_cut, rules.quantiser)
