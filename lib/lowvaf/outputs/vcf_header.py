"""The VCF's header: what each field means."""

import re
from collections.abc import Iterable
from importlib.metadata import version

from lowvaf.calling.filters import PASS, REASONS
from lowvaf.outputs.context import SIMULATED_NOTE, OutputContext

STRAND_BIAS = {
    "SOR": ("1", "Float", "Strand odds ratio, as GATK defines it"),
    "RVSB": ("1", "Float", "Relative variant strand bias, from 0.5 (none) to 1"),
    "FS": ("1", "Float", "Phred-scaled p-value of Fisher's exact test of strand bias"),
}
INFO = {
    "TYPE": ("A", "String", "snv, mnv, ins, del or complex"),
    "NS": ("1", "Integer", "Samples with any depth"),
    "DP": ("1", "Integer", "Fragments of all samples"),
    "RO": ("1", "Integer", "Reference fragments of all samples"),
    "AO": ("A", "Integer", "Alternate fragments of all samples"),
    "AF": ("A", "Float", "Allele frequency among the fragments of all samples: AO / DP"),
    "CARRIERS": ("A", "Integer", "Samples whose genotype has the allele"),
    **STRAND_BIAS,
    "ERR": ("A", "Float", "Error rate: the mean of the samples, weighted by depth"),
    "SIG": ("A", "Float", "Dispersion of the errors: sigma in variance = mean + sigma * mean^2"),
    "WARN": ("1", "String", "INV_REF: the alleles swapped roles, so ERR and SIG are about the reference allele"),
    "KNOWN": (".", "String", "Names in the list of known variants"),
    "GENE": (".", "String", "Gene"),
    "CONSEQUENCE": (".", "String", "Effect on the gene's main transcript"),
    "TRANSCRIPT": (".", "String", "The gene's main transcript"),
    "HGVS_C": (".", "String", "The change in that transcript, as HGVS names it"),
    "PROTEIN": (".", "String", "Protein change"),
}
READ_EVIDENCE = {
    "MPOS": ("end_distance", "Median distance from the nearer aligned end of the read"),
    "MCLIP": ("clip_distance", "Median distance from a soft clip. Missing if most fragments have none"),
    "MBQ": ("base_quality", "Median base quality"),
    "MMQ": ("mapping_quality", "Median mapping quality"),
    "MNM": ("mismatches", "Median number of other rare mismatches on a fragment"),
    "ENDS": ("fragment_ends", "Distinct pairs of fragment ends"),
    "F1R2": ("f1r2", "Fragments whose first mate reads forward"),
    "F2R1": ("f2r1", "Fragments whose first mate reads in reverse"),
}
"""Each key's pair of columns, and its description."""
BY_SUPPORT = "by kind: lone reads, families of 2, families of 3 or more, duplexes. For candidates in runs with UMIs"
FORMAT = {
    "GT": ("1", "String", "Genotype. Missing if the sample lacked the power to tell, or if its call is filtered"),
    "QVAL": ("A", "Float", "Phred-scaled evidence that the allele is not error, corrected for discovery"),
    "DP": ("1", "Integer", "Fragments that could have shown the allele"),
    "AD": ("R", "Integer", "Fragments that carry each allele"),
    "RO": ("1", "Integer", "Reference fragments"),
    "AO": ("A", "Integer", "Alternate fragments"),
    "AF": ("A", "Float", "Allele fraction: AO / DP"),
    "ERR": ("A", "Float", "Share of this sample's fragments expected to show the allele by error"),
    "SB": ("4", "Integer", "Reference forward and reverse, alternate forward and reverse. Agreeing mates are in both"),
    **STRAND_BIAS,
    "FT": ("1", "String", "PASS, or the filters that a candidate fails"),
    **{key: ("R", "Integer", f"{text}. For candidates only") for key, (_, text) in READ_EVIDENCE.items()},
    "LNM": ("A", "Integer", "Other rare mismatches that go with the allele. For candidates only"),
    "AO_UMI": ("4", "Integer", f"Alternate molecules {BY_SUPPORT}"),
    "DP_UMI": ("4", "Integer", f"All molecules {BY_SUPPORT}"),
    "QVAL_UNDAMAGED": ("A", "Float", "QVAL of the original strand that the library's damage spares"),
    "STATUS": (".", "String", "Status in a tumour and normal pair"),
    "QVAL_INV": ("1", "Float", "QVAL of the reference allele, where the alleles swapped roles"),
}

