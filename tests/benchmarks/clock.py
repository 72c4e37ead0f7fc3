import statistics
import subprocess
import sys
import time

# A child's peak memory would otherwise start at its parent's.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def seconds(call, runs=1):
    return interleaved([call], runs)[0]


def interleaved(calls, runs):
    """Each call's median, taking turns so that a slow spell hits them all."""
    times = [[] for _ in calls]
    for _ in range(runs):
        for call, own in zip(calls, times, strict=True):
            began = time.perf_counter()
            call()
            own.append(time.perf_counter() - began)
    return [statistics.median(own) for own in times]


def python(*arguments, folder=None):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, check=True, capture_output=True).stdout


def orbitbench(*arguments, folder=None):
    return python("-m", "harness", *arguments, folder=folder)


def peak_mb(*arguments):
    return int(python("-c", _PEAK, sys.executable, "-m", "harness", *arguments)) * 1024 / 1e6


def row(*cells, header=False):
    print(
        "| "
        + " | ".join(
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 999
            else f"{cell:,.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        )
        + " |",
        flush=True,
    )
    if header:
        print("|" + "---|" * len(cells))
