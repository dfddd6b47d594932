"""A few of the fragments around a call, laid out against the reference."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pysam

from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import SITE_KEY
from lowvaf.inputs.gather import Inputs
from lowvaf.models.base import Fit
from lowvaf.pileup.fragments import Fragments, fragments_at
from lowvaf.plots.reads import DELETED, GAP, ROWS, Read, ReadStack

WINDOW = 41
MOST_CARRIERS = 10
ALIGNED = (pysam.CMATCH, pysam.CEQUAL, pysam.CDIFF)


def pictures_of(rows: pd.DataFrame, fit: Fit, inputs: Inputs, options: PileupOptions) -> dict[tuple, ReadStack]:
    """By the `site` and `column` of each row: fragments with and without the allele, chosen evenly."""
    pictures = {}
    for column, own in rows.groupby("column"):
        sites = fit.sites.table.iloc[own["site"]]
        windows = pd.DataFrame({"chrom": sites["chrom"], "start": sites["pos"] - 1, "end": sites["end"]})
        for number, fragments in fragments_at(inputs.alignments[column], windows, options, inputs.primers):
            stack = _stack(sites.iloc[number], fragments, inputs, options.min_base_quality)
            pictures[own["site"].iloc[number], column] = stack
    return pictures


def _stack(site: pd.Series, fragments: Fragments, inputs: Inputs, least_quality: int) -> ReadStack:
    chrom, pos, ref, alt, end = site[[*SITE_KEY, "end"]]
    first = int(pos) + (len(ref) != len(alt) and ref[0] == alt[0])
    last = max(int(end), first)
    start = max(first - 1 - max((WINDOW - (last - first)) // 2, WINDOW // 5), 0)
    assert inputs.reference is not None
    sequence = inputs.reference.fetch(chrom, start, start + WINDOW).decode()
    carries = fragments.carriers(pos, ref, alt, end, least_quality)
    carriers = _some(fragments, carries, MOST_CARRIERS)
    is_counted = fragments.observed(pos - 1, least_quality)[0] > 0
    others = _some(fragments, is_counted & ~carries, ROWS - len(carriers))
    groups = (
        [_laid_out(fragments, one, start, sequence, least_quality) for one in group] for group in (carriers, others)
    )
    return ReadStack(start + 1, sequence, first, last, *groups)


def _some(fragments: Fragments, chosen: np.ndarray, count: int) -> np.ndarray:
    """Evenly spread over the kinds of evidence and the strands, in proportion."""
    numbers, row = np.unique(fragments.fragment, return_index=True)
    order = numbers[np.lexsort((fragments.is_reverse[row], fragments.mate[row] >= 0, fragments.evidence[row]))]
    order = order[chosen[order]]
    return order[np.linspace(0, len(order) - 1, min(count, len(order))).round().astype(int)]


def _laid_out(fragments: Fragments, number: int, start: int, reference: str, least_quality: int) -> Read:
    """One row for both mates. Where they overlap, the better base is shown."""
    best: dict[int, tuple[int, str]] = {}
    insertions = {}
    rows = np.flatnonzero(fragments.fragment == number)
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
