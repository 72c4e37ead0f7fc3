"""Everything that decides a training run. Values that a paper does not give are ours."""

from dataclasses import dataclass, field, replace
from typing import Literal

from workloads.errors import WorkloadError
from workloads.imagery.enhance import Enhancement
from workloads.models.catalog import BUILT_IN
from workloads.models.family import Member

Profile = Literal["paper", "small"]


@dataclass(frozen=True)
class Recipe:
    size_px: int
    epochs: int
    batch: int
    fit: Literal["tile", "resize"]
    seed: int = 0
    images_per_epoch: int | None = None  # default: every prepared tile or frame once
    optimiser: Literal["sgd", "adamw"] = "sgd"
    learning_rate: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 5e-4
    step_epochs: int | None = None  # a tenth of the rate this often; None decays linearly to a hundredth
    patience_epochs: int | None = None  # stop after this long without a better score
    check_every_epochs: int = 1
    folds: int = 10  # one fold of the training images is held out to choose the checkpoint
    fold: int = 0
    background_share: float = 1.0  # at most this share of an epoch's tiles is empty
    mosaic: float = 1.0  # share of samples
    mosaic_off_epochs: int = 0  # at the end
    translate: float = 0.1  # of the input's side
    multi_scale: float = 0.0  # each batch's input size varies by this share
    zoom: float = 0.0  # each image's scale varies by this share
    turns: bool = False  # quarter turns and vertical flips, besides left-right flips
    jitter: float = 0.0  # brightness and colour
    enhancement: Enhancement = field(default_factory=Enhancement)
    centre_share: float = 0.0  # cells this near an object's centre, as a share of its side, answer for it too
    object_gain: float = 1.0  # on the objectness loss
    class_loss: Literal["bce", "varifocal"] = "bce"
    replay_tau: float | None = None  # Algorithm 1's τ; None turns replay off
    replay_share: float = 0.25  # of a batch, added when replay fires
    small_px: float = 32.0  # an object is small under this squared, at the network's input
    random_extra: tuple[int, ...] = ()  # the control: random extra samples for each epoch

    def __post_init__(self) -> None:
        if self.size_px < 64 or self.size_px % 32:
            raise WorkloadError(f"the training size must be a multiple of 32, at least 64, not {self.size_px}")
        if not 0 <= self.fold < self.folds or self.folds < 2:
            raise WorkloadError(f"fold {self.fold} is not one of 0 to {self.folds - 1} (at least two folds)")


TILED = Recipe(1024, 200, 8, "tile", step_epochs=50, patience_epochs=60, multi_scale=0.5)
SPACE = Recipe(640, 100, 64, "resize", mosaic_off_epochs=10, zoom=0.5, jitter=0.4, class_loss="varifocal")

# A few thousand steps on a CPU: AdamW gets much further than SGD in that time.
TILED_SMALL = replace(
    TILED,
    size_px=224,
    epochs=10,
    images_per_epoch=1200,
    optimiser="adamw",
    learning_rate=0.002,
    step_epochs=None,
    patience_epochs=None,
    check_every_epochs=5,
    background_share=0.4,
    mosaic=0.5,
    multi_scale=0.0,
    zoom=0.25,
    turns=True,
    jitter=0.25,
    centre_share=0.25,
)
# Half the work, since a search trains a dozen networks. It suits narrow ones, and leaves yolov5s short of its best.
SEARCH_SMALL = replace(
    TILED_SMALL,
    size_px=192,
    epochs=8,
    images_per_epoch=1000,
    learning_rate=0.004,
    check_every_epochs=4,
    folds=5,
    mosaic=0.0,
    object_gain=0.4,
)
SPACE_SMALL = replace(
    SPACE,
    size_px=128,
    epochs=40,
    batch=16,
    optimiser="adamw",
    learning_rate=0.002,
    check_every_epochs=4,
    mosaic=0.3,
    zoom=0.25,
    turns=True,
    jitter=0.25,
    class_loss="bce",
    small_px=49.0,  # the 40th percentile of the training objects in the SPARK subset that this profile was set for
)


def has_anchors(model: str | Member) -> bool:
    return isinstance(model, Member) or bool(BUILT_IN[model].anchors)


def recipe_for(model: str | Member, profile: Profile) -> Recipe:
    if isinstance(model, str) and model not in BUILT_IN:
        raise WorkloadError(
            f"{model}: give a network file (.toml), or one of these built-in models: {', '.join(BUILT_IN)}"
        )
    if isinstance(model, Member) and profile == "small":
        return SEARCH_SMALL
    paper, small = (TILED, TILED_SMALL) if has_anchors(model) else (SPACE, SPACE_SMALL)
    return paper if profile == "paper" else small
