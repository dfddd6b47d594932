"""A change's consequence in a transcript, and its HGVS names there."""

import re
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from lowvaf.genes.proteins import UNKNOWN, protein_change
from lowvaf.genes.transcripts import Change, Transcript, reverse_complement

SPLICE_SITE = 2
SPLICE_REGION_IN_EXON, SPLICE_REGION_IN_INTRON = 3, 8


class Names(NamedTuple):
    gene: str
    consequence: str
    protein: str
    transcript: str
    hgvs_c: str


class Place(IntEnum):
    """An indel in a repeat can be placed in several ways, and is judged where it comes first in this order.

    If it can lie in a UTR, the coding sequence is whole. If it can lie within an exon, the splice sites are whole, and
    so a duplication that runs on into an intron, as those of FLT3 do, is named by what it adds to the exon.
    """

    UTR, CODING, INTRON, EXON_EDGE, SPLICE_SITE = range(5)


def names_in(transcript: Transcript, change: Change) -> Names:
    placements = _placements(transcript, change)
    places = [_place(transcript, placement) for placement in placements]
    consequence, protein = _effect(transcript, placements[places.index(min(places))], min(places))
    exons = {
        transcript.exon_before(at.start) for at, place in zip(placements, places, strict=True) if place == Place.CODING
    }
    # A whole intron's copy may be spliced out or not, and an insertion that was not read through has no known length.
    if protein and (len(exons) > 1 or "N" in change.inserted):
        consequence, protein = "coding_sequence", UNKNOWN
    return Names(transcript.gene, consequence, protein, transcript.name, _coding_name(transcript, placements[0]))


def _placements(transcript: Transcript, change: Change) -> list[Change]:
    """Every way of writing a change, from the most 3'."""
    start, end, inserted = change
    if inserted and end > start:
        return [change]
    unit = inserted or transcript.bases(start, end)
    while unit[0] == transcript.bases(end, end + 1) != "N":
        start, end, unit = start + 1, end + 1, unit[1:] + unit[0]
    placements = [Change(start, end, inserted and unit)]
    while unit[-1] == transcript.bases(start - 1, start) != "N":
        start, end, unit = start - 1, end - 1, unit[-1] + unit[:-1]
        placements.append(Change(start, end, inserted and unit))
    return placements


def _coding_name(transcript: Transcript, change: Change) -> str:
    def span(first: int, last: int) -> str:
        return f"c.{transcript.label(first)}" + (f"_{transcript.label(last - 1)}" if last > first + 1 else "")

    start, end, inserted = change
    inserted = re.sub("NN+", "N[?]", inserted)
    if start == end:
        if transcript.bases(start - len(inserted), start) == inserted:
            return f"{span(start - len(inserted), start)}dup"
        return f"{span(start - 1, start + 1)}ins{inserted}"
    deleted = transcript.bases(start, end)
    if len(deleted) == len(inserted) == 1:
        return f"{span(start, end)}{deleted}>{inserted}"
    if inserted == reverse_complement(deleted):
        return f"{span(start, end)}inv"
    return f"{span(start, end)}del" + (f"ins{inserted}" if inserted else "")


def _introns(transcript: Transcript, change: Change) -> list[tuple[int, int]]:
    """Those that a change touches, or lies beside."""
    exons = transcript.exons[max(transcript.exon_before(change.start) - 1, 0) : transcript.exon_before(change.end) + 2]
    return [(before[1], after[0]) for before, after in pairwise(exons)]


def _splicing(transcript: Transcript, change: Change) -> list[str]:
    def touches(edge: int, before: int, after: int) -> bool:
        return change.start < edge + after and change.end > edge - before

    sites, is_near = set(), False
    for start, end in _introns(transcript, change):
        sites |= {"splice_donor"} if touches(start, 0, SPLICE_SITE) else set()
        sites |= {"splice_acceptor"} if touches(end, SPLICE_SITE, 0) else set()
        is_near |= touches(start, SPLICE_REGION_IN_EXON, SPLICE_REGION_IN_INTRON)
        is_near |= touches(end, SPLICE_REGION_IN_INTRON, SPLICE_REGION_IN_EXON)
    return sorted(sites) or ["splice_region"] * is_near


def _place(transcript: Transcript, change: Change) -> Place:
    for start, end in _introns(transcript, change):
        if change.start < end and change.end > start:
            is_clear = start + SPLICE_SITE <= change.start and change.end <= end - SPLICE_SITE
            return Place.INTRON if is_clear else Place.SPLICE_SITE
        if change.start == change.end in (start, end):
            return Place.EXON_EDGE
    return Place.CODING if _is_coding(transcript, change) else Place.UTR


def _is_coding(transcript: Transcript, change: Change) -> bool:
    return transcript.offset(change.end) > 0 and transcript.offset(change.start) < transcript.coding_length


def _effect(transcript: Transcript, change: Change, place: Place) -> tuple[str, str]:
    """The consequence, in the words of `bcftools csq`, and the protein's name."""
    start, end = transcript.offset(change.start), transcript.offset(change.end)
    terms, protein = _splicing(transcript, change), ""
    if place == Place.INTRON:
        terms = terms or ["intron"]
    elif place == Place.SPLICE_SITE:
        if start < end and _is_coding(transcript, change):
            protein = UNKNOWN
    elif _is_coding(transcript, change):
        consequence, protein = protein_change(transcript, start, end, change.inserted)
        terms = [consequence, *terms]
    else:
        terms = ["5_prime_utr" if end <= 0 else "3_prime_utr", *terms]
    return "&".join(terms), protein
