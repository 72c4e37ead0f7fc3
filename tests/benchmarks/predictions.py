import json
from functools import partial
from itertools import count, product

import harness
from targets.chips.store import BUILT_IN
from targets.cost.inference import _as_filed
from tests.benchmarks.clock import orbitbench, row, seconds
from workloads.models.catalog import BUILT_IN as MODELS


def study(folder, tile_count):
    """Twelve models on every chip, at that many tile sizes."""
    tiles = [f"{width}x{height}" for width, height in product(range(512, 2049, 192), repeat=2)][:tile_count]
    path = folder / f"tiles-{tile_count}.toml"
    path.write_text(
        f"models = {list(MODELS)[1:]}\ntiles = {tiles}\nscene = {8000 + tile_count}\n[budget]\nlatency_ms = 900"
    )
    return path


def figures(model, chip, **options):
    """Priced afresh, and with power and memory, which are worked out only when they are read."""
    _as_filed.cache_clear()
    found = harness.simulate(model, chip, **options)
    return found.latency, found.peak_power, found.energy, found.memory


def predictions():
    for title, options in (("One prediction", {}), ("A scene of 4096×4096", {"scene": 4096})):
        calls = {chip: partial(figures, "yolo11x", chip, **options) for chip in BUILT_IN}
        times = {chip: seconds(call, 100) for chip, call in calls.items()}
        slowest = max(times, key=times.get)
        row(f"{title}, YOLO11x on the Orin NX, size seen before", times["orin-nx"])
        row(f"The same on the slowest chip to price, {slowest}", times[slowest])
    again = partial(harness.simulate, "yolo11x", "orin-nx")
    row("The latency of one inference that was priced before", seconds(again, 100))
    sizes = count(672, 32)
    row("One prediction at a new size", seconds(lambda: figures("yolo11x", "orin-nx", size=next(sizes)), 30))
    grid = list(product(list(MODELS)[:10], range(320, 1217, 96), BUILT_IN))
    row(f"{len(grid):,} combinations", seconds(lambda: [figures(model, chip, size=side) for model, side, chip in grid]))
    for arguments in (["yolo11n"], ["yolo11x-p2", "--scene", 100_000]):
        title = f"`simulate {' '.join(map(str, arguments))}`"
        row(title, seconds(partial(orbitbench, "simulate", *arguments, "--target", "a1000"), 5))


def run(options):
    command = partial(orbitbench, folder=options.folder)
    row("Job", "Seconds", header=True)
    predictions()
    for tile_count in (1, 4):
        path = study(options.folder, tile_count)
        results = options.folder / path.stem / "results.json"
        cold, warm = (seconds(partial(command, "report", path, "--out", path.stem)) for _ in range(2))
        row(f"`report`, {len(json.loads(results.read_bytes())['candidates']):,} candidates", cold)
        row("The same again", warm)
        row("`compare` of those results", seconds(partial(command, "compare", results, results)))
