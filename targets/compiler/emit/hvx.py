"""From bytes to 32-bit lanes on Hexagon. Left to itself, LLVM moves a quarter of a vector byte by byte."""

from tvm import tirx

from targets.compiler.emit.vectors import Expr

LANES, BYTES = 32, 128


def _instruction(name: str, lanes: int, *arguments: Expr) -> Expr:
    return tirx.call_llvm_pure_intrin(f"int32x{lanes}", f"llvm.hexagon.V6.{name}.128B", *arguments)


def widened(whole_vector: Expr) -> Expr:
    """Its first 32 bytes, with their signs."""
    value = tirx.reinterpret(f"int32x{LANES}", whole_vector)
    for unpack in ("vunpackb", "vunpackh"):
        value = _instruction("lo", LANES, _instruction(unpack, 2 * LANES, value))
    return value
