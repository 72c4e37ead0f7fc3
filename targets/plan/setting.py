"""All that a plan depends on besides the graph. Clocks and power modes are not in it."""

from typing import NamedTuple, Self

from targets.chips.engine import Engine
from targets.chips.rules import Precision, Quantiser, Rules
from targets.chips.spec import Unit


class Site(NamedTuple):
    """A unit, and the precision that each sort of kernel takes there."""

    name: str
    usual: Precision
    floating: Precision  # of what INT8 does not suit; INT8 all the same where the unit has nothing else
    decoding: Precision

    @classmethod
    def of(cls, name: str, unit: Unit, asked: Precision | None = None) -> Self:
        """A GPU's runtime decodes boxes in its usual float, as TensorRT does. Any other unit takes its widest."""
        precisions = list(unit.macs_per_cycle)
        floating = next((found for found in (asked, *precisions) if found and found != "int8"), precisions[0])
        decoding = "fp32" if "fp32" in precisions and unit.kind != "gpu" else floating
        return cls(name, asked or floating, floating, decoding)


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
        rules, main, fallback = Rules(), Site("cpu", target, "fp32" if target == "int8" else target, "fp32"), None
    else:
        rules, units = target.unit, target.chip.units
        main = Site.of(target.unit_name, target.unit, target.precision)
        # Boxes and scores share no integer scale, so a unit without floats always hands them over.
        other = rules.fallback or (target.chip.cpu if main.decoding == "int8" else None)
        fallback = Site.of(other, units[other]) if other and other != main.name else None
    return Setting(main, fallback, rules.operators, rules.fused_activations, rules.single_cut, rules.quantiser)
