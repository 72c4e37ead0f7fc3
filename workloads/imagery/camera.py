"""A camera coarser than the one that took a scene, and the picture that it would have taken."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from workloads.boxes import Array, Size
from workloads.errors import WorkloadError

if TYPE_CHECKING:
    from workloads.imagery.scene import Scene

PIXEL_MTF = 2 / math.pi  # what a square pixel behind perfect optics passes at its Nyquist frequency
_STRIP_PIXELS = 2_000_000


@dataclass(frozen=True)
class Camera:
    gsd_m: float  # metres of ground a pixel
    mtf: float | None = None  # contrast left at Nyquist by optics and pixel together; None adds no blur
    snr: float | None = None  # a scene's mean level over the noise's standard deviation; None adds no noise
    bits: int | None = None  # 8 or more change nothing, since models are fed 8 bits
    single_band: bool = False  # panchromatic: the mean of the bands
    seed: int = 0  # of the noise

    def __post_init__(self) -> None:
        for name, value, low, high in (
            ("ground resolution in metres", self.gsd_m, 1e-6, 1e6),
            ("MTF at Nyquist", self.mtf, 0.001, 1),
            ("signal-to-noise ratio", self.snr, 0.1, 1e6),
            ("bit depth", self.bits, 1, 32),
        ):
            if value is not None and not low <= value <= high:
                raise WorkloadError(f"the camera's {name} must be {low:g} to {high:g}, not {value:g}")

    def __str__(self) -> str:
        parts = [
            f"{self.gsd_m:g} m a pixel",
            self.mtf and f"MTF {self.mtf:g}",
            self.snr and f"SNR {self.snr:g}",
            self.bits and f"{self.bits} bits",
            self.single_band and "one band",
        ]
        return ", ".join(str(part) for part in parts if part)

    def picture(self, scene: Scene, size_wh: Size, number: int = 0) -> Array:
        """Blur, sample to `size_wh`, add noise and round, in that order. Each `number` has its own noise."""
        (width, height), blur = scene.size_wh, min((self.mtf or 1) / PIXEL_MTF, 1)
        across, down = _sampling(width, size_wh[0], blur), _sampling(height, size_wh[1], blur)
        rows = max(8, _STRIP_PIXELS * size_wh[1] // (width * height))
        strips = []
        for top in range(0, size_wh[1], rows):
            weights = down[top : top + rows]
            first, last = int(weights.indices.min()), int(weights.indices.max()) + 1
            fine = scene.window((0, first, width, last))
            lines = (weights[:, first:last] @ fine.reshape(len(fine), -1)).reshape(-1, *fine.shape[1:])
            coarse = across @ lines.swapaxes(0, 1).reshape(width, -1)
            strip = coarse.reshape(size_wh[0], len(lines), -1).swapaxes(0, 1)
            strips.append((strip.mean(2, keepdims=True) if self.single_band else strip).astype(np.float16))
        mean = sum(float(strip.sum(dtype=np.float64)) for strip in strips) / sum(strip.size for strip in strips)
        rng, step = np.random.default_rng([self.seed, number]), 255 / (2 ** min(self.bits or 8, 8) - 1)
        for index, strip in enumerate(strips):
            noise = rng.standard_normal(strip.shape, np.float32) * (mean / self.snr) if self.snr else 0
            levels = ((strip.astype(np.float32) + noise).clip(0, 255) / step).round()
            strips[index] = (levels * step).round().astype(np.uint8)
        picture = np.ascontiguousarray(np.concatenate(strips))
        return picture.repeat(fine.shape[2], 2) if self.single_band else picture


def _sampling(fine: int, coarse: int, blur: float) -> Any:
    """A sparse coarse × fine matrix: a Gaussian that leaves `blur` at the coarse Nyquist, then each pixel's mean."""
    from scipy import sparse, special

    ratio = fine / coarse
    edges = np.arange(coarse + 1) * ratio
    covered = edges[:-1, None].astype(int) + np.arange(math.ceil(ratio) + 1)
    shares = (np.minimum(covered + 1, edges[1:, None]) - np.maximum(covered, edges[:-1, None])).clip(0) / ratio
    # The discrete Gaussian exp(−t)·Iₙ(t) passes exp(t·(cos ω − 1)), exactly, however narrow it is.
    variance = math.log(blur) / (math.cos(math.pi / ratio) - 1)
    reach = math.ceil(5 * math.sqrt(variance))
    kernel = special.ive(np.arange(-reach, reach + 1), variance)
    weights = np.array([np.convolve(row, kernel / kernel.sum()) for row in shares], np.float32)
    columns = (covered[:, :1] - reach + np.arange(weights.shape[1])).clip(0, fine - 1)  # edge pixels repeat
    rows = np.arange(coarse).repeat(weights.shape[1])
    return sparse.csr_array((weights.ravel(), (rows, columns.ravel())), (coarse, fine))
