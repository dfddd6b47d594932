"""Alleles in one spelling: checked against the reference, trimmed and left-aligned, as the pileup writes them."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.counts import SITE_KEY, repeat_unit
from lowvaf.errors import DataError
from lowvaf.inputs.reference import Genome, ListedBases, Reference
from lowvaf.limits import MAX_INDEL_LENGTH
from lowvaf.repeats import sequence_features

SITE_COLUMNS = {
    "chrom": ("chr", "chromosome", "contig", "seqnames"),
    "pos": ("position", "start_position"),
    "ref": ("reference", "ref_allele", "reference_allele"),
    "alt": ("alternate", "alt_allele", "alternate_allele", "tumor_seq_allele2"),
}
BASES_ONLY = re.compile("[ACGT]+")
FIRST_FLANK = 64


class Allele(NamedTuple):
    """As Counts has it: `pos` and `end` count from 1, and only a plain indel has an anchor base."""

    pos: int
    ref: str
    alt: str
    end: int
    repeat: int

    @property
    def growth(self) -> int:
        return len(self.alt) - len(self.ref)

    @property
    def is_snv(self) -> bool:
        return len(self.ref) == len(self.alt) == 1

    @property
    def is_resolved(self) -> bool:
        """Ns stand for the middle of an insertion that no read reaches."""
        return "N" not in self.alt

    @property
    def is_plain_indel(self) -> bool:
        return min(len(self.ref), len(self.alt)) == 1 and self.ref[0] == self.alt[0]


class Stretch(NamedTuple):
    """Reference bases, from a 0-based position."""

    start: int
    bases: bytes

    def between(self, start: int, stop: int) -> bytes:
        return self.bases[max(start - self.start, 0) : max(stop - self.start, 0)]

    def allele(self, start: int, stop: int, new: bytes) -> Allele:
        """The allele that puts other bases in place of a 0-based, half-open range: trimmed, and left-aligned."""
        from lowvaf.repeats import slide

        old = self.between(start, stop)
        suffix = shared_start(old[::-1], new[::-1])
        old, new = old[: len(old) - suffix], new[: len(new) - suffix]
        prefix = shared_start(old, new)
        start, old, new = start + prefix, old[prefix:], new[prefix:]
        if old and new:
            return Allele(start + 1, old.decode(), new.decode(), start + len(old), 0)
        unit, at = old or new, start - self.start
        anchor, last = slide(
            np.frombuffer(self.bases, np.uint8), at, np.frombuffer(unit, np.uint8), len(new) - len(old)
        )
        turn = (anchor + 1 - at) % len(unit)
        moved = (unit[turn:] + unit[:turn]).decode()
        if anchor < 0 or self.bases[anchor] == ord("N"):
            # Where no base is known before an indel, VCF takes the one after it.
            anchor += 1
            short = self.bases[anchor + len(old) : anchor + len(old) + 1].decode()
            long = moved + short
        else:
            short = chr(self.bases[anchor])
            long = short + moved
        copies = (last - anchor) // len(repeat_unit(moved)) if long[0] == short else 0
        ref, alt = (long, short) if old else (short, long)
        end = max(last + 1, anchor + len(ref))
        return Allele(self.start + anchor + 1, ref, alt, self.start + end, min(copies, np.iinfo(np.int16).max))


def shared_start(one: bytes, other: bytes) -> int:
    """How many bases two sequences begin with alike."""
    size = min(len(one), len(other))
    differing = int.from_bytes(one[:size]) ^ int.from_bytes(other[:size])
    return size - (differing.bit_length() + 7) // 8


def genome_of(listed: pd.DataFrame, reference: Reference | None, path: Path) -> Genome:
    """The reference or, without one, the letters that the `ref` alleles of a table spell."""
    if reference is not None:
        return reference
    listed = listed[["chrom", "pos", "ref"]].drop_duplicates()
    lengths = listed["ref"].str.len().to_numpy()
    offsets = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    letters = pd.DataFrame(
        {
            "chrom": np.repeat(listed["chrom"].to_numpy(), lengths),
            "pos": np.repeat(listed["pos"].to_numpy(), lengths) + offsets,
            "ref": list("".join(listed["ref"].tolist())),
        }
    ).drop_duplicates()
    if len(clashes := letters[letters.duplicated(["chrom", "pos"])]):
        chrom, pos, _ = clashes.iloc[0]
        raise DataError(f"{path}: its rows disagree on the reference base at {chrom}:{pos}. Check `ref` and `pos`.")
    return ListedBases(letters)


def in_genome(listed: pd.DataFrame, genome: Genome, path: Path) -> pd.DataFrame:
    """The rows under the genome's contig names. Each must lie within its contig, if there is a reference to tell."""
    names = {name: genome.names.find(name) for name in listed["chrom"].unique()}
    renamed = listed.assign(chrom=listed["chrom"].map({name: found or name for name, found in names.items()}))
    if isinstance(genome, Reference):
        if unknown := [name for name, found in names.items() if found is None]:
            raise DataError(
                f"{path}: the reference {genome.source} has no contig {unknown[0]!r}. It has {genome.names}."
            )
        if len(beyond := renamed[renamed["pos"] > renamed["chrom"].map(genome.lengths)]):
            raise DataError(
                f"{path}: {beyond['chrom'].iloc[0]}:{beyond['pos'].iloc[0]} is past the end of its contig in "
                f"{genome.source}. The two are likely of different genome builds."
            )
    return renamed


