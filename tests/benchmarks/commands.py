from functools import partial

import harness
from tests.benchmarks.clock import orbitbench, python, row, seconds


def run(options):
    folder = options.folder
    for rows in (6, 600):
        lines = (
            f"yolo11{'nsm'[n % 3]},{320 + 32 * (n % 40)},640,1,fp16,{(3 + n % 40 / 3) * (1 + n % 3)}"
            for n in range(rows)
        )
        (folder / f"{rows}.csv").write_text("model,width,height,batch,precision,latency_ms\n" + "\n".join(lines))
    row("Command", "Seconds", "Through the API", header=True)
    small, large = folder / "small", folder / "large"
    for line, call in {
        "targets": None,
        "models": None,
        "calibrate 6.csv --target orin-nx --out c.toml": partial(harness.calibrate, folder / "6.csv", "orin-nx"),
        "calibrate 600.csv --target orin-nx --out c.toml": partial(harness.calibrate, folder / "600.csv", "orin-nx"),
        "validate --target a1000": partial(harness.validate, ["a1000"]),
        "validate": None,
        "dataset generate --out small --count 1 --size 640": None,
        "dataset generate --out large --count 10 --size 1280": None,
        "dataset tile large --out tiles": None,
        "dataset inspect tiles": None,
        "detect sample small/images": partial(harness.detect, "sample", small / "images"),
        "detect sample large/images": partial(harness.detect, "sample", large / "images"),
        "evaluate small --model sample": partial(harness.evaluate, small, "sample"),
        "evaluate large --model sample": partial(harness.evaluate, large, "sample"),
        "evaluate large --model sample --at-gsd 2": partial(harness.evaluate, large, "sample", camera=2),
        "inspect sample --target kv260": partial(harness.inspect, "sample", target="kv260"),
        "inspect sample --data small": partial(harness.inspect, "sample", data=small),
        "measure yolo11n": partial(harness.measure, "yolo11n"),
        "compile yolov5s-lite --target a1000 --out k": None,
    }.items():
        row(f"`{line}`", seconds(partial(orbitbench, *line.split(), folder=folder)), seconds(call) if call else "")
    code = (
        "import pytest, time; began = time.perf_counter(); import harness.pytest_plugin; "
        "print(time.perf_counter() - began)"
    )
    row("Loading the pytest plugin", float(python("-c", code)), "")
    (folder / "test_it.py").write_text(
        "def test_it(orbit_predict):\n    orbit_predict('yolo11n', scene=4096).assert_within(latency_ms=1e5)"
    )
    row("pytest, one budget on six chips", seconds(partial(python, "-m", "pytest", "test_it.py", folder=folder)), "")
