"""Observations of a Fit, each one site in one sample, as the rows of a table."""

import numpy as np
import pandas as pd
from scipy import special

from lowvaf.counts import SITE_KEY, is_snv
from lowvaf.evidence import STRANDS, SUPPORTS, are_molecules, kinds_along, sum_by_strand, sum_by_support
from lowvaf.models.base import Fit
from lowvaf.models.sites import total

CONFIDENCE = 0.95


def observation_table(fit: Fit, site: np.ndarray, column: np.ndarray) -> pd.DataFrame:
    """The counts and scores of some observations. `site` and `column` lead back into the fit."""
    return pd.DataFrame(
        {
            "site": site,
            "column": column,
            "sample": pd.array(fit.sites.samples[column], dtype=str),
            **{name: fit.sites.table[name].array[site] for name in SITE_KEY},
            "depth": total(fit.sites.depth[site, column]),
            "alt_count": total(fit.sites.alt[site, column]),
            "error_rate": fit.error_rate[site, column],
            "qval": fit.qval[site, column],
            "log_p": fit.log_p[site, column],
            "shared_by_all": fit.shared_by_all[site, column],
            "p_value": np.exp(fit.log_p[site, column]),
        }
    )


def sites_to_read(fit: Fit, site: np.ndarray, column: np.ndarray) -> pd.DataFrame:
    """The table of some observations, with all that `Reads.traits` needs."""
    return observation_table(fit, site, column).assign(end=fit.sites.table["end"].to_numpy()[site])


def indices_of(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The index of a table's observations into any array by site and sample."""
    return table["site"].to_numpy(), table["column"].to_numpy()


def by_kind(name: str, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Counts by evidence as columns: NAME_fwd and so on for each strand and, of molecules, for each support too."""
    kinds = kinds_along(counts)
    columns = dict(zip(STRANDS, sum_by_strand(counts, kinds).T, strict=True))
    if are_molecules(kinds):
        columns |= zip(SUPPORTS, sum_by_support(counts, kinds).T, strict=True)
    return {f"{name}_{kind}": values for kind, values in columns.items()}


def fraction(count: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Count over depth; NaN where there is no depth."""
    return count / np.where(depth > 0, depth, np.nan)


def with_fractions(table: pd.DataFrame) -> pd.DataFrame:
    """Add `vaf` and its exact binomial (Clopper-Pearson) confidence interval."""
    count, depth = table["alt_count"].to_numpy(), table["depth"].to_numpy()
    tail = (1 - CONFIDENCE) / 2
    low = np.where(count > 0, special.betaincinv(count, depth - count + 1, tail), 0)
    high = np.where(count < depth, special.betaincinv(count + 1, depth - count, 1 - tail), 1)
    unknown = np.where(depth > 0, 0, np.nan)
    return table.assign(vaf=fraction(count, depth), vaf_low=low + unknown, vaf_high=high + unknown)


def names_where(chosen: np.ndarray, names: np.ndarray, separator: str = ", ") -> np.ndarray:
    """For each row of a mask, the distinct names of its true columns, joined."""
    joined = np.full(len(chosen), "", dtype=object)
    rows = np.flatnonzero(chosen.any(axis=1))
    if len(rows):
        packed = np.ascontiguousarray(np.packbits(chosen[rows], axis=1))
        _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        texts = [separator.join(dict.fromkeys(names[chosen[row]])) for row in rows[first]]
        joined[rows] = np.array(texts, dtype=object)[pattern]
    return joined


def whole_changes(table: pd.DataFrame) -> pd.Series:
    """The `linked` column: each multi-base substitution or deletion-insertion as `pos:REF>ALT`; empty for the rest."""
    ref, alt = table["ref"].str, table["alt"].str
    is_plain = is_snv(table) | (np.minimum(ref.len(), alt.len()) == 1) & (ref[:1] == alt[:1])
    return (table["pos"].astype(str) + ":" + table["ref"] + ">" + table["alt"]).mask(is_plain, "")
