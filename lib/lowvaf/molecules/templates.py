"""Each sequenced fragment (a template, in SAM's words) with its two ends and its UMI."""

from typing import NamedTuple

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.config.umis import MOST_POOR_BASES, POOR_QUALITY, ReadStructure, read_structures
from lowvaf.molecules.sources import NAME
from lowvaf.pileup import records as bam
from lowvaf.pileup.decoding import AHEAD, find_mates
from lowvaf.pileup.tags import HEX, TEXT, find_tag, hash_fragment, hash_text, tag_code
from lowvaf.raw import int32_at, prefetch, uint16_at

LONGEST_FRAGMENT = 1000
"""Mates that start further apart are grouped each by its own end."""
NO_END = -(1 << 30)
LEFT, RIGHT, UMI, UMI_LENGTH, IS_BOTTOM, NAME_HASH, FAR_END, FORWARD, REVERSE, UNMAPPED = range(10)
"""Columns of the templates. The ends are where the mates' 5' ends would lie unclipped, and FAR_END is the 3' end of a
read that has no mate. FORWARD and REVERSE are the rows of its counted reads, and UNMAPPED of such a mate, or -1.
UMI has two bits a base under a leading 1, the left end's bases first; 0 if absent."""
LONGEST_HALF, ONE_STRAND_BIT = 15, 1 << 61
"""A UMI that has no halves to swap cannot join two strands, so it carries its strand in this bit."""
MOST_UNKNOWN_BASES = 1
IN_TAG, IN_NAME, IN_BASES = range(3)
MOLECULE_TAG = tag_code("MI")
UNKNOWN, SEPARATOR, FOREIGN = 4, 5, 6
SYMBOLS = np.full(256, FOREIGN, np.uint8)
SYMBOLS[list(b"ACGTNacgtn-+_ ")] = *range(5), *range(5), *[SEPARATOR] * 4
SYMBOL_OF_CODE = np.array([{1: 0, 2: 1, 4: 2, 8: 3}.get(code, UNKNOWN) for code in range(16)], np.uint8)
SLASH, REVERSED = b"/r"
HARD_CLIP, MOST_SYMBOLS = 5, 256


class UmiPlace(NamedTuple):
    where: int
    tag: int
    cycles: np.ndarray
    """For each mate, whether each cycle holds the UMI."""
    skipped: np.ndarray
    """For each mate, the cycles before the sample's own sequence."""
    stops: np.ndarray
    """And the cycle at which that sequence stops."""


def umi_place(source: str) -> UmiPlace:
    structures = read_structures(source)
    first, second = structures or (ReadStructure(), ReadStructure())
    cycles = np.zeros((2, max(first.template, second.template)), bool)
    cycles[0, first.umi] = cycles[1, second.umi] = True
    where = IN_BASES if structures else IN_NAME if source == NAME else IN_TAG
    bounds = np.array([[first.template, second.template], [first.stop, second.stop]])
    return UmiPlace(where, tag_code(source[:2]), cycles, *bounds)


@inline_kernel
def drop_other_tags(data: np.ndarray, listed: np.ndarray, place: UmiPlace) -> None:
    """Shorten the records where they lie, to hold no tag but the UMI's. The others are often half of their bytes."""
    for row in range(len(listed)):
        at = listed[row, bam.OFFSET]
        start, stop = find_tag(data, at, place.tag) if place.where == IN_TAG else (0, 0)
        read = bam.read_at(data, at)
        end = read.quality + read.length
        if stop:
            tag = data[start - 3 : stop + (data[start - 1] in (TEXT, HEX))]
            bam.copy(tag, data[end:])
            end += len(tag)
        bam.put_int(data, at, 4, end - at - 4)


def list_templates(data: np.ndarray, listed: np.ndarray, place: UmiPlace) -> np.ndarray:
    """The templates that have a counted read. A mate that is listed but not counted still gives its end and UMI."""
    templates = np.empty((len(listed), UNMAPPED + 1), np.int64)
    mates, symbols = find_mates(data, listed, LONGEST_FRAGMENT), np.empty(MOST_SYMBOLS, np.uint8)
    return templates[: _list_templates(data, listed, mates, place, symbols, templates)]


