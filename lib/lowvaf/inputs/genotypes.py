"""A second caller's genotypes: a VCF, or a table with a row for each sample and allele."""

import re
from pathlib import Path

import pandas as pd
import pysam

from lowvaf.counts import CALL_KEY
from lowvaf.errors import DataError, ParameterError
from lowvaf.inputs import files
from lowvaf.inputs.alleles import BASES_ONLY, SITE_COLUMNS, genome_of, in_genome, normalised
from lowvaf.inputs.delimited import read_table
from lowvaf.inputs.reference import Reference
from lowvaf.inputs.vcf import is_vcf
from lowvaf.limits import MAX_POSITION


def read_genotypes(path: Path | None, reference: Reference | None) -> pd.DataFrame:
    """One row for each sample and allele that it carries, spelt as lowvaf spells it."""
    if path is None:
        raise ParameterError("experiment.genotypes: name the second caller's VCF or table for these samples.")
    carried = _vcf_carriers(path) if is_vcf(path) else _table_carriers(path)
    carried = carried[carried["alt"].str.fullmatch(BASES_ONLY) & (carried["ref"] != carried["alt"])]
    if carried.empty:
        raise DataError(f"{path} has no non-reference genotype to compare with.")
    genome = genome_of(carried, reference, path)
    return normalised(in_genome(carried, genome, path), genome, path)[CALL_KEY].drop_duplicates()


def _vcf_carriers(path: Path) -> pd.DataFrame:
    try:
        with files.quiet_htslib(), pysam.VariantFile(str(path)) as vcf:
            rows = [
                (name, record.chrom, record.pos, record.alleles[0].upper(), allele.upper())
                for record in vcf
                if record.alleles and set(record.filter) <= {"PASS"}
                for name, call in record.samples.items()
                for allele in filter(None, call.alleles or ())
            ]
    except (OSError, ValueError, NotImplementedError) as error:
        raise DataError(f"{path} cannot be read as a VCF, plain or bgzip: {error}.") from None
    return pd.DataFrame(rows, columns=CALL_KEY).astype({"alt": str})


def _table_carriers(path: Path) -> pd.DataFrame:
    table = read_table(path, "table of genotypes", {"sample": (), **SITE_COLUMNS, "genotype": ("gt",)}, CALL_KEY)
    columns = {name: table.text(name) for name in ("sample", "chrom")}
    columns |= {"pos": table.whole_numbers("pos", 1, MAX_POSITION)}
    columns |= {name: table.convert(name, str.upper) for name in ("ref", "alt")}
    return pd.DataFrame(columns)[table.convert("genotype", lambda text: not re.fullmatch(r"[0./|]+", text), bool)]
