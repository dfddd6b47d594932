"""The haplotypes that one sample's reads spell at a locus."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator

import numpy as np

from lowvaf.haplotypes.alignment import END, FROM, KIND, READ, START, SUBSTITUTION, TO
from lowvaf.haplotypes.carriers import ALT, TINY, Assignment
from lowvaf.haplotypes.junctions import follow
from lowvaf.haplotypes.locus import NEAR, SHORT, Haplotype, Locus
from lowvaf.inputs.alleles import Allele, Stretch
from lowvaf.pileup.fragments import Fragments
from lowvaf.pileup.hints import SEED
from lowvaf.pileup.records import SKIP, SOFT_CLIP

FEWEST_FRAGMENTS, FEWEST_IF_LONG = 3, 2
"""Errors seldom spell a long allele twice, and its reads may lie at its other end, outside the locus."""
LEAST_SHORT_SHARE, LEAST_TINY_SHARE = 0.0002, 0.002
"""Of the depth. At great depth, errors spell many short alleles, and tiny indels most of all."""
COMMON_TINY_SHARE, MISALIGNED_SHARE = 0.02, 0.3
"""A tiny indel is left to its CIGARs unless it is this common, or they fail to count this share of its reads."""
CODON_GAP, INDEL_GAP = 1, 10
"""The most matching bases between two SNVs of one event, or between two of its parts if one is an indel."""
APART = 6
"""But an SNV with this many between it and any placement of the rest is an event of its own."""
INDEPENDENCE = 3
"""And so is one that is this many times as common as the whole."""
FACING = 100
"""The most that is deleted where an insertion is put together from several reads."""
MOST_CANDIDATES = 100


def find_haplotypes(
    locus: Locus, start: int, end: int, linked: Collection[int], unmapped: Callable[[], list[bytes]]
) -> list[Allele]:
    """The alleles, other than SNVs, that the reads show from `start` to `end`.

    Each way in which reads differ from the reference is a candidate. The candidates then compete for the reads, which
    leaves nothing to an aligner's other spellings of an allele, or to its copies with an error in them.
    `linked` are the positions of SNVs that mostly share their fragments with one just after them.
    `unmapped` gives the reads that were placed here only by their mates.
    """
    found, fragments = locus.differences[locus.differences[:, KIND] != SKIP], locus.fragments
    mismatches = found[found[:, KIND] == SUBSTITUTION]
    seen, counts = np.unique(mismatches[:, START] << 8 | fragments.bases[mismatches[:, FROM]], return_counts=True)
    snvs = Counter({divmod(key, 1 << 8): count for key, count in zip(seen.tolist(), counts.tolist(), strict=True)})
    events = _events(found[found[:, KIND] != SOFT_CLIP])
    # Substitutions alone are an event only where the pileup has seen them go together.
    links = np.sort(list(linked))
    is_event = (events[:, KIND] != SUBSTITUTION) | (
        links.searchsorted(events[:, START]) < links.searchsorted(events[:, END] - 1)
    )
    spelt = locus.tally(events[is_event & (events[:, START] <= end) & (events[:, END] >= start)])
    votes: Counter[Allele] = Counter()
    clipped = _clipped_alleles(locus, _events(found), start, end, unmapped)
    for allele, reads in (*((allele, len(reads)) for allele, reads in spelt.items()), *clipped):
        votes[_without_neighbours(allele, locus.stretch, snvs, INDEPENDENCE * reads)] += reads
    starts, ends = np.sort(fragments.start), np.sort(fragments.end)
    depth = {one: int(starts.searchsorted(one.pos) - ends.searchsorted(one.pos)) for one in votes if votes[one] > 1}
    likely = [allele for allele in depth if votes[allele] >= _reads_needed(allele, depth[allele])]
    likely.sort(key=lambda allele: (-votes[allele], allele))
    candidates = [Haplotype(allele, locus.stretch) for allele in likely[:MOST_CANDIDATES]]
    carriers = _surviving(locus, candidates)
    return sorted(
        allele
        for allele, reads in carriers.items()
        if not _is_tiny(allele)
        or len(reads) >= COMMON_TINY_SHARE * depth[allele]
        or _counted(fragments, allele, spelt.get(allele, [])) < (1 - MISALIGNED_SHARE) * len(reads)
    )


def _surviving(locus: Locus, candidates: list[Haplotype]) -> dict[Allele, np.ndarray]:
    """The candidates that keep enough fragments against the others, each with its reads."""
    while candidates:
        assignment = Assignment(locus, candidates)
        verdicts = [assignment.verdicts(number) for number in range(len(candidates))]
        weak = [
            number
            for number, candidate in enumerate(candidates)
            if np.count_nonzero(locus.fragments.agreed(verdicts[number])[0] == ALT)
            < (FEWEST_IF_LONG if candidate.is_long else FEWEST_FRAGMENTS)
        ]
        if not weak:
            return {one.allele: np.flatnonzero(shown == ALT) for one, shown in zip(candidates, verdicts, strict=True)}
        # Two weak candidates may be one allele, whose reads the better of them gets once the other has gone.
        first = [one for one in weak if not any(candidates[one].overlaps(other) for other in candidates[:one])]
        dropped = set(weak) - set(first) or set(weak)
        candidates = [candidate for number, candidate in enumerate(candidates) if number not in dropped]
    return {}


def _is_tiny(allele: Allele) -> bool:
    return allele.is_plain_indel and abs(allele.growth) <= TINY


def _counted(fragments: Fragments, allele: Allele, reads: list[int]) -> int:
    """How many of the reads that spell an indel have an unmasked base on each side of its repeat."""
    return np.count_nonzero((fragments.first[reads] < allele.pos) & (fragments.stop[reads] > allele.end))


def _reads_needed(allele: Allele, depth: int) -> float:
    """How many reads must spell an allele for it to be a candidate. No number will do for an SNV."""
    if len(allele.ref) == len(allele.alt) == 1:
        return np.inf
    return depth * (LEAST_TINY_SHARE / 2 if _is_tiny(allele) else LEAST_SHORT_SHARE * (abs(allele.growth) <= SHORT))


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
    # A left clip is a right clip of the reversed sequences, which a step of -1 reads.
    tails = defaultdict[tuple[int, int, bytes], list[bytes]](list)
    events = events[(events[:, START] <= end) & (events[:, END] >= start)]
    steps = np.where(events[:, FROM] > (fragments.offset + locus.begin)[events[:, READ]], 1, -1)
    for step, (left, right, first, stop) in zip(steps.tolist(), events[:, START:].tolist(), strict=True):
        tail = locus.text[first:stop][::step]
        tails[step, left if step > 0 else right, tail[:SEED]].append(tail)
    common = sorted((key for key in tails if len(tails[key]) > 1), key=lambda key: -len(tails[key]))[:MOST_CANDIDATES]
    for step, position, seed in common:
        reference, own = stretch.bases[::step], tails[step, position, seed]
        at = position - stretch.start if step > 0 else stretch.start + len(reference) - position
        junction = follow(reference, at, seed, b"\n".join(own))
        if junction is None and any(
            way != step and -NEAR <= (place - position) * step <= FACING for way, place, _ in common
        ):
            # Reads clipped from both sides lie at an insertion too long for either. Other reads may bridge it.
            ranges = np.column_stack([fragments.offset + locus.begin, locus.length])[events[:, READ]].tolist()
            reads = b"\n".join([*(locus.text[first : first + size] for first, size in ranges), *unmapped()])
            junction = follow(reference, at, seed, reads[::step])
        if junction is not None:
            new, removed = junction
            first = position if step > 0 else position - removed
            old = stretch.between(first, first + removed)
            if new[::step] != old and not (new + old).strip(b"ACGT"):
                yield stretch.allele(first, first + removed, new[::step]), len(own)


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
