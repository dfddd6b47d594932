"""The rows of a per-base table, a per-allele table or a VCF, read and checked a block at a time."""

import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.counts import BASES, OBSERVATIONS, SITE_KEY
from lowvaf.errors import DataError, Problems
from lowvaf.evidence import MOLECULE_KINDS, READ_KINDS
from lowvaf.inputs import vcf
from lowvaf.inputs.alleles import SITE_COLUMNS
from lowvaf.inputs.contigs import some
from lowvaf.inputs.delimited import Table, canonical, read_chunks
from lowvaf.inputs.observations import Observations
from lowvaf.limits import MAX_DEPTH, MAX_POSITION, MAX_SAMPLES, MAX_TABLE_CELLS

ALL_BASE_COLUMNS = [f"{base}_{evidence}" for evidence in MOLECULE_KINDS for base in OBSERVATIONS]
BASE_COLUMNS = ALL_BASE_COLUMNS[: len(READ_KINDS) * len(OBSERVATIONS)]
"""Those of reads. A table of molecules has the others too."""
COLUMNS = {
    "sample": ("sample_id", "sample_name"),
    **SITE_COLUMNS,
    "depth": ("dp",),
    "alt_count": ("ao",),
    **dict.fromkeys(ALL_BASE_COLUMNS, ()),
}
AMBIGUOUS_BASES = "NRYKMSWBDHV"


@dataclass
class Rows:
    format: str
    samples: list[str]
    """In the order in which `observations` numbers them."""
    observations: Observations
    columns: list[int]
    """What each number of a row is: its place in ALL_BASE_COLUMNS, or among an allele's counts and then its depths."""
    stranded: bool
    contigs: dict[str, int | None] = field(default_factory=dict)
    vcf_alleles: pd.DataFrame | None = None
    """The `record` and `alt_index` of each ALT, with the `key` of its site."""
    kinds: tuple[str, ...] = READ_KINDS


def read_table_rows(path: Path, scratch: Path | None) -> Rows:
    chunks = filter(len, read_chunks(path, "count table", COLUMNS, ["sample", *SITE_KEY[:3]]))
    if (first := next(chunks, None)) is None:
        raise DataError(f"The count table {path} has no rows.")
    per_base = _is_per_base(first)
    counted = [column for column in ALL_BASE_COLUMNS if column in first] if per_base else ["alt_count", "depth"]
    observations, samples = Observations(len(counted), scratch), dict[str, int]()
    for table in itertools.chain([first], chunks):
        pos, numbers = _checked_numbers(table, counted, per_base)
        alt = "" if per_base else table.recoded("alt", str.upper)
        sites = pd.DataFrame(
            {"chrom": table.cells["chrom"].array, "pos": pos, "ref": table.recoded("ref", str.upper), "alt": alt}
        )
        named = table.recoded("sample", canonical).remove_unused_categories()
        sample = np.array([samples.setdefault(name, len(samples)) for name in named.categories])[named.codes]
        keys = observations.spelling.of(sites)
        repeated = pd.Index(pd.factorize(keys)[0] * len(samples) + sample).duplicated()
        table.refuse(repeated, "pos", "An earlier row has the same sample and site. Keep one.")
        observations.add(keys, sample, numbers)
        check_size(path, len(samples), observations.site_count())
    if per_base:
        columns = list(map(ALL_BASE_COLUMNS.index, counted))
        return Rows("bases", list(samples), observations, columns, True, kinds=_kinds_in(first))
    return Rows("alleles", list(samples), observations, [0, len(READ_KINDS)], False)


