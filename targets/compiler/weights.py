"""Filters as the kernels read them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from targets.compiler.steps import Schedule
from targets.compiler.views import rounded_up
from targets.compiler.winograd import FORMS, Form
from targets.graph.nodes import Array


@dataclass(frozen=True)
class Filters:
    values: Array  # by channel, depth, row and column
    steps: Array | None  # of each channel, where the values are the plan's integers
    bias: Array
    groups: int = 1

    def merged(self, lanes: int) -> Self:
        """Groups joined until each is whole vectors, with zeros between one's channels and another's depths."""
        channels, depth, *taps = self.values.shape
        each = channels // self.groups
        counts = (count for count in range(1, self.groups) if self.groups % count == 0)
        count = next((count for count in counts if count * each % lanes == count * depth % 4 == 0), self.groups)
        if count == 1:
            return self
        values = np.zeros((channels, count, depth, *taps), self.values.dtype)
        values[np.arange(channels), np.arange(channels) // each % count] = self.values
        return replace(self, values=values.reshape(channels, -1, *taps), groups=self.groups // count)

    def exact_forms(self) -> list[str]:
        """Those of Winograd's whose 32-bit sums no input can overflow."""
        if self.groups > 1 or self.values.shape[2:] != (3, 3):
            return []
        if self.steps is None:
            return list(FORMS)
        flat = self.values.reshape(len(self.values), -1)
        largest = 255 * int(max(flat.clip(0).sum(1).max(), -flat.clip(max=0).sum(1).min()))
        return [name for name, form in FORMS.items() if form.for_integers and largest * form.power_of_two < 2**31]

    def packed(self, schedule: Schedule, dtype: str) -> Array:
        """By group, panel, tap, depth and a panel's channels. The depths taken at once lie behind each channel."""
        values = self.values.reshape(self.groups, -1, self.values.shape[1], self.values[0, 0].size)
        groups, channels, depth, taps = values.shape
        extra = (0, rounded_up(channels, schedule.columns) - channels, rounded_up(depth, schedule.depth) - depth, 0)
        values = np.pad(values, [(0, count) for count in extra]) if any(extra) else values
        together = 1 if schedule.tensor_cores else schedule.depth
        blocks = values.reshape(groups, -1, schedule.columns, values.shape[2] // together, together, taps)
        blocks = blocks.transpose(0, 1, 5, 3, 2, 4)
        if schedule.winograd:
            flat = np.ascontiguousarray(blocks, np.float32).reshape(*blocks.shape[:3], -1)
            blocks = self._transform(FORMS[schedule.winograd]) @ flat
        return np.ascontiguousarray(blocks, dtype)

    def _transform(self, form: Form) -> Array:
        both: Array = np.kron(form.filters, form.filters) / (form.gain**2 if self.steps is None else 1)
        return both.astype(np.float32)
