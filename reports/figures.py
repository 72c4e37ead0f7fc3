"""Which figures a report has, and their file names."""

import base64
from collections import defaultdict
from functools import partial

from reports.record import Candidate, Results

VALIDATION, GAIN = "figures/validation.svg", "figures/gain.svg"
CHIP_PLOTS = {
    "roofline": "Roofline. A kernel above the slope keeps its data in the cache.",
    "breakdown": "Each kernel, by what bounds it",
    "timeline": "Scene timeline; a colour is an instance",
}


def axes_of(results: Results, index: int) -> dict[str, list[Candidate]]:
    """A workload's candidates by file name, so that scores from different data sets never share an axis."""
    groups = defaultdict(list)
    for candidate in results.of(results.workloads[index]):
        groups[candidate.accuracy and (candidate.accuracy.dataset, candidate.accuracy.protocol)].append(candidate)
    return {f"figures/workload-{index + 1}-{number}.svg": members for number, members in enumerate(groups.values(), 1)}


def chip_file(index: int, plot: str) -> str:
    return f"figures/chip-{index + 1}-{plot}.svg"


def picture_file(index: int) -> str:
    return f"figures/detections-{index + 1}.jpg"


def draw_figures(results: Results) -> dict[str, bytes]:
    from reports import plots

    files = {
        picture_file(index): base64.b64decode(picture.jpeg_base64) for index, picture in enumerate(results.pictures)
    }
    for index, workload in enumerate(results.workloads):
        for name, members in axes_of(results, index).items():
            files[name] = plots.as_svg(
                partial(plots.trade_off if members[0].accuracy else plots.latencies, workload, members)
            )
    for index, chip in enumerate(results.chips):
        files |= {
            chip_file(index, plot): plots.as_svg(partial(getattr(plots, plot), chip), (3.7, 2.8)) for plot in CHIP_PLOTS
        }
    if results.claim:
        files[GAIN] = plots.as_svg(partial(plots.gain_by_block, results.claim.gains[0]), (7.2, 3.4))
    if results.validation:
        files[VALIDATION] = plots.as_svg(partial(plots.predicted_against_measured, results.validation))
    return files
