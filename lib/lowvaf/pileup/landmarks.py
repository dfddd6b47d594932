"""Places to start reading a BAM file, noted while it is counted: one for each compressed block.

An index leads to the first read of a window of 16,384 bases, which can hold many targets. Without more, every look at
one candidate would inflate all those before it. A landmark is a position and a virtual offset before which no read
reaches that position. Landmarks only save time: the same reads are found without them.
"""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.inputs import files
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.index import BAI_WINDOW_BITS
from lowvaf.pileup.records import END, OFFSET

FEWEST_BATCHES = 3
"""With fewer on a contig, the index is near enough."""
INDEX_WINDOW = 1 << BAI_WINDOW_BITS


class Landmarks:
    def __init__(self, alignment: Alignment) -> None:
        self._folder: Path | None = None
        self._noted: dict[int, list[np.ndarray]] = defaultdict(list)
        if alignment.landmarks is not None and not alignment.is_cram:
            # Offsets hold for one file's very bytes, and a copy that is built again may be compressed otherwise.
            status = alignment.path.stat()
            identity = alignment.fingerprint, status.st_ino, status.st_size, status.st_mtime_ns
            self._folder = alignment.landmarks / files.joint_fingerprint(*identity)

    def note(self, contig: int, listed: np.ndarray, blocks: list[tuple[int, int]], reached: int) -> int:
        """Take a batch, with each block's start in it and in the file. Returns how far the reads have now reached."""
        found = np.array(blocks, np.int64).reshape(-1, 2)
        count, reached = _find_landmarks(listed, reached, found)
        if count:
            self._noted[contig].append(found[:count])
        return reached

    def save(self) -> None:
        for contig, noted in self._noted.items():
            if self._folder is not None and len(noted) >= FEWEST_BATCHES:
                (folder := self._folder / str(contig)).mkdir(parents=True, exist_ok=True)
                with files.drafting(folder / f"{noted[0][0, 0]}-{noted[-1][-1, 0]}.landmarks") as draft:
                    draft.write_bytes(np.concatenate(noted).data)

    def offsets(self, contig: int, positions: np.ndarray) -> np.ndarray:
        """For each of some ascending positions, the last landmark's offset that holds for it, or 0."""
        found = [bytes(16)]
        if self._folder is not None and (folder := self._folder / str(contig)).is_dir():
            for name in (name for name in os.listdir(folder) if name.endswith(".landmarks")):  # noqa: PTH208
                first, last = map(int, name.removesuffix(".landmarks").split("-"))
                if first <= positions[-1] and last + INDEX_WINDOW >= positions[0]:
                    found.append((folder / name).read_bytes())
        reached, offsets = np.frombuffer(b"".join(found), np.int64).reshape(-1, 2).T
        order = reached.argsort(kind="stable")
        return np.maximum.accumulate(offsets[order])[reached[order].searchsorted(np.maximum(positions, 0), "right") - 1]


@inline_kernel
def _find_landmarks(listed: np.ndarray, reached: int, blocks: np.ndarray) -> tuple[int, int]:
    """Write a landmark over `blocks` for each one that a record starts in. Returns how many, and the new reach."""
    count = block = 0
    for row in range(len(listed)):
        at, passed = listed[row, OFFSET], block
        while block < len(blocks) and blocks[block, 0] <= at:
            block += 1
        if block > passed:
            offset = (blocks[block - 1, 1] << 16) + at - blocks[block - 1, 0]
            blocks[count, 0], blocks[count, 1] = reached, offset
            count += 1
        reached = max(reached, listed[row, END])
    return count, reached
