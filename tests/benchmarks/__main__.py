"""Time every command and API call on a small and a large input, beside the peers.

    python -m tests.benchmarks [--data FOLDER --weights RUN/best.pt] [PART...]

Run it on an idle machine. It prints Markdown tables, which docs/benchmarks.md holds.
"""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

PARTS = ("predictions", "studies", "pages", "commands", "boxes", "backends", "detection", "training")

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all")
parser.add_argument("--data", type=Path, help="detection: a data set of large real scenes")
parser.add_argument("--weights", type=Path, help="detection: a YOLO11 checkpoint of ours, trained for that data")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    os.environ |= {"ORBITBENCH_CACHE": f"{folder}/cache", "ORT_DISABLE_TELEMETRY": "1", "YOLO_OFFLINE": "1"}
    options.folder = Path(folder)
    for part in options.parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        importlib.import_module(f"tests.benchmarks.{part}").run(options)
