from itertools import count, product

import harness
from targets.chips.store import BUILT_IN
from tests.benchmarks.clock import orbitbench, row, seconds
from workloads.models.catalog import BUILT_IN as MODELS


def study(folder, candidates):
    """Twelve models and fourteen chip settings, at as many tile sizes as it takes."""
    tiles = [f"{width}x{height}" for width, height in product(range(512, 2049, 192), repeat=2)][: -(-candidates // 168)]
    path = folder / f"{candidates}.toml"
    path.write_text(
        f"models = {list(MODELS)[1:]}\ntiles = {tiles}\nscene = {8000 + candidates}\n[budget]\nlatency_ms = 900"
    )
    return path, 168 * len(tiles)


def run(options):
    row("Job", "Seconds", header=True)
    harness.simulate("yolo11x", "orin-nx")
    row("One prediction, YOLO11x, size seen before", seconds(lambda: harness.simulate("yolo11x", "orin-nx"), 200))
    sizes = count(672, 32)
    row("The same at a new size", seconds(lambda: harness.simulate("yolo11x", "orin-nx", size=next(sizes)), 30))
    settings = [
        (chip, precision) for chip in BUILT_IN for precision in (["int8"] if chip in BUILT_IN[:2] else ["fp16", "int8"])
    ]
    grid = list(product(list(MODELS)[:10], range(320, 1217, 96), settings))
    row(
        f"{len(grid):,} combinations",
        seconds(lambda: [harness.simulate(m, c, size=s, precision=p) for m, s, (c, p) in grid]),
    )
    for arguments in (["yolo11n"], ["yolo11x-p2", "--scene", 100_000]):
        row(
            f"`simulate {' '.join(map(str, arguments))}`",
            seconds(lambda given=arguments: orbitbench("simulate", *given, "--target", "a1000"), 5),
        )
    for title in ("`report`", "`report` again"):
        row(title, seconds(lambda: orbitbench("report", folder=options.folder)))
    for wanted in (1000, 10_000):
        path, candidates = study(options.folder, wanted)
        for title in (f"`report`, {candidates:,} candidates", "The same again"):
            row(
                title,
                seconds(lambda given=path: orbitbench("report", given, "--out", given.stem, folder=options.folder)),
            )
        row(
            "`compare` of those results",
            seconds(lambda n=wanted: orbitbench("compare", *[f"{n}/results.json"] * 2, folder=options.folder)),
        )
