"""Which members to train, which to train further, and which to keep. These are rules on plain numbers."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workloads.models.family import Member

_SAME_COST = 1.1  # costs within this ratio are closer than the cost model can tell apart
_CAPACITIES = (0.4, 0.8)  # of a small and a large network, as shares of the largest that may be trained
_CATCH_UP = 0.5  # the share of the leading score that a whole run may still make up


class Priced(NamedTuple):
    member: Member
    cost: float  # a scene's time or energy, at the cautious end of its interval
    macs_per_pixel: float  # at the network's input; before training, this stands for its capacity


class Effort(NamedTuple):
    rungs: tuple[tuple[int, int], ...]  # how many candidates are trained, and until which quarter of the recipe
    most_capacity: float  # a candidate's work for each pixel, as a share of the baseline's


EFFORTS = {"paper": Effort(((24, 1), (12, 2), (6, 4)), 1.0), "small": Effort(((10, 1), (5, 2), (3, 4)), 0.25)}
Scores = Mapping[Priced, float]


def shortlist(priced: Sequence[Priced], baseline: Priced, effort: Effort, most_cost: float) -> list[Priced]:
    """For each scale and set of heads, the deepest of the cheapest large networks, and a small one if it saves."""
    groups, priced = defaultdict(list), _with_silu_where_free(priced)
    trainable = [entry for entry in priced if entry.macs_per_pixel <= effort.most_capacity * baseline.macs_per_pixel]
    for entry in [entry for entry in trainable if entry.cost <= most_cost] or trainable or priced:
        groups[entry.member.scale, entry.member.heads].append(entry)
    picked = set()
    for group in groups.values():
        most = max(entry.macs_per_pixel for entry in group)
        small, large = (
            sorted((entry for entry in group if entry.macs_per_pixel >= share * most), key=_cheapest_first)
            for share in _CAPACITIES
        )
        alike = [entry for entry in large if entry.cost <= _SAME_COST * large[0].cost]
        deepest = max(alike, key=lambda entry: sum(entry.member.depths) + (entry.member.stem != "patch"))
        picked |= {deepest, small[0]} if _SAME_COST * small[0].cost < large[0].cost else {deepest}
    return _spread(sorted(picked, key=_cheapest_first), effort.rungs[0][0])


def _with_silu_where_free(priced: Sequence[Priced]) -> list[Priced]:
    """YOLO's own activation is kept, unless the chip lacks it or ReLU saves more than the cost model can tell."""
    with_silu = {replace(e.member, activation="relu"): e.cost for e in priced if e.member.activation == "silu"}
    return [entry for entry in priced if with_silu.get(entry.member, np.inf) > _SAME_COST * entry.cost]


def survivors(scores: Scores, bar: float, count: int, share_left: float) -> list[Priced]:
    """Those that may yet be the cheapest to reach `bar`, spread over their costs.

    Early scores are noisy, so spare places go to the best of those that would still be worth choosing.
    """
    hopeful = min(bar, max(scores.values())) * (1 - _CATCH_UP * share_left)
    front = [entry for entry in _front(list(scores), scores.__getitem__) if scores[entry] >= hopeful]
    enough = next((entry.cost for entry in front if scores[entry] >= _safely(bar)), front[-1].cost)
    kept = _spread([entry for entry in front if entry.cost <= enough], count)
    others = sorted((entry for entry in scores if entry not in kept), key=lambda e: (e.cost > enough, -scores[e]))
    return sorted([*kept, *others][:count], key=_cheapest_first)


def winner(scores: Scores, bar: float) -> Priced:
    """The cheapest that clears the bar, or a more accurate one at much the same cost. Failing that, the best."""
    safe, passing = ([entry.cost for entry in scores if scores[entry] >= least] for least in (_safely(bar), bar))
    cheapest = min(safe or passing, default=np.inf)
    return max((entry for entry in scores if entry.cost <= _SAME_COST * cheapest), key=lambda e: (scores[e], -e.cost))


def _safely(bar: float) -> float:
    """A little above the bar, since the best of several on one small fold is partly the luckiest."""
    return bar + min(0.02, 0.1 * max(1 - bar, 0))


def _cheapest_first(entry: Priced) -> tuple[float, str]:
    return entry.cost, entry.member.name


def _front(entries: Sequence[Priced], merit: Callable[[Priced], float]) -> list[Priced]:
    front: list[Priced] = []
    for entry in sorted(entries, key=_cheapest_first):
        if not front or merit(entry) > merit(front[-1]):
            front.append(entry)
    return front


def _spread[T](entries: Sequence[T], count: int) -> list[T]:
    """Evenly, with both ends. A single place goes to the last."""
    places = np.linspace(len(entries) - 1, 0, min(count, len(entries))).round().astype(int)
    return [entries[place] for place in places[::-1]]
