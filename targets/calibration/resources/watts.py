"""Power, fitted to data/power.csv. All chips are fitted together, so that each learns from the others."""

import tomllib
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from targets.calibration.observations import Resolve
from targets.calibration.resources.sums import DATA, Array, Check, Prior, Sums, check_of, line_through
from targets.calibration.timings import Timing, read_rows
from targets.chips.engine import Engine
from targets.chips.resources import Power
from targets.chips.spec import Chip
from targets.cost import power
from targets.cost.inference import Inference, price
from targets.cost.power import Activity, Load, Term
from targets.plan import plan

# Assumed shares of a board's rating, from which the fit starts. The DRAM's is in watts for each GB/s.
_SHARES = {
    "idle_w": 0.2,
    "module idle_w": 0.1,
    "working_w": 0.15,
    "dram_w_per_gb_s": 0.08,
    "main busy_w": 0.25,
    "main arithmetic_w": 0.6,
    "other busy_w": 0.1,
    "other arithmetic_w": 0.2,
    "cpu busy_w": 0.25,
    "cpu arithmetic_w": 0.2,
}
# Assumed: a reading over the watts at the board's input. A mains supply is 88% efficient, and a carrier takes 8%.
_RAILS = {"wall": 1 / 0.88, "board": 1.0, "module": 0.92, "unit": 1.0}
_ALL_CHIPS, _ONE_CHIP, _ONE_TERM, _NOISE = 0.5, 0.15, 0.35, 0.08

Key = tuple[str, str, str]  # the chip that owns the term, its unit, and the name of its share


class Row(BaseModel):
    chip: str
    unit: str = ""
    power_mode: str = ""
    clock_mhz: float | None = None
    dram_gb_per_s: float | None = None
    engines: int = 1
    precision: str = ""
    model: str = ""  # empty: idle
    side: int = 0
    batch: int = 1
    period_ms: float | None = None  # between the batches of one engine; default: as predicted
    paced: bool = False  # the period includes other work, on one core of the CPU
    watts: float
    rail: Literal["wall", "board", "module", "unit"]  # `unit`: an accelerator module without its host
    device: str
    source: str
    unused: str = ""


def activity_of(inference: Inference, period_ms: float | None, engines: int = 1, paced: bool = False) -> Activity:
    """A run at its measured rate, so that an error in latency is not taken for one in power."""
    predicted_ms = inference.period_ms + inference.fallback_ms
    period_ms = period_ms or predicted_ms
    busy_ms = min(predicted_ms, period_ms) if paced else period_ms
    stretch = engines * busy_ms / predicted_ms
    loads = [Load(found.engine, found.busy_ms * stretch, found.macs * engines) for found in power.loads_of(inference)]
    cpu = inference.engine.on(inference.engine.chip.cpu)
    loads.append(Load(cpu, (period_ms - busy_ms) / cpu.cores))
    return Activity(period_ms, tuple(loads), inference.dram_bytes * engines)


