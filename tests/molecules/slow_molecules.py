"""Families and their consensus again, plainly, on pysam's decoding: the kernels' independent twin."""

import math
import re
import statistics
from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

import pysam
from scipy import stats


class Template(NamedTuple):
    left: int | None
    right: int | None
    umi: tuple
    is_bottom: bool
    reads: list
    number: int


def described(read):
    """A consensus record as the twin gives it."""
    alignment = read.reference_name, read.reference_start, read.is_reverse, read.cigarstring
    return *alignment, read.query_sequence, bytes(read.query_qualities), read.get_tag("aD"), read.get_tag("bD")


def consensus_reads(bam, umi_of, skipped=(0, 0)):
    """`umi_of(first mate, second mate)` gives the UMI's two halves; `skipped` is the cycles before each insert."""
    found = Counter()
    with pysam.AlignmentFile(str(bam)) as file:
        for chrom in file.references:
            reads = [read for read in file.fetch(chrom) if not read.flag & 0xB00]
            for family, is_merged_duplex in with_strands_joined(families(list(templates(reads, umi_of, skipped)))):
                lefts, rights = ([t[side] for t in family if t[side] is not None] for side in (0, 1))
                far_ends = max(rights, default=None), min(lefts, default=None)
                reads = [(read, t.is_bottom) for t in family for read in t.reads]
                for is_reverse in (False, True):
                    if members := [m for m in reads if (m[0].is_reverse and not is_merged_duplex) == is_reverse]:
                        frame, *consensus = voted(members)
                        found[trimmed(frame, *consensus, far_ends[frame.is_reverse], skipped)] += 1
    return found


