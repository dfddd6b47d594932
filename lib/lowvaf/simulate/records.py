"""The kernel that writes simulated reads as raw BAM records.

A read is a pure function of its fragment's key, so the two mates are written apart, each at its sorted place,
and still show the same molecule.
"""

import numpy as np

from lowvaf.compiled import kernel
from lowvaf.pileup.records import DELETION, INSERTION, PAIRED, REVERSE, SOFT_CLIP
from lowvaf.simulate.changes import KINDS
from lowvaf.simulate.molecules import PCR_CYCLES

CONTIG, POS, PLACE, SPAN, MATE_POS, TEMPLATE_LENGTH, FLAG, MAPQ, KEY, FIRST_ROW, STOP_ROW, SHIFT = range(12)
"""The columns of a read. The rows are those of `Changes` that its fragment covers, and SHIFT is row minus place."""
TEMPLATE, LEFT_CLIP, RIGHT_CLIP = range(12, 15)
"""Its row of `templates`, and its soft clips: random bases on template 0, and the template's own on any other."""
ORIGIN, UMI = range(15, 17)
"""With UMIs: the key of the molecule that its fragment is a copy of, and the UMI as read."""
MATCH = 0
MOLECULE = 2
"""The row of `hazard` for the molecule. A further row, if there is one, is for copies of the bottom strand."""
WHOLE_MOLECULE, PCR = 4, 5
"""With UMIs, the rows for both strands, and for one round of copying."""
UNREADABLE = 2
"""The quality of a base that stands for nothing in the molecule."""
PREFIX = np.frombuffer(b"simulated:", np.uint8)
KEY_DIGITS = 20
UMI_LETTERS = np.frombuffer(b"ACGT", np.uint8)
TAGS = np.frombuffer(b"RGZsimulated\0", np.uint8)


@kernel
def _mix(state: int) -> int:
    """62 random bits from a counter, by the SplitMix64 finaliser."""
    bits = np.uint64(state) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(2))  # type: ignore[return-value]


@kernel
def _next_change(hazard: np.ndarray, start: int, stop: int, state: int) -> int:
    """The first change in [start, stop) that happens, or stop."""
    reach = hazard[start] - np.log((_mix(state) + 0.5) / 2.0**62)
    if hazard[stop] <= reach:
        return stop
    while stop - start > 1:
        middle = (start + stop) // 2
        if hazard[middle] <= reach:
            start = middle
        else:
            stop = middle
    return start


@kernel
def _ancestor(read: np.ndarray, generation: int, has_umi: bool) -> tuple[int, int]:
    """The row of `hazard` for one step in a read's descent, or -1 if it can change nothing, and the step's seed.

    Generation 0 is the molecule. With UMIs its strand follows, then each cycle of PCR, in which a bit of the key
    says whether the read descends from the new copy. Reads that share their path so far share the copy's errors.
    """
    key = read[KEY]
    if not has_umi:
        return MOLECULE + (key & 1), _mix(4 * key + MOLECULE)
    if not generation:
        return WHOLE_MOLECULE, _mix(read[ORIGIN])
    path = (_mix(key) << 1 | key & 1) & (1 << generation) - 1 | 1 << generation
    row = MOLECULE + (key & 1) if generation == 1 else PCR if path >> generation - 1 & 1 else -1
    return row, _mix(_mix(read[ORIGIN]) + (path << 32))


@kernel
def _put(out: np.ndarray, at: int, value: int) -> None:
    for byte in range(4):
        out[at + byte] = value >> 8 * byte & 255


