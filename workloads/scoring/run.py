"""Running a detector over a data set."""

from collections.abc import Sequence

from workloads.data.dataset import Dataset, Sample
from workloads.detection.pipeline import Detector, Found, in_parallel
from workloads.detection.plan import Settings
from workloads.errors import WorkloadError
from workloads.progress import progress


def require_images(dataset: Dataset) -> None:
    if missing := [sample.image for sample in dataset.samples if not sample.image.is_file()]:
        raise WorkloadError(f"{missing[0]}: no such image file ({len(missing)} of the data set's images are missing)")


def detect_all(
    detector: Detector,
    dataset: Dataset,
    settings: Settings,
    bands: Sequence[int] | None = None,
    quiet: bool = False,
) -> list[Found]:
    require_images(dataset)

    def detect(sample: Sample) -> Found:
        with sample.open(bands, detector.card.channels) as scene:
            found = detector.detect(scene, settings)
        bar.advance()
        return found

    with progress("Detecting", len(dataset.samples), quiet=quiet) as bar:
        return in_parallel(detect, dataset.samples, detector.lanes)
