"""Places to start reading a deep BAM file, noted while it is counted.

An index leads to the first read of a window of 16,384 bases, which can hold many deep amplicons. Without more, every
look at one candidate would inflate all those before it. A landmark is a position and a virtual offset before which no
read reaches that position. Landmarks only save time: the same reads are found without them.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from lowvaf.inputs import files
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.index import BAI_WINDOW_BITS

FEWEST_IN_A_WINDOW = 8
"""With fewer batches in a window, the index is near enough."""


class Landmarks:
    def __init__(self, alignment: Alignment) -> None:
        self._folder: Path | None = None
        self._noted: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        if alignment.landmarks is not None and not alignment.is_cram:
            # Offsets hold for one file's very bytes, and a copy that is built again may be compressed otherwise.
            status = alignment.path.stat()
            identity = alignment.fingerprint, status.st_ino, status.st_size, status.st_mtime_ns
            self._folder = alignment.landmarks / files.joint_fingerprint(*identity)

    def note(self, contig: int, position: int, offset: int) -> None:
        self._noted[contig, position >> BAI_WINDOW_BITS].append((position, offset))

    def save(self) -> None:
        for (contig, window), noted in self._noted.items():
            if self._folder is not None and len(noted) >= FEWEST_IN_A_WINDOW:
                self._folder.mkdir(parents=True, exist_ok=True)
                with files.drafting(self._folder / f"{contig}-{window}") as draft:
                    np.array(noted, np.int64).tofile(draft)

    def offsets(self, contig: int, positions: np.ndarray) -> np.ndarray:
        """For each position, the last landmark's offset that holds for it, or 0."""
        found = [np.zeros((1, 2), np.int64)]
        if self._folder is not None and self._folder.is_dir():
            paths = (self._folder / f"{contig}-{window}" for window in np.unique(positions >> BAI_WINDOW_BITS))
            found += [np.fromfile(path, np.int64).reshape(-1, 2) for path in paths if path.exists()]
        reached, offsets = np.concatenate(found).T
        return offsets[reached.searchsorted(positions.clip(min=0), "right") - 1]
