"""Counts from a per-base table, a per-allele table or a VCF."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.counts import BASES, EVIDENCE, FWD, OBSERVATIONS, SITE_KEY, is_snv, make_counts
from lowvaf.errors import DataError, Problems
from lowvaf.inputs import vcf
from lowvaf.inputs.alleles import (
    BASES_ONLY,
    SITE_COLUMNS,
    check_ref,
    describe_positions,
    genome_of,
    in_genome,
    normalised,
)
from lowvaf.inputs.contigs import some
from lowvaf.inputs.delimited import Table, canonical, read_chunks
from lowvaf.inputs.intervals import genome_order, overlaps, read_targets
from lowvaf.inputs.reference import Genome, Reference
from lowvaf.limits import MAX_DEPTH, MAX_POSITION, MAX_SAMPLES, MAX_TABLE_CELLS
from lowvaf.stores import CountsReader

CountFormat = Literal["bases", "alleles", "vcf", "stores"]

BASE_COLUMNS = [f"{base}_{evidence}" for evidence in EVIDENCE for base in OBSERVATIONS]
COLUMNS = {
    "sample": ("sample_id", "sample_name"),
    **SITE_COLUMNS,
    "depth": ("dp",),
    "alt_count": ("ao",),
    **dict.fromkeys(BASE_COLUMNS, ()),
}
AMBIGUOUS_BASES = "NRYKMSWBDHV"


@dataclass(frozen=True)
class CountFile:
    counts: xr.Dataset | CountsReader
    format: CountFormat
    genome: Genome
    targets: pd.DataFrame | None
    contigs: dict[str, int | None]
    vcf_alleles: pd.DataFrame | None = None


def read_count_file(
    path: Path, reference: Reference | None, targets: str | None = None, samples: Sequence[str] | None = None
) -> CountFile:
    """Counts within `targets`. `samples`, if given, sets the order; one that the file lacks has no reads."""
    kind: CountFormat
    if vcf.is_vcf(path):
        kind, depths = "vcf", vcf.read_depths(path)
        names, listed, cells, stranded = depths.samples, depths.alleles, [depths.count, depths.depth], depths.stranded
        contigs = _declared_contigs(path, depths, reference)
    else:
        table = next(read_chunks(path, "count table", COLUMNS, ["sample", *SITE_KEY[:3]], MAX_TABLE_CELLS + 1))
        kind = _format_of(table)
        names, listed, cells = _read_rows(table, kind)
        stranded, contigs = kind == "bases", {}
    genome = genome_of(listed, reference, path)
    listed = in_genome(listed, genome, path)
    if reference is not None:
        check_ref(listed, genome, path)
    listed = listed.assign(end=listed["pos"]) if kind == "bases" else normalised(listed, genome, path)
    intervals = None if targets is None else read_targets(targets, genome)
    if intervals is not None:
        listed = listed[overlaps(intervals, *(listed[name].to_numpy() for name in ("chrom", "pos", "end")))]
        if listed.empty:
            raise DataError(f"No position of {path} lies in the targets {targets}. Check the contigs and the build.")
    contigs = dict(genome.lengths) if reference else contigs | {name: contigs.get(name) for name in genome.lengths}
    sites, cells = _distinct(path, listed, cells, contigs)
    if samples is not None:
        cells, names = _in_sheet_order(path, cells, names, samples), list(samples)
    if kind == "bases":
        counts = make_counts(names, describe_positions(sites, genome), cells[0])
    else:
        opens = ~sites.duplicated(["chrom", "pos"])
        positions, sites["position"] = describe_positions(sites[opens], genome), opens.cumsum() - 1
        homopolymer = positions["homopolymer"].to_numpy()[sites["position"]]
        sites["repeat"] = np.where(is_snv(sites), homopolymer, sites["repeat"])
        counts = make_counts(names, positions, None, sites, cells[0], cells[1], stranded=stranded)
    vcf_alleles = listed[["record", "alt_index", *SITE_KEY]].reset_index(drop=True) if kind == "vcf" else None
    return CountFile(counts, kind, genome, intervals, contigs, vcf_alleles)


def _declared_contigs(path: Path, depths: vcf.Depths, reference: Reference | None) -> dict[str, int | None]:
    for name in depths.alleles["chrom"].unique():
        length = depths.contigs.get(name)
        if reference and length and (found := reference.names.find(name)) and reference.lengths[found] != length:
            raise DataError(
                f"{name} has {length:,} bases in {path}, but {found} has {reference.lengths[found]:,} in "
                f"{reference.source}: likely a wrong genome build."
            )
    return depths.contigs


def _format_of(table: Table) -> CountFormat:
    if not len(table):
        raise DataError(f"The count table {table.path} has no rows.")
    per_base = any(column in table for column in BASE_COLUMNS)
    evidence = EVIDENCE if any(f"{base}_both" in table for base in BASES) else EVIDENCE[:2]
    needed = [f"{base}_{kind}" for kind in evidence for base in BASES] if per_base else ["alt", "depth", "alt_count"]
    if missing := [column for column in needed if column not in table]:
        raise DataError(
            f"The count table {table.path} lacks the columns {some(missing, 12)}. Beside sample, chrom, pos and ref, "
            "it needs either A_fwd to T_rev, or alt, depth and alt_count."
        )
    return "bases" if per_base else "alleles"


def _read_rows(table: Table, kind: CountFormat) -> tuple[list[str], pd.DataFrame, list[np.ndarray]]:
    """The samples, the distinct sites as the table spells them, and arrays of sample by site."""
    numbers = _checked_numbers(table, kind)
    keys = {"chrom": table.cells["chrom"].array, "pos": numbers.pop("pos")}
    keys |= {name: table.recoded(name, str.upper) for name in (["ref"] if kind == "bases" else ["ref", "alt"])}
    rows = pd.DataFrame(keys)
    site = rows.groupby(list(keys), sort=False, observed=True).ngroup().to_numpy()
    listed = rows.iloc[np.unique(site, return_index=True)[1]].reset_index(drop=True)
    listed = listed.astype({name: str for name in keys if name != "pos"})
    named = table.recoded("sample", canonical)
    names = sorted(named.unique())
    sample = named.set_categories(names).codes.astype(np.int64)
    if len(names) > MAX_SAMPLES or len(names) * len(listed) > MAX_TABLE_CELLS:
        raise DataError(
            f"{table.path} has {len(names):,} samples and {len(listed):,} sites. The limits are {MAX_SAMPLES:,} "
            f"samples and {MAX_TABLE_CELLS:,} samples times sites. Split it."
        )
    cell = sample * len(listed) + site
    if np.bincount(cell).max() > 1:
        table.refuse(pd.Index(cell).duplicated(), "pos", "An earlier row has the same sample and site. Keep one.")
    shape = (len(names), len(listed), len(EVIDENCE))
    if kind == "bases":
        cells = [np.zeros((*shape, len(OBSERVATIONS)), np.int32)]
        for column, values in numbers.items():
            cells[0].reshape(-1, len(BASE_COLUMNS))[cell, BASE_COLUMNS.index(column)] = values
    else:
        cells = [np.zeros(shape, np.int32), np.zeros(shape, np.int32)]
        cells[0][sample, site, FWD], cells[1][sample, site, FWD] = numbers["alt_count"], numbers["depth"]
    listed = listed[listed["ref"].str.fullmatch(BASES_ONLY)]
    if listed.empty:
        raise DataError(f"{table.path} has no row whose `ref` is A, C, G or T.")
    return names, listed, cells


def _checked_numbers(table: Table, kind: CountFormat) -> dict[str, np.ndarray]:
    problems = Problems()
    numbers: dict[str, np.ndarray] = {}
    counted = [column for column in BASE_COLUMNS if column in table] if kind == "bases" else ["depth", "alt_count"]
    for column, least, most in [("pos", 1, MAX_POSITION), *((column, 0, MAX_DEPTH) for column in counted)]:
        with problems.collecting():
            numbers[column] = table.whole_numbers(column, least, most).astype(np.int64 if least else np.int32)
    if kind == "bases":
        alleles, spelt, advice = ["ref"], f"[{BASES}{AMBIGUOUS_BASES}]", "Expected one base."
    else:
        alleles, spelt = ["ref", "alt"], f"[{BASES}]+"
        advice = "Expected the letters A, C, G and T. Write an indel as VCF does, with the base before it."
    for column in alleles:
        with problems.collecting():
            table.require(column, re.compile(spelt, re.IGNORECASE).fullmatch, advice)
    with problems.collecting():
        table.require("chrom", re.compile(r"[^\s,<>]+").fullmatch, "Expected the name of a contig.")
    with problems.collecting():
        table.require_names()
    problems.raise_any()
    if kind == "bases":
        depth = sum(numbers[column].astype(np.int64) for column in counted)
        table.refuse(np.asarray(depth) > MAX_DEPTH, "pos", f"Its depth is over the limit of {MAX_DEPTH:,}.")
    else:
        table.refuse(numbers["alt_count"] > numbers["depth"], "alt_count", "It cannot exceed `depth`.")
        unchanged = table.convert("ref", str.upper) == table.convert("alt", str.upper)
        table.refuse(unchanged, "alt", "That is the reference allele.")
    return numbers


def _distinct(
    path: Path, listed: pd.DataFrame, cells: list[np.ndarray], contigs: dict[str, int | None]
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The sites in the genome's order. Two spellings of one site are joined, unless a sample has reads under both."""
    key = [name for name in SITE_KEY if name in listed]
    listed = listed.assign(rank=genome_order(listed["chrom"], contigs)).sort_values(["rank", *key[1:]])
    if not np.array_equal(listed.index, np.arange(cells[0].shape[1])):
        cells = [values[:, listed.index] for values in cells]
    opens = np.flatnonzero(~listed.duplicated(key))
    if len(opens) < len(listed):
        covered = cells[-1].reshape(*cells[-1].shape[:2], -1).any(axis=2)
        twice = (np.add.reduceat(covered, opens, axis=1, dtype=np.int32) > 1).any(axis=0)
        if twice.any():
            site = " ".join(map(str, listed[key].iloc[opens[twice.argmax()]]))
            raise DataError(
                f"{path} counts {site} twice, perhaps spelt in two ways. Keep one; for a VCF, "
                "`bcftools norm -f REFERENCE -m -any` and then `bcftools norm -d exact` do so."
            )
        cells = [np.add.reduceat(values, opens, axis=1, dtype=np.int32) for values in cells]
    return listed.iloc[opens].reset_index(drop=True), cells


def _in_sheet_order(path: Path, cells: list[np.ndarray], names: list[str], wanted: Sequence[str]) -> list[np.ndarray]:
    if unlisted := sorted(set(names) - set(wanted)):
        raise DataError(
            f"The sample sheet lacks {some(map(repr, unlisted))} of {path}. List every sample, spelt alike."
        )
    source = pd.Index(names).get_indexer(pd.Index(wanted))
    cells = [values[source] for values in cells]
    for values in cells:
        values[source < 0] = 0
    return cells
