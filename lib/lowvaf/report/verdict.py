"""The news of a run, most pressing first: for its report, the views of its samples, and the list of a batch."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowvaf.calling.filters import PASS
from lowvaf.counts import SITE_KEY
from lowvaf.plots.style import percent
from lowvaf.report.columns import FORMATS, changes_of
from lowvaf.report.results import Results
from lowvaf.report.templating import counted

MOST_NAMED, MOST_VARIANTS = 3, 10
RESIDUAL_LABELS = {
    "detected": "Residual disease detected",
    "undetermined": "Residual disease undetermined",
    "not_detected": "Residual disease not detected",
    "no_coverage": "Residual disease not tested",
}


class News(NamedTuple):
    headline: str
    """Such as: T790M detected in 2 samples."""
    samples: dict[str, str]
    """What was found, for each sample."""
    label: str = ""
    """What heads that in the view of one sample, such as: Known variant detected."""
    is_alarm: bool = False
    comment: str = ""
    """A sentence to follow the samples."""


def news_of(results: Results) -> list[News]:
    sources = (_of_identity, _of_controls, _of_residual, _of_known, _of_pairs)
    return [news for source in sources for news in source(results)]


def _of_identity(results: Results) -> Iterator[News]:
    conflicts = results.tables["identity"].query("conflict")
    if len(conflicts):
        both = pd.concat([conflicts, conflicts.rename(columns={"sample": "other", "other": "sample"})])
        # A swapped sample conflicts with more samples than any of those does, and so comes first.
        by_name = sorted(both.groupby("sample", sort=False), key=lambda group: -len(group[1]))
        samples = {str(name): _conflicts_in_words(own) for name, own in by_name}
        comment = "The sample sheet says otherwise. Check it and the tubes before trusting these samples' results."
        yield News(f"Possible swap, among {counted(len(samples), 'sample')}", samples, "Possible swap", True, comment)
    mixed = results.tables["contamination"].query("status == 'contaminated'")
    if len(mixed):
        samples = {
            row.sample: f"{percent(row.contamination)} from {row.source or 'someone outside the run'}"
            for row in mixed.itertuples()
        }
        comment = "The calls that this explains are filtered. If it is on purpose, say so under mixture in the sheet."
        yield News(f"{counted(len(mixed), 'sample')} contaminated", samples, "Contaminated", True, comment)


def _conflicts_in_words(pairs: pd.DataFrame) -> str:
    verbs = {"same": "matches", "different": "differs from"}
    by_status = pairs.groupby("status")["other"]
    return "; ".join(f"{verbs[str(status)]} {_first_few(own.tolist(), MOST_NAMED)}" for status, own in by_status)


def _of_residual(results: Results) -> Iterator[News]:
    if (visits := results.tables.get("residual")) is None:
        return
    for status, label in RESIDUAL_LABELS.items():
        if len(rows := visits[visits["status"] == status]):
            headline = f"{label} in {counted(len(rows), 'sample')} of {counted(rows['patient'].nunique(), 'patient')}"
            yield News(headline, {row.sample: _visit_in_words(row) for row in rows.itertuples()}, label)
    if len(new := results.tables["courses"].query("trend == 'new' and not tracked").rename(columns={"name": "known"})):
        headline = f"{counted(len(new.drop_duplicates(['patient', *SITE_KEY])), 'new variant')} on no patient's list"
        yield News(headline, by_sample(new), "New since the visit before")


def _visit_in_words(row: Any) -> str:
    found = row.note
    if row.status in ("detected", "not_detected"):
        found = f"VAF {percent(row.vaf)}" if row.status == "detected" else f"limit {percent(row.lod)}"
    elif row.status == "undetermined" and row.variants:
        found = f"VAF {percent(row.vaf)}: {found}" if row.vaf_low else f"VAF under {percent(row.vaf_high)}: {found}"
    return ", ".join(filter(None, [row.patient, row.day and f"day {row.day}", found, row.trend]))


def _of_controls(results: Results) -> Iterator[News]:
    controls = results.inputs.samples.query("control").index
    # Every person has inherited variants, a healthy donor too.
    calls = results.rows_of("calls", lambda rows: rows["control"])
    found = {"call": calls.query("not flags_likely_germline"), "known variant": _detected(results)}
    found = {noun: rows[rows["sample"].isin(controls)] for noun, rows in found.items() if rows is not None}
    if what := " and ".join(counted(len(rows), noun) for noun, rows in found.items() if len(rows)):
        samples = by_sample(pd.concat(found.values()).drop_duplicates(["sample", *SITE_KEY]))
        yield News(f"{what} in {counted(len(samples), 'control')}", samples, "Found in this control", is_alarm=True)
    if len(own := calls.query("flags_likely_germline")):
        headline = f"{counted(len(own), 'call')} in {counted(own['sample'].nunique(), 'control')} could be germline"
        yield News(headline, by_sample(own), "Could be this control's germline")


def _detected(results: Results) -> pd.DataFrame | None:
    """Known variants, the rarest and then the strongest first. One that is no call is given with its p-value."""
    if "known" not in results.tables:
        return None
    rows = results.rows_of("known", lambda rows: rows["status"] == "detected")
    rows = rows.iloc[np.lexsort((rows["p_value"], rows.groupby(SITE_KEY)["pos"].transform("size")))]
    p_values = " with p = " + rows["p_value"].map(FORMATS["probability"]).astype(str)
    return rows.assign(known=rows["name"], remark=p_values.where(rows["qval"] < results.context.min_qval, ""))


def _of_known(results: Results) -> Iterator[News]:
    if (detected := _detected(results)) is None:
        return
    known = results.pieces["known"]
    tests = known.total(lambda rows: rows["status"].isin(["detected", "not_detected"]).sum())
    carriers = detected["sample"].groupby(variant_names(detected), sort=False).nunique()
    parts = [f"{name} in {counted(count, 'sample')}" for name, count in carriers.items()]
    if parts:
        headline = ", ".join([f"{carriers.index[0]} detected in {counted(carriers.iloc[0], 'sample')}", *parts[1:]])
        comment = f"Of {tests:,} tests, up to {round(tests / 100):,} would detect by chance." * int(tests >= 100)
        if len(parts) > MOST_NAMED:
            headline = f"{len(parts):,} known variants detected, in {counted(detected['sample'].nunique(), 'sample')}"
            comment = f"{_first_few(parts, MOST_VARIANTS)}. {comment}"
        yield News(headline, by_sample(detected), "Known variant detected", comment=comment)
    else:
        others = f"; {len(known) - tests:,} more gave no answer" * int(tests < len(known))
        yield News(f"No known variant detected, in {counted(tests, 'test')}{others}", {})
    undetermined = results.rows_of("known", lambda rows: rows["status"] == "undetermined").rename(
        columns={"name": "known"}
    )
    if len(undetermined):
        names = _first_few(list(dict.fromkeys(variant_names(undetermined))), MOST_NAMED)
        comment = "It is neither detected nor ruled out: see the notes under Known variants."
        yield News(f"Undetermined: {names}", by_sample(undetermined), "Undetermined", comment=comment)


def _of_pairs(results: Results) -> Iterator[News]:
    if "pairs" in results.tables:
        somatic = results.rows_of("pairs", lambda rows: (rows["status"] == "SOMATIC") & (rows["filter"] == PASS))
        somatic = somatic.rename(columns={"tumor": "sample", "tumor_vaf": "vaf"}).drop_duplicates(["sample", *SITE_KEY])
        where = f"{counted(len(somatic), 'somatic call')} in {counted(somatic['sample'].nunique(), 'tumour')}"
        yield News(where if len(somatic) else "No somatic calls", by_sample(somatic), "Somatic")


def run_verdict(results: Results) -> str:
    quality = results.quality
    # A passing sample that has no limit counts as the worst.
    limits = quality.loc[quality["status"] == "pass", "lod"].fillna(math.inf)
    passing, limit = len(limits), limits.median()
    calls = counted(count, "call") if (count := len(results.pieces["calls"])) else "no calls"
    if not count and quality["known_detected"].any():
        calls = "nothing else strong enough to call"
    verb = "passes" if passing == 1 else "pass"
    return f"{passing:,} of {counted(len(quality), 'sample')} {verb}, with {calls}; {_limit_in_words(limit)}."


def sample_verdicts(results: Results) -> list[str]:
    quality = results.quality
    return [
        f"The sample passes, with {counted(calls, 'call') if calls else 'no calls'}; {_limit_in_words(limit)}."
        if status == "pass"
        else "The sample failed, so an absent call means nothing."
        for status, calls, limit in zip(quality["status"], quality["calls"], quality["lod"], strict=True)
    ]


def _limit_in_words(limit: float) -> str:
    if math.isfinite(limit):
        return f"the typical detection limit is {percent(limit)}"
    return "no detection limit could be set for most of the target"


def variant_names(rows: pd.DataFrame) -> pd.Series:
    """Each row's name as a known variant, else its gene and protein change, else its position and change."""
    names = (
        rows["chrom"].astype(str) + ":" + rows["pos"].astype(str) + " " + pd.Series(changes_of(rows), rows.index, str)
    )
    text = rows.reindex(columns=["gene", "protein", "known"]).astype(str).fillna("")
    names = names.mask(text["protein"] != "", text["gene"] + " " + text["protein"])
    return names.mask(text["known"] != "", text["known"])


def by_sample(rows: pd.DataFrame) -> dict[str, str]:
    """Each sample's first few variants in words, each with its `remark` if it has one, and how many more there are."""
    first, totals = rows.reset_index(drop=True).groupby("sample").head(MOST_NAMED), rows["sample"].value_counts()
    text = first.reindex(columns=["remark", "filter"]).astype(str).fillna("")
    doubts = (" but fails " + text["filter"]).where(~text["filter"].isin([PASS, ""]), "")
    words = variant_names(first) + " at " + first["vaf"].map(percent).astype(str) + text["remark"] + doubts
    by_name = words.groupby(first["sample"], sort=False)
    return {str(name): _first_few(own.tolist(), MOST_NAMED, totals[name]) for name, own in by_name}


def _first_few(parts: list[str], most: int, total: int | None = None) -> str:
    more = int(total or len(parts)) - most
    return ", ".join(parts[:most]) + f", and {more:,} more" * (more > 0)
