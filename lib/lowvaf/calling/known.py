"""Known variants: each listed variant in each sample, tested with no penalty for discovery."""

import numpy as np
import pandas as pd

from lowvaf.calling import artefacts
from lowvaf.calling.context import CallingContext, is_detected
from lowvaf.calling.filters import REASONS, failures, spelled_out
from lowvaf.calling.links import fragments_with_both
from lowvaf.calling.observations import indices_of, observation_table, with_fractions
from lowvaf.calling.power import cell_limits, has_power, molecule_limits, scores_at
from lowvaf.counts import MIN_LINK_COUNT, SITE_KEY
from lowvaf.models.base import Fit

COMPLEX_NOTE = "not tested: aligners split a complex change into an indel and SNVs, so look for those in the calls"


def sites_of(known: pd.DataFrame) -> pd.DataFrame:
    """The sites that a run must fit in order to report these variants."""
    return _parts(known)[SITE_KEY].drop_duplicates(ignore_index=True)


def known_parts(fit: Fit, known: pd.DataFrame) -> pd.DataFrame:
    """The `site` of each part of each `variant` (its row of `known`) that the fit holds in full, in order."""
    sites = fit.sites.table[SITE_KEY].assign(site=np.arange(len(fit.sites)))
    found = _parts(known).merge(sites, on=SITE_KEY)
    found = found[found.groupby("variant")["site"].transform("size") == found["parts"]]
    # A table or a VCF may list a substitution of several bases whole.
    whole = known[SITE_KEY].assign(variant=np.arange(len(known)), parts=1).merge(sites, on=SITE_KEY)
    return pd.concat([whole, found[~found["variant"].isin(whole["variant"])]], ignore_index=True)


def known_table(
    fit: Fit,
    context: CallingContext,
    known: pd.DataFrame,
    parts: pd.DataFrame,
    links: pd.DataFrame | None,
    candidates: pd.DataFrame,
) -> pd.DataFrame:
    """One row for each variant of `parts` and each sample. A variant of several SNVs is as weak as its weakest."""
    sample_count = len(fit.sites.samples)
    part, column = np.indices((len(parts), sample_count)).reshape(2, -1)
    tests = observation_table(fit, parts["site"].to_numpy()[part], column).assign(
        variant=parts["variant"].to_numpy()[part]
    )
    tests["first_site"] = tests.groupby("variant")["site"].transform("first")
    key = ["variant", "column"]
    phased = np.zeros(len(tests), bool)
    if links is not None and (parts["parts"] > 1).any():
        together = tests.assign(both=fragments_with_both(tests, links)).groupby(key)["both"].transform("min")
        phased = together.notna().to_numpy()
        count = np.minimum(together[phased], tests.loc[phased, "alt_count"]).to_numpy(np.int64)
        qval, log_p = scores_at(fit, context.model, *indices_of(tests[phased]), count)
        tests.loc[phased, "alt_count"] = count
        tests.loc[phased, "qval"] = qval
        tests.loc[phased, "log_p"] = log_p
        tests.loc[phased, "p_value"] = np.exp(log_p)
    tests["lod"] = cell_limits(fit, context, *indices_of(tests), True, np.where(phased, MIN_LINK_COUNT, 1))
    # Reads too few to show even an inherited variant say nothing of its absence.
    germline = np.full(len(tests), np.nan)
    tests["lod"] = tests["lod"].where(has_power(fit, context, *indices_of(tests), germline, known=True))
    tests["lod"] = tests.groupby(key)["lod"].transform("max", skipna=False)
    tests = tests.sort_values(["first_site", *key, "p_value", "alt_count"], ascending=[True, True, True, False, True])
    table = with_fractions(tests.drop_duplicates(key).reset_index(drop=True))

    qval, log_p, alt_count = (table[name].to_numpy() for name in ("qval", "log_p", "alt_count"))
    detected, testable = is_detected(qval, log_p, alt_count, context.min_qval), table["lod"].notna()
    undetermined = (detected | testable) & table["shared_by_all"]
    by_input = table["lod"] <= molecule_limits(fit, context)[table["column"].to_numpy()]
    verdicts = table[["site", "column"]].merge(candidates, on=["site", "column"], how="left")
    doubts = failures(verdicts).drop(columns="low_qval").eq(True).assign(shared_by_all=undetermined)
    # An artefact's fragments show neither that the variant is there nor, since they would hide it, that it is not.
    is_artefact = detected & doubts[list(artefacts.REASONS)].any(axis=1)
    table["lod"] = table["lod"].mask(is_artefact)
    return table.assign(
        **{name: known[name].array[table["variant"].to_numpy()] for name in [*SITE_KEY, "name"]},
        status=np.select(
            [undetermined | is_artefact, detected, testable],
            ["undetermined", "detected", "not_detected"],
            "no_coverage",
        ),
        lod_basis=np.select([is_artefact, by_input, testable], ["", "input-limited", "read-limited"], ""),
        filter=np.where(detected | undetermined, spelled_out(doubts), ""),
        specimen=context.sheet_of(fit)["specimen"].array[table["column"].to_numpy()],
        linked=verdicts["linked"].fillna("").where(detected, ""),
        note=np.select(
            [undetermined, is_artefact, detected, ~testable, doubts["strand_bias"]],
            [
                REASONS["shared_by_all"].lower(),
                "the fragments that show it look like an artefact of the reads",
                "",
                "too few reads or molecules to test",
                "seen on one strand, which is taken for an artefact",
            ],
            "",
        ),
    )


def uncovered_table(known: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """The rows of variants that lie outside the counts."""
    ref, alt = known["ref"].str, known["alt"].str
    is_complex = (ref.len() != alt.len()) & ((np.minimum(ref.len(), alt.len()) > 1) | (ref[:1] != alt[:1]))
    known = known.assign(note=np.where(is_complex, COMPLEX_NOTE, "not among the counted positions or alleles"))
    return untested_table(known, samples).assign(status="no_coverage")


def untested_table(variants: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    table = variants.merge(samples["specimen"].rename_axis("sample").reset_index(), how="cross")
    return table.assign(status="untested", depth=0, alt_count=0, linked="")


def _parts(known: pd.DataFrame) -> pd.DataFrame:
    """Each `variant` as the alleles that a pileup counts, of which it has `parts`: several only if it is an MNV."""
    variants = known[SITE_KEY].assign(variant=np.arange(len(known)), parts=1)
    lengths = variants["ref"].str.len()
    several = (lengths > 1) & (lengths == variants["alt"].str.len())
    if not several.any():
        return variants
    snvs = pd.DataFrame(
        [
            (chrom, pos + offset, before, after, variant)
            for chrom, pos, ref, alt, variant, _ in variants[several].itertuples(index=False)
            for offset, (before, after) in enumerate(zip(ref, alt, strict=True))
            if before != after
        ],
        columns=[*SITE_KEY, "variant"],
    )
    snvs["parts"] = snvs.groupby("variant")["pos"].transform("size")
    return pd.concat([variants[~several], snvs], ignore_index=True)
