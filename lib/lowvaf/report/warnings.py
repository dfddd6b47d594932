"""What a reader should know before trusting a run: each warning has its samples, their values and what to do."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd
import xarray as xr
from IPython.display import HTML

from lowvaf.models.hierarchical.jackpots import largest_jackpot
from lowvaf.plots.style import percent
from lowvaf.report.results import Results
from lowvaf.report.tables import reads_by_fate
from lowvaf.report.templating import counted, output
from lowvaf.report.verdict import by_sample

SHALLOW_RATIO, NOISY_RATIO = 5, 3
LEAST_CALLABLE, MOST_DROPPED = 0.8, 0.5
MOST_WITHOUT_UMI = 0.05
MOST_READS_PER_MOLECULE = 150
FEWEST_ERRORS = 50
"""Under this many, a library's error rate is too uncertain to compare."""


class Caution(NamedTuple):
    title: str
    samples: dict[str, str]
    """The value that is at fault, for each sample."""
    advice: str


def listed(cautions: Iterator[Caution]) -> HTML:
    return output("warnings", cautions=[caution for caution in cautions if caution.samples])


def coverage_warnings(coverage: pd.DataFrame) -> HTML:
    return listed(of_coverage(coverage))


def error_warnings(spectrum: pd.DataFrame, learned: dict[str, xr.Dataset]) -> HTML:
    return listed(of_errors(spectrum, learned))


def call_warnings(results: Results) -> HTML:
    return listed(of_calls(results))


def of_run(results: Results) -> Iterator[Caution]:
    yield from of_coverage(results.quality)
    yield from of_calls(results)
    yield from of_errors(results.spectrum, results.learned)


def of_coverage(coverage: pd.DataFrame) -> Iterator[Caution]:
    passing = coverage[coverage["status"] == "pass"]
    depth, share, typical = passing["mean_depth"], passing["callable_share"], passing["mean_depth"].median()
    yield caution(
        "Failed library",
        coverage["mean_depth"].drop(passing.index),
        "mean depth {:.2g}".format,
        "No position is deep enough to genotype, so an absent call means nothing. Check the file, or sequence again.",
    )
    yield caution(
        "Shallow library",
        depth[depth < typical / SHALLOW_RATIO].sort_values(),
        "mean depth {:,.0f}".format,
        f"The run's median is {typical:,.0f}. Read an absent call against its detection limit, or sequence deeper.",
    )
    yield caution(
        "Part of the target not covered",
        share[share < LEAST_CALLABLE].sort_values(),
        lambda value: f"{percent(value)} callable",
        "Each sample's view shows its gaps. If all samples share them, check `targets`.",
    )
    dropped = reads_by_fate(coverage).filter(like="dropped_")
    yield caution(
        "Most reads dropped",
        pd.Series({name: row for name, row in dropped.iterrows() if row.sum() > MOST_DROPPED}),
        lambda row: f"{percent(row.max())} {row.idxmax().removeprefix('dropped_').replace('_', ' ')}",
        "If they are amplicon reads flagged as duplicates, set `pileup.primers` or `pileup.keep_duplicates`. "
        "Otherwise check the library and its alignment.",
    )
    unlabelled = dropped.get("dropped_no_umi", pd.Series())
    yield caution(
        "Reads without a UMI",
        unlabelled[unlabelled > MOST_WITHOUT_UMI],
        percent,
        "They cannot be told from copies of counted molecules, so they were dropped. Check the extraction of UMIs.",
    )
    crowded = coverage.get("crowded_reads", pd.Series())
    yield caution(
        "UMIs too short for the depth",
        crowded[crowded > 0],
        lambda count: counted(count, "read"),
        "Too many molecules share a UMI for a consensus to be safe. There, a sample of the reads stands for the "
        "molecules, with the errors of lone reads. Use longer UMIs or less DNA.",
    )
    copies = coverage.get("reads_per_molecule", pd.Series())
    yield caution(
        "Few molecules for the reads",
        copies[copies > MOST_READS_PER_MOLECULE],
        "{:,.0f} reads a molecule".format,
        "Unless the library had hardly any DNA, what was read as its UMI is none, and its families have voted variants "
        "away. Check `pileup.umi`.",
    )
    overlong = coverage.get("overlong_indels", pd.Series())
    yield caution(
        "Indels too long to count",
        overlong[overlong > 0],
        lambda count: counted(count, "read"),
        "They are in no result. Use a caller of structural variants for them.",
    )


