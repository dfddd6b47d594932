"""Allele depths of a multi-sample VCF or BCF."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
from pysam import bcftools

from lowvaf.bgzf import is_bgzf
from lowvaf.errors import DataError
from lowvaf.evidence import READ_KINDS
from lowvaf.inputs import files
from lowvaf.inputs.alleles import BASES_ONLY
from lowvaf.inputs.vcf_text import MISSING, NOT_A_NUMBER, Numbers, SampleFields, record_blocks
from lowvaf.limits import MAX_DEPTH, MAX_POSITION

UNLISTED_ALLELE_RATIO = 1.25
"""A DP this many times the sum of AD holds an allele that the file has dropped. A little more is unusable reads."""
MAIN_ALT_SHARE = 0.8
"""SB pools all ALTs, so it tells the strands only of one that has this share of their reads."""


@dataclass(frozen=True)
class Depths:
    samples: list[str]
    alleles: pd.DataFrame
    """One row for each ALT that spells bases: record, alt_index, chrom, pos, ref, alt."""
    count: np.ndarray
    """Sample, allele, evidence."""
    depth: np.ndarray
    stranded: bool
    contigs: dict[str, int | None]


def is_vcf(path: Path, what: str = "count file") -> bool:
    return files.read_bytes(path, what, 64).startswith((b"##fileformat=VCF", b"BCF\2"))


def depth_blocks(path: Path) -> Iterator[Depths]:
    """The depths of a few megabytes of records at a time, in the file's order."""
    samples, contigs, keys = _layout(path)
    record_count = allele_count = 0
    for records in record_blocks(path, len(samples)):
        block = _Block(path, records, len(samples), keys)
        count, depth, stranded = block.by_strand()
        alleles = block.alleles.assign(record=block.row + record_count)
        spelt = alleles["ref"].str.fullmatch(BASES_ONLY) & alleles["alt"].str.fullmatch(BASES_ONLY)
        keep = (spelt & (alleles["ref"] != alleles["alt"]) & (alleles["pos"] > 0)).to_numpy()
        record_count, allele_count = record_count + len(records), allele_count + keep.sum()
        yield Depths(samples, alleles[keep], count[keep].swapaxes(0, 1), depth[keep].swapaxes(0, 1), stranded, contigs)
    if not record_count:
        raise DataError(f"{path} has no records.")
    if not allele_count:
        raise DataError(f"{path} lists no ALT allele that is spelt in bases, so there is nothing to score.")


def read_header(path: Path) -> tuple[pysam.VariantHeader, list[str]]:
    """The contigs and fields that a file declares, and its samples."""
    try:
        with files.quiet_htslib():
            # bcftools, unlike pysam's own reader, takes plain gzip.
            lines = str(bcftools.head(str(path))).rstrip("\n").split("\n")
    except (pysam.SamtoolsError, UnicodeDecodeError):
        raise DataError(f"{path} has no valid VCF header. Check for repeated sample names, or a cut.") from None
    if is_bgzf(files.first_bytes(path, "VCF")):  # Opening it checks for the end-of-file marker.
        try:
            with files.quiet_htslib():
                pysam.VariantFile(str(path)).close()
        except OSError as error:
            raise files.damaged(path, error) from None
    header = pysam.VariantHeader()
    for line in lines:
        if line.startswith(("##contig=", "##FORMAT=", "##INFO=")):
            header.add_line(line)
    return header, lines[-1].split("\t")[9:]


def _layout(path: Path) -> tuple[list[str], dict[str, int | None], set[str]]:
    header, samples = read_header(path)
    keys = {str(key) for key, field in header.formats.items() if key != "SB" or field.number == 4}
    if not keys & {"AD", "LAD", "ADF"} or not samples:
        raise DataError(
            f"{path} has no per-sample allele depths. It needs the FORMAT field AD, declared in its header, "
            "as GATK and `bcftools mpileup -a AD` write it."
        )
    return samples, {str(name): contig.length for name, contig in header.contigs.items()}, keys


