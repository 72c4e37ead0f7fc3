"""The space-object paper's enhancement. The paper gives no settings; these defaults are ours."""

from dataclasses import dataclass

from workloads.boxes import Array


@dataclass(frozen=True)
class Enhancement:
    bilateral: bool = False
    clahe: bool = False
    diameter_px: int = 5
    sigma_colour: float = 25.0  # grey levels
    sigma_space_px: float = 2.0
    clip_limit: float = 2.0  # times the mean histogram count
    grid: int = 8  # CLAHE regions a side

    def apply(self, rgb: Array) -> Array:
        """Filter first, so that CLAHE does not amplify the noise."""
        import cv2  # not above: predictions read these settings and need no OpenCV

        if self.bilateral:
            rgb = cv2.bilateralFilter(rgb, self.diameter_px, self.sigma_colour, self.sigma_space_px)
        if self.clahe:
            planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
            planes[..., 0] = cv2.createCLAHE(self.clip_limit, (self.grid, self.grid)).apply(planes[..., 0])
            rgb = cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)
        return rgb