def read_vcf_rows(path: Path, scratch: Path | None) -> Rows:
    """The strands are kept only if the file tells them throughout."""
    observations, alleles, stranded, has_reads = Observations(4, scratch), [], True, False
    for block in vcf.depth_blocks(path):
        keys, samples = observations.spelling.of(block.alleles), np.arange(len(block.samples))
        numbers = np.concatenate([block.count[..., :2], block.depth[..., :2]], axis=2).reshape(-1, 4)
        observations.add(np.tile(keys, len(samples)), samples.repeat(len(keys)), numbers)
        alleles.append(block.alleles[["record", "alt_index"]].astype(np.int32).assign(key=keys))
        stranded, has_reads = stranded and block.stranded, has_reads or bool(numbers.any())
        check_size(path, len(samples), observations.site_count())
    columns = [0, 1, len(READ_KINDS), len(READ_KINDS) + 1]  # A VCF has only fwd and rev.
    return Rows(
        "vcf",
        block.samples,
        observations,
        columns,
        stranded and has_reads,
        block.contigs,
        pd.concat(alleles, ignore_index=True),
    )


def check_size(path: Path, samples: int, sites: int) -> None:
    if samples > MAX_SAMPLES or samples * sites > MAX_TABLE_CELLS:
        raise DataError(
            f"{path} has at least {samples:,} samples and {sites:,} sites. The limits are {MAX_SAMPLES:,} "
            f"samples and {MAX_TABLE_CELLS:,} samples times sites. Split it."
        )


def _kinds_in(table: Table) -> tuple[str, ...]:
    has_families = any(column in table for column in ALL_BASE_COLUMNS[len(BASE_COLUMNS) :])
    return MOLECULE_KINDS if has_families else READ_KINDS


def _is_per_base(table: Table) -> bool:
    per_base = any(column in table for column in BASE_COLUMNS)
    optional = [kind for kind in MOLECULE_KINDS[2:] if any(f"{base}_{kind}" in table for base in BASES)]
    evidence = [*READ_KINDS[:2], *optional]
    needed = [f"{base}_{kind}" for kind in evidence for base in BASES] if per_base else ["alt", "depth", "alt_count"]
    if missing := [column for column in needed if column not in table]:
        raise DataError(
            f"The count table {table.path} lacks the columns {some(missing, 12)}. Beside sample, chrom, pos and ref, "
            "it needs either A_fwd to T_rev, or alt, depth and alt_count."
        )
    return per_base


def _checked_numbers(table: Table, counted: list[str], per_base: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position, and its counts."""
    problems = Problems()
    numbers: dict[str, np.ndarray] = {}
    for column, least, most in [("pos", 1, MAX_POSITION), *((column, 0, MAX_DEPTH) for column in counted)]:
        with problems.collecting():
            numbers[column] = table.whole_numbers(column, least, most)
    if per_base:
        alleles, spelt, advice = ["ref"], f"[{BASES}{AMBIGUOUS_BASES}]", "Expected one base."
    else:
        alleles, spelt = ["ref", "alt"], f"[{BASES}]+"
        advice = "Expected the letters A, C, G and T. Write an indel as VCF does, with the base before it."
    for column in alleles:
        with problems.collecting():
            # Ns stand for the middle of an insertion that no read reaches.
            pattern = f"{spelt}|[{BASES}]*N{{2,}}[{BASES}]*" if column == "alt" else spelt
            table.require(column, re.compile(pattern, re.IGNORECASE).fullmatch, advice)
    with problems.collecting():
        table.require("chrom", re.compile(r"[^\s,<>]+").fullmatch, "Expected the name of a contig.")
    with problems.collecting():
        table.require_names()
    problems.raise_any()
    counts = np.column_stack([numbers[column] for column in counted])
    if per_base:
        table.refuse(counts.sum(axis=1) > MAX_DEPTH, "pos", f"Its depth is over the limit of {MAX_DEPTH:,}.")
    else:
        table.refuse(numbers["alt_count"] > numbers["depth"], "alt_count", "It cannot exceed `depth`.")
        unchanged = table.convert("ref", str.upper) == table.convert("alt", str.upper)
        table.refuse(unchanged, "alt", "That is the reference allele.")
    return numbers["pos"], counts
