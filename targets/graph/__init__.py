"""From an ONNX graph to a list of fused kernels."""
