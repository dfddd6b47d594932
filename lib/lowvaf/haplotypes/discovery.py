"""The haplotypes that one sample's reads spell at a locus."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from lowvaf.haplotypes.alignment import END, FROM, KIND, READ, START, SUBSTITUTION, TO
from lowvaf.haplotypes.carriers import ALT, TINY, Assignment
from lowvaf.haplotypes.junctions import follow
from lowvaf.haplotypes.locus import SHORT, Haplotype, Locus
from lowvaf.inputs.alleles import Allele, Stretch
from lowvaf.pileup.hints import SEED
from lowvaf.pileup.records import SKIP, SOFT_CLIP

FEWEST_FRAGMENTS, FEWEST_IF_LONG = 3, 2
"""Errors seldom spell a long allele twice, and its reads may lie at its other end, outside the locus."""
LEAST_TINY_SHARE = 0.002
"""Of the depth."""
LEAST_LINKED_SHARE = 0.1
"""Of the rarest SNV of a multi-base substitution. Fewer are errors that met by chance."""
CODON_GAP, INDEL_GAP = 1, 10
"""The most matching bases between two SNVs of one event, or between two of its parts if one is an indel."""
APART = 6
"""But an SNV with this many between it and any placement of the rest is an event of its own."""
INDEPENDENCE = 3
"""And so is one that is this many times as common as the whole."""
MOST_CANDIDATES = 100


def find_haplotypes(locus: Locus, start: int, end: int, unmapped: Callable[[], list[bytes]]) -> list[Allele]:
    """The alleles, other than SNVs, that the reads show from `start` to `end`.

    Each way in which reads differ from the reference is a candidate. The candidates then compete for the reads, which
    leaves nothing to an aligner's other spellings of an allele, or to its copies with an error in them.
    `unmapped` gives the reads that were placed here only by their mates.
    """
    found = locus.differences[locus.differences[:, KIND] != SKIP]
    mismatches = found[found[:, KIND] == SUBSTITUTION]
    snvs = Counter(zip(mismatches[:, START].tolist(), locus.fragments.bases[mismatches[:, FROM]].tolist(), strict=True))
    events = _events(found[found[:, KIND] != SOFT_CLIP])
    events = events[(events[:, START] <= end) & (events[:, END] >= start)]
    is_snv = (events[:, END] - events[:, START] == 1) & (events[:, TO] - events[:, FROM] == 1)
    spelt = [(allele, len(reads)) for allele, reads in locus.tally(events[~is_snv]).items()]
    votes: Counter[Allele] = Counter()
    for allele, reads in (*spelt, *_clipped_alleles(locus, _events(found), start, end, unmapped)):
        votes[_without_neighbours(allele, locus.stretch, snvs, INDEPENDENCE * reads)] += reads
    ranked = sorted(votes, key=lambda allele: (-votes[allele], allele))
    likely = [allele for allele in ranked if votes[allele] >= max(2, _reads_needed(allele, locus, snvs))]
    candidates = [Haplotype(allele, locus.stretch) for allele in likely[:MOST_CANDIDATES]]
    while candidates:
        assignment = Assignment(locus, candidates)
        shown = [locus.fragments.agreed(assignment.verdicts(number))[0] for number in range(len(candidates))]
        weak = [
            number
            for number, candidate in enumerate(candidates)
            if np.count_nonzero(shown[number] == ALT) < (FEWEST_IF_LONG if candidate.is_long else FEWEST_FRAGMENTS)
        ]
        # Two weak candidates may be one allele, whose reads the better of them gets once the other has gone.
        first = [one for one in weak if not any(candidates[one].overlaps(other) for other in candidates[:one])]
        dropped = set(weak) - set(first) or set(weak)
        if not dropped:
            break
        candidates = [candidate for number, candidate in enumerate(candidates) if number not in dropped]
    return sorted(candidate.allele for candidate in candidates)


def _reads_needed(allele: Allele, locus: Locus, snvs: Counter[tuple[int, int]]) -> float:
    """How many reads must spell an allele of a kind that errors often spell. No number will do for an SNV."""
    if allele.is_plain_indel and abs(allele.growth) <= TINY:
        return LEAST_TINY_SHARE * np.count_nonzero(
            (locus.fragments.start < allele.pos) & (locus.fragments.end > allele.pos)
        )
    if allele.growth:
        return 0
    changed = zip(range(allele.pos - 1, allele.end), allele.ref.encode(), allele.alt.encode(), strict=True)
    counts = [snvs[position, new] for position, old, new in changed if old != new]
    return LEAST_LINKED_SHARE * min(counts) if len(counts) > 1 else np.inf


def _events(differences: np.ndarray) -> np.ndarray:
    """Differences that lie close together in a read, joined into one row each. Its KIND is the highest of theirs."""
    if not len(differences):
        return differences
    gap = np.append(0, differences[1:, START] - differences[:-1, END])
    opens = (np.diff(differences[:, READ], prepend=-1) != 0) | (gap > INDEL_GAP)
    has_indel = np.maximum.reduceat(differences[:, KIND], np.flatnonzero(opens)) != SUBSTITUTION
    first = np.flatnonzero(opens | (gap > CODON_GAP) & ~has_indel[np.cumsum(opens) - 1])
    events, last = differences[first], differences[np.append(first[1:], 0) - 1]
    events[:, [END, TO]], events[:, KIND] = last[:, [END, TO]], np.maximum.reduceat(differences[:, KIND], first)
    return events


def _clipped_alleles(
    locus: Locus, events: np.ndarray, start: int, end: int, unmapped: Callable[[], list[bytes]]
) -> Iterator[tuple[Allele, int]]:
    """Each allele that reads are clipped at, with the number of those reads. A split read is clipped too."""
    fragments, stretch = locus.fragments, locus.stretch
    events = events[(events[:, KIND] == SOFT_CLIP) & (events[:, TO] - events[:, FROM] >= SEED)]
    tails: Counter[tuple[int, int, bytes]] = Counter()
    for read, _, left, right, first, stop in events[(events[:, START] <= end) & (events[:, END] >= start)].tolist():
        if first > fragments.offset[read]:
            tails[1, left, fragments.bases[first : first + SEED].tobytes()] += 1
        else:
            tails[-1, right, fragments.bases[stop - SEED : stop].tobytes()[::-1]] += 1
    common = [(*tail, reads) for tail, reads in tails.most_common(MOST_CANDIDATES) if reads > 1]
    if not common:
        return
    differing = np.unique(locus.differences[:, READ])
    ranges = zip(fragments.offset[differing].tolist(), fragments.length[differing].tolist(), strict=True)
    pool = b"\n".join(fragments.bases[offset : offset + length].tobytes() for offset, length in ranges)
    for step, position, tail, reads in common:
        # A left clip is a right clip of the reversed sequences.
        reference = stretch.bases[::step]
        at = position - stretch.start if step > 0 else stretch.start + len(reference) - position
        junction = follow(reference, at, tail, pool[::step])
        if junction is None and any(way != step and abs(place - position) <= 5 * SHORT for way, place, *_ in common):
            junction = follow(reference, at, tail, b"\n".join([pool, *unmapped()])[::step])
        if junction is not None:
            new, removed = junction
            first = position if step > 0 else position - removed
            old = stretch.between(first, first + removed)
            if new[::step] != old and not (new + old).strip(b"ACGT"):
                yield stretch.allele(first, first + removed, new[::step]), reads


def _without_neighbours(allele: Allele, stretch: Stretch, snvs: Counter[tuple[int, int]], most: int) -> Allele:
    """A deletion-insertion without the SNVs at its ends that are events of their own: far from the rest, or in more
    than `most` reads."""
    while not allele.is_plain_indel and (allele.growth or len(allele.ref) > APART + 1):
        start, stop, new = allele.pos - 1, allele.end, allele.alt.encode()
        old, before, after = (
            allele.ref.encode(),
            stretch.between(start - APART, start),
            stretch.between(stop, stop + APART),
        )
        if size := _leading_snvs(old, new, after) or int(snvs[start, new[0]] > most and allele.growth != 0):
            allele = stretch.allele(start + size, stop, new[size:])
        elif size := _leading_snvs(old[::-1], new[::-1], before[::-1]) or int(
            snvs[stop - 1, new[-1]] > most and allele.growth != 0
        ):
            allele = stretch.allele(start, stop - size, new[:-size])
        else:
            break
    return allele


def _leading_snvs(old: bytes, new: bytes, after: bytes) -> int:
    """The length of a substitution, within a codon, that a run of APART matching bases follows; or 0."""
    for size in range(1, min(len(old), len(new), CODON_GAP + 2) + 1):
        if (old + after)[size : size + APART] == (new + after)[size : size + APART]:
            return size
    return 0
