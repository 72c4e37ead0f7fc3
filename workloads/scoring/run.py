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
    notes: list[str] | None = None,
) -> list[Found]:
    """`notes` gains a line on the bands and stretch, if the scenes are not plain 8-bit pictures."""
    require_images(dataset)
    readings = {}

    def detect(sample: Sample) -> Found:
        with sample.open(bands, detector.card.channels) as scene:
            if scene.reading:
                readings[sample.image] = scene.reading
            found = detector.detect(scene, settings)
        bar.advance()
        return found

    with progress("Detecting", len(dataset.samples), quiet=quiet) as bar:
        results = in_parallel(detect, dataset.samples, detector.lanes)
    if readings and notes is not None:
        others = f" In all, {len(readings):,} scenes were converted likewise." * (len(readings) > 1)
        notes.append(f"{min(readings).name}: {readings[min(readings)]}.{others}")
    return results
