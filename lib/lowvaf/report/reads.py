"""A few of the fragments around a call, laid out against the reference."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pysam

from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import SITE_KEY
from lowvaf.haplotypes.carriers import ALT, NEITHER, REF
from lowvaf.haplotypes.shown import alleles_shown, window_of
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.reference import Reference
from lowvaf.models.base import Fit
from lowvaf.models.sites import total
from lowvaf.pileup.fragments import Fragments, fragments_at
from lowvaf.plots.reads import DELETED, GAP, ROWS, Read, ReadStack

WINDOW = 41
MOST_CARRIERS = 10
ENOUGH_FRAGMENTS, ENOUGH_CARRIERS, MOST_FRAGMENTS = 200, 40, 200_000
"""Of a deep site, only as many fragments are read as should hold these."""
ALIGNED = (pysam.CMATCH, pysam.CEQUAL, pysam.CDIFF)


def pictures_of(rows: pd.DataFrame, fit: Fit, inputs: Inputs, options: PileupOptions) -> dict[tuple, ReadStack]:
    """By the `site` and `column` of each row: fragments with and without the allele, chosen evenly."""
    pictures, reference = {}, inputs.reference
    for column, own in rows.groupby("column"):
        assert reference is not None
        sites = fit.sites.table.iloc[own["site"]]
        windows = [(site[0], *window_of(reference, *site)) for site in sites[SITE_KEY].itertuples(index=False)]
        wanted = pd.DataFrame(windows, columns=["chrom", "start", "end"])
        depth, count = (total(counts[own["site"], column]) for counts in (fit.sites.depth, fit.sites.alt))
        enough = np.maximum(ENOUGH_FRAGMENTS / depth, ENOUGH_CARRIERS / np.where(count, count, np.inf))
        wanted["share"] = np.minimum(enough, MOST_FRAGMENTS / depth).clip(max=1)
        for number, fragments in fragments_at(inputs.alignments[column], wanted, options, inputs.primers):
            stack = _stack(sites.iloc[number], fragments, reference, options.min_base_quality)
            pictures[own["site"].iloc[number], column] = stack
    return pictures


def _stack(site: pd.Series, fragments: Fragments, reference: Reference, least_quality: int) -> ReadStack:
    chrom, pos, ref, alt, end = site[[*SITE_KEY, "end"]]
    first = int(pos) + (len(ref) != len(alt) and ref[0] == alt[0])
    last = max(int(end), first)
    start = max(first - 1 - max((WINDOW - (last - first)) // 2, WINDOW // 5), 0)
    sequence = reference.fetch(chrom, start, start + WINDOW).decode()
    by_read, by_fragment = alleles_shown(fragments, reference, chrom, pos, ref, alt, least_quality)
    shown = by_fragment[fragments.fragment]
    # Some reads of a long allele lie wholly at its far end.
    in_view = (fragments.start - fragments.left_clip < start + WINDOW) & (fragments.end + fragments.right_clip > start)
    in_view &= by_read != NEITHER
    carriers = _some(fragments, in_view & (shown == ALT), MOST_CARRIERS)
    others = _some(fragments, in_view & (shown == REF), ROWS - len(carriers))

    def laid_out(numbers: np.ndarray) -> list[Read]:
        rows = (np.flatnonzero(in_view & (fragments.fragment == number)) for number in numbers)
        return [_laid_out(fragments, mates, start, sequence, least_quality) for mates in rows]

    return ReadStack(start + 1, sequence, first, last, laid_out(carriers), laid_out(others))


def _some(fragments: Fragments, chosen: np.ndarray, count: int) -> np.ndarray:
    """The fragments of some chosen reads, spread in proportion over the kinds of evidence and the strands."""
    rows = np.flatnonzero(chosen)
    rows = rows[np.unique(fragments.fragment[rows], return_index=True)[1]]
    rows = rows[np.lexsort((fragments.is_reverse[rows], fragments.mate[rows] >= 0, fragments.evidence[rows]))]
    return fragments.fragment[rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)]]


def _laid_out(fragments: Fragments, rows: np.ndarray, start: int, reference: str, least_quality: int) -> Read:
    """One row for the mates that tell the alleles apart. Where they overlap, the better base is shown."""
    best: dict[int, tuple[int, str]] = {}
    insertions = {}
    for row in rows:
        for at, kind, letters, qualities in _pieces(fragments, row):
            if kind == pysam.CINS and 0 < at - start < len(reference):
                insertions[at - start] = letters
            elif kind != pysam.CINS:
                for place in range(max(at, start), min(at + len(letters), start + len(reference))):
                    shown = int(qualities[place - at]), letters[place - at].replace("=", reference[place - start])
                    best[place - start] = max(best.get(place - start, shown), shown)
    bases = (best.get(at, (0, GAP)) for at in range(len(reference)))
    strands = set(fragments.is_reverse[rows].tolist())
    return Read(
        "".join(base if quality >= least_quality else base.lower() for quality, base in bases),
        sorted(insertions.items()),
        "both" if len(strands) > 1 else "reverse" if True in strands else "forward",
        tuple(fragments.family[rows[0]].tolist()),
    )


def _pieces(fragments: Fragments, row: int) -> Iterator[tuple[int, int, str, np.ndarray]]:
    """A read's position, CIGAR operation, letters and qualities, piece by piece. Clipped bases have quality -1."""
    at, index = int(fragments.start[row] - fragments.left_clip[row]), int(fragments.offset[row])
    for entry in fragments.cigar[fragments.cigar_offset[row] :][: fragments.cigar_length[row]].tolist():
        length, kind = divmod(entry, 16)
        if kind == pysam.CDEL:
            yield at, kind, DELETED * length, np.full(length, 255)
        elif kind in (*ALIGNED, pysam.CINS, pysam.CSOFT_CLIP):
            piece = slice(index, index := index + length)
            qualities = np.full(length, -1) if kind == pysam.CSOFT_CLIP else fragments.qualities[piece]
            yield at, kind, fragments.bases[piece].tobytes().decode(), qualities
        at += length * (kind in (*ALIGNED, pysam.CDEL, pysam.CREF_SKIP, pysam.CSOFT_CLIP))
