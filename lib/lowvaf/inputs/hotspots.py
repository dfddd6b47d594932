"""Lists of hotspots that give no VCF alleles: Ion Torrent's BED files, and names such as TP53 R248Q."""

import itertools
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.counts import SITE_KEY
from lowvaf.errors import DataError, Problems
from lowvaf.genes.transcripts import Change, Transcript
from lowvaf.genes.typed import changes_named, parse_name
from lowvaf.inputs.delimited import NO_VALUE, NoHeaderError, canonical, read_lines, read_table, whole_number
from lowvaf.inputs.genes import read_genes
from lowvaf.inputs.intervals import bed_cells
from lowvaf.inputs.reference import Genome, Reference

WHAT = "list of variants"
COLUMNS = {
    "gene": ("hugo_symbol", "gene_symbol", "symbol", "gene_name"),
    "protein": ("hgvsp_short", "protein_change", "hgvsp", "hgvs_p", "amino_acid_change", "aa_change"),
    "hgvs_c": ("hgvsc", "cdna_change"),
}
ION_ALLELES = re.compile(r"REF=([ACGTN]*);\s*OBS=([ACGTN]*)(?![^;\s\",])", re.IGNORECASE)
MANY_CHANGES = "the name does not say which bases change, so give its c. name, or its position and alleles"


def read_hotspots(path: Path, genome: Genome, annotation: Path | None) -> pd.DataFrame:
    """chrom, pos, ref, alt and name, with `-` for the empty side of an indel. Empty if the file is of another kind."""
    lines = {number: line for number, line in read_lines(path, WHAT) if not line.startswith("#")}
    if any(map(ION_ALLELES.search, lines.values())):
        rows = [_ion_row(line, f"{path}, line {n}") for n, line in lines.items() if not line.startswith("track")]
        return pd.DataFrame(rows, columns=[*SITE_KEY, "name"])
    try:
        columns = COLUMNS | {"protein": (*COLUMNS["protein"], "variant", "mutation", "alteration", "change")}
        table = read_table(path, WHAT, columns, ["gene", "protein"])
        gene, protein, coding = (
            table.convert(name, lambda text: text * (text.lower() not in NO_VALUE)) for name in COLUMNS
        )
        lines = dict(zip(table.cells.index, gene + " " + np.where(coding == "", protein, coding), strict=True))
    except NoHeaderError:  # A title or a heading has no number in it.
        lines = dict(itertools.dropwhile(lambda item: not re.search("[0-9]", item[1]), lines.items()))
    typed = {number: _words(line) for number, line in lines.items()}
    if not any(parse_name(word) for words in typed.values() for word in words[1:2]):
        return pd.DataFrame()
    if annotation is None or not isinstance(genome, Reference):
        raise DataError(f"{path} names changes by their genes. To place them, give `annotation` and `reference`.")
    return _place_names({number: words for number, words in typed.items() if words}, path, genome, annotation)


def _words(line: str) -> list[str]:
    """A gene, and then its changes.

    >>> _words("KRAS_G12D/V/G13D"), _words("NKX2-1 p.A339V")
    (['KRAS', 'G12D', 'G12V', 'G13D'], ['NKX2-1', 'p.A339V'])
    """
    words = re.findall(r'[^\s,;:|"]+', line.partition("#")[0])
    if len(words) == 1:
        words = re.split(r"[-_](?=[pc]\.|[A-Z][a-z]{0,2}[0-9])", words[0], maxsplit=1)
    spelt = words[:1]
    for first, *others in (word.split("/") for word in words[1:]):
        codon = re.sub(r"(?<=[0-9])[A-Za-z*]+$", "", first)
        spelt += [first, *(codon + other if re.fullmatch(r"[A-Za-z*]+", other) else other for other in others)]
    return spelt


def _place_names(typed: dict[int, list[str]], path: Path, reference: Reference, annotation: Path) -> pd.DataFrame:
    by_name = defaultdict(list)
    for gene in read_genes(annotation, reference.lengths).itertuples():
        for name in {gene.gene.upper(), gene.transcript.upper(), gene.transcript.upper().partition(".")[0]}:
            by_name[name].append(gene)
    problems, rows = Problems(), []
    for number, (symbol, *names) in typed.items():
        try:
            if not names or not all(map(parse_name, names)):
                raise DataError("Expected a gene and a change, such as TP53 R248Q or TP53 c.743G>A.")
            if symbol.upper() not in by_name:
                raise DataError(f"The annotation {annotation} has no coding gene {symbol} on the reference's contigs.")
            for gene, name in itertools.product(by_name[symbol.upper()], names):
                rows += _rows_of(Transcript(gene, reference.fetch), name, f"{symbol} {name}")
        except DataError as error:
            problems.add(f"{path}, line {number}: {' '.join([symbol, *names])[:80]!r}. {error}")
    problems.raise_any()
    return pd.DataFrame(rows, columns=[*SITE_KEY, "name", "note"])


def _rows_of(transcript: Transcript, name: str, label: str) -> list[tuple]:
    start, changes = changes_named(transcript, name)
    if not changes:
        pos, ref, _ = transcript.allele(Change(start, start + 1, ""))
        return [(transcript.chrom, pos, ref, ".", label, MANY_CHANGES)]
    return [(transcript.chrom, *transcript.allele(change), label, None) for change in changes]


def _ion_row(line: str, place: str) -> tuple:
    cells, alleles = bed_cells(canonical(line)), ION_ALLELES.search(line)
    if not alleles or len(cells) < 5 or (start := whole_number(cells[1])) < 0 or alleles[1] == alleles[2]:
        raise DataError(f"{place}: expected a contig, a start, an end, a name and REF=;OBS=, found {line[:80]!r}.")
    ref, alt = alleles[1].upper(), alleles[2].upper()
    return cells[0], start + bool(ref), ref or "-", alt or "-", cells[3]
