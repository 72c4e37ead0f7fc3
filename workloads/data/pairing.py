"""The one place where images are paired with their labels, and where the files left over are accounted for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from workloads.data.listing import counted, files_in, folded, walk
from workloads.errors import WorkloadError
from workloads.imagery.scene import IMAGE_SUFFIXES
from workloads.outputs import kind_of

Pair = tuple[Path | None, Path | None]  # an image and its label file; one of them may be absent
_SIDE_CARS = (".aux.xml", ".msk", ".ovr", ".hdr", ".rpb", "_rpc.txt", ".prj", ".wld", ".tfw", ".jgw", ".pgw", ".j2w")
_LITTER = "hidden, side-car or orbitbench's own"
_TEXTS = (".txt", ".xml", ".json", ".yaml", ".yml", ".csv", ".md", ".names", ".data", ".cache", ".toml", ".html")


class Index:
    """Finds files by a name that may have another machine's folders, letter case, accents' encoding or suffix."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self._parts = [file.absolute().parts for file in files]
        # Each stem, behind more and more of its folders, so that a name common to many folders is found at once.
        self._by_tail: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place, (file, parts) in enumerate(zip(files, self._parts, strict=True)):
            tail: tuple[str, ...] = ()
            for part in (file.stem, *parts[-2::-1]):
                tail = (*tail, folded(part))
                self._by_tail[tail].append(place)

    def find(self, written: str, has_suffix: bool = True) -> list[Path]:
        return [self.files[place] for place in self.places(written, has_suffix)]

    def places(self, written: str, has_suffix: bool = True) -> list[int]:
        """The files that fit best: by stem, then by the most folders, then by suffix, then letter for letter."""
        *folders, name = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")] or [""]
        stem, dot, suffix = name.rpartition(".")
        stems = [name, stem] if dot and f".{suffix.lower()}" in IMAGE_SUFFIXES else [name]
        stems = stems[::-1] if has_suffix else stems
        found = next((one for one in stems if (folded(one),) in self._by_tail), None)
        if found is None:
            return []
        tail: tuple[str, ...] = (folded(found),)
        for folder in folders[::-1]:
            if (*tail, folded(folder)) not in self._by_tail:
                break
            tail = (*tail, folded(folder))
        places = self._by_tail[tail]
        if len(places) == 1:
            return places
        ranks = [
            (folded(file.name) == folded(name), file.stem == found) for file in (self.files[place] for place in places)
        ]
        best = max(ranks)
        return [place for place, rank in zip(places, ranks, strict=True) if rank == best]


def pair(
    image_folder: Path,
    label_folder: Path,
    labels: Sequence[Path],
    is_label: Callable[[Path], bool],
    deep: bool = True,
    named_inside: Callable[[Path], str] = lambda _: "",
) -> list[Pair]:
    """For formats with a label file for each image. With no images at all, the labels stand alone.

    `is_label` tells labels from notes and lists, and is asked only of files that match no image.
    """
    files = [path for path in files_in(image_folder, deep=deep) if not path.name.lower().endswith(_TEXTS + _SIDE_CARS)]
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    # A file of any other kind is taken for an image only if it has a label, and GDAL then has the last word.
    indexes = Index(images), Index([path for path in files if path.suffix.lower() not in IMAGE_SUFFIXES])
    label_of, orphans = dict[Path, Path](), []
    for label in labels:
        mirrored = str(image_folder.absolute() / label.relative_to(label_folder)).removesuffix(label.suffix)
        found = indexes[0].find(mirrored, has_suffix=False) or indexes[1].find(mirrored, has_suffix=False)
        if not found and not is_label(label):
            continue
        if not (found := found or indexes[0].find(named_inside(label))):
            orphans.append(label)
        elif len(found) > 1:
            raise WorkloadError(f"{label}: fits both {found[0]} and {found[1]}; keep one of them, or rename one")
        elif label_of.setdefault(found[0], label) != label:
            raise WorkloadError(f"{label}: labels the same image as {label_of[found[0]]}; keep one of them")
    scenes = sorted({*label_of, *_without_drawings([path for path in images if path not in label_of], images)})
    if orphans and scenes:
        raise WorkloadError(
            f"{label_folder}: no image in {image_folder} matches {counted(orphans, 'label file')}; "
            "give each the name of its image, or remove it"
        )
    return [(image, label_of.get(image)) for image in scenes] or [(None, label) for label in orphans]


