"""The multi-sample VCF: one record for each site, with needlestack's field names where they mean the same."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from lowvaf.bgzf import bgzf
from lowvaf.calling.calls import Calls
from lowvaf.calling.filters import PASS, failures, reaching_threshold, spelled_out
from lowvaf.calling.genotypes import GENOTYPES, HET
from lowvaf.calling.observations import fraction, indices_of
from lowvaf.calling.origins import status_by_observation
from lowvaf.calling.strands import by_strand, strand_bias
from lowvaf.evidence import SUPPORTS
from lowvaf.inputs.files import quiet_htslib
from lowvaf.models.base import Fit
from lowvaf.models.sites import total
from lowvaf.outputs.context import OutputContext
from lowvaf.outputs.tables import NAMES
from lowvaf.outputs.text import OMITTED, Field, render
from lowvaf.outputs.vcf_header import RARE_FORMAT, READ_EVIDENCE, added_keys

OBSERVATIONS_AT_ONCE = 50_000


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
    reported = np.flatnonzero(calls.reported)
    of_candidates = calls.candidates.drop_duplicates("site").set_index("site").reindex(reported)
    named = of_candidates.assign(**names[NAMES].set_axis(reported), known=calls.names[reported])
    sites = _site_labels(named, context).assign(FILTER=_site_filters(calls)[reported])
    rows = slice(None) if calls.reported.all() else reported
    labels = {key: replace(field, values=field.values[rows]) for key, field in _sample_labels(calls, context).items()}
    for lines in _lines(calls.fit.take(rows), calls.genotype[rows], sites, labels) if len(reported) else ():
        yield bgzf(b"".join(lines))


def own_records(calls: Calls, context: OutputContext) -> list[bytes]:
    """For each passing call, a record that knows of no other sample."""
    if (passing := calls.passing).empty:
        return []
    site, column = (index[:, None] for index in indices_of(passing))
    fit, counts = calls.fit, {name: getattr(calls.fit.sites, name)[site, column] for name in ("alt", "ref", "depth")}
    sites = replace(fit.sites, table=fit.sites.table.iloc[site[:, 0]], **counts)
    fit = Fit(sites, *(getattr(fit, name)[site, column] for name in Fit.ARRAYS))
    fields = {
        key: replace(field, values=field.values[site, column]) for key, field in _sample_labels(calls, context).items()
    }
    labels = _site_labels(passing, context).assign(FILTER=PASS)
    return list(chain.from_iterable(_lines(fit, calls.genotype[site, column], labels, fields)))


def _site_labels(rows: pd.DataFrame, context: OutputContext) -> pd.DataFrame:
    """The INFO values that are text, by key. Commas part the names of overlapping genes, and nothing else."""
    labels = {"KNOWN": _as_text(rows["known"])}
    labels |= {name.upper(): _as_text(rows[name]).str.replace("%2C", ",") for name in NAMES}
    return pd.DataFrame(labels | {key: _as_text(rows[name]) for key, name in added_keys(context)[0].items()})


def _sample_labels(calls: Calls, context: OutputContext) -> dict[str, Field]:
    """The FORMAT fields that only some observations have, by key."""
    rows = calls.candidates
    labels = {"FT": _label(calls, rows, rows["filter"])}
    if calls.pairs is not None:
        statuses = status_by_observation(calls.pairs)
        labels["STATUS"] = _label(calls, statuses, statuses["status"])
    labels |= {key: _label(calls, rows, _as_text(rows[name])) for key, name in added_keys(context)[1].items()}
    labels["QVAL_INV"] = Field(":", calls.ref_qval)
    labels["QVAL_UNDAMAGED"] = _label(calls, rows, _as_text(rows["undamaged_qval"].round(2)))
    labels["LNM"] = _label(calls, rows, _as_text(rows["linked_mismatches"]))
    for key, name in (("AO_UMI", "alt"), ("DP_UMI", "depth")) if "alt_lone" in rows else ():
        first, *others = (_as_text(rows[f"{name}_{support}"]) for support in SUPPORTS)
        labels[key] = _label(calls, rows, first.str.cat(others, sep=","))
    measured = rows[rows["alt_fragment_ends"].notna()]
    for key, (name, _) in READ_EVIDENCE.items():
        ref, alt = (_as_text(measured[f"{allele}_{name}"]).replace("", ".") for allele in ("ref", "alt"))
        labels[key] = _label(calls, measured, ref + "," + alt)
    return labels


def _lines(fit: Fit, genotype: np.ndarray, sites: pd.DataFrame, labels: dict[str, Field]) -> Iterator[list[bytes]]:
    """The records, some at a time."""
    used = {key: ~np.isnan(field.values).all(axis=1) | (key not in RARE_FORMAT) for key, field in labels.items()}
    layout = np.full(len(sites), ":".join(_sample_fields(fit.take(slice(1)), genotype[:1])), dtype=object)
    for key, is_used in used.items():
        layout[is_used] += f":{key}"
    starts = render([*_site_fields(fit, genotype, sites), Field.of_text("\t", layout)])
    step = max(1, OBSERVATIONS_AT_ONCE // genotype.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(sites), step)):
        fields = list(chain.from_iterable(_sample_fields(fit.take(rows), genotype[rows]).values()))
        for key, field in labels.items():
            if used[key][rows].any():
                fields.append(replace(field, values=np.where(used[key][rows, None], field.values[rows], OMITTED)))
        yield [b"%b%b\n" % parts for parts in zip(starts[rows], render(fields), strict=True)]


def _site_fields(fit: Fit, genotype: np.ndarray, labels: pd.DataFrame) -> list[Field]:
    table = fit.sites.table
    alt, ref, depth = (
        np.einsum("sie->se", counts, dtype=np.int64) for counts in (fit.sites.alt, fit.sites.ref, fit.sites.depth)
    )
    ref_length, alt_length = (table[name].str.len().to_numpy() for name in ("ref", "alt"))
    anchored = (table["ref"].str[:1] == table["alt"].str[:1]).to_numpy()
    same = ref_length == alt_length
    kind = np.select(
        [same & (ref_length == 1), same, anchored & (ref_length == 1), anchored & (alt_length == 1)], range(4), 4
    )
    covered = (fit.sites.depth_total > 0).sum(axis=1)
    numbers = {
        "NS": covered,
        # A VCF integer has 32 bits.
        **{key: np.minimum(total(counts), 2**31 - 1) for key, counts in (("DP", depth), ("RO", ref), ("AO", alt))},
        "AF": fraction(total(alt), total(depth)),
        "CARRIERS": (genotype >= HET).sum(axis=1),
        **{name.upper(): values for name, values in strand_bias(alt, ref, depth).items()},
        "ERR": fit.site_mean(fit.error_rate),
        "SIG": fit.site_mean(fit.dispersion),
    }
    return [
        Field.of_text("", table["chrom"]),
        Field("\t", table["pos"].to_numpy()),
        Field.of_text("\t.\t", table["ref"]),
        Field.of_text("\t", table["alt"]),
        Field("\t", fit.qval.max(axis=1).round(2)),
        Field.of_text("\t", labels["FILTER"]),
        Field("\tTYPE=", kind, ["snv", "mnv", "ins", "del", "complex"]),
        *(Field(f";{key}=", np.where(np.isnan(values), OMITTED, values)) for key, values in numbers.items()),
        Field(";WARN=", np.where(fit.inverted.any(axis=1), 0, OMITTED), ["INV_REF"]),
        *(Field.of_text(f";{key}=", labels[key]) for key in labels.columns.drop("FILTER")),
    ]


def _sample_fields(fit: Fit, genotype: np.ndarray) -> dict[str, list[Field]]:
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
    return fields


def _label(calls: Calls, rows: pd.DataFrame, labels: pd.Series) -> Field:
    """The texts of some observations, by site and sample. An empty one is missing."""
    codes, texts = pd.factorize(labels.to_numpy(object))
    values = np.full(calls.genotype.shape, np.nan, np.float32)
    values[indices_of(rows)] = np.where(texts[codes] == "", np.nan, codes)
    return Field(":", values, texts)


def _site_filters(calls: Calls) -> np.ndarray:
    """PASS if any sample passes, else what failed the site's calls, or `low_qval` if it has none."""
    candidates = reaching_threshold(calls.candidates)
    failed = failures(candidates).groupby(candidates["site"].to_numpy()).any()
    filters = np.full(len(calls.reported), "low_qval", dtype=object)
    filters[failed.index] = spelled_out(failed)
    filters[calls.passing["site"]] = PASS
    return filters


def _as_text(values: pd.Series) -> pd.Series:
    """With what a value cannot hold percent-encoded, as VCF 4.3 has it. A missing value is empty."""

    def text(value: object) -> str:
        spelt = f"{value:.6g}" if isinstance(value, float) else str(value)
        return re.sub(r"[%:;=,\s]", lambda match: f"%{ord(match[0]):02X}", spelt, flags=re.ASCII)

    codes, distinct = pd.factorize(values)
    return pd.Series(np.array([*map(text, distinct.tolist()), ""], dtype=object)[codes], values.index, str)
