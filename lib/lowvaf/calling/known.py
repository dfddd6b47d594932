"""Known variants: each listed variant in each sample, tested with no penalty for discovery."""

import numpy as np
import pandas as pd

from lowvaf.calling import artefacts
from lowvaf.calling.context import CallingContext, is_detected
from lowvaf.calling.filters import REASONS, failures, reaching_threshold, spelled_out
from lowvaf.calling.observations import by_kind, indices_of, observation_table, whole_changes, with_fractions
from lowvaf.calling.power import has_power, molecule_limits, observation_limits
from lowvaf.counts import SITE_KEY, is_snv
from lowvaf.evidence import are_molecules, kinds_along
from lowvaf.models.base import Fit

LONG_INSERTION = 10
"""Over this length, an insertion may be a copy of the bases beside it, with a change of its own."""


def known_sites(fit: Fit, known: pd.DataFrame) -> pd.DataFrame:
    """The `name` and `site` of each `variant` (its row of `known`) that the fit holds, in the order of the sites."""
    sites = fit.sites.table[SITE_KEY].assign(site=np.arange(len(fit.sites)))
    return sites.merge(known[[*SITE_KEY, "name"]].assign(variant=np.arange(len(known))), on=SITE_KEY)


def known_table(fit: Fit, context: CallingContext, variants: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    """One row for each of some `known_sites` and each sample."""
    row, column = np.indices((len(variants), len(fit.sites.samples))).reshape(2, -1)
    table = with_fractions(observation_table(fit, variants["site"].to_numpy()[row], column))
    table["lod"] = observation_limits(fit, context, *indices_of(table), True)
    # Reads too few to show even an inherited variant say nothing of its absence.
    germline = np.full(len(table), np.nan)
    table["lod"] = table["lod"].where(has_power(fit, context, *indices_of(table), germline, known=True))

    qval, log_p, alt_count = (table[name].to_numpy() for name in ("qval", "log_p", "alt_count"))
    detected, testable = is_detected(qval, log_p, alt_count, context.min_qval), table["lod"].notna()
    undetermined = (detected | testable) & table["shared_by_all"]
    unit = "molecule" if are_molecules(kinds_along(fit.sites.depth)) else "read"
    by_input = table["lod"] <= molecule_limits(fit, context)[table["column"].to_numpy()]
    verdicts = table[["site", "column"]].merge(candidates, on=["site", "column"], how="left")
    doubts = failures(verdicts).drop(columns="low_qval").eq(True).assign(shared_by_all=undetermined)
    # An artefact's fragments show neither that the variant is there nor, since they would hide it, that it is not.
    is_artefact = detected & doubts[list(artefacts.REASONS)].any(axis=1)
    within, in_copy = _within_calls(table, candidates)
    # Beside a duplication's junction, an SNV in one copy and a new base at the junction give the same molecule.
    in_copy &= ~detected
    has_no_limit = is_artefact | in_copy
    table["lod"] = table["lod"].mask(has_no_limit)
    return table.assign(
        **{name: variants[name].array[row] for name in ("variant", "name")},
        **by_kind("alt", fit.sites.alt[indices_of(table)]),
        **by_kind("depth", fit.sites.depth[indices_of(table)]),
        status=np.select(
            [undetermined | has_no_limit, detected, testable],
            ["undetermined", "detected", "not_detected"],
            "no_coverage",
        ),
        lod_basis=np.select([has_no_limit, by_input, testable], ["", "input-limited", f"{unit}-limited"], ""),
        filter=np.where(detected | undetermined, spelled_out(doubts), ""),
        specimen=context.sheet_of(fit)["specimen"].array[table["column"].to_numpy()],
        linked=whole_changes(table).where(detected, within),
        note=np.select(
            [
                undetermined,
                is_artefact,
                detected,
                in_copy,
                within != "",
                ~testable & ~is_snv(table),
                ~testable,
                doubts["strand_bias"],
            ],
            [
                REASONS["shared_by_all"].lower(),
                "the fragments that show it look like an artefact of the reads",
                "",
                "the sample has this base in one copy of the duplication " + within,
                "the sample has " + within + " in its place",
                "too few fragments could tell this allele from the reference",
                "too few reads or molecules to test",
                "seen on one strand, which is taken for an artefact",
            ],
            "",
        ),
    )


def _within_calls(table: pd.DataFrame, candidates: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each row that is a part of another call of its sample, or all but the same, that call as `pos:REF>ALT`; and
    whether it is a substitution in one copy of a duplication."""
    within, in_copy = np.full(len(table), "", dtype=object), np.zeros(len(table), bool)
    site, column, chrom, pos, ref, alt = (table[name].to_numpy() for name in ("site", "column", *SITE_KEY))
    for call in reaching_threshold(candidates[~is_snv(candidates)]).itertuples():
        growth = len(call.alt) - len(call.ref)
        # A duplication with an SNV in one copy is one insertion, whose repeat stops just short of that SNV.
        may_be_copy = growth > LONG_INSERTION and call.end - call.pos >= growth - LONG_INSERTION
        near = np.flatnonzero((column == call.column) & (call.pos - 1 <= pos) & (pos <= call.end + may_be_copy))
        for row in near[(chrom[near] == call.chrom) & (site[near] != call.site)]:
            at = pos[row] - call.pos
            if len(ref[row]) == len(alt[row]):
                is_part = (call.linked or may_be_copy) and any(
                    start >= 0 and call.alt.startswith(alt[row], start) for start in (at, at + growth)
                )
                in_copy[row] |= bool(is_part and may_be_copy)
            else:
                is_part = len(alt[row]) - len(ref[row]) == growth
            within[row] = f"{call.pos}:{call.ref}>{call.alt}" if is_part else within[row]
    return within, in_copy


def uncovered_table(known: pd.DataFrame, samples: pd.DataFrame, from_reads: bool) -> pd.DataFrame:
    """The rows of variants that lie outside the counts."""
    unlisted = "not tested: the counts do not list this allele, and without reads it cannot be counted"
    known = known.assign(
        note=np.where(from_reads | is_snv(known), "not among the counted positions or alleles", unlisted)
    )
    return untested_table(known, samples).assign(status="no_coverage")


def untested_table(variants: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    table = variants.merge(samples["specimen"].rename_axis("sample").reset_index(), how="cross")
    return table.assign(status="untested", depth=0, alt_count=0, linked="")
