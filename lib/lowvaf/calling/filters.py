"""The checks that a candidate can fail. Each has one name: in the options, the tables, the VCF and the report.

A table of candidates has a true-or-false column `fails_NAME` and another `flags_NAME` for each filter. Its `filter`
and `flags` spell those out for people to read.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowvaf.calling import artefacts
from lowvaf.calling.context import CallingContext
from lowvaf.calling.homologs import MANY_MISMATCHES
from lowvaf.calling.inherited import is_foreign, is_unpaired_germline
from lowvaf.calling.neighbours import NEARBY_BASES, beside_stronger_variant, misaligned_indel
from lowvaf.calling.observations import names_where
from lowvaf.config.calling import CallingOptions
from lowvaf.counts import is_snv
from lowvaf.models.base import Fit
from lowvaf.models.sites import total

PASS = "PASS"
FAILS, FLAGS = "fails_", "flags_"
MAX_RVSB = 0.85
MAX_FS = 30.0
GERMLINE_VAF = 0.2
"""Under this fraction an allele is not inherited."""
MISALIGNED_END = 25
OVERLOAD_RATIO = 10
MIN_OVERLOAD = 20

Test = Callable[[pd.DataFrame, CallingContext], pd.Series | np.ndarray]


@dataclass(frozen=True)
class Filter:
    name: str
    reason: str
    test: Test
    """Which of the candidates fail. They are only flagged if the filter is switched off."""
    flag: Test | None = None
    """Which of them are flagged in any case."""

    def is_on(self, options: CallingOptions) -> bool:
        """A filter with no switch of its name in the options is always on."""
        return getattr(options.filters, self.name, True)


def _is_uneven(rows: pd.DataFrame) -> pd.Series:
    return (rows["rvsb"] > MAX_RVSB) & (rows["fs"] > MAX_FS)


def _is_explained_by_neighbour(rows: pd.DataFrame, run: CallingContext) -> np.ndarray:
    if run.options.nearby_rule == "paper":
        return beside_stronger_variant(rows, run.min_qval)
    # An aligner spells an indel as mismatches only near a read's end.
    is_inside = (is_snv(rows) & (rows["alt_end_distance"] > MISALIGNED_END)).to_numpy()
    return misaligned_indel(rows, run.min_qval, run.genome) & ~is_inside


def _of_the_reads(name: str) -> Filter:
    """`read_evidence` gives these verdicts, each as a column."""
    flag = _is_in_cluster if name == "many_mismatches" else None
    return Filter(name, artefacts.REASONS[name], lambda rows, run: rows[name], flag)


def _is_in_cluster(rows: pd.DataFrame, run: CallingContext) -> pd.Series:
    return rows["linked_mismatches"] >= MANY_MISMATCHES


FILTERS = (
    Filter(
        "low_qval",
        "The qval is under the threshold",
        lambda rows, run: (rows["qval"] < run.min_qval) & ~rows["shared_by_all"],
    ),
    Filter(
        "shared_by_all",
        "Every sample shows the allele alike, and nothing says whether it is error",
        lambda rows, run: rows["shared_by_all"],
    ),
    Filter(
        "strand_bias",
        f"RVSB is over {MAX_RVSB}, FS is over {MAX_FS:g}, and the other strand does not bear the allele out",
        lambda rows, run: _is_uneven(rows) & rows["one_strand"],
        flag=lambda rows, run: _is_uneven(rows),
    ),
    Filter(
        "nearby_variant",
        f"The sample has a much stronger variant within {NEARBY_BASES} bases. Only a misaligned indel fails a call",
        _is_explained_by_neighbour,
        flag=lambda rows, run: beside_stronger_variant(rows, run.min_qval),
    ),
    Filter(
        "unresolved",
        "No read reaches the middle of the insertion, so its length is unknown. Ns stand for what was not read",
        lambda rows, run: rows["alt"].str.contains("N", regex=False),
    ),
    *map(_of_the_reads, artefacts.REASONS),
    Filter(
        "discordant_replicates",
        "Another library of the specimen had the power to show the allele and does not",
        lambda rows, run: rows["replicates"] == "discordant",
    ),
    Filter(
        "blocklist",
        "The allele is in the run's blocklist",
        lambda rows, run: run.blocklist.holds(rows) if run.blocklist else np.zeros(len(rows), bool),
    ),
    Filter(
        "overloaded_library",
        f"The library has over {OVERLOAD_RATIO} times the faint calls of the median library",
        lambda rows, run: rows["sample"].isin(run.overloaded),
    ),
    Filter(
        "contamination",
        "The sample holds another person's DNA, which accounts for the allele",
        lambda rows, run: is_foreign(rows),
    ),
    Filter(
        "likely_germline",
        "The allele is in half of the fragments or in nearly all, and the sample has no normal to ask",
        lambda rows, run: is_unpaired_germline(rows, run.samples),
    ),
    Filter(
        "inverted_site",
        "Most samples are homozygous for the allele, so the method tested the reference allele instead",
        lambda rows, run: rows["inverted_site"],
    ),
)
REASONS = {check.name: check.reason for check in FILTERS}


def with_filters(candidates: pd.DataFrame, context: CallingContext) -> pd.DataFrame:
    """Add what each filter finds."""
    columns = {}
    for check in FILTERS:
        tripped = np.asarray(check.test(candidates, context), bool)
        failed = columns[FAILS + check.name] = tripped & check.is_on(context.options)
        noted = tripped if check.flag is None else tripped | np.asarray(check.flag(candidates, context), bool)
        columns[FLAGS + check.name] = noted & ~failed
    table = pd.concat([candidates, pd.DataFrame(columns, candidates.index)], axis=1)
    return table.assign(filter=spelled_out(failures(table)), flags=spelled_out(flagged(table), ""))


def failures(candidates: pd.DataFrame) -> pd.DataFrame:
    """Whether each row fails each filter, by the filter's name."""
    return _by_name(candidates, FAILS)


def flagged(candidates: pd.DataFrame) -> pd.DataFrame:
    """Whether each filter flags each row without failing it, by the filter's name."""
    return _by_name(candidates, FLAGS)


def spelled_out(tripped: pd.DataFrame, if_none: str = PASS) -> np.ndarray:
    """The names of each row's true columns, as a VCF joins them."""
    names = names_where(tripped.to_numpy(bool), tripped.columns.to_numpy(), ";")
    return np.where(names == "", if_none, names)


def reaching_threshold(candidates: pd.DataFrame) -> pd.DataFrame:
    """All but the near misses: the calls, whether they pass or are filtered, and what is shared by all."""
    return candidates[~candidates["fails_low_qval"]]


def _by_name(candidates: pd.DataFrame, prefix: str) -> pd.DataFrame:
    names = {column: column.removeprefix(prefix) for column in candidates.columns if column.startswith(prefix)}
    return candidates[list(names)].rename(columns=names)


def call_load(fit: Fit, min_qval: float) -> np.ndarray:
    """Each sample's number of faint calls. Germline calls say nothing of a library's quality."""
    site, column = np.nonzero((fit.qval >= min_qval) & ~fit.inverted & ~fit.shared_by_all)
    faint = total(fit.sites.alt[site, column]) < GERMLINE_VAF * total(fit.sites.depth[site, column])
    return np.bincount(column[faint], minlength=len(fit.sites.samples))


def overloaded_samples(load: np.ndarray, samples: pd.DataFrame) -> tuple[str, ...]:
    """The libraries whose load over the whole run is implausible. `samples` is the sheet."""
    return tuple(samples.index[load > max(MIN_OVERLOAD, OVERLOAD_RATIO * float(np.median(load)))])
