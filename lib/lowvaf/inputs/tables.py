"""Counts from a per-base table, a per-allele table or a VCF."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.counts import OBSERVATIONS, POSITION_COLUMNS, SITE_KEY, is_snv, make_counts
from lowvaf.errors import DataError
from lowvaf.evidence import READ_KINDS
from lowvaf.inputs import vcf
from lowvaf.inputs.alleles import BASES_ONLY, check_ref, describe_positions, genome_of, in_genome, normalised
from lowvaf.inputs.contigs import some
from lowvaf.inputs.intervals import genome_order, overlaps, read_targets
from lowvaf.inputs.observations import NUMBERS, SAMPLE, SITE
from lowvaf.inputs.reference import Genome, Reference
from lowvaf.inputs.table_rows import Rows, check_size, read_table_rows, read_vcf_rows
from lowvaf.stores import CountsReader, chunk_size


@dataclass(frozen=True)
class CountFile:
    counts: CountsReader
    format: str
    """bases, alleles, vcf or stores."""
    genome: Genome
    targets: pd.DataFrame | None
    contigs: dict[str, int | None]
    vcf_alleles: pd.DataFrame | None = None


@dataclass
class TableCounts:
    """The Counts of a table or VCF, made a stretch of positions at a time, in the process that read the file."""

    samples: list[str]
    size: int
    positions: dict[str, np.ndarray]
    alleles: pd.DataFrame | None
    """None for a per-base table."""
    rows: Rows
    attrs: dict[str, Any] = field(default_factory=dict)

    def read(self, start: int, stop: int) -> xr.Dataset:
        positions = {name: values[start:stop] for name, values in self.positions.items()}
        if self.alleles is None:
            bases = self._numbers(start, stop, len(self.rows.kinds), len(OBSERVATIONS))
            return make_counts(self.samples, positions, bases, evidence=self.rows.kinds)
        first, last = self.alleles["position"].searchsorted([start, stop])
        alleles, numbers = self.alleles[first:last], self._numbers(first, last, 2, len(READ_KINDS))
        if not self.rows.stranded:
            numbers[..., 0], numbers[..., 1] = numbers[..., 0] + numbers[..., 1], 0
        alleles = alleles.assign(position=alleles["position"] - start)
        count, depth = np.moveaxis(numbers, 2, 0)
        return make_counts(self.samples, positions, None, alleles, count, depth, stranded=self.rows.stranded)

    def _numbers(self, start: int, stop: int, *shape: int) -> np.ndarray:
        numbers = np.zeros((len(self.samples) * (stop - start), np.prod(shape)), np.int32)
        for rows in self.rows.observations.read(start, stop):
            widened = np.zeros((len(rows), numbers.shape[1]), np.int32)
            widened[:, self.rows.columns] = rows[:, NUMBERS]
            numbers[rows[:, SAMPLE] * (stop - start) + rows[:, SITE] - start] = widened
        return numbers.reshape(len(self.samples), stop - start, *shape)


def read_count_file(
    path: Path,
    reference: Reference | None,
    targets: str | None = None,
    samples: Sequence[str] | None = None,
    scratch: Path | None = None,
) -> CountFile:
    """Counts within `targets`. `samples`, if given, sets the order; one that the file lacks has no reads."""
    if scratch is not None:
        scratch.mkdir(parents=True, exist_ok=True)
    rows = read_vcf_rows(path, scratch) if vcf.is_vcf(path) else read_table_rows(path, scratch)
    if samples is None:
        samples = rows.samples if rows.format == "vcf" else sorted(rows.samples)
    if unlisted := sorted(set(rows.samples) - set(samples)):
        raise DataError(
            f"The sample sheet lacks {some(map(repr, unlisted))} of {path}. List every sample, spelt alike."
        )
    listed, genome = _checked_sites(path, rows, reference)
    intervals = None if targets is None else read_targets(targets, genome)
    if intervals is not None:
        listed = listed[overlaps(intervals, *(listed[name].to_numpy() for name in ("chrom", "pos", "end")))]
        if listed.empty:
            raise DataError(f"No position of {path} lies in the targets {targets}. Check the contigs and the build.")
    contigs = (
        dict(genome.lengths) if reference else rows.contigs | {name: rows.contigs.get(name) for name in genome.lengths}
    )
    sites = _sort_rows(path, rows, listed, contigs, samples)
    if rows.format == "bases":
        positions, alleles = describe_positions(sites, genome), None
    else:
        opens = ~sites.duplicated(["chrom", "pos"])
        positions, position = describe_positions(sites[opens], genome), opens.cumsum() - 1
        repeat = np.where(is_snv(sites), positions["homopolymer"].to_numpy()[position], sites["repeat"])
        alleles = sites.assign(position=position, repeat=repeat)
    columns = {name: np.asarray(positions[name], dtype) for name, dtype in POSITION_COLUMNS.items()}
    counts = TableCounts(list(samples), len(positions), columns, alleles, rows)
    vcf_alleles = None
    if rows.vcf_alleles is not None:
        vcf_alleles = rows.vcf_alleles.join(listed[SITE_KEY], how="inner").sort_values(
            ["record", "alt_index"], ignore_index=True
        )
    return CountFile(counts, rows.format, genome, intervals, contigs, vcf_alleles)


def _checked_sites(path: Path, rows: Rows, reference: Reference | None) -> tuple[pd.DataFrame, Genome]:
    """The file's sites by their keys, as the genome spells them."""
    listed = rows.observations.sites()
    check_size(path, len(rows.samples), len(listed))
    listed = listed[listed["ref"].str.fullmatch(BASES_ONLY)]
    if listed.empty:
        raise DataError(f"{path} has no row whose `ref` is A, C, G or T.")
    for name in listed["chrom"].unique():
        length = rows.contigs.get(name)
        if reference and length and (found := reference.names.find(name)) and reference.lengths[found] != length:
            raise DataError(
                f"{name} has {length:,} bases in {path}, but {found} has {reference.lengths[found]:,} in "
                f"{reference.source}: likely a wrong genome build."
            )
    genome = genome_of(listed, reference, path)
    listed = in_genome(listed, genome, path)
    if reference is not None:
        check_ref(listed, genome, path)
    return listed.assign(end=listed["pos"]) if rows.format == "bases" else normalised(listed, genome, path), genome


def _sort_rows(
    path: Path, rows: Rows, listed: pd.DataFrame, contigs: dict[str, int | None], samples: Sequence[str]
) -> pd.DataFrame:
    """The sites in the genome's order. Two spellings of one site are joined, unless a sample has reads under both."""
    listed = listed.assign(rank=genome_order(listed["chrom"], contigs)).sort_values(["rank", *SITE_KEY[1:]])
    opens = ~listed.duplicated(["rank", *SITE_KEY[1:]])
    sites = listed[opens].drop(columns="rank").reset_index(drop=True)
    order = pd.Index(samples).get_indexer(pd.Index(rows.samples))
    rows.observations.sort(opens.cumsum() - 1, order, chunk_size(len(sites), len(samples)))
    for site, sample in rows.observations.repeats():
        raise DataError(
            f"{path} counts {' '.join(map(str, sites.loc[site, SITE_KEY])).strip()} twice in the sample "
            f"{samples[sample]!r}, perhaps spelt in two ways. Keep one; for a VCF, "
            "`bcftools norm -f REFERENCE -m -any` and then `bcftools norm -d exact` do so."
        )
    return sites
