"""What a study asks for: its budget and its mission, as the study file gives them."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from reports.record.figure import Record


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Number = Annotated[float, BeforeValidator(_number)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=1, le=1_000_000)]
Pixels = Annotated[int, BeforeValidator(_number), Field(ge=0, le=1_000_000)]
Limit = Annotated[Number, Field(ge=1e-6, le=1e100)]
Amount = Annotated[Number, Field(ge=0, le=1e9)]
Share = Annotated[Number, Field(ge=0, le=1)]
Resolution = Annotated[Number, Field(ge=0.001, le=100_000)]


class Budget(Record):
    latency_ms: Limit | None = None
    power_w: Limit | None = None  # at peak
    average_power_w: Limit | None = None
    energy_mj: Limit | None = None
    memory_mb: Limit | None = None
    downlink_gb_per_day: Limit | None = None
    radiator_m2: Limit | None = None
    map50: Share | None = None
    map50_95: Share | None = None
    recall: Share | None = None
    false_alarms_per_km2: Limit | None = None
    margin: Annotated[Number, Field(ge=0, le=0.99)] = 0  # the share kept free of every limit on a resource

    @property
    def limits(self) -> dict[str, float]:
        return {key: value for key, value in vars(self).items() if key != "margin" and value is not None}


class Requirement(NamedTuple):
    label: str
    unit: str
    field: str  # of a candidate, which holds the figure that is judged
    resource: bool = True  # or else a score, to which `margin` does not apply
    at_least: bool = False


KEEP_UP, CAPACITY = "scene interval", "memory capacity"
OF_AN_ORBIT = frozenset({"average_power_w", "radiator_m2", "downlink_gb_per_day"})  # these need a mission
# Every budget key, and the two limits that come from the mission and the chip.
REQUIREMENTS = {
    "latency_ms": Requirement("latency", "ms", "latency_ms"),
    KEEP_UP: Requirement("time to keep up", "ms", "latency_ms"),
    "power_w": Requirement("peak power", "W", "power_w"),
    "average_power_w": Requirement("average power", "W", "average_power_w"),
    "energy_mj": Requirement("energy for a scene", "mJ", "energy_mj"),
    "memory_mb": Requirement("memory", "MB", "memory_mb"),
    CAPACITY: Requirement("memory on the chip", "MB", "memory_mb"),
    "downlink_gb_per_day": Requirement("downlink", "GB a day", "downlink_gb_per_day"),
    "radiator_m2": Requirement("radiator area", "m²", "radiator_m2"),
    "map50": Requirement("mAP50", "", "map50", resource=False, at_least=True),
    "map50_95": Requirement("mAP50-95", "", "map50_95", resource=False, at_least=True),
    "recall": Requirement("recall", "", "recall", resource=False, at_least=True),
    "false_alarms_per_km2": Requirement("false alarms", "per km²", "false_alarms_per_km2", resource=False),
}


class Mission(Record):
    altitude_km: Annotated[Number, Field(ge=1, le=1_000_000)]
    duty: Annotated[Number, Field(ge=1e-6, le=1)] = 1.0  # the share of each orbit spent imaging
    passes_per_orbit: Count = 1
    between_passes: Annotated[Literal["on", "off"], Lower] = "on"  # it idles, or is switched off and started again
    startup_s: Amount | None = None  # default: the chip's

    gsd_m: Resolution
    line_pixels: Count | None = None  # a push-broom camera, whose scenes overlap along the track
    swath_km: Annotated[Number, Field(ge=0.001, le=20_000)] | None = None
    bits_per_pixel: Annotated[Number, Field(ge=0.01, le=100_000)] = 24  # over all bands, as stored and sent
    mtf: Annotated[Number, Field(ge=0.001, le=1)] | None = None  # at the Nyquist frequency
    snr: Annotated[Number, Field(ge=0.1, le=1e6)] | None = None
    bit_depth: Annotated[Count, Field(le=32)] | None = None  # of each band
    single_band: bool = False

    objects_per_km2: Amount | None = None
    false_alarms_per_km2: Amount | None = None  # assumed for the downlink, where none were scored
    cutout_px: Pixels = 64  # sent with each detection
    screen: str = ""  # a classifier that runs first
    cloud_share: Share = 0

    radiator_c: Annotated[Number, Field(ge=-50, le=200)] = 20
    upsets_per_bit_day: Annotated[Number, Field(ge=1e-20, le=1)] | None = None
    upset_risk: Annotated[Number, Field(ge=1e-9, le=0.99)] = 0.01  # the chance of a harmful one between reloads

    @model_validator(mode="after")
    def _one_width(self) -> Self:
        if (self.line_pixels is None) == (self.swath_km is None):
            raise ValueError("give the camera's width as either line_pixels or swath_km")
        return self

    @property
    def width_px(self) -> float:
        return self.line_pixels or 1e3 * (self.swath_km or 0) / self.gsd_m
