"""Extra samples for a step: the space-object paper's Algorithm 1, or its random control."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from workloads.boxes import Array
from workloads.training.recipe import Recipe
from workloads.training.samples import Key

_POOL_SIZE = 2048


class Replay:
    def __init__(
        self, recipe: Recipe, steps_per_epoch: int, pool: Sequence[Key] = (), pending: Sequence[Key] = ()
    ) -> None:
        self._recipe, self._steps = recipe, steps_per_epoch
        self.pool = deque(pool, _POOL_SIZE)  # samples already trained on that held a small object
        self.pending = list(pending)

    def extras(self, epoch: int, step: int) -> list[Key]:
        """What joins this step's batch."""
        if not self._recipe.random_extra:
            pending, self.pending = self.pending, []
            return pending
        count, first = self._recipe.random_extra[epoch], self._steps * self._recipe.batch
        return [(epoch, first + k) for k in range(count * step // self._steps, count * (step + 1) // self._steps)]

    def observe(self, keys: Sequence[Key], labels: Array, small_share: float) -> bool:
        """Remember a step's fresh small-object samples. Says whether the share was under τ."""
        recipe = self._recipe
        small = labels[:, 4] * labels[:, 5] < recipe.small_px**2
        self.pool.extend(keys[image] for image in np.unique(labels[small, 0].astype(int)) if image < len(keys))
        if recipe.replay_tau is None or small_share >= recipe.replay_tau:
            return False
        count = min(len(self.pool), max(1, round(recipe.replay_share * len(keys))))
        chosen = np.random.default_rng([recipe.seed, 3, *keys[0]]).choice(len(self.pool), count, replace=False)
        self.pending = [self.pool[index] for index in chosen]
        return True
