"""A number with its evidence: the value that every other part of the record is made of."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Grade = Literal["measured", "calibrated", "proxy", "datasheet", "published"]  # strongest first
Size = tuple[int, int]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Figure(Record):
    """A number, its evidence, and its 90% interval where it has one."""

    value: float
    grade: Grade
    low: float | None = None
    high: float | None = None

    @property
    def span(self) -> tuple[float, float]:
        return self.value if self.low is None else self.low, self.value if self.high is None else self.high

    def times(self, factor: float) -> Figure:
        low, high = (None if end is None else end * factor for end in (self.low, self.high))
        return Figure(value=self.value * factor, grade=self.grade, low=low, high=high)
