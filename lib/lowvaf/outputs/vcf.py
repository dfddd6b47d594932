"""The multi-sample VCF: one record for each site, with needlestack's field names where they mean the same."""

import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pysam

from lowvaf.bgzf import bgzf
from lowvaf.calling.calls import Calls
from lowvaf.calling.filters import PASS, REASONS, failures, reaching_threshold, spelled_out
from lowvaf.calling.genotypes import GENOTYPES, HET
from lowvaf.calling.observations import fraction
from lowvaf.calling.origins import status_by_observation
from lowvaf.calling.strands import by_strand, strand_bias
from lowvaf.inputs.files import quiet_htslib
from lowvaf.models.base import Fit
from lowvaf.models.sites import total
from lowvaf.outputs.context import SIMULATED_NOTE, OutputContext
from lowvaf.outputs.tables import NAMES
from lowvaf.outputs.text import OMITTED, Field, render

CELLS_AT_ONCE = 50_000
STRAND_BIAS = {
    "SOR": ("1", "Float", "Strand odds ratio, as GATK defines it"),
    "RVSB": ("1", "Float", "Relative variant strand bias, from 0.5 (none) to 1"),
    "FS": ("1", "Float", "Phred-scaled p-value of Fisher's exact test of strand bias"),
}
INFO = {
    "TYPE": ("A", "String", "snv, ins, del or complex"),
    "NS": ("1", "Integer", "Samples with any depth"),
    "DP": ("1", "Integer", "Fragments of all samples"),
    "RO": ("1", "Integer", "Reference fragments of all samples"),
    "AO": ("A", "Integer", "Alternate fragments of all samples"),
    "AF": ("A", "Float", "Share of the samples with any depth that carry the allele"),
    **STRAND_BIAS,
    "ERR": ("A", "Float", "Error rate: the mean of the samples, weighted by depth"),
    "SIG": ("A", "Float", "Dispersion of the errors: sigma in variance = mean + sigma * mean^2"),
    "WARN": ("1", "String", "INV_REF: the alleles swapped roles, so ERR and SIG are about the reference allele"),
    "KNOWN": (".", "String", "Names in the list of known variants"),
    "GENE": (".", "String", "Gene"),
    "CONSEQUENCE": (".", "String", "Effect on the gene's main transcript"),
    "TRANSCRIPT": (".", "String", "The gene's main transcript"),
    "HGVS_C": (".", "String", "The change in that transcript, as HGVS names it"),
    "PROTEIN": (".", "String", "Protein change, with linked SNVs read as one"),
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
    "QVAL_UNDAMAGED": ("A", "Float", "QVAL of the original strand that the library's damage spares"),
    "STATUS": (".", "String", "Status in a tumour and normal pair"),
    "LINKED": ("1", "String", "The whole change that this SNV is a part of, as POS_REF>ALT"),
    "QVAL_INV": ("1", "Float", "QVAL of the reference allele, where the alleles swapped roles"),
}


ADDED_TYPES = {"i": "Integer", "u": "Integer", "f": "Float"}


def _added_keys(context: OutputContext) -> dict[str, str]:
    """The FORMAT key of each column that a user added: its name in capitals, changed only if VCF cannot take that."""
    keys: dict[str, str] = {}
    for name in context.added_columns:
        key = re.sub(r"[^A-Z0-9_]", "_", name.upper())
        while key in FORMAT or key in keys or not key[:1].isalpha():
            key = f"X_{key}"
        keys[key] = name
    return keys


def declarations(kind: str, fields: dict[str, tuple[str, str, str]]) -> list[str]:
    return [
        f'##{kind}=<ID={name},Number={number},Type={type_},Description="{description}">'
        for name, (number, type_, description) in fields.items()
    ]


def provenance(context: OutputContext) -> list[str]:
    lines = [f"##source=lowvaf {version('lowvaf')}", f"##lowvaf_method={context.parameters.model.method}"]
    return lines + [f"##simulated={SIMULATED_NOTE}"] * context.simulated


def contig_line(name: str, length: int | None) -> str:
    return f"##contig=<ID={name}" + (f",length={length}>" if length else ">")