def find_images(names: Sequence[str], folders: Sequence[Path], where: Path, deep: bool = True) -> list[Path]:
    """For formats whose one label file names its images. An image that is absent gets a path that does not exist.

    The first of the `folders` is searched to any depth only if `deep`, since a label file may lie anywhere.
    """
    index, images, named = None, [], dict[Path, str]()
    for name in names:
        places = [folder / name.replace("\\", "/") for folder in folders[::-1]]
        found = [place for place in places if place.is_file()][:1]
        if not found:
            listed = (files_in(folder, IMAGE_SUFFIXES, deep or folder != folders[0]) for folder in folders)
            index = index or Index(list({path.resolve(): path for part in listed for path in part}.values()))
            found = index.find(name) or places[:1]
        if len(found) > 1:
            raise WorkloadError(f"{where}: the image {name!r} fits both {found[0]} and {found[1]}; keep one of them")
        if found[0] in named:
            raise WorkloadError(f"{where}: {named[found[0]]!r} and {name!r} are the same image, {found[0]}")
        named[found[0]] = name
        images.append(found[0])
    return images


def images_in(folder: Path) -> tuple[list[Path], list[str]]:
    """A folder's own images, or with none those below it, and notes on the files that were left out."""
    below = files_in(folder, IMAGE_SUFFIXES, deep=True)
    below = _without_drawings(below, below)
    images = [path for path in below if path.parent == folder] or below
    notes = leftover_notes(images, [], sorted({image.parent for image in images}))
    if len(images) < len(below):
        inner = [path for path in below if path.parent != folder]
        notes.append(f"Left out as lying in folders inside {folder}: {counted(inner, 'image')}.")
    return images, notes


def leftovers(
    images: Sequence[Path], others: Sequence[Path], folders: Sequence[Path], deep: bool
) -> dict[str, list[Path]]:
    """The files in `folders` that are none of `images` and `others`, under the reason why they were not read."""
    homes = {folder: folder.resolve() for folder in {path.parent for path in (*images, *others)}}
    read = {homes[path.parent] / path.name for path in (*images, *others)}
    scene_folders, reasons = {homes[image.parent] for image in images}, defaultdict(list)
    for path, is_litter in (entry for folder in folders for entry in walk(folder.resolve(), deep)):
        if path in read or (deep and path.parent.resolve() / path.name in read):
            continue
        if is_litter or path.name.lower().endswith(_SIDE_CARS):
            reason = _LITTER
        elif path.parent not in scene_folders:
            reason = "outside this part's image folders"
        elif path.name.lower().endswith(_TEXTS):
            reason = "not this part's labels"
        elif kind_of(path):
            reason = _LITTER
        else:
            is_image = path.suffix.lower() in IMAGE_SUFFIXES
            reason = "not listed for this part" if is_image else "not known to be an image"
        reasons[reason].append(path)
    return reasons


def leftover_notes(images: Sequence[Path], others: Sequence[Path], folders: Sequence[Path]) -> list[str]:
    """On the files that lie among the scenes and could have been meant as scenes."""
    reasons = leftovers(images, others, folders, deep=False)
    wanted = ("not listed for this part", "not known to be an image")
    return [f"Left out as {why}: {counted(reasons[why], 'file')}." for why in wanted if why in reasons]


def _without_drawings(images: Sequence[Path], among: Sequence[Path]) -> list[Path]:
    """Drawings carry our mark. Those of the first release have only their name: the scene's, and `-detections`."""
    drawn = {f"{path.stem}-detections.jpg" for path in among}
    return [path for path in images if path.name not in drawn and kind_of(path) is None]
