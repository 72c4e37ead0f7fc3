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
from targets.compiler.steps import FORMULAS, INT8_SCALE, REQUANTISE_BITS, SUM, Routine, Sliding

Index = Sequence[Expr]


@contextmanager
def only_if(condition: Expr) -> Iterator[None]:
    with T.If(condition), T.Then():
        yield


class Frame:
    def __init__(
        self, isa: Isa, routine: Routine, pointers: Sequence[Expr], offsets: Sequence[Expr], zeros: Expr
    ) -> None:
        """`zeros` is where the arena's zeros lie, in elements from operand 1."""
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
            align=4 * max(self.isa.lanes, 8),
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

    def load(self, operand: int, address: Expr, lanes: int, stride: int = 1, raw: bool = False) -> Expr:
        """As FP32, or with `raw` as the integers that are stored."""
        buffer, dtype = self.buffers[operand], self.routine.operands[operand].dtype
        address += self._offsets[operand]
        stored = splat(buffer[address], lanes) if stride == 0 else buffer[self.span(address, lanes, stride)]
        if (dtype, lanes, stride) == ("int8", hvx.LANES, 1):
            stored = hvx.widened(buffer[self.span(address, hvx.BYTES)])
        if raw:
            return cast(stored, "int32")
        return cast(stored, "float32") * INT8_SCALE if dtype == "int8" else cast(stored, "float32")

    def store(self, address: Expr, value: Expr, stride: int = 1) -> None:
        dtype = self.routine.operands[0].dtype
        if dtype == "int8":
            if "float" in str(value.ty):  # shifted, since a cast rounds towards zero
                value = cast(clamped(T.Bind(value * (1 / INT8_SCALE)), -128, 127) + 128.5, "int32") - 128
            value = clamped(T.Bind(value), -128, 127)
            if (vectors.lanes_of(value), stride) == (hvx.LANES, 1):
                T.buffer_store(
                    held := self.local(hvx.LANES, "int32"), hvx.narrowed(T.Bind(value)), [self.span(0, hvx.LANES)]
                )
                ends = (tirx.address_of(self.buffers[0][address]), tirx.address_of(held[0]))
                T.evaluate(tirx.call_extern("int32", "memcpy", *ends, hvx.LANES))
                return
        T.buffer_store(
            self.buffers[0],
            cast(value, dtype),
            [self.span(address + self._offsets[0], vectors.lanes_of(value), stride)],
        )

    def finish(self, index: Index, lanes: int, result: Expr = None, raw: bool = False) -> None:
        """Apply the terms to `result` at `index`, a vector along the last axis, and store it."""
        operands, values = self.routine.operands, {SUM: result}

        def value_of(given: int | str | float) -> Expr:
            if isinstance(given, int):
                return self.load(given, self.address(given, index), lanes, operands[given].strides[-1], raw)
            return values[given] if isinstance(given, str) else constant(given, "float32", lanes)

        for name, op, arguments in self.routine.terms:
            if op == "Table":
                result = self._looked_up(self.buffers[int(arguments[1])], value_of(arguments[0]), lanes)
            elif op == "Requantise":
                total, bias, limit, multiplier = (T.Bind(value_of(given)) for given in arguments)
                product = clamped(T.Bind(total + bias), 0 - limit, limit) * multiplier + (1 << (REQUANTISE_BITS - 1))
                result = clamped(T.Bind(product >> constant(REQUANTISE_BITS, "int32", lanes)), -128, 127)
            else:
                result = FORMULAS[op](vectors, *map(value_of, arguments))
            result = values[name] = T.Bind(result)
        self.store(self.address(0, index), result, operands[0].strides[-1] or 1)

    def _looked_up(self, table: Any, positions: Expr, lanes: int) -> Expr:
        """Lane by lane through memory: none of these instruction sets gathers bytes."""
        held = self.local(lanes, "int32")
        T.buffer_store(held, positions, [self.span(0, lanes)])
        with self.loop(lanes, rolled=lanes > 4) as lane:
            T.buffer_store(held, cast(table[held[lane] + 128], "int32"), [lane])
        return held[self.span(0, lanes)]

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
