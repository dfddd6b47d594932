"""The evidence for every row of a report's tables, packed for evidence.js to draw on demand."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import HTML
from markupsafe import Markup
from matplotlib.figure import Figure

from lowvaf.calling.context import CallingContext
from lowvaf.calling.observations import with_fractions
from lowvaf.calling.power import least_counts
from lowvaf.config.parameters import Parameters, PileupOptions
from lowvaf.counts import CALL_KEY, SITE_KEY, site_index
from lowvaf.evidence import SUPPORTS, labels_of
from lowvaf.inputs.gather import Inputs
from lowvaf.models.base import Fit
from lowvaf.models.sites import total
from lowvaf.plots.evidence import evidence_figure
from lowvaf.plots.style import mark_simulated
from lowvaf.report.patients import courses_first
from lowvaf.report.reads import pictures_of
from lowvaf.report.results import Results, most_interesting
from lowvaf.report.tables import ORDERS, first_rows
from lowvaf.report.templating import output, packed, rounded

OBSERVATIONS_AT_ONCE, OBSERVATIONS_IN_A_BLOCK = 300_000, 100_000
"""The browser unpacks one block to draw any site in it."""
MOST_BYTES = 6_500_000
"""For the counts of all samples at all the sites. Past it, each site keeps a part of the samples that have no row."""
HIGHEST_KEPT = 5
CURVE_DEPTHS = (0.03, 0.2, 0.55, 1.05)
"""Where a sample's threshold is worked out, beside its own depth, as shares of the deepest sample's."""
MOST_PICTURES, MOST_PICTURED_DEPTH = 300, 1_000_000
"""Reads are drawn for so many rows, and fewer if their depths add up to more than this."""
NOT_KEPT = -1
NEEDED = [*CALL_KEY, "depth", "vaf", "status", "known", "specimen", "tumor", "normal"]


def evidence_section(results: Results) -> HTML:
    """On a page, this draws the first call, and lets every row with a site lead to its own evidence."""
    listed = {name: first_rows(results, name)[0].filter(NEEDED) for name in ORDERS if name in results.pieces}
    rows, pictured = _observations(results, listed), _to_picture(results, listed)
    rows["column"] = results.inputs.samples.index.get_indexer(rows["sample"])
    rows["is_pictured"] = pd.MultiIndex.from_frame(rows[CALL_KEY]).isin(pd.MultiIndex.from_frame(pictured))
    # Most sites are among those that the second stage kept, which saves reading all the counts again.
    kept = [results.fitted.chunk(number).sites.table[SITE_KEY] for number in range(len(results.fitted.chunks))]
    chunks = np.append(np.repeat(np.arange(len(kept)), list(map(len, kept))), NOT_KEPT)
    rows["chunk"] = chunks[site_index(pd.concat(kept)).get_indexer(site_index(rows))]
    by_site = rows.groupby(["chunk", *SITE_KEY])
    tasks = [(part,) for _, part in rows.groupby(by_site.ngroup() * len(results.quality) // OBSERVATIONS_AT_ONCE)]
    inputs, site_bytes = replace(results.inputs, counts=None, vcf_alleles=None), MOST_BYTES / max(by_site.ngroups, 1)
    pack = partial(_blocks, results.fitted, inputs, results.parameters.pileup, site_bytes)
    blocks = [block for part in results.on_workers("Packing evidence", pack, tasks) for block in part]
    kinds = results.survey["evidence"].to_numpy().tolist() if results.survey.attrs["stranded"] else []
    first = listed["calls"].head(1)
    index = {
        "blocks": [keys for keys, _ in blocks],
        "kinds": labels_of(kinds),
        "kind_names": [*kinds, *SUPPORTS],
        "first": {"site": _keys_of(first)[0], "sample": first["sample"].item()} if len(first) else None,
        "without_reads": f"Reads are drawn for {len(pictured):,} rows, faint calls first, and this is not one of them."
        if results.inputs.alignments
        else "The input gives counts and no reads, so none are drawn, and the checks on reads were skipped.",
    }
    return output("evidence", index=packed(index, "index"), blocks=[block for _, block in blocks])


def figure_of(sample: str, fit: Fit, inputs: Inputs, context: CallingContext, parameters: Parameters) -> Figure:
    """The same evidence as a figure for a notebook or a paper, of one sample at the one site of `fit`."""
    row = pd.DataFrame({"site": [0], "column": [inputs.samples.index.get_loc(sample)]})
    pictures = pictures_of(row, fit, inputs, parameters.pileup) if inputs.alignments else {}
    figure = evidence_figure(fit, sample, context, next(iter(pictures.values()), None))
    return figure if parameters.simulate is None else mark_simulated(figure)


def _observations(results: Results, listed: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each sample and site that some table of the report has a row for."""
    tables = [listed[name] for name in ("calls", "candidates", "known") if name in listed]
    if "courses" in results.tables:
        tables.append(courses_first(results.tables["courses"]))
    if "specimen_calls" in listed:
        libraries = results.inputs.samples["specimen"].rename_axis("sample").reset_index()
        tables.append(listed["specimen_calls"].merge(libraries, on="specimen"))
    if "pairs" in listed:
        tables += [listed["pairs"].assign(sample=listed["pairs"][role]) for role in ("tumor", "normal")]
    rows = pd.concat([table[CALL_KEY] for table in tables]).drop_duplicates(ignore_index=True)
    return rows[rows["sample"].isin(results.inputs.samples.index)]