def of_errors(spectrum: pd.DataFrame, batches: dict[str, xr.Dataset]) -> Iterator[Caution]:
    unsettled = [name for name, learned in batches.items() if not learned.attrs.get("converged", True)]
    yield Caution(
        "The error model did not converge",
        {f"batch {name}" if name else "the whole run": "its last round still moved" for name in unsettled},
        "Its qvals and detection limits are less sure. Confirm faint calls, or compare another `model.method`.",
    )
    ceilings = {
        f"batch {name}" if name else "the whole run": largest_jackpot(learned)
        for name, learned in batches.items()
        if "molecule" in learned and largest_jackpot(learned)
    }
    yield caution(
        "PCR jackpots",
        pd.Series(ceilings),
        lambda ceiling: f"up to about {percent(ceiling)}",
        "Early PCR errors look like variants here, so the detection limit is higher. Replicates or UMIs lower it.",
    )
    damaged = spectrum.sort_values("fold", ascending=False).drop_duplicates(["sample", "damage"])
    for damage, changes, remedy in (
        ("oxidation", "G>T and C>A", "shear the DNA more gently"),
        ("deamination", "C>T and G>A", "treat the DNA with uracil glycosylase"),
    ):
        rows = damaged[damaged["damage"] == damage].set_index("sample")
        yield caution(
            damage.capitalize(),
            rows["substitution"] + rows["fold"].map(" at {:.1f} times the run's rate".format).astype(str),
            str,
            f"Faint {changes} are harder to see and to trust there. Confirm any in a new library, and {remedy}.",
        )
    sums = spectrum.groupby("sample")[["errors", "depth"]].sum()
    rates = sums["errors"] / sums["depth"]
    folds = (rates / rates.median())[(sums["errors"] >= FEWEST_ERRORS) & (rates.median() > 0)]
    folds = folds.drop(damaged.loc[damaged["damage"] != "", "sample"], errors="ignore")
    yield caution(
        "Noisy library",
        folds[folds >= NOISY_RATIO].sort_values(ascending=False),
        "{:.1f} times the run's error rate".format,
        "Confirm its faint calls in a new library.",
    )


def of_calls(results: Results) -> Iterator[Caution]:
    quality = results.quality
    calls = results.rows_of(
        "calls", lambda rows: rows["control"] | (rows["contamination_source"] != "") | (rows["leak_source"] != "")
    )
    yield Caution(
        "Call in a control",
        by_sample(calls[calls["control"] & ~calls["flags_likely_germline"]]),
        "A control should be wild type. Unless the allele is its own germline, suspect contamination, a mix-up or an "
        "artefact, and doubt the same allele in other samples.",
    )
    unresolved = results.rows_of("candidates", lambda rows: rows["filter"] == "unresolved")
    yield Caution(
        "Insertion that the reads do not cross",
        by_sample(unresolved.assign(filter="")),
        "Reads end inside an insertion or a duplication, so its length is unknown and it is not among the calls. "
        "Find it in `candidates.tsv` under the filter `unresolved`, and size it with longer reads or by PCR.",
    )
    sources = calls["contamination_source"].where(calls["contamination_source"] != "", calls["leak_source"])
    sources = sources[sources != ""].str.replace(r"^((?:.*?, ){2}).+", r"\1…", regex=True)
    yield Caution(
        "Possible leak between samples",
        by_sample(calls.loc[sources.index].assign(remark=" from " + sources)),
        "Unless this is a dilution series, check for contamination and index hopping, and confirm in a new library.",
    )
    yield caution(
        "Implausibly many faint calls",
        (quality["calls"] + quality["filtered"])[quality["overloaded"]],
        lambda count: counted(count, "candidate"),
        "Suspect damaged or contaminated DNA. `calling.filters.overloaded_library` filters such a library's calls.",
    )
    yield caution(
        "Nothing could be called in most of the target",
        quality["mean_depth"][(quality["status"] == "pass") & quality["lod"].isna()],
        "mean depth {:,.0f}".format,
        f"The method `{results.parameters.model.method}` has no power there. Narrow `targets`, or add depth.",
    )
    for given in filter(None, [results.inputs.known_list, *results.inputs.tracked.values()]):
        left_out = {"with no allele to test": len(given.untested), "left out for a failed FILTER": given.filtered}
        words = ", ".join(f"{counted(count, 'record')} {why}" for why, count in left_out.items() if count)
        yield Caution(
            "Part of a list of variants not used",
            {given.path.name: words} if words else {},
            "These are not ruled out in any sample. Give each a plain allele and `PASS` to have it tested.",
        )
    if "known" in results.tables:
        uncovered = results.pieces["known"].select(lambda rows: rows.loc[rows["status"] == "no_coverage", ["sample"]])
        uncovered = uncovered[uncovered["sample"].map(quality["status"]) == "pass"]
        yield caution(
            "Known variant not tested",
            uncovered.groupby("sample", sort=False).size(),
            lambda count: counted(count, "variant"),
            "These have too few reads or lie off the target, so they are not ruled out. See Known variants.",
        )


def caution(title: str, values: pd.Series, describe: Callable[..., str], advice: str) -> Caution:
    return Caution(title, {str(sample): describe(value) for sample, value in values.items()}, advice)
