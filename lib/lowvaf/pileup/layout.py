"""The arrays that the counting kernels read and fill."""

from typing import NamedTuple

import numpy as np

# Bases are held in BAM's own code, a bit each for A, C, G and T, so that reads need no translating.
DELETED = 16
LETTERS = b"=ACMGRSVTWYHKDBN"

START, END, PREVIOUS_END, COLUMN, SHIFT, WINDOW_START, WINDOW_END = range(7)
"""Columns of the intervals: see `Layout`."""
NEXT, OWNER, ANCHOR, LAST, CHANGE, TEXT, SEEN, COUNT = range(8)
"""Columns of the events: see `Tally`. From COUNT come two for each kind of evidence: the fragments that carry the
event, and those whose mates disagree on it."""
LINK_REACH = 2
"""SNVs this close can share a codon."""
RIGHT_CLIP, LEFT_CLIP, UNSPANNED, COMPOUND, UNMAPPED_MATE = 0, -1, -2, -3, -4
"""An event that changes no length is a hint for realignment. Its LAST less its ANCHOR is the distance between two
SNVs of one fragment, or one of these: a soft clip; an indel whose repeat runs into a primer or off its read; an indel
that is not the read's only difference there; or the 5' end of a read whose mate is unmapped."""
EVENTS, TEXT_USED, SPANS, OVERLONG, OVERFLOWED = range(5)
"""Entries of `Tally.used`."""


class Layout(NamedTuple):
    """A region's part of one contig."""

    intervals: np.ndarray
    """A row for each: START and END; PREVIOUS_END, of the panel's interval before it; COLUMN, the index of its first
    position in the region; and SHIFT, from a position to its place in `reference`, good within its WINDOW."""
    reference: np.ndarray
    left_primers: np.ndarray
    """Start and end, by start, of the primers that can begin a fragment."""
    right_primers: np.ndarray
    """The same, negated, for those that can end one."""
    origin: int
    """Where the contig begins if the region's contigs are laid end to end."""
    min_base_quality: int


class Tally(NamedTuple):
    """One sample's counts in one region, as they grow."""

    matches: np.ndarray
    """Reference bases by evidence and position, after LANES spare ones: apart, so that a read adds to many at once."""
    bases: np.ndarray
    """The other observations, by position, evidence and base."""
    events: np.ndarray
    """A row for each indel or hint: the position that is its OWNER; the ANCHOR base before it and the
    LAST that it touches; its CHANGE in length, 0 for a hint; where its TEXT lies; and the NEXT event of its owner."""
    first_event: np.ndarray
    text: np.ndarray
    spans: np.ndarray
    """Rows of a packed span and how often it was seen."""
    recent_spans: np.ndarray
    """By hash, a span and its row in `spans`."""
    used: np.ndarray
    fates: np.ndarray
    masks: np.ndarray
    """Scratch: for each mate, where along an interval it shows anything, and where it differs. Zero between uses."""
    codes: np.ndarray
    """Scratch: each mate's bases along an interval, or an indel's."""
    marks: np.ndarray
    """Scratch: a fragment's indels."""