@inline_kernel
def _list_templates(
    data: np.ndarray, listed: np.ndarray, mates: np.ndarray, place: UmiPlace, symbols: np.ndarray, templates: np.ndarray
) -> int:
    count = 0
    for row in range(len(listed)):
        _fetch_template(data, listed, mates, min(row + AHEAD, len(listed) - 1))
        at, mate = listed[row, bam.OFFSET], mates[row]
        mate_at = listed[mate, bam.OFFSET] if mate >= 0 else at
        flag, mate_flag = uint16_at(data, at + bam.FLAG), uint16_at(data, mate_at + bam.FLAG)
        unmapped = mate if mate_flag & bam.UNMAPPED else -1
        if unmapped >= 0 or not (flag ^ mate_flag) & bam.REVERSE:
            mate = -1
        if 0 <= mate < row or flag & bam.UNMAPPED:
            continue
        template = templates[count]
        template[LEFT] = template[RIGHT] = NO_END
        template[FORWARD], template[REVERSE], template[UNMAPPED] = -1, -1, unmapped
        template[FAR_END] = NO_END if flag & bam.PAIRED else _unclipped_end(data, at, not flag & bam.REVERSE)
        for read in (row, mate):
            if read >= 0:
                side, end = _outer_end(data, listed[read, bam.OFFSET], place)
                template[LEFT + side] = end
                template[FORWARD + side] = read if listed[read, bam.FATE] == bam.COUNTED else -1
        is_second = flag & bam.SECOND_MATE != 0
        template[IS_BOTTOM] = (flag & bam.REVERSE != 0) != is_second
        template[NAME_HASH] = hash_fragment(data, at, row)
        first, second = (mate_at, at) if is_second else (at, mate_at)
        template[UMI], template[UMI_LENGTH] = _umi(data, first, second, template[IS_BOTTOM], place, symbols)
        count += max(template[FORWARD], template[REVERSE]) >= 0
    return count


@inline_kernel
def _fetch_template(data: np.ndarray, listed: np.ndarray, mates: np.ndarray, row: int) -> None:
    """Ask ahead for a read's head and its tag, and for the head of its mate."""
    at = listed[row, bam.OFFSET]
    for wanted in (at, at + 64, at - 32, listed[max(mates[row], 0), bam.OFFSET] + bam.FLAG):
        prefetch(data.ctypes.data + np.uint64(wanted))


@inline_kernel
def mate_number(data: np.ndarray, at: int) -> int:
    return 1 if uint16_at(data, at + bam.FLAG) & bam.SECOND_MATE else 0


@inline_kernel
def _outer_end(data: np.ndarray, at: int, place: UmiPlace) -> tuple[int, int]:
    """0 and the fragment's left end from a forward read; 1 and its right end from a reverse one."""
    is_reverse, skipped = uint16_at(data, at + bam.FLAG) & bam.REVERSE != 0, place.skipped[mate_number(data, at)]
    end = _unclipped_end(data, at, is_reverse)
    return (1, end - skipped) if is_reverse else (0, end + skipped)


@inline_kernel
def _unclipped_end(data: np.ndarray, at: int, is_right: bool) -> int:
    read, beyond = bam.read_at(data, at), 0
    for entry in range(read.sequence - 4, read.cigar - 4, -4) if is_right else range(read.cigar, read.sequence, 4):
        kind, size = bam.operation_at(data, entry)
        if kind not in (bam.SOFT_CLIP, HARD_CLIP):
            break
        beyond += size
    return read.end + beyond if is_right else read.start - beyond


