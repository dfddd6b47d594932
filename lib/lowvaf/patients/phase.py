"""Tracked variants that share a fragment. Two errors on one molecule are far rarer than one (Kurtz et al. 2021).

Neighbours are known to be in phase once the patient's own fragments show them together. Those fragments then leave
the counts of the single variants, so that none counts twice, and form a count of their own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowvaf.counts import SITE_KEY, is_snv
from lowvaf.models.base import Fit
from lowvaf.patients.pooled import Observations

REACH = 200
"""The most bases from a group's first variant to its last."""
MAX_GROUP, MAX_GROUPS = 12, 100
ERROR_CORRELATION, LEAST_DOUBLE_RATE = 10, 1e-7
"""Errors gather on poor reads, so two are commoner than the product of their rates."""
RICH = 10
SAME_EVENT = 2
"""Changes within so many bases can be one lesion, and so count as one site."""

Reader = Callable[[int, list[np.ndarray]], list[tuple[np.ndarray, np.ndarray]]]
"""For a sample and groups of rows of SITE_KEY: by fragment and variant, which cover it and which carry it."""


@dataclass(frozen=True)
class Group:
    variants: np.ndarray
    """Rows of the list."""
    share: np.ndarray
    """Of the tumour's fragments that carry each variant, the share that show another of the group too."""
    mean_size: float
    """The group's variants on such a fragment."""
    doubles: np.ndarray
    """By sample, the fragments that carry two or more."""
    on_doubles: np.ndarray
    """By sample and variant, how many of those carry it."""


def find_groups(
    table: pd.DataFrame, data: Observations, depth: np.ndarray, own: np.ndarray, read: Reader
) -> list[Group]:
    """Reads are opened only where a sample's counts show two neighbours, since elsewhere no fragment can have both."""
    count = data.count.sum(axis=2) * data.exposure.any(axis=2)
    shown, error_rate = count > 0, data.errors.sum(axis=2) / np.maximum(depth, 1)
    clusters, pos = _neighbours(table, shown[own].any(axis=0)), table["pos"].to_numpy()
    clusters = [rows for rows in clusters if (shown[own][:, rows].sum(axis=1) > 1).any()]
    clusters = sorted(clusters, key=lambda rows: np.diff(pos[rows]).min())[:MAX_GROUPS]

    # A sample that is rich in a cluster's variants, and shows them apart, spares reading the rest.
    richest = np.flatnonzero(own)[count[own].sum(axis=1).argmax()]
    is_rich = count[richest] > RICH + 3 * error_rate[richest] * depth[richest]
    rich = [rows for rows in clusters if is_rich[rows].all()]
    in_richest = zip(rich, _read(table, rich, shown, [richest], read), strict=True)
    clusters = [rows for rows in clusters if not is_rich[rows].all()]
    clusters += [rows for rows, seen in in_richest if np.count_nonzero(_shares(seen, error_rate[:, rows])) > 1]

    linked = []
    for rows, seen in zip(clusters, _read(table, clusters, shown, np.flatnonzero(own), read), strict=True):
        if np.count_nonzero(kept := _shares(seen, error_rate[:, rows]) > 0) > 1:
            linked.append(
                (rows[kept], {sample: (covers[:, kept], has[:, kept]) for sample, (covers, has) in seen.items()})
            )
    if sum(len(_doubles(carries)) for _, seen in linked for _, carries in seen.values()) < 2:
        return []
    in_others = _read(table, [rows for rows, _ in linked], shown, np.flatnonzero(~own), read)
    return [
        _group(rows, seen, others, error_rate[:, rows]) for (rows, seen), others in zip(linked, in_others, strict=True)
    ]


def superseded(fit: Fit, is_joined: np.ndarray) -> np.ndarray:
    """The sites to drop, so that adjacent SNVs are tracked either as the change that they spell or apart.

    They are joined if the patient's fragments show that change at least half as often as they show its SNVs alone.
    """
    table, sites = fit.sites.table, fit.sites
    excess = (sites.alt_total - np.nan_to_num(fit.error_rate) * sites.depth_total).sum(axis=1)
    dropped = np.zeros(len(table), bool)
    for row in np.flatnonzero(is_joined):
        chrom, pos, ref = table.loc[row, ["chrom", "pos", "ref"]]
        pieces = is_snv(table) & (table["chrom"] == chrom) & table["pos"].between(pos, pos + len(ref) - 1)
        dropped[pieces if sites.alt[row].any() and excess[row] >= excess[pieces].sum() / 2 else row] = True
    return dropped


