"""An order as a TVM module, and that module as files."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import tvm
from tvm import tirx
from tvm.script.ir_builder import IRBuilder
from tvm.tirx.script import builder as T

from targets.compiler.emit.elementwise import emit_fold, emit_map, emit_softmax
from targets.compiler.emit.frame import Frame, only_if
from targets.compiler.emit.products import emit_product
from targets.compiler.emit.tensor_cores import emit_on_tensor_cores
from targets.compiler.emit.windows import emit_resample, emit_window
from targets.compiler.emit.winograd import emit_winograd
from targets.compiler.isa import Isa
from targets.compiler.order import ENTRY, Order, routine_name
from targets.compiler.steps import Fold, Map, Product, Resample, Routine, Softmax, Window
from targets.compiler.views import Space


def _emitter(routine: Routine) -> Any:
    if isinstance(routine, Product):
        special = emit_on_tensor_cores if routine.schedule.tensor_cores else emit_product
        return emit_winograd if routine.schedule.winograd else special
    emitters = {Map: emit_map, Softmax: emit_softmax, Fold: emit_fold, Window: emit_window, Resample: emit_resample}
    return emitters[type(routine)]


def _kernel(isa: Isa, routine: Routine, name: str) -> tuple[Any, int]:
    """Takes a pointer for each operand, then the distance from operand 1 back to a run of its zeros.

    An OpenCL host cannot point into a buffer, so there each pointer is followed by an offset in bytes.
    """
    with IRBuilder() as builder, T.prim_func(private=isa.kind == "llvm"):
        if isa.kind == "llvm":  # a parallel loop returns its status
            T.func_ret(tvm.ir.PrimType("int32"))
        else:
            T.func_attr({"global_symbol": name, "calling_conv": int(tvm.ir.CallingConv.DEVICE_KERNEL_LAUNCH)})
        pointers, offsets = [], []
        for index, operand in enumerate(routine.operands):
            pointers.append(T.arg(f"operand{index}", T.handle(operand.dtype)))
            offsets.append(
                T.arg(f"offset{index}", T.int32()) // np.dtype(operand.dtype).itemsize if isa.kind == "opencl" else 0
            )
        frame = Frame(isa, routine, pointers, offsets, T.arg("zeros", tirx.Var("zeros", isa.index_type)))
        _emitter(routine)(frame, routine)
        if isa.kind == "llvm":
            T.Return(tirx.const(0, "int32"))
    return builder.get(), frame.blocks


def _entry(order: Order, kernels: Sequence[Any]) -> Any:
    index_type = order.isa.index_type
    with IRBuilder() as builder, T.prim_func():
        T.func_attr({"global_symbol": ENTRY})
        spaces = {
            space: T.arg(
                space,
                tirx.decl_buffer((tirx.Var(f"{space}_bytes", "int64"),), "uint8", space, data_alignment=4, layout=None),
            )
            for space in get_args(Space)
        }
        first, stop = T.arg("first", T.int32()), T.arg("stop", T.int32())
        for position, (routine, places, zeros) in enumerate(order.calls):
            operands = order.routines[routine].operands
            pointers = [
                tirx.reinterpret(
                    tvm.ir.PointerType(tvm.ir.PrimType(operand.dtype), "global"),
                    tirx.address_of(spaces[space][tirx.const(start, index_type)]),
                )
                for operand, (space, start) in zip(operands, places, strict=True)
            ]
            with only_if(tirx.all(first <= position, position < stop)):
                T.evaluate(kernels[routine](*pointers, tirx.const(zeros, index_type)))
    return builder.get()


def write(order: Order, paths: Sequence[Path]) -> None:
    """The loops are already scheduled, so TVM's slow simplifier is left out."""
    isa, passes = order.isa, tirx.transform
    target, names = tvm.target.Target(isa.target), [routine_name(*pair) for pair in enumerate(order.routines)]
    kernels, blocks = zip(*map(partial(_kernel, isa), order.routines, names, strict=True), strict=True)
    functions = dict(zip(map(tvm.ir.GlobalVar, names), kernels, strict=True))
    if isa.kind == "llvm":
        functions[tvm.ir.GlobalVar(ENTRY)] = _entry(order, list(functions))
        lowering = [passes.BindTarget(target.with_host(target)), passes.MakePackedAPI(), passes.LowerTVMBuiltin()]
    else:
        lowering = [passes.BindTarget(target), tvm.s_tir.transform.InferFragment()]
    module = tvm.ir.transform.Sequential([*lowering, passes.LowerIntrin()])(tvm.IRModule(functions))
    built = tvm.get_global_func(f"target.build.{isa.kind}")(module, target)
    for path in paths:
        if path.suffix == ".json":
            path.write_text(json.dumps(blocks))
        elif isa.kind == "llvm":
            built.write_to_file(str(path))
        else:
            path.write_text(built.inspect_source())
