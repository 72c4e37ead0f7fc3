"""A CPU's rate of multiply-adds, from the compiled product's inner loop through llvm-mca."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from targets.chips.rules import Precision
from targets.chips.spec import Chip
from targets.compiler.build import BuildError, generate
from targets.compiler.isa import Isa, isa_named
from targets.compiler.order import Call, Order
from targets.compiler.schedule import Layer, schedule_for
from targets.compiler.steps import SUM, Operand, Product, Sliding, Term

_DEPTH = _COLUMNS = 960  # whole panels for every tile
_PIXELS, _ITERATIONS = 960, 200


def inner_loop(isa: Isa, precision: Precision) -> tuple[str, int]:
    """The assembly of a large 1×1 convolution's inner loop, and the multiply-adds in one trip."""
    dtype, sliding = isa.integers if precision == "int8" else "float32", Sliding((1, _PIXELS))
    tile = schedule_for(isa, Layer((1, 1, _PIXELS, _COLUMNS), _DEPTH, sliding, dtype))
    pixels = Operand(dtype, (0, 0, 0, _DEPTH, 1))
    operands = (pixels, pixels, Operand(dtype.removeprefix("u"), (0, _DEPTH * tile.columns, tile.columns)))
    routine = Product((1, 1, 1, _PIXELS, _COLUMNS), operands, (Term("t0", "Identity", (SUM,)),), sliding, _DEPTH, tile)
    with tempfile.TemporaryDirectory() as folder:
        generate(
            Order(isa, (routine,), (Call(0, (("results", 0), ("arena", 0), ("constants", 0))),)),
            path := Path(folder) / "loop.s",
        )
        lines = [line for line in path.read_text().splitlines() if re.match(r"\.LBB|\t[a-z]", line)]
    # The innermost loops are the blocks that branch to their own label.
    loops = [found[0] for found in re.finditer(r"(?m)^(\.LBB\w+):.*\n(?:\t.*\n)*?\t.*\1$", "\n".join(lines))]
    counts = {loop: len(re.findall(r"\t(?:fmla|sdot|s?mlal?2?|vfmadd\w+|vpmaddwd|vpdpbusd)\t", loop)) for loop in loops}
    loop = max(counts, key=counts.__getitem__)
    return loop, counts[loop] * isa.lanes * tile.depth


def macs_per_cycle(isa: Isa, precision: Precision) -> float:
    names = ["llvm-mca", *(f"llvm-mca-{number}" for number in range(30, 16, -1))]
    tool = next(filter(None, map(shutil.which, names[1:] + names[:1])), None)
    if tool is None:
        raise BuildError("this needs llvm-mca, from LLVM 17 or later, which is not installed")
    loop, macs = inner_loop(isa, precision)
    triple = [f"-mtriple={isa.target['mtriple']}"] if "mtriple" in isa.target else []
    command = [tool, *triple, f"-mcpu={isa.mca_cpu}", f"-iterations={_ITERATIONS}"]
    result = subprocess.run(command, input=loop, capture_output=True, text=True, check=False)
    if not (cycles := re.search(r"Total Cycles:\s*(\d+)", result.stdout)):
        raise BuildError(f"{tool} failed: {result.stderr.strip()[:300]}")
    return round(macs * _ITERATIONS / int(cycles[1]), 2)


def with_loop_rates(chip: Chip) -> Chip:
    """For each CPU that llvm-mca has a model of."""
    units = dict(chip.units)
    for name, unit in chip.units.items():
        if unit.kind == "cpu" and unit.isa and (isa := isa_named(unit.isa)).mca_cpu:
            rates = {
                precision: macs_per_cycle(isa, precision)
                for precision in isa.precisions
                if precision in unit.macs_per_cycle
            }
            source = {
                "loop_macs_per_cycle": f"Our compiled product's inner loop, through llvm-mca's model of {isa.mca_cpu}"
            }
            units[name] = unit.model_copy(update={"loop_macs_per_cycle": rates, "sources": unit.sources | source})
    return chip.model_copy(update={"units": units})