def umi_in_text(text):
    halves = re.split("[-+]", text)
    return (
        halves
        if len(halves) == 2
        else [text, ""]
        if len(text) % 2
        else [text[: len(text) // 2], text[len(text) // 2 :]]
    )


def templates(reads, umi_of, skipped):
    by_name = defaultdict(list)
    for read in reads:
        by_name[read.query_name].append(read)
    for number, both in enumerate(by_name.values()):
        pair = [read for read in both if read.is_mapped]
        faces = (
            len({read.is_reverse for read in pair}) == 2 and pair[1].reference_start - pair[0].reference_start <= 1000
        )
        for mates in [pair] if faces else [[read] for read in pair]:
            ends = [None, None]
            for read in mates:
                ends[read.is_reverse] = unclipped_end(read, read.is_reverse, skipped[read.is_read2])
            is_bottom = mates[0].is_reverse != mates[0].is_read2
            near = [read for read in both if abs(read.reference_start - mates[0].reference_start) <= 1000]
            halves = umi_of(*(next((read for read in near if read.is_read2 == second), None) for second in (0, 1)))
            counted = [read for read in mates if read.mapping_quality >= 20]
            if counted and halves and "".join(halves).count("N") <= 1:
                bases = "".join(halves[::-1] if is_bottom else halves).replace("N", "A")
                yield Template(*ends, (bases, is_bottom and not all(halves)), is_bottom, counted, number)


def unclipped_end(read, is_right, skipped=0):
    clips = re.search(r"(\d+[SH])*$" if is_right else r"^(\d+[SH])*", read.cigarstring)[0]
    beyond = sum(map(int, re.findall(r"\d+", clips))) - skipped
    return read.reference_end + beyond if is_right else read.reference_start - beyond


def with_strands_joined(by_root):
    """Each family, and whether it was made of two of single reads. No UMI is taken to match by chance."""
    by_ends = defaultdict(list)
    for (left, right, umi), family in by_root.items():
        single = [read for template in family for read in template.reads if not read.is_paired]
        if single and None in (left, right):
            far_end = statistics.median_low(unclipped_end(read, not read.is_reverse) for read in single)
            left, right = (far_end, right) if left is None else (left, far_end)
        by_ends[left, right, umi].append(family)
    for found in by_ends.values():
        yield sorted(chain(*found), key=lambda template: template.number), len(found) > 1


def families(all_templates):
    nodes = defaultdict(list)
    for template in all_templates:
        nodes[template[:3]].append(template)
    ranked = sorted(nodes, key=lambda node: (-len(nodes[node]), None in node[:2]))
    rank = {node: number for number, node in enumerate(ranked)}
    sizes_at, with_umi = defaultdict(list), defaultdict(list)
    for node in ranked:
        sizes_at[node[:2]].append(len(nodes[node]))
        with_umi[node[2]].append(node)
    mean_at = {ends: sum(sizes) / len(sizes) for ends, sizes in sizes_at.items()}

    bases_at = Counter((node[:2], *placed) for node in ranked for placed in enumerate(node[2][0][::-1]))

    def occupancy(node):
        seen = len(sizes_at[node[:2]])
        alike = [bases_at[node[:2], *placed] - 1 for placed in enumerate(node[2][0][::-1])]
        return min(seen * math.prod((count + 8) / (seen - 1 + 32) for count in alike), 1)

    def is_error_of(node, other):
        size, parent, mean = len(nodes[node]), len(nodes[other]), mean_at[other[:2]]
        by_error = stats.poisson.pmf(size, parent * 1e-3) + parent * 5e-5 / size**2
        return by_error >= occupancy(node if node[:2] == other[:2] else other) * stats.geom.pmf(size, 1 / mean)

    root = {}
    for node in ranked:
        (bases, strand), near = node[2], []
        for at in range(len(bases)):
            alike = [(*node[:2], (bases[:at] + base + bases[at + 1 :], strand)) for base in "ACGT"]
            other = min((other for other in alike if other in rank), key=rank.get)
            near += [other] * (len(nodes[node]) <= len(nodes[other]) // 2 + 1)
        for same in (side for side in (0, 1) if node[side] is not None):
            other = next(other for other in with_umi[node[2]] if other[same] == node[same])
            ours, theirs = node[1 - same], other[1 - same]
            near += [other] * (None in (ours, theirs) or abs(ours - theirs) <= 5)
        parents = [other for other in near if other != node and is_error_of(node, other)]
        root[node] = root[min(parents, key=rank.get)] if parents else node
    grouped = defaultdict(list)
    for template in all_templates:
        grouped[root[template[:3]]].append(template)
    return grouped


def indels(read):
    found, position = [], read.reference_start
    for kind, size in read.cigartuples:
        found += [(position, kind, size)] * (kind in (pysam.CINS, pysam.CDEL, pysam.CREF_SKIP))
        position += size * ("MIDNSHP=X"[kind] in "MDN=X")
    return tuple(found)


def voted(members):
    """The frame, the consensus's bases and qualities, and the reads of each strand behind it."""
    winner, lead = indels(members[0][0]), 0
    for read, _ in members:
        weight = sum(read.query_qualities) / read.query_length
        lead += weight if indels(read) == winner else -weight
        if lead < 0:
            winner, lead = indels(read), -lead
    frame, strand = max((m for m in members if indels(m[0]) == winner), key=lambda member: member[0].reference_length)
    agreeing = [[read for read, own in members if own == side and indels(read) == winner] for side in (0, 1)]
    totals = [sum(own == side for _, own in members) for side in (0, 1)]
    sizes = [len(reads) for reads in agreeing]
    if sum(sizes) == 1 or any(total and 2 * size <= total for size, total in zip(sizes, totals, strict=True)):
        return frame, list(frame.query_sequence), list(frame.query_qualities), 1 - strand, int(strand)
    calls = [called(frame, reads[:31], 1 if all(sizes) else 2) for reads in agreeing if reads]
    joined = [
        (of[0][0], min(sum(quality for _, quality in of), 93)) if of[0][0] == of[-1][0] else ("N", 0)
        for of in zip(*calls, strict=True)
    ]
    return frame, [base for base, _ in joined], [quality for _, quality in joined], *sizes


def called(frame, reads, least):
    shown = [defaultdict(list) for _ in range(frame.query_length)]
    for read in reads:
        shift = read.reference_start - read.query_alignment_start - frame.reference_start + frame.query_alignment_start
        first = 0 if read.reference_start == frame.reference_start else read.query_alignment_start
        stop = read.query_length if read.reference_end == frame.reference_end else read.query_alignment_end
        for at, (base, quality) in enumerate(zip(read.query_sequence, read.query_qualities, strict=True)):
            if first <= at < stop and 0 <= at + shift < len(shown) and base in "ACGT=":
                shown[at + shift][base].append(min(quality, 63))
    for votes in shown:
        base = max(votes, key=lambda base: sum(votes[base]), default="N")
        weight, total = sum(votes[base]), sum(map(sum, votes.values()))
        stands = weight >= 0.75 * total and len(votes[base]) >= least
        yield (base, min(2 * weight - total, 93)) if stands else ("N", 0)


def trimmed(frame, bases, qualities, top, bottom, far_end, skipped):
    steps = [letter for size, letter in re.findall(r"(\d+)([MIDNS=X])", frame.cigarstring) for _ in range(int(size))]
    inward = "".join(steps if frame.is_reverse else steps[::-1])
    clip, last_run = re.match(r"(S*)(M*)", inward).groups()
    overhang = (
        0 if far_end is None else far_end - frame.reference_start if frame.is_reverse else frame.reference_end - far_end
    )
    cuts = [skipped[frame.is_read2], overhang + len(clip) if 0 < overhang < min(len(last_run), 12) else 0]
    first, last = cuts[::-1] if frame.is_reverse else cuts
    start, on_read = frame.reference_start, [at for at, step in enumerate(steps) if step not in "DN"]
    start += sum(step in "MDN=X" for step in steps[: on_read[first]])
    kept = "".join(steps[on_read[first] : on_read[-1 - last] + 1])
    cigar = "".join(f"{len(run[0])}{run[1]}" for run in re.finditer(r"(.)\1*", kept))
    inside = slice(first, len(bases) - last)
    return (
        frame.reference_name,
        start,
        frame.is_reverse,
        cigar,
        "".join(bases[inside]),
        bytes(qualities[inside]),
        top,
        bottom,
    )