RARE_FORMAT = ("AO_UMI", "DP_UMI", "QVAL_INV", "QVAL_UNDAMAGED", "LNM", *READ_EVIDENCE)
"""Left out of the records in which no sample has them."""
RESERVED_INFO = (
    *("AA", "AC", "AD", "ADF", "ADR", "AN", "BQ", "CIGAR", "DB", "END"),
    *("H2", "H3", "MQ", "MQ0", "SB", "SOMATIC", "VALIDATED", "FILTER"),
)
RESERVED_FORMAT = ["ADF", "ADR", "EC", "GL", "GP", "GQ", "HQ", "MQ", "PL", "PP", "PQ", "PS"]
ADDED_TYPES = {"i": "Integer", "u": "Integer", "f": "Float"}


def added_keys(context: OutputContext) -> tuple[dict[str, str], dict[str, str]]:
    """The user's columns by key: in INFO those of `calling.annotate`, and in FORMAT those that a notebook added.

    A key is the column's name in capitals, changed only if VCF cannot take that.
    """
    of_sites: dict[str, str] = {}
    of_samples: dict[str, str] = {}
    for name in context.added_columns:
        is_annotation = name in context.parameters.calling.annotate
        keys, taken = (
            (of_sites, {*INFO, *RESERVED_INFO}) if is_annotation else (of_samples, {*FORMAT, *RESERVED_FORMAT})
        )
        key = re.sub(r"[^A-Z0-9_]", "_", name.upper())
        while key in taken or key in keys or not key[:1].isalpha():
            key = f"X_{key}"
        keys[key] = name
    return of_sites, of_samples


def declarations(kind: str, fields: dict[str, tuple[str, str, str]]) -> list[str]:
    return [
        f'##{kind}=<ID={name},Number={number},Type={type_},Description="{description}">'
        for name, (number, type_, description) in fields.items()
    ]


def provenance(context: OutputContext) -> list[str]:
    lines = [f"##source=lowvaf {version('lowvaf')}", f"##lowvaf_method={context.parameters.model.method}"]
    if context.reference is not None:
        source = context.reference.source
        lines.append(f"##reference={source.name if context.simulated else source.absolute().as_uri()}")
    return lines + [f"##simulated={SIMULATED_NOTE}"] * context.simulated


def contig_line(name: str, length: int | None) -> str:
    return f"##contig=<ID={name}" + (f",length={length}>" if length else ">")


def header(context: OutputContext, samples: Iterable[str]) -> list[str]:
    filters = {PASS: "Some sample has a call that passes every filter", **REASONS}
    filters |= dict.fromkeys(context.added_filters, "A filter that was added in a notebook")

    def added(keys: dict[str, str], number: str, meaning: str) -> dict[str, tuple[str, str, str]]:
        kinds = {key: context.added_columns[name].kind for key, name in keys.items()}
        return {key: (number, ADDED_TYPES.get(kind, "String"), meaning) for key, kind in kinds.items()}

    of_sites, of_samples = added_keys(context)
    return [
        "##fileformat=VCFv4.3",
        *(f'##FILTER=<ID={name},Description="{reason}">' for name, reason in filters.items()),
        *provenance(context),
        *(contig_line(name, length) for name, length in context.contigs.items()),
        *declarations("INFO", INFO | added(of_sites, "A", "From a file of calling.annotate")),
        *declarations("FORMAT", FORMAT | added(of_samples, "1", "A column that was added in a notebook")),
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]),
    ]