def header(context: OutputContext) -> list[str]:
    filters = {PASS: "Some sample has a call that passes every filter", **REASONS}
    filters |= dict.fromkeys(context.added_filters, "A filter that was added in a notebook")
    added = {
        key: ("1", ADDED_TYPES.get(context.added_columns[name].kind, "String"), "A column that was added in a notebook")
        for key, name in _added_keys(context).items()
    }
    return [
        "##fileformat=VCFv4.2",
        *(f'##FILTER=<ID={name},Description="{reason}">' for name, reason in filters.items()),
        *provenance(context),
        *(contig_line(name, length) for name, length in context.contigs.items()),
        *declarations("INFO", INFO),
        *declarations("FORMAT", FORMAT | added),
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *context.samples.index]),
    ]


def write_vcf(path: Path, head: list[str], blocks: Iterable[bytes]) -> None:
    """Write a header and records that are already BGZF blocks, and index them."""
    with path.open("wb") as file:
        file.writelines(chain([bgzf("".join(f"{line}\n" for line in head).encode())], blocks, [bgzf(b"")]))
    with quiet_htslib():
        try:
            pysam.tabix_index(str(path), preset="vcf", force=True)
        except OSError:  # A .tbi index, which more programs read, ends at 512 megabases.
            pysam.tabix_index(str(path), preset="vcf", force=True, csi=True)