class Watts:
    def __init__(self, chips: Mapping[str, Chip], resolve: Resolve) -> None:
        self._chips, self._boards = chips, tomllib.loads((DATA / "boards.toml").read_text(encoding="utf-8"))
        self.rows = [row for row in read_rows(DATA / "power.csv", Row) if not row.unused]
        self._activities = [self._activity(row, resolve) for row in self.rows]
        # The owner "" is a board rated at 1 W, whose fitted terms are the shares for any other.
        priors = {("", "", name): Prior(share, {name: _ALL_CHIPS}) for name, share in _SHARES.items()}
        for name in chips:
            for key, value in (pair for pairs in self._terms(name).values() for pair in pairs):
                priors[key] = Prior(value, {key[2]: _ALL_CHIPS, key[0]: _ONE_CHIP, key: _ONE_TERM})
        found = [self._amounts(index, row.chip) for index, row in enumerate(self.rows)]
        self._problem = Sums(priors, found, [row.watts for row in self.rows], _NOISE)

    def _activity(self, row: Row, resolve: Resolve) -> Activity:
        if not row.model:
            return Activity(1, ())
        engine = Engine.of(self._chips[row.chip], row.unit, row.precision, row.power_mode)
        engine = replace(
            engine, clock_mhz=row.clock_mhz or engine.clock_mhz, dram_gb_per_s=row.dram_gb_per_s or engine.dram_gb_per_s
        )
        timing = Timing(model=row.model, width=row.side, height=row.side, batch=row.batch, precision="", latency_ms=1)
        return activity_of(price(plan(resolve(timing), engine, "raw"), engine), row.period_ms, row.engines, row.paced)

    def _owners(self, name: str) -> tuple[str, str]:
        """Whose terms the accelerator takes, and whose the board that holds the CPU."""
        chip, own = self._chips[name], self._boards.get(name, {}).get("like", name)
        return own, (chip.host or "desktop") if power.is_module(chip) else own

    def _rated(self, name: str, shares: Mapping[str, float] = _SHARES) -> Power:
        def rating_w(owner: str) -> float:
            stated = self._boards.get(owner, {}).get("rated_w")
            return stated or (owner in self._chips and power.label_w(self._chips[owner])) or power.DESKTOP_W

        own, host = self._owners(name)
        return power.rated_power(self._chips[own], shares, rating_w(own), rating_w(host))

    def _terms(self, name: str) -> dict[Term, list[tuple[Key, float]]]:
        """The fitted terms that add up to each field of a chip's table, with their values before the fit."""
        (own, host), rated, chip = self._owners(name), self._rated(name), self._chips[name]
        host_idle_w = self._rated(name, _SHARES | {"module idle_w": 0}).idle_w
        terms: dict[Term, list[tuple[Key, float]]] = {
            ("", "idle_w"): [((host, "", "idle_w"), host_idle_w)],
            ("", "working_w"): [((host, "", "working_w"), rated.working_w)],
            ("", "dram_w_per_gb_s"): [((own, "", "dram_w_per_gb_s"), rated.dram_w_per_gb_s)],
        }
        if own != host:
            terms["", "idle_w"].append(((own, "", "module idle_w"), rated.idle_w - host_idle_w))
        for unit in chip.units:
            for field in ("busy_w", "arithmetic_w"):
                key = (host if unit == chip.cpu else own, unit, f"{power.role_of(chip, unit)} {field}")
                terms[unit, field] = [(key, getattr(rated.units[unit], field))]
        return terms

    def _amounts(self, index: int, as_chip: str) -> dict[Key, float]:
        row, terms, own = self.rows[index], self._terms(as_chip), self._owners(as_chip)[0]
        return {
            key: times * _RAILS[row.rail]
            for term, times in power.amounts(self._activities[index], self._rated(as_chip)).items()
            for key, _ in terms[term]
            if row.rail != "unit" or key[0] == own
        }

    @cached_property
    def _values(self) -> dict[Key, float]:
        return self._problem.solve()

    def shares(self) -> dict[str, float]:
        return {name: self._values["", "", name] for name in _SHARES}

    def table(self, name: str) -> Power:
        (own, host), board = self._owners(name), self._boards.get(name, {})
        running = [row for row in self.rows if row.model and self._owners(row.chip)[0] == own]
        idle = [row for row in self.rows if not row.model and self._owners(row.chip)[1] == host]

        def where(rows: list[Row]) -> str:
            """A stand-in, or a module measured without its host, is no measurement of this board."""
            boards = [row.device if row.rail == "unit" or "865" in row.device else row.chip for row in rows]
            return name if name in boards else next(iter(boards), "")

        sources = ", ".join(dict.fromkeys(row.source.split()[0] for row in running + idle))
        fields: dict[str, Any] = {
            "units": {
                unit: draw.model_dump() | {"measured": any(row.unit == unit for row in running)}
                for unit, draw in self._rated(name).units.items()
                if unit in self._chips[name].units
            },
            "working_gb_per_s": self._rated(name).working_gb_per_s,
            "measured_on": where(running),
            "idle_measured_on": where(idle),
            "modes": sorted({row.power_mode or next(iter(self._chips[row.chip].power_modes)) for row in running}),
            "interval": board.get("interval"),
            "source": f"Fitted to {sources}" if running else board.get("source", "From its power modes' labels"),
        }
        for (unit, field), pairs in self._terms(name).items():
            (fields["units"][unit] if unit else fields)[field] = round(sum(self._values[key] for key, _ in pairs), 4)
        if idle_w := board.get("idle_w"):  # runs measure only the sum of these two
            fields |= {"idle_w": idle_w, "working_w": round(fields["working_w"] + fields["idle_w"] - idle_w, 4)}
        return Power.model_validate(fields)

    def checks(self) -> list[Check]:
        rows, measured = self.rows, self._problem.measured
        running, units = np.array([bool(row.model) for row in rows]), [(row.chip, row.unit) for row in rows]
        rates = np.array([sum(load.macs for load in found.loads) / found.ms for found in self._activities])
        caps = np.array([self._cap_w(row) * _RAILS[row.rail] for row in rows])
        owners: list[Hashable] = [self._owners(row.chip)[0] for row in rows]

        def check(name: str, left_out: str, groups: list[Hashable], predicted: Array, plain: Array | None) -> Check:
            return check_of(
                (name, left_out, "" if plain is None else "FLOP/s plus a constant"),
                lambda at: (f"{rows[at].model or 'idle'}, {rows[at].chip} {rows[at].unit}".strip(), rows[at].source),
                groups,
                measured,
                np.minimum(predicted, caps),
                plain,
            )

        def within_a_unit(name: str, left_out: str, groups: list[Hashable]) -> Check:
            plain = line_through(rates, measured, groups, units)
            return check(name, left_out, groups, self._problem.held_out(groups, running & np.isfinite(plain)), plain)

        by_chip = self._problem.held_out(owners)
        return [
            within_a_unit("power", "a model", [(row.chip, row.model) for row in rows]),
            within_a_unit(
                "power, in another mode", "a mode", [(row.chip, row.power_mode or row.clock_mhz) for row in rows]
            ),
            check(
                "power, of a sibling", "a chip", owners, np.where(running, self._from_siblings(owners), np.nan), None
            ),
            check("power, from a label", "a chip", owners, np.where(running, by_chip, np.nan), None),
            check("idle, from a label", "a chip", owners, np.where(running, np.nan, by_chip), None),
        ]

    def _cap_w(self, row: Row) -> float:
        """A prediction stops at the mode's label, so the check does too. A card's label leaves out its host."""
        engine = Engine.of(self._chips[row.chip], power_mode=row.power_mode)
        is_capped = not (row.clock_mhz or power.is_module(engine.chip))
        return (is_capped and engine.chip.power_modes[engine.power_mode].power_w) or np.inf

    def _from_siblings(self, owners: list[Hashable]) -> Array:
        """A chip's rows from the table of the one that it is based on, and the reverse, as `based_on` gives them."""
        predicted = np.full(len(self.rows), np.nan)
        pairs = [
            (name, chip.based_on) for name, chip in self._chips.items() if name in owners and chip.based_on in owners
        ]
        for name, sibling in (*pairs, *(pair[::-1] for pair in pairs)):
            own = np.array([owner == name for owner in owners])
            values = self._problem.solve(~own)
            for index in np.flatnonzero(own).tolist():
                predicted[index] = sum(values[key] * times for key, times in self._amounts(index, sibling).items())
        return predicted
