"""The kernels, in TVM's IR. Each computation is written once; an instruction set chooses how its loops run."""

from targets.compiler.imports import quietly

quietly("tvm")