def _neighbours(table: pd.DataFrame, chosen: np.ndarray) -> list[np.ndarray]:
    """Runs of two or more of the chosen variants that one fragment could cover."""
    chrom, pos = table["chrom"].to_numpy(), table["pos"].to_numpy()
    # Alleles that overlap are rivals for one place, though a read may fit both better than the reference.
    overlaps = (chrom[1:] == chrom[:-1]) & (pos[1:] < (pos + table["ref"].str.len().to_numpy())[:-1])
    runs: list[list[int]] = []
    for row in np.flatnonzero(chosen & ~np.r_[overlaps, False] & ~np.r_[False, overlaps]).tolist():
        run = runs[-1] if runs else []
        if 0 < len(run) < MAX_GROUP and chrom[row] == chrom[run[0]] and pos[row] - pos[run[0]] <= REACH:
            run.append(row)
        else:
            runs.append([row])
    return [np.array(run) for run in runs if len(run) > 1]


def _read(
    table: pd.DataFrame, clusters: list[np.ndarray], shown: np.ndarray, samples: Iterable[int], read: Reader
) -> list[dict[int, tuple[np.ndarray, np.ndarray]]]:
    """For each cluster, the fragments of each sample that shows two of its variants."""
    found: list[dict] = [{} for _ in clusters]
    alleles = table[SITE_KEY].to_numpy()
    for sample in samples:
        if wanted := [number for number, rows in enumerate(clusters) if shown[sample, rows].sum() > 1]:
            fragments = read(sample, [alleles[clusters[number]] for number in wanted])
            for number, seen in zip(wanted, fragments, strict=True):
                found[number][sample] = seen
    return found


def _doubles(carries: np.ndarray) -> np.ndarray:
    return carries[carries.sum(axis=1) > 1]


def _shares(own: dict, error_rate: np.ndarray) -> np.ndarray:
    """`Group.share`: how often a neighbour is covered, times how often it is then there beyond chance.

    A variant of a later subclone is often seen without its neighbours, and two strong ones can meet by chance.
    """
    covering, spanning, carrying, together, by_chance = np.zeros((5, error_rate.shape[1]))
    for sample, (covers, carries) in own.items():
        spans = covers & (covers.sum(axis=1, keepdims=True) > 1)
        carriers, lacks, both = (carries & spans).sum(axis=0), spans & ~carries, _doubles(carries).sum(axis=0)
        covering += covers.sum(axis=0)
        spanning += spans.sum(axis=0)
        together += both
        carrying += np.maximum(carriers - error_rate[sample] * spans.sum(axis=0), both)
        by_chance += carriers * (lacks & carries.any(axis=1, keepdims=True)).sum(axis=0) / (lacks.sum(axis=0) + 1)
    linkage = (together - by_chance) / np.maximum(carrying - by_chance, 1)
    return spanning / np.maximum(covering, 1) * linkage * (together > by_chance + 3 * np.sqrt(by_chance))


def _group(rows: np.ndarray, own: dict, others: dict, error_rate: np.ndarray) -> Group:
    doubles, on_doubles = np.zeros(len(error_rate)), np.zeros(error_rate.shape)
    for sample, (_, carries) in (own | others).items():
        doubles[sample], on_doubles[sample] = len(_doubles(carries)), _doubles(carries).sum(axis=0)
    mean_size = max(on_doubles.sum() / max(doubles.sum(), 1), 2)
    return Group(rows, _shares(own, error_rate), mean_size, doubles, on_doubles)


def with_groups(data: Observations, depth: np.ndarray, own: np.ndarray, groups: list[Group]) -> Observations:
    """The observations with one more variant for each group, whose fragments are filed under the first kind."""
    count, errors, clumping, exposure = (
        np.pad(values, ((0, 0), (0, len(groups)), (0, 0))) for values in vars(data).values()
    )
    for column, group in enumerate(groups, data.count.shape[1]):
        rows = group.variants
        single = data.count[:, rows].sum(axis=2)
        count[:, rows] *= np.clip(1 - group.on_doubles / np.maximum(single, 1), 0, 1)[..., None]
        exposure[:, rows] *= (1 - group.share)[:, None]
        spanning = depth[:, rows] @ group.share / group.mean_size
        rates = data.errors[:, rows].sum(axis=2) / np.maximum(depth[:, rows], 1)
        by_chance = ERROR_CORRELATION * (rates.sum(axis=1) ** 2 - (rates**2).sum(axis=1)) / 2
        # Misaligned reads can bring both changes into anybody's sample.
        seen, looked_at = (values[~own].sum() - values * ~own for values in (group.doubles, spanning))
        count[:, column, 0] = group.doubles
        errors[:, column, 0] = spanning * (by_chance + LEAST_DOUBLE_RATE + seen / np.maximum(looked_at, 1))
        clumping[:, column, 0] = errors[:, column, 0]
        exposure[:, column, 0] = data.exposure[:, rows].sum(axis=2) @ group.share / group.mean_size
    return Observations(count, errors, clumping, exposure)
