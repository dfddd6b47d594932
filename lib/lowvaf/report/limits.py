"""Could it have been seen? Each allele's depth and detection limit in each sample, packed for limits.js."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import HTML

from lowvaf.calling.power import detection_limits
from lowvaf.counts import BASES, SITE_KEY
from lowvaf.inputs.genes import gene_spans
from lowvaf.report.columns import changes_of, describe
from lowvaf.report.results import Results
from lowvaf.report.statuses import explained
from lowvaf.report.tables import first_rows
from lowvaf.report.templating import output, packed

MOST_WHOLE, MOST_CHOSEN = 2_500_000, 300_000
"""Samples times alleles. A run of up to the first is embedded whole; of a larger one, up to the second."""
TEXT, COUNT, FRACTION = pd.Series([""]), pd.Series([0]), pd.Series([0.0])
COLUMNS = {
    **{"sample": TEXT, "place": TEXT, "change": TEXT, "pos": COUNT, "depth": COUNT, "lod": FRACTION},
    **{"alt_count": COUNT, "outcome": TEXT, "known": TEXT, "status": TEXT, "known_lod": FRACTION},
}


def limit_lookup(results: Results) -> HTML:
    """On a page, a form that takes a sample and a position or gene."""
    survey, samples = results.survey, len(results.quality)
    alleles_a_position = (len(BASES) - 1) * ("bases" in survey) + survey.sizes["allele"] / survey.sizes["position"]
    is_whole = samples * results.positions * alleles_a_position <= MOST_WHOLE
    wanted = [(chunk,) for chunk in results.fitted.chunks] if is_whole else [(_chosen_sites(results),)]
    parts = results.on_workers("Working out limits", partial(_limits_of, results.fitted), wanted)
    tables, arrays = zip(*parts, strict=True)
    sites = pd.concat(tables)
    blocks = [
        packed({"depth_steps": np.diff(depth, prepend=0), "counts": count, "limits": limit}, "block")
        for depth, count, limit in np.concatenate(arrays, axis=1).transpose(2, 0, 1)
    ]
    index = {
        "is_whole": is_whole,
        "sites": sites.to_dict("list") | {"change": changes_of(sites)},
        "genes": _genes_on_target(results).to_dict("records"),
        "columns": [describe(name, like) for name, like in COLUMNS.items()],
        "meanings": explained(["not_called", "no_coverage"]),
    }
    held = results.positions if is_whole else len(sites.drop_duplicates(["chrom", "pos"]))
    return output("limits", index=packed(index, "index"), blocks=blocks, held=held, positions=results.positions)


def _genes_on_target(results: Results) -> pd.DataFrame:
    spans = gene_spans(results.genes)
    is_on = np.zeros(len(spans), bool)
    for chunk in results.fitted.chunks if len(spans) else ():
        chrom, pos = (results.fitted.counted.store.column(name, *chunk) for name in ("chrom", "pos"))
        for contig in set(chrom):
            along = pos[chrom == contig]
            holds = np.searchsorted(along, spans["end"], "right") > np.searchsorted(along, spans["start"])
            is_on |= holds & (spans["chrom"] == contig).to_numpy()
    return spans[is_on]


def _limits_of(fitted: Any, wanted: pd.DataFrame | tuple[int, int]) -> tuple[pd.DataFrame, np.ndarray]:
    """Some sites, or all those of a stretch, with their depths, counts and limits by site and sample."""
    fit = fitted.fit_sites(wanted) if isinstance(wanted, pd.DataFrame) else fitted.fit_stretch(*wanted)
    limits = _coded(detection_limits(fit, fitted.context))
    return fit.sites.table[SITE_KEY], np.array([fit.sites.depth_total, fit.sites.alt_total, limits], np.int32)


def _chosen_sites(results: Results) -> pd.DataFrame:
    """Known variants and then the faintest calls, with every substitution at their positions."""
    tables = results.context.known, first_rows(results, "calls")[0]
    wanted = pd.concat([table[SITE_KEY] for table in tables if table is not None])
    wanted = wanted.drop_duplicates().head(max(MOST_CHOSEN // len(results.quality) // (len(BASES) - 1), 1))
    return pd.concat([wanted, *(wanted.assign(ref=wanted["ref"].str[0], alt=base) for base in BASES)])


def _coded(limits: np.ndarray) -> np.ndarray:
    """Each limit to the two digits that are shown, as one small number: 412 for 12e-4. NaN is 0."""
    places = 1 - np.floor(np.log10(limits))
    digits = np.floor(np.round(limits * 10**places, 4) + 0.5)
    return np.nan_to_num(np.where(digits == 100, 100 * (places - 1) + 10, 100 * places + digits))
