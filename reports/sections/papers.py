"""The papers' claims beside our results."""

from collections.abc import Iterator, Sequence

from reports.document import Block, Cell, Heading, Images, Table, Text, figure_cell
from reports.figures import GAIN
from reports.record import AblationSheet, Claim
from reports.wording import number, percent, ranged


def claim_in_short(claim: Claim) -> str:
    gain = claim.gains[0]
    return (
        f"On {gain.target}, the lightweight YOLOv5s is predicted to save "
        f"{ranged(gain.gain_ms, unit='ms')} of network time on the "
        f"paper's scene, {gain.gain_ms.grade}. The same ratio on the paper's {claim.lighter_ms.value:g} ms gives "
        f"{ranged(gain.gain_on_paper_ms, unit='ms')}. The paper reports about {claim.gain_ms.value:g} ms on the A1000."
    )


def claim(found: Claim | None) -> Iterator[Block]:
    if not found:
        return
    yield Heading("The lightweight model's gain")
    yield Text(f"{found.paper}: {found.scene}. No timing of the paper's enters a prediction.")
    yield Text(
        "Network times are for raw heads, as the A1000's vendor times them. Whole "
        "scenes add box decoding and the CPU's "
        "stages. The gain's interval is paired: the kernels that both models share cancel.",
        "note",
    )
    headers = [
        "Chip",
        "Original (ms)",
        "Lightweight (ms)",
        "Gain (ms)",
        f"Gain on the paper's {found.lighter_ms.value:g} ms",
    ]
    paper: list[Cell | str] = [
        "A1000, the paper",
        "",
        figure_cell(found.lighter_ms),
        figure_cell(found.gain_ms),
        "",
        "",
        "",
    ]
    rows = [
        [
            f"{gain.target} {gain.setting}",
            *(Cell(number(ms), ms, gain.gain_ms.grade) for ms in gain.network_ms),
            *map(figure_cell, (gain.gain_ms, gain.gain_on_paper_ms, *gain.scene_ms)),
        ]
        for gain in found.gains
    ]
    yield Table([*headers, "Whole scene, original", "Whole scene, lightweight"], [paper, *rows])
    yield Images({GAIN: "Where the gain comes from"})
    blocks = [
        [
            name,
            *(
                Cell(f"{ms:.2f}", ms)
                for ms in (old - new for old, new in (gain.by_block_ms[name] for gain in found.gains))
            ),
        ]
        for name in found.gains[0].by_block_ms
    ]
    yield Table(
        ["Block", *(gain.target for gain in found.gains)],
        blocks,
        "Milliseconds saved in each block of layers",
    )


def ablations(sheets: Sequence[AblationSheet]) -> Iterator[Block]:
    if sheets:
        yield Heading("The papers' ablations, retrained")
        yield Text(
            "Intervals come from a paired bootstrap over scenes, which omits seed noise. A "
            "difference is within noise if its "
            "interval holds zero, or if it is no larger than the gap between two seeds. "
            "Differences are in points of mAP.",
            "note",
        )
    for sheet in sheets:
        yield Heading(f"{sheet.paper} on {sheet.dataset}", 3)
        yield from (Text(note, "note") for note in sheet.notes)
        yield Table(
            ["Comparison", "Images", "Metric", "Ours", "Seed noise", "The paper", "Finding"],
            [
                [
                    found.comparison,
                    found.subset,
                    found.metric,
                    figure_cell(found.measured.times(100), "+.1f"),
                    "one seed" if found.seed_noise is None else f"{100 * found.seed_noise:.1f}",
                    figure_cell(found.published.times(100) if found.published else None, "+.1f", "not given"),
                    found.finding,
                ]
                for found in sheet.findings
            ],
        )
        yield Table(
            [
                "Variant",
                "Images",
                "mAP50",
                "mAP50-95",
                "mAP50 by seed",
                "Images seen",
                "Extra samples",
                "Steps under τ",
            ],
            [
                [
                    variant.name,
                    f"{variant.subset} ({variant.images})",
                    figure_cell(variant.map50, ".3f"),
                    figure_cell(variant.map50_95, ".3f"),
                    ", ".join(f"{at50:.3f}" for at50, _ in variant.seeds),
                    *(Cell(f"{count:,}", count) for count in (variant.images_seen, variant.extra_samples)),
                    percent(variant.replay_rate),
                ]
                for variant in sheet.variants
            ],
            "Each variant's scores, in FP32",
        )
        whole = [variant for variant in sheet.variants if variant.subset == "all"]
        if len(whole[0].by_class) > 1:
            rows = [
                [name, *("{:.3f} / {:.3f}".format(*variant.by_class[name]) for variant in whole)]
                for name in whole[0].by_class
            ]
            yield Table(["Class", *(variant.name for variant in whole)], rows, "AP50 / AP50-95 by class")
