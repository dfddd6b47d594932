"""Error rates, unconfirmed calls and sensitivity in a cohort of healthy donors: Delhomme et al., Figures 1 to 4."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lowvaf import DataError
from lowvaf.toolkit import Fit, Model, deep_enough
from reproduction.cohorts import Cohort
from reproduction.histograms import CARRIER_VAF, has_change

MIN_SITES = 100
SPIKES = 1000
MAX_SPIKED_SHARE = 0.2
"""Of the sites: about the paper's 1,000 in 5,112."""
LOWEST_VAF = 1e-4
MIN_READS, MIN_RATIO = 5, 3
"""The paper's rule of thumb."""
VAF_RANGES = {"under 0.1%": 1e-3, "0.1 to 1%": 1e-2, "1 to 10%": 1e-1, "over 10%": 1}
ERROR_RANGES = {"under 0.01%": 1e-4, "0.01 to 0.1%": 1e-3, "over 0.1%": 1}
MARGINS = {"fails it": 1, "meets it, near its edge": 2, "meets it twice over": np.inf}


def substitutions(cohort: Cohort) -> Cohort:
    """The paper's kind of site, where every batch is deep enough for `needlestack`."""
    sites = cohort.sites
    batches = cohort.sheet.groupby("batch").indices.values()
    deep = np.all([deep_enough(sites.depth_total[:, columns]) for columns in batches], axis=0)
    kept = sites.take(deep & has_change(sites, "all changes"))
    if len(kept) < MIN_SITES:
        raise DataError(
            f"These figures need {MIN_SITES} substitution sites at which 10 libraries of each "
            f"batch are deeper than 30x. This cohort has {len(kept)}."
        )
    return replace(cohort, sites=kept)


def error_rates(fit: Fit) -> pd.DataFrame:
    """For each fitted substitution, its `change`, whether it is a `transition`, and its `error_rate`."""
    table = fit.sites.table
    columns = {
        "change": table["ref"] + ">" + table["alt"],
        "transition": has_change(fit.sites, "transitions"),
        "error_rate": np.where(fit.inverted, np.nan, fit.error_rate).mean(axis=1),
    }
    return pd.DataFrame(columns).dropna()


def in_all_libraries(called: np.ndarray, specimens: np.ndarray) -> np.ndarray:
    """By site and library: whether every library of its specimen has the call."""
    return pd.DataFrame(called.T).groupby(specimens).transform("all").to_numpy().T


def faint_calls(fit: Fit, model: Model, specimens: np.ndarray) -> pd.DataFrame:
    """The calls under 20%, which in healthy donors are taken to be false: row, vaf, qval, replicated."""
    called = (fit.qval >= model.min_qval) & ~fit.inverted
    vaf = fit.sites.alt_total / np.maximum(fit.sites.depth_total, 1)
    faint = np.nonzero(called & (vaf < CARRIER_VAF))
    replicated = in_all_libraries(called, specimens)[faint]
    return pd.DataFrame({"row": faint[0], "vaf": vaf[faint], "qval": fit.qval[faint], "replicated": replicated})


def example_sites(rng: np.random.Generator, cohort: Cohort, fit: Fit, model: Model) -> dict[str, Fit]:
    """Figure 2: the noisiest site without a call, a faint added variant, and a call that its replicate lacks."""
    rate = error_rates(fit)["error_rate"][lambda rate: fit.qval[rate.index].max(axis=1) < model.min_qval].sort_values()
    rows = rate.index.to_numpy()
    typical = rows[[len(rows) // 2]]
    vaf = np.clip(4 * MIN_READS / cohort.sites.take(typical).depth_total.mean(axis=1), 1e-3, 0.5)
    added, _ = spiked(rng, cohort, typical, vaf)
    examples = {"Noisy, no call": fit.take(rows[-1:]), "An added variant": added.fit(model, typical)}
    lone = faint_calls(fit, model, cohort.specimens).query("not replicated").sort_values("qval")["row"]
    return examples | ({"Called in one library only": fit.take(lone.to_numpy()[[len(lone) // 2]])} if len(lone) else {})


def spiked(rng: np.random.Generator, cohort: Cohort, rows: np.ndarray, vaf: np.ndarray) -> tuple[Cohort, np.ndarray]:
    """Turn reference reads into a variant at each of these sites, in one specimen; and which libraries are its."""
    sites, specimens = cohort.sites, cohort.specimens
    carries = specimens == rng.choice(np.unique(specimens), len(rows))[:, None]
    changed = rng.binomial(sites.ref[rows], (vaf[:, None] * carries)[..., None])
    table, bases = sites.table.iloc[rows], cohort.counts["bases"].to_numpy().copy()
    position = pd.MultiIndex.from_arrays([cohort.counts[name].to_numpy() for name in ("chrom", "pos")]).get_indexer(
        pd.MultiIndex.from_frame(table[["chrom", "pos"]])
    )
    for at, ref, alt, reads in zip(position, table["ref"], table["alt"], changed, strict=True):
        # Two variants at one position share its reference reads.
        reads = np.minimum(reads, bases[:, at, :, "ACGT".index(ref)])
        bases[:, at, :, "ACGT".index(ref)] -= reads
        bases[:, at, :, "ACGT".index(alt)] += reads
    counts = cohort.counts.assign(bases=cohort.counts["bases"].copy(data=bases))
    sheet = cohort.sheet.assign(control=cohort.sheet["control"] & ~carries.any(axis=0))
    return replace(cohort, counts=counts, sheet=sheet), carries


def spike_in(rng: np.random.Generator, cohort: Cohort, models: dict[str, Model], rates: pd.DataFrame) -> pd.DataFrame:
    """One batch of added variants, with a column for each method: whether it calls them in all their libraries."""
    rows = np.sort(rng.choice(rates.index, min(SPIKES, round(MAX_SPIKED_SHARE * len(rates))), replace=False))
    vaf, error_rate = LOWEST_VAF ** rng.random(len(rows)), rates["error_rate"][rows].to_numpy()
    cohort, carries = spiked(rng, cohort, rows, vaf)
    reads = vaf * cohort.sites.take(rows).depth_total.mean(axis=1, where=carries)
    variants = pd.DataFrame({"vaf": vaf, "reads": reads, "error_rate": error_rate})
    for method, model in models.items():
        variants[method] = (cohort.fit(model, rows).qval >= model.min_qval).all(axis=1, where=carries)
    margin = np.minimum(reads / MIN_READS, vaf / error_rate / MIN_RATIO)
    return variants.assign(
        vaf_range=_ranges(vaf, VAF_RANGES), error_range=_ranges(error_rate, ERROR_RANGES), rule=_ranges(margin, MARGINS)
    )


def _ranges(values: np.ndarray, upper_ends: dict[str, float]) -> pd.Categorical:
    return pd.cut(values, [0, *upper_ends.values()], labels=list(upper_ends), include_lowest=True)
