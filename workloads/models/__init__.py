"""The built-in detectors, their weight-free graphs, and what an ONNX file says about itself."""