def records(calls: Calls, names: pd.DataFrame, context: OutputContext) -> Iterator[bytes]:
    """The reported sites as BGZF blocks. `names` has the gene, consequence and protein of each."""
    reported, sample_count = np.flatnonzero(calls.reported), len(calls.fit.sites.samples)
    labels = {"FT": _label(calls, calls.candidates, "filter")}
    if calls.pairs is not None:
        labels["STATUS"] = _label(calls, status_by_observation(calls.pairs), "status")
    for key, name in _added_keys(context).items():
        given = calls.candidates[calls.candidates[name].notna()]
        texts = given[name].map("{:.6g}".format if given[name].dtype.kind == "f" else lambda value: quote(str(value)))
        labels[key] = _label(calls, given.assign(**{name: texts.replace("", ".")}), name)
    optional = {"LINKED": _label(calls, calls.candidates[calls.candidates["linked"] != ""], "linked")}
    optional["QVAL_INV"] = Field(":", calls.ref_qval)
    optional["QVAL_UNDAMAGED"] = Field(":", _by_site(calls, calls.candidates["undamaged_qval"].round(2)))
    sites = names[NAMES].assign(known=calls.names[reported], filter=_site_filters(calls)[reported])
    step = max(1, CELLS_AT_ONCE // sample_count)
    for start in range(0, len(reported), step):
        rows = reported[start : start + step]
        fit = calls.fit.take(rows)
        keys, cells = _sample_fields(fit, calls.genotype[rows])
        layout = np.full(len(rows), ":".join([*keys, *labels]), dtype=object)
        cells += [Field(":", field.values[rows], field.texts) for field in labels.values()]
        for key, field in optional.items():
            used = ~np.isnan(field.values[rows]).all(axis=1)
            if used.any():
                layout[used] += f":{key}"
                cells.append(Field(":", np.where(used[:, None], field.values[rows], OMITTED), field.texts))
        evidence, is_measured = _read_evidence(calls, rows)
        layout[is_measured] += "".join(f":{key}" for key in READ_EVIDENCE)
        cells += evidence
        start_of_line = [
            *_site_fields(fit, calls.genotype[rows], sites[start : start + step]),
            Field.of_text("\t", layout),
        ]
        lines = zip(render(start_of_line), render(cells), [b"\n"] * len(rows), strict=True)
        yield bgzf(b"".join(chain.from_iterable(lines)))


def site_means(fit: Fit) -> dict[str, np.ndarray]:
    """The site's error rate and dispersion, which a method may let differ between samples."""
    return {"ERR": fit.site_mean(fit.error_rate), "SIG": fit.site_mean(fit.dispersion)}


def _site_fields(fit: Fit, genotype: np.ndarray, labels: pd.DataFrame) -> list[Field]:
    table = fit.sites.table
    alt, ref, depth = (
        np.einsum("sie->se", cells, dtype=np.int64) for cells in (fit.sites.alt, fit.sites.ref, fit.sites.depth)
    )
    long_ref, long_alt = (table[name].str.len().to_numpy() > 1 for name in ("ref", "alt"))
    covered = (fit.sites.depth_total > 0).sum(axis=1)
    numbers = {
        "NS": covered,
        # A VCF integer has 32 bits.
        **{key: np.minimum(total(counts), 2**31 - 1) for key, counts in (("DP", depth), ("RO", ref), ("AO", alt))},
        "AF": fraction((genotype >= HET).sum(axis=1), covered),
        **{name.upper(): values for name, values in strand_bias(alt, ref, depth).items()},
        **site_means(fit),
    }
    return [
        Field.of_text("", table["chrom"]),
        Field("\t", table["pos"].to_numpy()),
        Field.of_text("\t.\t", table["ref"]),
        Field.of_text("\t", table["alt"]),
        Field("\t", fit.qval.max(axis=1).round(2)),
        Field.of_text("\t", labels["filter"]),
        Field("\tTYPE=", long_alt + 2 * long_ref, ["snv", "ins", "del", "complex"]),
        *(Field(f";{key}=", np.where(np.isnan(values), OMITTED, values)) for key, values in numbers.items()),
        Field(";WARN=", np.where(fit.inverted.any(axis=1), 0, OMITTED), ["INV_REF"]),
        *(_escaped(Field.of_text(f";{name.upper()}=", labels[name])) for name in ("known", *NAMES)),
    ]


def _sample_fields(fit: Fit, genotype: np.ndarray) -> tuple[list[str], list[Field]]:
    sites = fit.sites
    alt, ref, depth = sites.alt_total, total(sites.ref), sites.depth_total
    fields = {
        "GT": [Field("\t", genotype, GENOTYPES)],
        "QVAL": [Field(":", fit.qval.round(2))],
        "DP": [Field(":", depth)],
        "AD": [Field(":", ref), Field(",", alt)],
        "RO": [Field(":", ref)],
        "AO": [Field(":", alt)],
        "AF": [Field(":", fraction(alt, depth))],
        "ERR": [Field(":", fit.error_rate, digits=4)],
    }
    if sites.stranded:
        fields["SB"] = list(map(Field, ":,,,", (*by_strand(sites.ref), *by_strand(sites.alt))))
        for name, values in strand_bias(sites.alt, sites.ref, sites.depth).items():
            fields[name.upper()] = [Field(":", values.round(3))]
    return list(fields), list(chain.from_iterable(fields.values()))


def _read_evidence(calls: Calls, sites: np.ndarray) -> tuple[list[Field], np.ndarray]:
    """The fields of some ascending sites, and which of them have a candidate whose reads were looked at."""
    rows = calls.candidates[calls.candidates["site"].isin(sites) & calls.candidates["alt_fragment_ends"].notna()]
    site, column = sites.searchsorted(rows["site"]), rows["column"].to_numpy()
    is_measured, fields = np.isin(np.arange(len(sites)), site), []
    for name, _ in READ_EVIDENCE.values() if len(rows) else ():
        ref, alt = np.full((2, len(sites), len(calls.fit.sites.samples)), OMITTED)
        ref[is_measured] = np.nan
        ref[site, column], alt[site, column] = rows[f"ref_{name}"], rows[f"alt_{name}"]
        fields += [Field(":", ref), Field(",", alt)]
    return fields, is_measured


def _by_site(calls: Calls, values: pd.Series) -> np.ndarray:
    """A column of the candidates, by site and sample."""
    spread = np.full(calls.genotype.shape, np.nan)
    spread[calls.candidates["site"], calls.candidates["column"]] = values
    return spread


def _label(calls: Calls, cells: pd.DataFrame, name: str) -> Field:
    """A text column of some cells, by site and sample."""
    codes, texts = pd.factorize(cells[name])
    values = np.full(calls.genotype.shape, np.nan, np.float32)
    values[cells["site"], cells["column"]] = codes
    return Field(":", values, [text.replace(":", "_") for text in texts])


def _site_filters(calls: Calls) -> np.ndarray:
    """PASS if any sample passes, else what failed the site's calls, or `low_qval` if it has none."""
    candidates = reaching_threshold(calls.candidates)
    failed = failures(candidates).groupby(candidates["site"].to_numpy()).any()
    filters = np.full(len(calls.reported), "low_qval", dtype=object)
    filters[failed.index] = spelled_out(failed)
    filters[calls.passing["site"]] = PASS
    return filters


def _escaped(field: Field) -> Field:
    """Percent-encode what an INFO value cannot hold."""
    texts = [re.sub(r"[%;=\s]", lambda match: f"%{ord(match[0]):02X}", text) for text in np.asarray(field.texts)]
    return Field(field.prefix, field.values, texts)
