"""The counting rules again, plainly, on pysam's decoding: the kernels' independent twin."""

from collections import defaultdict
from itertools import groupby

import numpy as np
import pysam

from lowvaf.counts import alleles_of


def fragments_of(bam, chrom, merge):
    by_name = defaultdict(list)
    with pysam.AlignmentFile(str(bam)) as file:
        for number, read in enumerate(file.fetch(chrom if chrom in file.references else f"chr{chrom}")):
            if not read.flag & 0xF04 and read.mapping_quality >= 20:
                by_name[read.query_name if merge and read.is_paired else number].append(read)
    for reads in by_name.values():
        overlap = len(reads) == 2 and reads[0].reference_end > reads[1].reference_start
        yield from [reads] if overlap else [[read] for read in reads]


def walk(read):
    """Each run of one CIGAR operation, with its place on the reference and in the read."""
    position, used = read.reference_start, 0
    operations = [(kind, size) for kind, size in read.cigartuples if kind != pysam.CPAD]
    for kind, run in groupby(operations, lambda operation: operation[0]):
        size = sum(size for _, size in run)
        yield "MIDNSHPMM"[kind], size, position, used
        position += size * ("MIDNSHPMM"[kind] in "MDN")
        used += size * ("MIDNSHPMM"[kind] in "MIS")


def observations(read, sequence):
    shown, bases, qualities = {}, read.query_sequence, read.query_qualities
    for at, position in read.get_aligned_pairs(matches_only=False) if pysam.CPAD not in dict(read.cigartuples) else []:
        if at is not None and position is not None:
            shown[position] = at
    for kind, size, position, used in walk(read):
        if kind == "M" and pysam.CPAD in dict(read.cigartuples):  # pysam steps along the read for padding.
            shown |= {position + step: used + step for step in range(size)}
    shown = {position: bases[at] for position, at in shown.items() if qualities is None or qualities[at] >= 20}
    shown = {position: sequence[position] if base == "=" else base for position, base in shown.items()}
    deleted = {at: "del" for kind, size, start, _ in walk(read) if kind == "D" for at in range(start, start + size)}
    return {position: base for position, base in shown.items() if base in "ACGT"} | deleted


def indels(read, sequence):
    """By brute force: all placements that give the same haplotype. Each is (anchor, last base, ref, alt)."""
    for kind, size, position, used in walk(read):
        added, cut = (read.query_sequence[used : used + size], 0) if kind == "I" else ("", size)
        if kind not in "ID" or set(added) - set("ACGT"):
            continue
        low = max(position - 200, 0)
        window = sequence[low : position + size + 200]
        edited = window[: position - low] + added + window[position - low + cut :]
        places = [
            at
            for at in range(len(window) - cut + 1)
            if window[:at] == edited[:at] and window[at + cut :] == edited[at + len(added) :]
        ]
        if first := places[0]:
            alleles = window[first - 1 : first + cut], edited[first - 1 : first + len(added)]
            yield low + first - 1, low + places[-1] + cut - 1, *alleles


def spans(read, indel):
    covered = {at for kind, size, start, _ in walk(read) if kind in "MD" for at in range(start, start + size)}
    return covered >= set(range(indel[0], indel[1] + 2))


def agreed(votes):
    """From each mate's (strand, observation) to the fragment's (evidence, observation), if it has one."""
    if len(votes) == 1:
        return votes[0]
    return (2, votes[0][1]) if votes and votes[0][1] == votes[1][1] else None


def assert_counts_match(counts, bams, fasta, merge=True):
    alleles = alleles_of(counts)
    chroms, positions = counts["chrom"].to_numpy(), counts["pos"].to_numpy() - 1
    for chrom in dict.fromkeys(chroms):
        sequence = (
            pysam.FastaFile(str(fasta))
            .fetch(chrom, 0, positions[chroms == chrom].max() + 2000)
            .upper()
            .replace("R", "N")
        )
        column = {position: index for index, position in enumerate(positions) if chroms[index] == chrom}
        listed = {
            (row.pos - 1, row.end - 1, row.ref, row.alt): row.Index
            for row in alleles.itertuples()
            if row.chrom == chrom
        }
        carried = set()
        for sample, bam in enumerate(bams):
            bases = np.zeros(counts["bases"].shape[1:], int)
            count, depth = np.zeros((2, len(alleles), 3), int)
            for reads in fragments_of(bam, chrom, merge):
                shown = [observations(read, sequence) for read in reads]
                for position in set().union(*shown):
                    votes = [
                        (int(read.is_reverse), row[position])
                        for read, row in zip(reads, shown, strict=True)
                        if position in row
                    ]
                    if (seen := agreed(votes)) and position in column:
                        bases[column[position], seen[0], ["A", "C", "G", "T", "del"].index(seen[1])] += 1
                own = [set(indels(read, sequence)) for read in reads]
                start, end = reads[0].reference_start, max(read.reference_end for read in reads)
                for indel in set().union(*own, (indel for indel in listed if start <= indel[0] < end)):
                    votes = [
                        (int(read.is_reverse), indel in has)
                        for read, has in zip(reads, own, strict=True)
                        if spans(read, indel)
                    ]
                    if (seen := agreed(votes)) and any(at in column for at in range(indel[0], indel[1] + 1)):
                        if seen[1]:
                            carried.add(indel)
                            assert indel in listed, indel
                        if indel in listed:
                            depth[listed[indel], seen[0]] += 1
                            count[listed[indel], seen[0]] += seen[1]
            here, rows = chroms == chrom, list(listed.values())
            np.testing.assert_array_equal(counts["bases"].to_numpy()[sample, here], bases[here])
            np.testing.assert_array_equal(counts["allele_count"].to_numpy()[sample, rows], count[rows])
            np.testing.assert_array_equal(counts["allele_depth"].to_numpy()[sample, rows], depth[rows])
        assert carried == set(listed)
