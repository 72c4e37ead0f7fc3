"""Inside one kernel: its operands, its loops, and the terms that finish each result."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from tvm import tirx
from tvm.tirx.script import builder as T

from targets.compiler.emit import hvx, vectors
from targets.compiler.emit.vectors import Expr, cast, clamped, constant, splat
from targets.compiler.isa import Isa
from targets.compiler.order import GPU_BLOCK
from targets.compiler.steps import FORMULAS, SUM, Argument, Routine, Sliding

Index = Sequence[Expr]
LINE_BYTES = 64


@contextmanager
def only_if(condition: Expr) -> Iterator[None]:
    with T.If(condition), T.Then():
        yield


class Frame:
    def __init__(
        self, isa: Isa, routine: Routine, pointers: Sequence[Expr], offsets: Sequence[Expr], zeros: Expr
    ) -> None:
        """`zeros` is where a run of operand 1's zeros lies, in elements from that operand."""
        self.isa, self.routine, self.pointers, self.zeros = isa, routine, pointers, zeros
        self._offsets = offsets
        self.blocks = 0  # that a GPU launches
        self.buffers = [self.declare(index, operand.dtype) for index, operand in enumerate(routine.operands)]

    def declare(self, operand: int, dtype: str) -> Any:
        return T.decl_buffer((self.index(2**31 - 1),), dtype, data=self.pointers[operand], align=1, layout=None)

    def index(self, value: Expr) -> Expr:
        return tirx.const(value, self.isa.index_type) if isinstance(value, int) else value

    def local(self, count: int, dtype: str, scope: str = "local") -> Any:
        return T.alloc_buffer(
            (count,),
            dtype,
            scope=scope,
            align=4 * max(self.isa.lanes, 16),
            layout=None,
            annotations={"disable_lower_builtin": True},
        )

    def loop(self, extent: Expr, rolled: bool = False) -> AbstractContextManager[Expr]:
        """`rolled` hides the count behind `zeros`, which is never positive: unrolling long bodies only costs compile
        time.
        """
        extent = self.index(extent)
        frame: AbstractContextManager[Expr] = T.serial(
            self.index(0), tirx.Max(extent, self.zeros) if rolled else extent
        )
        return frame

    def span(self, start: Expr, lanes: int, stride: int = 1) -> Expr:
        return self.index(start) if lanes == 1 else tirx.Ramp(self.index(start), self.index(stride), lanes)

    def unravel(self, flat: Expr, extents: Sequence[int]) -> list[Expr]:
        index = []
        for position, extent in enumerate(extents):
            quotient = tirx.truncdiv(flat, self.index(math.prod(extents[position + 1 :])))
            outermost = math.prod(extents[:position]) == 1
            index.append(
                self.index(0)
                if extent == 1
                else T.Bind(quotient if outermost else tirx.truncmod(quotient, self.index(extent)))
            )
        return index

    def part_start(self, part: Expr, parts: int, total: int) -> Expr:
        """Where a part begins, when parts differ by one at most. Split so, it suits a 32-bit index."""
        least, spare = divmod(total, parts)
        return part * least + tirx.truncdiv(part * spare, self.index(parts))

    @contextmanager
    def launch(self, blocks: Expr) -> Iterator[tuple[Expr, Expr]]:
        self.blocks = blocks
        with T.launch_thread("blockIdx.x", blocks) as block, T.launch_thread("threadIdx.x", GPU_BLOCK) as thread:
            yield block, thread

    @contextmanager
    def tasks(self, extents: Sequence[int], serial: int = 0) -> Iterator[list[Expr]]:
        """A CPU's threads share the outer axes and loop over the last `serial`. A GPU has a thread for each point."""
        shared = extents[: len(extents) - serial] if self.isa.kind == "llvm" else extents
        total = math.prod(shared)
        with ExitStack() as stack:
            if self.isa.kind == "llvm":
                flat = stack.enter_context(T.parallel(self.index(0), self.index(total)))
            else:
                block, thread = stack.enter_context(self.launch(math.ceil(total / GPU_BLOCK)))
                flat = block * GPU_BLOCK + thread
                stack.enter_context(only_if(flat < total))
            yield self.unravel(flat, shared) + [
                stack.enter_context(self.loop(extent)) for extent in extents[len(shared) :]
            ]

    def address(self, operand: int, index: Index) -> Expr:
        return sum(
            (at * stride for at, stride in zip(index, self.routine.operands[operand].strides, strict=False)),
            self.index(0),
        )

    def load(self, operand: int, address: Expr, lanes: int, stride: int = 1, dtype: str | None = "float32") -> Expr:
        """As `dtype`, or with None as it is stored."""
        buffer, own = self.buffers[operand], self.routine.operands[operand].dtype
        address += self._offsets[operand]
        if self.isa.is_hexagon and (own, dtype, lanes, stride) == ("int8", "int32", hvx.LANES, 1):
            return hvx.widened(buffer[self.span(address, hvx.BYTES)])
        stored = splat(buffer[address], lanes) if stride == 0 else buffer[self.span(address, lanes, stride)]
        return cast(stored, dtype or own)

    def prefetch(self, operand: int, address: Expr) -> None:
        """A hint, so the address may lie anywhere."""
        if self.isa.kind == "llvm" and not self.isa.is_hexagon:
            T.evaluate(
                tirx.call_intrin("void", "tirx.prefetch", tirx.address_of(self.buffers[operand][address]), 0, 2, 1)
            )

    def store(self, address: Expr, value: Expr, stride: int = 1) -> None:
        span = self.span(address + self._offsets[0], vectors.lanes_of(value), stride)
        T.buffer_store(self.buffers[0], cast(value, self.routine.operands[0].dtype), [span])

    def finish(self, places: Sequence[Index], lanes: int, results: Sequence[Expr] = ()) -> None:
        """Apply the terms to the results, and store them. Each is a vector along the last axis, from its place.

        They go through the terms as one long vector, so that the processor has work while each operation finishes.
        Where two have one place, the earlier stays.
        """
        if self.isa.kind != "llvm":
            for at in reversed(range(len(places))):
                self._finish(places[at : at + 1], lanes, results[at : at + 1])
        elif self.isa.is_hexagon and lanes > 1 and not self.routine.is_copy:
            self._finish_by_lane(places, lanes, results)
        else:
            self._finish(places, lanes, results)

    def _finish(self, places: Sequence[Index], lanes: int, results: Sequence[Expr]) -> None:
        # LLVM splits a long vector well only by halves, and drops the parts that are not stored.
        spare = (1 << (len(places) - 1).bit_length()) - len(places)
        operands, width = self.routine.operands, lanes * (len(places) + spare)
        dtype = None if self.routine.is_copy else "float32"
        result = T.Bind(vectors.joined([*results, *results[:spare]])) if results else None
        values = {SUM: T.Bind(cast(result, dtype)) if results and dtype else result}

        def value_of(given: Argument) -> Expr:
            if not isinstance(given, int):
                return values[given] if isinstance(given, str) else constant(given, "float32", width)
            strides = operands[given].strides
            if not any(strides):
                return T.Bind(self.load(given, self.index(0), width, 0, dtype))
            parts = [self.load(given, self.address(given, place), lanes, strides[-1], dtype) for place in places]
            return T.Bind(vectors.joined([*parts, *parts[:spare]]))

        for name, op, arguments in self.routine.terms:
            result = values[name] = T.Bind(FORMULAS[op](vectors, *map(value_of, arguments)))
        stored = vectors.parted(T.Bind(cast(result, operands[0].dtype)), len(places) + spare)
        for place, value in reversed(list(zip(places, stored, strict=False))):
            self.store(self.address(0, place), value, operands[0].strides[-1] or 1)

    def _finish_by_lane(self, places: Sequence[Index], lanes: int, results: Sequence[Expr]) -> None:
        """HVX has no floating point, so the scalar core applies the terms."""
        count, rank = len(places), len(places[0])
        indices = self.local(count * rank, "int32")
        held = [self.local(count * lanes, vectors.dtype_of(result)) for result in results[:1]]
        for at, place in enumerate(reversed(places)):
            for axis, position in enumerate(place):
                T.buffer_store(indices, position, [at * rank + axis])
            for buffer in held:
                T.buffer_store(buffer, results[-1 - at], [self.span(at * lanes, lanes)])
        with self.loop(count, rolled=True) as at:
            *outer, last = (T.Bind(indices[at * rank + axis]) for axis in range(rank))
            with self.loop(lanes, rolled=True) as lane:
                self._finish([[*outer, last + lane]], 1, [buffer[at * lanes + lane] for buffer in held])

    def tap_address(
        self, sliding: Sliding, outer: Index, pixel: Index, tap: Index, out_hw: Sequence[int], clamp: bool = False
    ) -> Expr:
        """Where a tap's first channel lies in operand 1. Past the edge: the zeros, or with `clamp` the edge."""
        at, inside = [], []
        for axis, size in enumerate(sliding.source_hw):
            stride, gap, pad = sliding.stride[axis], sliding.dilation[axis], sliding.pad[axis]
            position = pixel[axis] * stride + tap[axis] * gap - pad
            if pad or (out_hw[axis] - 1) * stride + (sliding.taps[axis] - 1) * gap >= size:
                position = clamped(position, 0, size - 1) if clamp else T.Bind(position)
                inside += [] if clamp else [position >= 0, position < size]
            at.append(position)
        address = self.address(1, [*outer, *at])
        return T.Bind(tirx.Select(tirx.all(*inside), address, self.zeros) if inside else address)