def _to_picture(results: Results, listed: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Calls, then detected known variants, then the other candidates."""
    tables = [most_interesting(listed["calls"], MOST_PICTURES), listed["candidates"]]
    if "known" in listed:
        tables.insert(1, listed["known"].query("status == 'detected'"))
    rows = pd.concat([table[[*CALL_KEY, "depth"]].head(MOST_PICTURES) for table in tables]).drop_duplicates(CALL_KEY)
    rows = rows[rows["depth"].cumsum() - rows["depth"] < MOST_PICTURED_DEPTH]
    return rows[CALL_KEY].head(MOST_PICTURES if results.inputs.alignments else 0)


def _blocks(
    fitted: Any, inputs: Inputs, options: PileupOptions, site_bytes: float, rows: pd.DataFrame
) -> list[tuple[list[str], Markup]]:
    """The keys of each block's sites, and the block."""
    fits = [
        fitted.fit_sites(own) if chunk == NOT_KEPT else _only(fitted.chunk(chunk), own)
        for chunk, own in rows.groupby("chunk")
    ]
    whole, blocks = Fit.concat(fits), []
    step = max(OBSERVATIONS_IN_A_BLOCK // len(inputs.samples), 1)
    for fit in (whole.take(slice(start, start + step)) for start in range(0, len(whole.sites), step)):
        placed = rows.assign(site=site_index(fit.sites.table).get_indexer(site_index(rows))).query("site >= 0")
        placed = placed[fit.sites.depth_total[placed["site"], placed["column"]] > 0]
        pictures = pictures_of(placed[placed["is_pictured"]], fit, inputs, options)
        block = _block(fit, placed, pictures, fitted.context, site_bytes * len(fit.sites))
        blocks.append((_keys_of(fit.sites.table), block))
    return blocks


def _only(fit: Fit, wanted: pd.DataFrame) -> Fit:
    return fit.take(site_index(fit.sites.table).isin(site_index(wanted)))


def _keys_of(sites: pd.DataFrame) -> list[str]:
    return [":".join(map(str, site)) for site in sites[SITE_KEY].itertuples(index=False)]


def _block(fit: Fit, rows: pd.DataFrame, pictures: dict, context: CallingContext, most_bytes: float) -> Markup:
    site, column = rows["site"].to_numpy(), rows["column"].to_numpy()
    details = _details(fit, context, site, column)
    details["reads"] = [asdict(pictures[key]) if key in pictures else None for key in zip(site, column, strict=True)]
    depth, count = fit.sites.depth_total, fit.sites.alt_total
    block = {"depth": depth, "count": count, "covered": (depth > 0).sum(axis=1), "rows": details}
    if len(whole := packed(block, "block")) <= most_bytes:
        return whole
    always = np.zeros(depth.shape, bool)
    always[site, column] = True
    np.put_along_axis(always, np.argsort(count / np.maximum(depth, 1))[:, -HIGHEST_KEPT:], True, axis=1)
    kept, stride = np.ones(depth.shape, bool), 1
    while len(packed([depth * kept, count * kept])) > most_bytes and stride < depth.shape[1]:
        stride *= 2
        kept = always | (np.arange(depth.shape[1]) % stride == 0)
    return packed(block | {"depth": depth * kept, "count": count * kept}, "block")


def _details(fit: Fit, context: CallingContext, site: np.ndarray, column: np.ndarray) -> dict[str, Any]:
    """Of each observation: its counts by kind of evidence, and the counts that it would need at some depths."""
    count, depth = fit.sites.alt[site, column], fit.sites.depth[site, column]
    whole = with_fractions(pd.DataFrame({"alt_count": total(count), "depth": total(depth)}))
    by_kind = with_fractions(pd.DataFrame({"alt_count": count.ravel(), "depth": depth.ravel()}))
    deepest = fit.sites.depth_total.max(axis=1)[site]
    depths = np.sort(np.c_[np.ceil(np.outer(deepest, CURVE_DEPTHS)), total(depth)]).astype(np.int64)
    needed = np.array([_needed_at(fit, context, site, column, step) for step in depths.T])
    return {
        "site": site,
        "column": column,
        "count": count,
        "depth": depth,
        **{name: rounded(whole[name]) for name in ("vaf", "vaf_low", "vaf_high")},
        **{end: rounded(by_kind[f"vaf_{end}"], 2).reshape(count.shape) for end in ("low", "high")},
        # Where the two alleles swapped roles, the errors are those of the reference allele.
        "error_rate": rounded(np.where(fit.inverted, np.nan, fit.error_rate)[site, column]),
        "is_called": fit.qval[site, column] >= context.min_qval,
        "depths": depths,
        "to_call": needed[:, 0].T,
        "to_detect": needed[:, 1].T,
    }


def _needed_at(fit: Fit, context: CallingContext, site: np.ndarray, column: np.ndarray, depths: np.ndarray) -> list:
    """The least counts that are called, and detected as known, were these observations so deep. NaN if none is."""
    scaled = fit.sites.depth.copy()
    shares = scaled[site, column].cumsum(axis=1) / total(scaled[site, column])[:, None]
    scaled[site, column] = np.diff(np.rint(shares * depths[:, None]), prepend=0)
    deeper = replace(fit, sites=replace(fit.sites, depth=scaled))
    counts = (least_counts(deeper, context, site, column, known) for known in (False, True))
    return [np.where(count <= depths, count, np.nan) for count in counts]
