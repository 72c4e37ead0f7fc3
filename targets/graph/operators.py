"""Every ONNX operator that can be priced, by the kind of kernel it becomes. Any other is refused by name."""

from typing import Literal

Kind = Literal["conv", "matmul", "pool", "pointwise", "resize", "copy", "shuffle", "reduce", "select"]

# A view renames a buffer. Q/DQ pairs only mark scales: the precision is the plan's choice.
SAME_TENSOR = frozenset("Identity Dropout QuantizeLinear DequantizeLinear".split())
VIEWS = SAME_TENSOR | {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}
CONTROL_FLOW = frozenset({"If", "Loop", "Scan"})
OF_UNKNOWN_LENGTH = frozenset({"Compress", "NonMaxSuppression", "NonZero"})
SELECTION = "PostProcessing"  # no ONNX operator: it stands for control flow behind the network, and all that follows
ASSUMED_SELECTED = 300  # the length of a dimension that depends on the picture, as after NMS

_CHEAP = """
    Abs Add And BatchNormalization BitShift Cast CastLike Ceil Clip Div Equal Floor Greater GreaterOrEqual
    HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Max Mean Min Mod Mul Neg Not Or PRelu Relu Round
    Shrink Sign Sub Sum ThresholdedRelu Where Xor
"""
_TRANSCENDENTAL = """
    Acos Asin Atan Celu Cos Cosh Elu Erf Exp Gelu Log Mish Pow Reciprocal Selu Sigmoid Sin Sinh Softplus Softsign
    Sqrt Swish Tan Tanh
"""
_TRANSCENDENTAL_OPS = 6  # a short polynomial and a division

# Vector operations per element.
POINTWISE = dict.fromkeys(_CHEAP.split(), 1) | dict.fromkeys(_TRANSCENDENTAL.split(), _TRANSCENDENTAL_OPS)
POINTWISE["Swish"] += 1  # a sigmoid and a product
REDUCE = (
    dict.fromkeys(
        "ArgMax ArgMin CumSum Hardmax ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin "
        "ReduceProd ReduceSum ReduceSumSquare".split(),
        1,
    )
    | dict.fromkeys(
        "GroupNormalization InstanceNormalization LayerNormalization LpNormalization "
        "MeanVarianceNormalization RMSNormalization".split(),
        5,
    )
    | dict.fromkeys("LogSoftmax LRN ReduceLogSum ReduceLogSumExp Softmax".split(), 3 + _TRANSCENDENTAL_OPS)
)

_KINDS: dict[Kind, str] = {
    "conv": "Conv ConvTranspose",
    "matmul": "Attention Einsum Gemm MatMul",
    "pool": "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool",
    "pointwise": " ".join(POINTWISE),
    "resize": "Resize Upsample",
    "copy": "Concat Expand Pad Slice Split Tile",
    "shuffle": """Compress DepthToSpace Gather GatherElements GatherND GridSample OneHot RoiAlign ScatterElements
        ScatterND SpaceToDepth Transpose Trilu""",
    "reduce": " ".join(REDUCE),
    "select": f"EfficientNMS_TRT NonMaxSuppression NonZero TopK {SELECTION}",
}
KIND_OF: dict[str, Kind] = {name: kind for kind, names in _KINDS.items() for name in names.split()}

# An operator also runs on a unit that has all the ones that spell it out.
PARTS = {
    "Swish": {"Sigmoid", "Mul"},
    "HardSwish": {"HardSigmoid", "Mul"},
    "Mish": {"Softplus", "Tanh", "Mul"},
    "Gelu": {"Div", "Erf", "Add", "Mul"},
    "LayerNormalization": {"ReduceMean", "Sub", "Pow", "Add", "Sqrt", "Div", "Mul"},
    "Attention": {"MatMul", "Softmax"},
    "GlobalAveragePool": {"AveragePool"},
    "GlobalMaxPool": {"MaxPool"},
    "Relu": {"Clip"},
    "Split": {"Slice"},
    "Upsample": {"Resize"},
}

# Quantised operators, as the float operator and the inputs that it keeps.
QUANTISED = {
    "QLinearConv": ("Conv", slice(0, 4, 3)),
    "QLinearMatMul": ("MatMul", slice(0, 4, 3)),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QGemm": ("Gemm", slice(0, 4, 3)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "ConvInteger": ("Conv", slice(2)),
    "MatMulInteger": ("MatMul", slice(2)),
    "DynamicQuantizeLinear": ("QuantizeLinear", slice(1)),
    **{
        f"QLinear{name}": (name, slice(1))
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
}

# The inputs whose values, not just shapes, decide an operator's output shape.
SHAPE_INPUTS = {
    **dict.fromkeys(("ConstantOfShape", "Range"), slice(None)),
    **dict.fromkeys(("Resize", "Slice"), slice(1, None)),
    "Pad": slice(1, None, 2),
    **dict.fromkeys(
        [
            *"Expand OneHot Reshape Split Squeeze Tile TopK Unsqueeze Upsample".split(),
            *(name for name in REDUCE if name.startswith("Reduce")),
        ],
        slice(1, 2),
    ),
}