class _Block:
    """Some records. Arrays are by ALT and sample, unless they say otherwise; `row` is the record of each ALT."""

    def __init__(self, path: Path, records: list[list[bytes]], sample_count: int, keys: set[str]) -> None:
        self.path, self.records, self.keys = path, records, keys
        self.fields = SampleFields(path, records, sample_count)
        rows = [
            (row, index, chrom.decode(errors="replace"), min(int(pos), MAX_POSITION + 1), ref.decode("latin-1"), alt)
            for row, (chrom, pos, _, ref, alts, *_) in enumerate(records)
            for index, alt in enumerate(alts.decode("latin-1").upper().split(","))
        ]
        alleles = pd.DataFrame(rows, columns=["record", "alt_index", "chrom", "pos", "ref", "alt"])
        self.alleles = alleles.assign(ref=alleles["ref"].str.upper())
        self.row, self.alt_index = alleles["record"].to_numpy(), alleles["alt_index"].to_numpy()
        self.first_alt, self.alt_counts = np.flatnonzero(self.alt_index == 0), np.bincount(self.row)
        self.has_alt = alleles["alt"].to_numpy()[self.first_alt] != "."
        self.refuse("POS", alleles["pos"].to_numpy()[self.first_alt, None] > MAX_POSITION, "is past any contig's end")

    def by_strand(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """The count and the depth by ALT, sample and evidence, and whether the strands are told."""
        forward, reverse = self.allele_depths("ADF"), self.allele_depths("ADR")
        summed = np.where((forward == MISSING) | (reverse == MISSING), MISSING, forward + reverse)
        listed = self.allele_depths("AD")
        ref, alt = listed = np.where(listed[0] == MISSING, summed, listed)
        # Merged files leave out alleles that a sample was never counted for. That is no evidence of absence.
        known = (ref != MISSING) & (alt != MISSING) & self.has_alt[self.row, None]
        place = self._places(ref)
        own, joined = _depth(ref, alt, self.row), _depth(ref, alt, place)
        stated = self.numbers("DP").at(0, self.row)
        joined = np.where((stated != MISSING) & (joined > np.maximum(stated, own)), own, joined)
        depth = np.where(stated > UNLISTED_ALLELE_RATIO * joined, stated, joined)
        self.refuse("AD", (depth > MAX_DEPTH)[self.first_alt], f"is over the limit of {MAX_DEPTH:,} reads")
        alt, depth = alt * known, depth * known

        stranded = True
        if (summed == listed).all(axis=0)[known].all():
            alt_forward = forward[1] * known
            counted = (
                np.where(joined > own, _depth(forward[0], forward[1], place), _depth(forward[0], forward[1], self.row))
                * known
            )
            share = counted.sum(axis=1, keepdims=True) / np.maximum((joined * known).sum(axis=1, keepdims=True), 1)
            depth_forward = counted + np.rint((depth - joined * known) * share)
        elif ((table := self.numbers("SB")).sizes[self.row] == 4)[depth > 0].all():
            alt_forward, depth_forward = _forward_by_table(table, self.row, ref, alt, depth)
        else:
            alt_forward, depth_forward, stranded = alt, depth, False
        counts = np.zeros((2, *alt.shape, len(READ_KINDS)), np.int32)
        counts[..., 0] = alt_forward, depth_forward
        counts[..., 1] = alt - alt_forward, depth - depth_forward
        return counts[0], counts[1], stranded

    def allele_depths(self, key: str) -> np.ndarray:
        """The reads of the reference and of the ALT, as two arrays, from a field or its local form of VCF 4.5."""
        numbers, local = self.numbers(key), self.numbers(f"L{key}")
        misfit = (numbers.sizes > 0) & (numbers.sizes != self.alt_counts[:, None] + 1)
        self.refuse(key, misfit, "does not have one value for the reference and one for each ALT")
        depths = np.stack([numbers.at(0, self.row), numbers.at(self.alt_index[:, None] + 1, self.row)])
        is_local = (local.sizes > 0) & (numbers.sizes == 0)
        if is_local.any():
            indices = self.numbers("LAA")
            misfit = is_local & (local.sizes != indices.sizes + 1)
            self.refuse(f"L{key}", misfit, "does not have one value for the reference and one for each ALT in LAA")
            chosen = is_local[self.row]
            depths[0, chosen], depths[1, chosen] = local.at(0, self.row)[chosen], 0
            for place in range(indices.sizes.max()):
                index, given = indices.at(place), is_local & (place < indices.sizes)
                self.refuse("LAA", given & ((index < 1) | (index > self.alt_counts[:, None])), "names no ALT")
                record, sample = np.nonzero(given & self.has_alt[:, None])
                depths[1, self.first_alt[record] + index[record, sample] - 1, sample] = local.at(place + 1)[
                    record, sample
                ]
        return depths

    def numbers(self, key: str) -> Numbers:
        numbers = self.fields.numbers(key if key in self.keys else "")
        if (numbers.values == NOT_A_NUMBER).any():
            raise DataError(f"{self.path}: {key} holds something other than whole numbers of reads.")
        return numbers

    def refuse(self, key: str, faulty: np.ndarray, fault: str) -> None:
        """`faulty` is by record and sample."""
        if len(rows := np.flatnonzero(faulty.any(axis=1) & self.has_alt)):
            place = b":".join(self.records[rows[0]][:2]).decode(errors="replace")
            raise DataError(f"{self.path}: {key} at {place} {fault}.")

    def _places(self, ref: np.ndarray) -> np.ndarray:
        """For each ALT, a number that it shares with the others of its record, before any `bcftools norm -m-`.

        The records of a split one have one ALT each, and the same position and reference reads in every sample.
        """
        whole = np.where(self.alt_counts[self.row] > 1, self.row, -1)
        keys = zip(self.alleles["chrom"].tolist(), self.alleles["pos"].tolist(), whole, map(bytes, ref), strict=True)
        places: dict[tuple, int] = {}
        return np.array([places.setdefault(key, len(places)) for key in keys])


def _depth(ref: np.ndarray, alt: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The reads of the reference and of every ALT of the same group. Groups are numbered from 0, with no gap."""
    order = np.argsort(group, stable=True)
    sums = np.add.reduceat(np.maximum(alt[order], 0), np.flatnonzero(np.diff(group[order], prepend=-1)))
    return np.maximum(ref, 0) + sums[group]


def _forward_by_table(
    table: Numbers, row: np.ndarray, ref: np.ndarray, alt: np.ndarray, depth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The forward part of the count and of the depth, by GATK's SB: reference forward and reverse, then alternate."""
    ref_forward, ref_reverse, alt_forward, alt_reverse = (np.maximum(table.at(index, row), 0) for index in range(4))
    overall = (ref_forward + alt_forward) / np.maximum(ref_forward + ref_reverse + alt_forward + alt_reverse, 1)
    is_main = alt >= MAIN_ALT_SHARE * (depth - ref)

    def part(reads: np.ndarray, forward: np.ndarray, reverse: np.ndarray) -> np.ndarray:
        told = is_main & (forward + reverse > 0)
        return np.rint(reads * np.where(told, forward / np.maximum(forward + reverse, 1), overall))

    count = part(alt, alt_forward, alt_reverse)
    return count, count + part(depth - alt, ref_forward, ref_reverse)
