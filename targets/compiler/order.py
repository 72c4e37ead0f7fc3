"""What is handed to the compiler's process: a program without its weights."""

from dataclasses import dataclass
from typing import NamedTuple

from targets.compiler.isa import Isa
from targets.compiler.steps import Routine
from targets.compiler.views import Space

ENTRY = "network"  # takes the four spaces as bytes, then the first step to run and the step to stop before
GPU_BLOCK = 128  # threads


class Call(NamedTuple):
    routine: int
    places: tuple[tuple[Space, int], ...]  # each operand's space, and its first byte there
    zeros: int = 0  # the elements from operand 1 back to the run of its zeros that stands for padding


@dataclass(frozen=True)
class Order:
    isa: Isa
    routines: tuple[Routine, ...]
    calls: tuple[Call, ...]


def routine_name(index: int, routine: Routine) -> str:
    return f"{type(routine).__name__.lower()}_{index}"
