"""What is handed to the compiler's process: a program without its weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from targets.compiler.isa import Isa
from targets.compiler.steps import Routine
from targets.compiler.views import Space

ENTRY = "network"  # takes the four spaces as bytes, then the first step to run and the step to stop before
GPU_BLOCK = 128  # threads


class Call(NamedTuple):
    routine: int
    places: tuple[tuple[Space, int], ...]  # each operand's space, and its first byte there


@dataclass(frozen=True)
class Order:
    isa: Isa
    routines: tuple[Routine, ...]
    calls: tuple[Call, ...]

    def zeros(self, call: int) -> int:
        """A kernel's last argument: the elements from its operand 1 back to the zeros at the arena's start."""
        routine, places = self.calls[call]
        return -places[1][1] // np.dtype(self.routines[routine].operands[1].dtype).itemsize


def routine_name(index: int, routine: Routine) -> str:
    return f"{type(routine).__name__.lower()}_{index}"
