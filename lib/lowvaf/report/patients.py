"""The tables that follow patients, and those that say whose each sample is."""

import pandas as pd
from IPython.display import HTML

from lowvaf.counts import SITE_KEY
from lowvaf.inputs.contigs import some
from lowvaf.patients.residual import LEFT_OUT
from lowvaf.patients.verdicts import ALPHA
from lowvaf.report.results import Results
from lowvaf.report.tables import SITE_COLUMNS, table
from lowvaf.report.templating import counted, output

MOST_COURSE_ROWS = 5_000
"""Each row of a page has its evidence, which takes time and space."""
TRENDS = {
    "new": "Clear at this visit, and not detected at any before",
    "rising": "Its interval lies wholly above that of the visit before",
}
RESIDUAL = TRENDS | {
    "detected": f"The patient's variants together exceed their errors, at p < {ALPHA}, and not at one site alone",
    "not_detected": "Errors explain the counts. Disease under the detection limit is not ruled out",
    "undetermined": "Neither positive nor negative; the note says why",
}
COURSES = TRENDS | {
    "not_detected": "Errors explain the count. The interval says how much is not ruled out",
    "inherited": "Left out of the pooled test: the variant is the patient's own, from birth",
    "in_blood": "Left out of the pooled test: the patient's blood shows the variant",
    "artefacts": "Left out of the pooled test: a filter puts this count down to an artefact",
    "far_above_the_rest": "Left out of the pooled test, as a blood clone or an artefact would be",
}
IDENTITY = {
    "same": "The two agree far better than two people do by chance",
    "different": "Each has inherited alleles that the other lacks",
    "undetermined": "The panel has too few inherited sites to tell",
}
CONTAMINATION = {
    "contaminated": "It holds another person's inherited alleles, all at one share",
    "mixture": "The sample sheet says that it is a mixture on purpose",
    "not_detected": "No other person's alleles stand out. The upper bound says how much is not ruled out",
    "too_few_sites": "The panel has too few inherited sites to tell",
}


def residual_table(residual: pd.DataFrame) -> HTML:
    """On a page, also the first patients' time courses."""
    columns = ["patient", "day", "sample", "status", "specificity", "trend", "vaf", "vaf_interval", "p_value", "lod"]
    shown = [*columns, "variants_seen", "variants", "p_without_strongest", "note"]
    notes = [_with_left_out(row) for row in residual.to_dict("records")]
    return table(residual.assign(note=notes), "visit", shown, meanings=RESIDUAL, file="residual.tsv", role="residual")


def _with_left_out(visit: dict) -> str:
    named = [
        f"{reason.replace('_', ' ')}: {some(visit[reason].split(', '), 3)}" for reason in LEFT_OUT if visit[reason]
    ]
    return "; ".join(filter(None, [visit["note"], f"left out, as {'; '.join(named)}" if named else ""]))


def courses_table(courses: pd.DataFrame) -> HTML:
    columns = ["patient", "day", "sample", "name", *SITE_COLUMNS, "status", "trend", "vaf", "vaf_interval", "depth"]
    rows, shown = courses_first(courses), [*columns, "left_out"]
    return table(rows, "result", shown, meanings=COURSES, file="courses.tsv", role="courses", total=len(courses))


def courses_first(courses: pd.DataFrame) -> pd.DataFrame:
    """The rows that a page holds, with those that are new or rising first.

    Patients take turns to add a variant with all its visits: the new, unlisted and left out, and then the clearest.
    """
    if len(courses) > MOST_COURSE_ROWS:
        variant = courses.groupby(["patient", *SITE_KEY]).ngroup().to_numpy()
        weights = {"new": courses["trend"] == "new", "unlisted": ~courses["tracked"], "out": courses["left_out"] != ""}
        best = courses[["patient", "qval"]].assign(**weights, rows=1).groupby(variant)
        best = best.agg({"patient": "first", "rows": "sum"} | dict.fromkeys([*weights, "qval"], "max"))
        turn = best.sort_values([*weights, "qval"], ascending=False).groupby("patient").cumcount()
        taken = best["rows"][turn.sort_values(kind="stable").index].cumsum() <= MOST_COURSE_ROWS
        courses = courses[taken.sort_index().to_numpy()[variant]]
    return courses.sort_values("trend", key=lambda trend: trend == "", kind="stable")


def identity_table(results: Results) -> HTML:
    """The pairs of samples that are, or should be, of one person. All the others are counted."""
    pairs = results.tables["identity"]
    listed = pairs[(pairs["status"] == "same") | (pairs["expected"] == "same")]
    said = "The panel has too few inherited sites to tell any two samples apart, so a swap would not show."
    if told := int((pairs["status"] != "undetermined").sum()):
        every = len(results.quality) * (len(results.quality) - 1) // 2
        same = int((pairs["status"] == "same").sum())
        said = f"Of {counted(every, 'pair')} of samples, {same:,} are of one person and {told - same:,} of two. "
        said += f"For the other {every - told:,}, the panel has too few inherited sites to tell. " * (told < every)
        said += f"The median pair has {pairs['sites'].median():g} sites to compare. identity.tsv lists every pair."
    rows = listed.sort_values("conflict", ascending=False, kind="stable")
    return _with_words(said, table(rows, "pair", meanings=IDENTITY, file="identity.tsv") if len(rows) else None)


def contamination_table(results: Results) -> HTML:
    rows = results.tables["contamination"]
    if (rows["status"] == "too_few_sites").all():
        return _with_words("No sample has enough inherited sites for an estimate of its contamination.", None)
    rows = rows.sort_values("status", key=lambda status: status.map(list(CONTAMINATION).index), kind="stable")
    return table(rows, "estimate", meanings=CONTAMINATION, file="contamination.tsv")


def _with_words(words: str, listing: HTML | None) -> HTML:
    return output("paragraph", words=words, rest=listing.data if listing else "")