@kernel
def write_records(
    reads: np.ndarray,
    first: int,
    templates: np.ndarray,
    hazard: np.ndarray,
    length: np.ndarray,
    new_bases: np.ndarray,
    qualities: np.ndarray,
    miscalls: np.ndarray,
    umi_length: int,
    is_duplex: bool,
    out: np.ndarray,
    limit: int,
    scratch: np.ndarray,
) -> tuple[int, int]:
    """Write reads from `first` on while whole records fit in `limit` bytes. Returns the next read and the size."""
    shown, unreadable, indel, cigar, bases = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    size, generations = 0, 2 + PCR_CYCLES if umi_length else 1
    name_length = len(PREFIX) + KEY_DIGITS + (umi_length + 1 + is_duplex if umi_length else 0) + 1
    for index in range(first, len(reads)):
        read = reads[index]
        place, span, key, sequence = read[PLACE], read[SPAN], read[KEY], templates[read[TEMPLATE]]
        strand = 1 if read[FLAG] & REVERSE else 0
        for offset in range(span):
            shown[offset], unreadable[offset], indel[offset] = sequence[place + offset], 0, -1
        for generation in range(generations + 1):
            source, state = strand, _mix(4 * key + strand)
            if generation < generations:
                source, state = _ancestor(read, generation, umi_length > 0)
            if source < 0:
                continue
            hazards, stop = hazard[min(source, len(hazard) - 1)], read[STOP_ROW] * KINDS
            change = _next_change(hazards, read[FIRST_ROW] * KINDS, stop, state)
            while change < stop:
                offset = change // KINDS - read[SHIFT] - place
                if length[change] == 0 and 0 <= offset < span:
                    shown[offset] = new_bases[change]
                elif length[change] != 0:
                    if 0 <= offset < span - 1 + min(length[change], 0) and indel[offset] < 0:
                        indel[offset] = change
                    else:
                        # A deletion that hangs over the read's end cannot be aligned.
                        for inside in range(max(offset + 1, 0), min(offset + 1 - length[change], span)):
                            unreadable[inside] = 1
                state += 1
                change = _next_change(hazards, (change // KINDS + 1) * KINDS, stop, state)

        # Lay the read out, with `bases` holding two bits of base and above them the mark of an unreadable one.
        noise = _mix(_mix(4 * key + 3) + strand)
        count, operations, matched, offset = read[LEFT_CLIP], 0, 0, 0
        if count:
            operations, cigar[0] = 1, count << 4 | SOFT_CLIP
        for at in range(count):
            bases[at] = sequence[place - count + at] if read[TEMPLATE] else noise >> 2 * at & 3
        while offset < span:
            bases[count] = shown[offset] | unreadable[offset] << 2
            count, matched, change = count + 1, matched + 1, indel[offset]
            if change >= 0:
                growth = length[change]
                cigar[operations] = matched << 4 | MATCH
                cigar[operations + 1] = abs(growth) << 4 | (INSERTION if growth > 0 else DELETION)
                operations, matched = operations + 2, 0
                for inserted in range(growth):
                    bases[count] = new_bases[change] >> 2 * inserted & 3
                    count += 1
                offset -= min(growth, 0)
            offset += 1
        cigar[operations] = matched << 4 | MATCH
        operations += 1
        for at in range(read[RIGHT_CLIP]):
            bases[count + at] = sequence[place + span + at] if read[TEMPLATE] else noise >> 2 * at & 3
        if read[RIGHT_CLIP]:
            cigar[operations] = read[RIGHT_CLIP] << 4 | SOFT_CLIP
            count, operations = count + read[RIGHT_CLIP], operations + 1

        cigar_at = size + 36 + name_length
        bases_at = cigar_at + 4 * operations
        qualities_at = bases_at + (count + 1) // 2
        end = qualities_at + count + len(TAGS)
        if end > limit and size:
            return index, size
        shift, first_bin = 14, 4681
        while read[POS] >> shift != (read[POS] + span - 1) >> shift:
            shift, first_bin = shift + 3, first_bin >> 3
        _put(out, size, end - size - 4)
        _put(out, size + 4, read[CONTIG])
        _put(out, size + 8, read[POS])
        _put(out, size + 12, name_length | read[MAPQ] << 8 | first_bin + (read[POS] >> shift) << 16)
        _put(out, size + 16, operations | read[FLAG] << 16)
        _put(out, size + 20, count)
        _put(out, size + 24, read[CONTIG] if read[FLAG] & PAIRED else -1)
        _put(out, size + 28, read[MATE_POS])
        _put(out, size + 32, read[TEMPLATE_LENGTH])
        for letter in range(len(PREFIX)):
            out[size + 36 + letter] = PREFIX[letter]
        for digit in range(KEY_DIGITS):
            out[size + 35 + len(PREFIX) + KEY_DIGITS - digit] = ord("0") + (key >> 3 * digit & 7)
        if umi_length:
            umi = out[size + 36 + len(PREFIX) + KEY_DIGITS :]
            umi[0], umi[1 + umi_length // 2] = ord(":"), ord("+")
            for at in range(umi_length):
                umi[1 + at + (is_duplex and 2 * at >= umi_length)] = UMI_LETTERS[read[UMI] >> 2 * at & 3]
        out[cigar_at - 1] = 0
        for operation in range(operations):
            _put(out, cigar_at + 4 * operation, cigar[operation])
        drawn = noise % (len(qualities) - count)
        for at in range(count):
            out[qualities_at + at] = UNREADABLE if bases[at] > 3 else qualities[drawn + at]
            bases[at] = 1 << (bases[at] & 3 ^ miscalls[drawn + at])
        bases[count] = 0
        for pair in range((count + 1) // 2):
            out[bases_at + pair] = bases[2 * pair] << 4 | bases[2 * pair + 1]
        for letter in range(len(TAGS)):
            out[qualities_at + count + letter] = TAGS[letter]
        size = end
    return len(reads), size
