"""Counts from a per-base table, a per-allele table or a VCF."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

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
from lowvaf.inputs.observations import NUMBERS, POS_BITS, POS_MASK, SAMPLE, SITE, SiteKeys
from lowvaf.inputs.reference import Genome, Reference
from lowvaf.inputs.table_rows import Rows, check_size, read_table_rows, read_vcf_rows
from lowvaf.stores import CountsReader, chunk_size

SITES_AT_ONCE = 100_000


class CountFile(NamedTuple):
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
    rows: Rows
    genome: Genome
    spelling: SiteKeys
    sites: pd.DataFrame
    """In the genome's order, and as numbers alone: `key`, `end` and `repeat`."""
    firsts: np.ndarray
    """The first site of each position, and then the number of sites."""
    attrs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.size = len(self.firsts) - 1

    def positions(self, start: int = 0, stop: int | None = None) -> pd.DataFrame:
        return self.spelling.sites(self.sites["key"].to_numpy()[self.firsts[:-1][start:stop]])[["chrom", "pos"]]

    def read(self, start: int, stop: int) -> xr.Dataset:
        described = describe_positions(self.positions(start, stop), self.genome)
        positions = {name: np.asarray(described[name], dtype) for name, dtype in POSITION_COLUMNS.items()}
        # Every stretch has room for the longest name.
        positions["chrom"] = positions["chrom"].astype(np.array(self.spelling.spellings["chrom"].unique(), str).dtype)
        if self.rows.format == "bases":
            bases = self._numbers(start, stop, len(self.rows.kinds), len(OBSERVATIONS))
            return make_counts(self.samples, positions, bases, evidence=self.rows.kinds)
        first, last = self.firsts[[start, stop]]
        own, numbers = self.sites[first:last], self._numbers(first, last, 2, len(READ_KINDS))
        alleles = self.spelling.sites(own["key"].to_numpy())
        position = np.repeat(np.arange(stop - start), np.diff(self.firsts[start : stop + 1]))
        repeat = np.where(is_snv(alleles), positions["homopolymer"][position], own["repeat"])
        alleles = alleles.assign(position=position, end=own["end"].to_numpy(), repeat=repeat)
        if not self.rows.stranded:
            numbers[..., 0], numbers[..., 1] = numbers[..., 0] + numbers[..., 1], 0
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
    genome, keys = _genome(path, rows, reference)
    intervals = None if targets is None else read_targets(targets, genome)
    spelling = SiteKeys()
    listed = pd.concat(
        _checked_sites(path, rows, keys[start : start + SITES_AT_ONCE], genome, intervals, spelling)
        for start in range(0, len(keys), SITES_AT_ONCE)
    )
    if listed.empty:
        raise DataError(f"No position of {path} lies in the targets {targets}. Check the contigs and the build.")
    contigs = (
        dict(genome.lengths) if reference else rows.contigs | {name: rows.contigs.get(name) for name in genome.lengths}
    )
    listed, opens_site, opens_position = _in_order(listed, spelling, contigs)
    sites = listed.loc[opens_site, ["key", "end", "repeat"]].reset_index(drop=True)
    firsts = np.append(np.flatnonzero(opens_position[opens_site]), len(sites))
    counts = TableCounts(list(samples), rows, genome, spelling, sites, firsts)
    keys = rows.observations.keys()
    site_of = np.full(len(keys), -1, np.int32)
    site_of[keys.searchsorted(listed["given"])] = opens_site.cumsum() - 1
    _sort_rows(path, counts, site_of)
    vcf_alleles = rows.vcf_alleles
    if vcf_alleles is not None:
        vcf_alleles = vcf_alleles.assign(allele=site_of[keys.searchsorted(vcf_alleles.pop("key"))]).query("allele >= 0")
    return CountFile(counts, rows.format, genome, intervals, contigs, vcf_alleles)


def _genome(path: Path, rows: Rows, reference: Reference | None) -> tuple[Genome, np.ndarray]:
    """With the keys of the sites whose `ref` is spelt in bases."""
    keys, spelling = rows.observations.keys(), rows.observations.spelling
    check_size(path, len(rows.samples), len(keys))
    is_spelt = spelling.spellings["ref"].str.fullmatch(BASES_ONLY).to_numpy()
    if not len(keys := keys[is_spelt[keys >> POS_BITS]]):
        raise DataError(f"{path} has no row whose `ref` is A, C, G or T.")
    if reference is None:
        return genome_of(spelling.sites(keys), None, path), keys
    for name in spelling.spellings["chrom"][is_spelt].unique():
        length = rows.contigs.get(name)
        if length and (found := reference.names.find(name)) and reference.lengths[found] != length:
            raise DataError(
                f"{name} has {length:,} bases in {path}, but {found} has {reference.lengths[found]:,} in "
                f"{reference.source}: likely a wrong genome build."
            )
    return reference, keys


def _checked_sites(
    path: Path, rows: Rows, keys: np.ndarray, genome: Genome, targets: pd.DataFrame | None, spelling: SiteKeys
) -> pd.DataFrame:
    """Those of some sites that are on target: the key `given` by the file, and the `key` as the genome spells it."""
    listed = in_genome(rows.observations.spelling.sites(keys), genome, path).assign(given=keys)
    if isinstance(genome, Reference):
        check_ref(listed, genome, path)
    listed = listed.assign(end=listed["pos"], repeat=0) if rows.format == "bases" else normalised(listed, genome, path)
    if targets is not None:
        listed = listed[overlaps(targets, *(listed[name].to_numpy() for name in ("chrom", "pos", "end")))]
    return listed[["given", "end", "repeat"]].astype({"repeat": np.int16}).assign(key=spelling.of(listed))


def _in_order(
    listed: pd.DataFrame, spelling: SiteKeys, contigs: dict[str, int | None]
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The sites in the genome's order, with the rows at which a new site starts, and a new position."""
    spellings, keys = spelling.spellings, listed["key"].to_numpy()
    places = genome_order(spellings["chrom"], contigs).to_numpy()[keys >> POS_BITS] << POS_BITS | keys & POS_MASK
    order = np.lexsort((spellings.groupby(["ref", "alt"]).ngroup().to_numpy()[keys >> POS_BITS], places))
    return listed.iloc[order], np.diff(keys[order], prepend=-1) != 0, np.diff(places[order], prepend=-1) != 0


def _sort_rows(path: Path, counts: TableCounts, site_of: np.ndarray) -> None:
    """Two spellings of one site are joined, unless a sample has reads under both."""
    observations, samples = counts.rows.observations, counts.samples
    order = pd.Index(samples).get_indexer(pd.Index(counts.rows.samples))
    observations.sort(site_of, order, chunk_size(len(counts.sites), len(samples)))
    for site, sample in observations.repeats():
        twice = counts.spelling.sites(counts.sites["key"].to_numpy()[[site]]).loc[0, SITE_KEY]
        raise DataError(
            f"{path} counts {' '.join(map(str, twice)).strip()} twice in the sample {samples[sample]!r}, "
            "perhaps spelt in two ways. Keep one; for a VCF, "
            "`bcftools norm -f REFERENCE -m -any` and then `bcftools norm -d exact` do so."
        )
