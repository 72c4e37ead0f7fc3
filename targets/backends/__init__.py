"""What really executes a graph, and how it is timed."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it on import, which happens only below here