def describe_positions(positions: pd.DataFrame, genome: Genome) -> pd.DataFrame:
    """Rows of chrom and pos with the genome's `ref`, `context` and `homopolymer` there."""
    context, homopolymer = np.empty(len(positions), "U3"), np.empty(len(positions), np.int16)
    pos = positions["pos"].to_numpy()
    for chrom, rows in positions.groupby("chrom").indices.items():
        distinct, which = np.unique(pos[rows], return_inverse=True)
        sequence, index = genome.around(str(chrom), distinct)
        context[rows], homopolymer[rows] = sequence_features(sequence, index[which])
    return positions.assign(ref=context.view("U1")[1::3], context=context, homopolymer=homopolymer)


def check_ref(listed: pd.DataFrame, genome: Genome, path: Path) -> None:
    """Each row's `ref` must be what the genome has there. Without a reference, unlisted bases cannot object."""
    has_reference = isinstance(genome, Reference)
    actual = listed["ref"].to_numpy(object, copy=True)
    single = (listed["ref"].str.len() == 1).to_numpy()
    if isinstance(genome, Reference):
        actual[single] = describe_positions(listed[single], genome)["ref"].to_numpy()
    else:
        for chrom, rows in listed.groupby("chrom").indices.items():
            letters = genome.letters_at(str(chrom), listed["pos"].to_numpy()[rows := rows[single[rows]]])
            actual[rows] = np.where(letters == "N", actual[rows], letters)
    for row, (chrom, pos, ref) in zip(
        np.flatnonzero(~single), listed.loc[~single, SITE_KEY[:3]].to_numpy(), strict=True
    ):
        actual[row] = genome.fetch(chrom, pos - 1, pos - 1 + len(ref)).decode()
        if not has_reference:
            actual[row] = "".join(own if seen == "N" else seen for own, seen in zip(ref, actual[row], strict=True))
    if len(wrong := np.flatnonzero(actual != listed["ref"].to_numpy(object))):
        chrom, pos, ref = listed[SITE_KEY[:3]].iloc[wrong[0]]
        source = genome.source if isinstance(genome, Reference) else "the count table"
        raise DataError(
            f"{path}: `ref` is {ref[:40]} at {chrom}:{pos}, where {source} has {actual[wrong[0]][:40]} "
            f"({len(wrong):,} of {len(listed):,} differ). Check the genome build, that positions count from 1, "
            "and that alleles are given on the forward strand."
        )


def normalised(listed: pd.DataFrame, genome: Genome, path: Path) -> pd.DataFrame:
    """Rows of chrom, pos, ref and alt in their one spelling, with the `end` and `repeat` that Counts define."""
    columns = {name: listed[name].to_numpy(copy=True) for name in ("pos", "ref", "alt")}
    columns |= {"end": columns["pos"].copy(), "repeat": np.zeros(len(listed), np.int64)}
    longer = ((listed["ref"].str.len() > 1) | (listed["alt"].str.len() > 1)).to_numpy()
    for row, (chrom, pos, ref, alt) in zip(
        np.flatnonzero(longer), listed.loc[longer, SITE_KEY].to_numpy(), strict=True
    ):
        if abs(len(ref) - len(alt)) > MAX_INDEL_LENGTH:
            raise DataError(f"{path}: the indel at {chrom}:{pos} is over the limit of {MAX_INDEL_LENGTH:,} bases.")
        for values, value in zip(columns.values(), allele_in(genome, chrom, pos, ref, alt), strict=True):
            values[row] = value
    return listed.assign(**columns)


def allele_in(genome: Genome, chrom: str, pos: int, ref: str, alt: str) -> Allele:
    """One allele in its one spelling. The flanks are read as far as its repeat goes."""
    start, stop, flank = pos - 1, pos - 1 + len(ref), FIRST_FLANK
    while True:
        before, after = genome.fetch(chrom, start - flank, start), genome.fetch(chrom, stop, stop + flank)
        allele = Stretch(start - len(before), before + ref.encode() + after).allele(start, stop, alt.encode())
        if start - flank + 1 < allele.pos and allele.end < stop + flank:
            return allele
        flank *= 8