@inline_kernel
def _umi(
    data: np.ndarray, first: int, second: int, is_bottom: int, place: UmiPlace, symbols: np.ndarray
) -> tuple[int, int]:
    """The UMI of the mates at these offsets, and its length, which is 0 for a molecule's ready-made name."""
    if place.where == IN_BASES:
        middle = _from_bases(data, first, 0, place, symbols, 0)
        size = _from_bases(data, second, 1, place, symbols, middle)
        return _packed(symbols[:size], middle, is_bottom) if min(middle, size) >= 0 else (0, 0)
    start, stop = _in_name(data, first) if place.where == IN_NAME else find_tag(data, first, place.tag)
    if place.where == IN_TAG and not stop:
        start, stop = find_tag(data, second, place.tag)
    text = data[start : min(stop, start + len(symbols))]
    size, middle = 0, -1
    is_bases = place.where == IN_NAME or (place.tag != MOLECULE_TAG and data[start - 1] == TEXT)
    for letter in text:
        symbol = SYMBOLS[letter]
        symbols[size] = symbol
        size += symbol <= UNKNOWN
        middle = size if symbol == SEPARATOR and middle < 0 else middle
        is_bases &= symbol != FOREIGN or letter == REVERSED
    if is_bases or not len(text):
        return _packed(symbols[:size], middle if middle >= 0 else 0 if size % 2 else size // 2, is_bottom)
    # The two strands of one molecule are named 7/A and 7/B.
    return hash_text(text[:-2] if len(text) > 2 and text[-2] == SLASH else text, 0) | 1, 0


@inline_kernel
def _in_name(data: np.ndarray, at: int) -> tuple[int, int]:
    """The bases that end a read's name, in one part or two, after the sign that sets them off."""
    low, stop = at + bam.NAME, at + bam.NAME + data[at + bam.NAME_LENGTH] - 1
    start = following = stop
    for _ in range(2):
        here = following
        while here > low and SYMBOLS[data[here - 1]] <= UNKNOWN:
            here -= 1
        if following - here < 3:
            break
        start = here
        here -= data[here - 1] == REVERSED
        if SYMBOLS[data[here - 1]] != SEPARATOR:
            break
        following = here - 1
    return start, stop


@inline_kernel
def _from_bases(data: np.ndarray, at: int, number: int, place: UmiPlace, symbols: np.ndarray, size: int) -> int:
    """Add a mate's part of the UMI to `size` symbols. Returns how many there are then, or -1 if it cannot be read."""
    if size < 0 or not place.skipped[number]:
        return size
    read, flag = bam.read_at(data, at), uint16_at(data, at + bam.FLAG)
    outermost = read.sequence - 4 if flag & bam.REVERSE else read.cigar
    is_cut = read.cigar < read.sequence and int32_at(data, outermost) & 15 == HARD_CLIP
    is_usable = mate_number(data, at) == number and read.length >= place.skipped[number] and not is_cut
    poor = 0
    for cycle in range(place.skipped[number]):
        if place.cycles[number, cycle] and size < len(symbols):
            if not is_usable:
                return -1
            index = read.length - 1 - cycle if flag & bam.REVERSE else cycle
            symbol = SYMBOL_OF_CODE[bam.code_at(data, read, index)]
            poor += data[read.quality + index] < POOR_QUALITY
            symbols[size] = 3 - symbol if flag & bam.REVERSE and symbol < UNKNOWN else symbol
            size += 1
    return size if poor <= MOST_POOR_BASES else -1


@inline_kernel
def _packed(symbols: np.ndarray, middle: int, is_bottom: int) -> tuple[int, int]:
    """The bottom strand shows the halves swapped. An N is read as A, and so mended like any other error."""
    has_halves = 0 < middle < len(symbols)
    middle = middle if has_halves else len(symbols) // 2
    umi, length, unknown = 1, 0, 0
    for half in range(2):
        for symbol in (symbols[middle:] if half != (has_halves and is_bottom == 1) else symbols[:middle])[
            :LONGEST_HALF
        ]:
            umi, length, unknown = umi << 2 | symbol & 3, length + 1, unknown + (symbol == UNKNOWN)
    if unknown > MOST_UNKNOWN_BASES or not length:
        return 0, 0
    return umi if has_halves else umi | is_bottom * ONE_STRAND_BIT, length
