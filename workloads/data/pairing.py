"""The one place where a name in a label file, or a label file's own name, finds its image."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from workloads.imagery.scene import IMAGE_SUFFIXES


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


def folded(name: str) -> str:
    """As macOS and Windows compare names."""
    return unicodedata.normalize("NFC", name).casefold()
