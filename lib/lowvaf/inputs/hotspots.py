"""Lists of hotspots that give no VCF alleles: Ion Torrent's BED files."""

import re
from pathlib import Path

import pandas as pd

from lowvaf.counts import SITE_KEY
from lowvaf.errors import DataError
from lowvaf.inputs.delimited import read_lines, whole_number
from lowvaf.inputs.reference import Genome

WHAT = "list of variants"
COLUMNS = {
    "gene": ("hugo_symbol", "gene_symbol", "symbol", "gene_name"),
    "protein": ("hgvsp_short", "protein_change", "hgvsp", "hgvs_p", "amino_acid_change", "aa_change"),
    "hgvs_c": ("hgvsc", "cdna_change"),
}
ION_ALLELES = re.compile(r"REF=([ACGTN]*);\s*OBS=([ACGTN]*)(?![^;\s\",])", re.IGNORECASE)


def read_hotspots(path: Path, genome: Genome, annotation: Path | None) -> pd.DataFrame:
    """chrom, pos, ref, alt and name, with `-` for the empty side of an indel. Empty if the file is of another kind."""
    lines = [(number, line) for number, line in read_lines(path, WHAT) if not line.startswith("#")]
    rows = []
    if any(ION_ALLELES.search(line) for _, line in lines):
        rows = [_ion_row(line, f"{path}, line {number}") for number, line in lines if not line.startswith("track")]
    return pd.DataFrame(rows, columns=[*SITE_KEY, "name"])


def _ion_row(line: str, place: str) -> tuple:
    cells, alleles = [cell.strip() for cell in line.split("\t" if "\t" in line else None)], ION_ALLELES.search(line)
    if not alleles or len(cells) < 5 or (start := whole_number(cells[1])) < 0 or alleles[1] == alleles[2]:
        raise DataError(f"{place}: expected a contig, a start, an end, a name and REF=;OBS=, found {line[:80]!r}.")
    ref, alt = alleles[1].upper(), alleles[2].upper()
    return cells[0], start + bool(ref), ref or "-", alt or "-", cells[3]
