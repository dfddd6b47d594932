"""Simulated molecules of any haplotype, and their reads as FASTQ files, for BWA to place."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
LETTERS = np.frombuffer(b"ACGT", np.uint8)
QUALITIES = {37: 0.93, 25: 0.05, 11: 0.02}
"""Each quality's share of the bases, which are wrong as often as it says."""


class Event(NamedTuple):
    """`new` in place of a 0-based, half-open range."""

    start: int
    end: int
    new: bytes

    def applied(self, reference):
        return reference[: self.start] + self.new + reference[self.end :]


def random_bases(rng, length):
    return rng.choice(LETTERS, length).tobytes()


def event_of(kind, size, at, reference, rng):
    """`size` is a length or, for the last two kinds, the reference's bases and then the new ones."""
    if kind == "deletion":
        return Event(at, at + size, b"")
    if kind == "insertion":
        return Event(at, at, random_bases(rng, size))
    if kind == "duplication":
        return Event(at + size, at + size, reference[at : at + size])
    if kind == "substitution":
        return Event(at, at + size, reference[at : at + size].translate(bytes.maketrans(b"ACGT", b"CATG")))
    length, new = size[0], random_bases(rng, size[1])
    if kind == "duplication with insertion":
        return Event(at + length, at + length, new + reference[at : at + length])
    while new[0] == reference[at] or new[-1] == reference[at + length - 1]:
        new = random_bases(rng, size[1])
    return Event(at, at + length, new)


def sheared(rng, sequence, start, end, density, mean=220):
    """Fragments whose middles lie in a range, at `density` a base."""
    count = rng.poisson(density * (end - start))
    lengths = rng.normal(mean, mean / 6, count).clip(50).astype(int)
    starts = (rng.integers(start, end, count) - lengths // 2).clip(0)
    return [sequence[first : first + length] for first, length in zip(starts.tolist(), lengths.tolist(), strict=True)]


def write_pairs(rng, molecules, read_length, stem, qualities=None):
    """Both mates of each molecule, from either strand, with adapters trimmed. Returns the two files.

    Each read takes a row of `qualities`, if they are given.
    """
    strands = [(one, one[::-1].translate(COMPLEMENT))[:: rng.choice([1, -1])] for one in molecules]
    paths = [stem.with_name(f"{stem.name}_R{mate}.fastq") for mate in (1, 2)]
    for mate, path in enumerate(paths):
        reads = [pair[mate][:read_length] for pair in strands]
        bases = np.frombuffer(bytearray().join(reads), np.uint8)
        quality = rng.choice(np.array(list(QUALITIES), np.uint8), len(bases), p=list(QUALITIES.values()))
        if qualities is not None:
            quality = np.concatenate(
                [row[: len(read)] for row, read in zip(rng.choice(qualities, len(reads)), reads, strict=True)]
            )
        wrong = np.flatnonzero(rng.random(len(bases)) < 10 ** (np.arange(256) / -10)[quality])
        bases[wrong] = LETTERS[(LETTERS.searchsorted(bases[wrong]) + rng.integers(1, 4, len(wrong))) % 4]
        letters, marks, ends = bases.tobytes(), (quality + 33).tobytes(), np.cumsum([0, *map(len, reads)]).tolist()
        path.write_bytes(
            b"".join(
                b"@%s:%d\n%s\n+\n%s\n" % (stem.name.encode(), number, letters[start:end], marks[start:end])
                for number, (start, end) in enumerate(pairwise(ends))
            )
        )
    return paths
