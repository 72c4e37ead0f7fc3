import json
import subprocess
import sys

import pytest

BUDGET = """
def test_budget(orbit_predict):
    orbit_predict("{model}", scene=2000).assert_within(latency_ms={limit})
"""


def orbitbench(*arguments):
    """In a child process: pytester unloads whatever a test imports, which breaks matplotlib for later tests."""
    return json.loads(subprocess.check_output([sys.executable, "-m", "harness", *arguments, "--json"]))


@pytest.fixture(autouse=True)
def not_a_worker(monkeypatch):
    """pytest-benchmark turns itself off in a process that inherits this."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)


def test_a_budget_is_checked_on_each_chosen_chip(pytester):
    pytester.makepyfile(BUDGET.format(model="yolo11n", limit=90))
    result = pytester.runpytest_subprocess(
        "--orbit-target", "rtx-4090,xavier-nx", "--orbit-target", "sa8155p", "--benchmark-json", "b.json"
    )
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["*predicted, not timed*", "*test_budget?rtx-4090? (predicted)*"])
    first = json.loads((pytester.path / "b.json").read_bytes())["benchmarks"][0]
    predicted = orbitbench("simulate", "yolo11n", "--target", "rtx-4090", "--scene", "2000")
    assert first["stats"]["median"] == pytest.approx(predicted["latency_ms"] / 1e3)
    assert [row["target"] for row in orbitbench("report", "b.json")["candidates"]] == [
        "rtx-4090",
        "xavier-nx",
        "sa8155p",
    ]


def test_saved_benchmarks_catch_a_regression(pytester):
    options = ("--orbit-target", "a1000", "-p", "no:cacheprovider")
    pytester.makepyfile(BUDGET.format(model="yolo11n", limit=9000))
    pytester.runpytest_subprocess(*options, "--benchmark-save", "old").assert_outcomes(passed=1)
    pytester.makepyfile(BUDGET.format(model="yolo11m", limit=90000))
    result = pytester.runpytest_subprocess(*options, "--benchmark-compare", "--benchmark-compare-fail", "median:5%")
    assert result.ret != 0
    assert "Performance has regressed" in str(result.stderr) + str(result.stdout)


def test_measured_figures_unknown_figures_and_own_chips(pytester):
    pytester.makepyfile("""
        import pytest

        def test_measured(orbit_measure):
            orbit_measure("yolov5n", size=64, seconds=0).assert_within(latency_ms=1e6)

        @pytest.mark.parametrize("orbit_target", ["orin-nx"])
        def test_unknown_figures_and_a_study(orbit_predict):
            result = orbit_predict("yolo11n", precision="int8", unit="gpu", size=640)
            with pytest.raises(AssertionError, match="unknown: .*recall"):
                result.assert_within(recall=0)
            result.assert_within("study.toml", workload="slow")
            with pytest.raises(AssertionError, match="fail: .*keep up"):
                result.assert_within("study.toml", workload="fast")
            with pytest.raises(AssertionError, match="fail: .*average power"):
                result.assert_within("study.toml", workload="slow", average_power_w=0.1)

        def test_plain(benchmark):
            benchmark.pedantic(int)
    """)
    workloads = (
        f'[[workloads]]\nname = "{name}"\nmission = {{ altitude_km = 500, gsd_m = {gsd_m}, line_pixels = 2048 }}\n'
        for name, gsd_m in (("slow", 30), ("fast", 0.01))
    )
    pytester.makefile(".toml", study="".join(workloads))
    pytester.runpytest_subprocess("--benchmark-only", "--benchmark-json", "b.json").assert_outcomes(passed=3)
    candidates = orbitbench("report", "b.json")["candidates"]
    assert [row["latency_ms"]["grade"] == "measured" for row in candidates] == [True, False, True]
