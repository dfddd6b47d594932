"""From the scores of one stretch of the target to its Calls."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lowvaf.calling.artefacts import read_evidence
from lowvaf.calling.context import CallingContext, is_shown
from lowvaf.calling.damage import with_rescued
from lowvaf.calling.filters import PASS, with_filters
from lowvaf.calling.genotypes import GENOTYPES, HET, HOM_REF, MISSING, facing_alt, genotypes_of, in_doubt, power_of
from lowvaf.calling.inherited import foreign_fractions, tells_people_apart
from lowvaf.calling.known import known_sites, known_table
from lowvaf.calling.observations import by_kind, indices_of, observation_table, whole_changes, with_fractions
from lowvaf.calling.origins import has_pairs, leak_sources, pair_table, status_by_observation
from lowvaf.calling.replicates import has_replicates, replicate_verdicts, specimen_calls
from lowvaf.calling.strands import rests_on_one_strand, strand_bias
from lowvaf.config.calling import CANDIDATE_QVAL
from lowvaf.counts import SITE_KEY, site_index
from lowvaf.models.base import Fit
from lowvaf.models.sites import total


@dataclass(frozen=True)
class Calls:
    """Arrays are by site and sample. Each table's `site` and `column` index them."""

    fit: Fit
    """The sites in the order of the genome, with every score about the alternate allele."""
    ref_qval: np.ndarray
    """The qval of the reference allele where the two swapped roles; NaN elsewhere."""
    genotype: np.ndarray
    """Indices into GENOTYPES."""
    reported: np.ndarray
    """For each site, whether it belongs in the VCF: it has a call, it is known, or all sites were asked for."""
    names: np.ndarray
    """For each site, the names of the known variants that it is."""
    candidates: pd.DataFrame
    """The calls, the filtered ones and the near misses: one row a sample and allele."""
    known: pd.DataFrame | None
    """One row a known variant and sample."""
    specimens: pd.DataFrame | None
    """With replicates: one row a specimen and called allele."""
    pairs: pd.DataFrame | None
    """With normals: one row a pair and called allele."""

    @property
    def passing(self) -> pd.DataFrame:
        return self.candidates[self.candidates["filter"] == PASS]


def worth_calling(fit: Fit, context: CallingContext) -> np.ndarray:
    """The sites that can show in any result but the VCF of `all_sites`. The rest need not be kept for `call_sites`."""
    worth = ((fit.qval >= CANDIDATE_QVAL) | fit.inverted | fit.shared_by_all | fit.conspicuous).any(axis=1)
    worth |= tells_people_apart(fit)
    if context.known is not None:
        worth |= site_index(fit.sites.table).isin(site_index(context.known))
    return worth


def call_sites(fit: Fit, context: CallingContext, owned: np.ndarray | None = None) -> Calls:
    """Call the `owned` sites of a fit; the others are there as their neighbours."""
    fit, owned = _in_genome_order(fit, np.ones(len(fit.sites), bool) if owned is None else owned)
    fit = with_rescued(fit, context)
    ref_qval = np.where(fit.inverted, fit.qval, np.nan)
    has_call = fit.qval.max(axis=1, initial=0) >= context.min_qval
    fit = facing_alt(fit, context.model)
    called = fit.qval >= context.min_qval

    listed, names = np.zeros(len(fit.sites), bool), np.full(len(fit.sites), "", dtype=object)
    if context.known is not None:
        variants = known_sites(fit, context.known)
        listed[variants["site"]], names[variants["site"]] = True, variants["name"]
    reported = owned & (has_call | listed | fit.shared_by_all.any(axis=1) | context.options.all_sites)
    whole_sites = reported | (owned & called.any(axis=1))
    power = power_of(fit, context, whole_sites[:, None] | (fit.qval >= CANDIDATE_QVAL))
    genotype = genotypes_of(fit, called, ref_qval >= context.min_qval, power)

    candidates = _candidates(fit, context, listed)
    site, column = indices_of(candidates)
    candidates["linked"] = whole_changes(candidates)
    candidates["inverted_site"] = fit.inverted[site, column] & ~(has_call[site] & (genotype[site, column] >= HET))
    candidates["foreign_vaf"] = foreign_fractions(fit, context, candidates)
    candidates = with_filters(candidates.join(read_evidence(fit, context, candidates, listed)), context)
    genotype[in_doubt(fit, context, genotype, candidates, listed)] = MISSING
    candidates = candidates.assign(genotype=GENOTYPES[genotype[site, column]], known=names[site])

    known = specimens = pairs = None
    if context.known is not None:
        known = known_table(fit, context, variants[owned[variants["site"]]], candidates)
    candidates = candidates[owned[site]].reset_index(drop=True)
    if has_replicates(context.samples):
        specimens = specimen_calls(fit, context, candidates[candidates["qval"] >= context.min_qval])
    if has_pairs(context.samples):
        pairs = pair_table(fit, context, power, candidates)
        pairs = pairs[owned[pairs["site"].to_numpy()]]
        candidates = candidates.merge(status_by_observation(pairs), on=["site", "column"], how="left")
        candidates = candidates.fillna({"status": "", "contamination_source": ""})
    else:
        candidates = candidates.assign(status="", normal_lod=np.nan, contamination_source="")
    if context.contamination is not None and (is_foreign := candidates["fails_contamination"]).any():
        sources = candidates["sample"].map(context.contamination["source"])
        candidates["contamination_source"] = candidates["contamination_source"].mask(is_foreign, sources)
    return Calls(fit, ref_qval, genotype, reported, names, candidates, known, specimens, pairs)


def among_all_sites(calls: Calls, fit: Fit, context: CallingContext) -> Calls:
    """The Calls of the sites that were worth calling, placed in a fit of every site of the same stretch."""
    fit, reported = _in_genome_order(fit, np.ones(len(fit.sites), bool))
    own, site = calls.reported, site_index(fit.sites.table).get_indexer(site_index(calls.fit.sites.table))
    is_quiet = ~np.isin(np.arange(len(fit.sites)), site[own])
    genotype = np.where(power_of(fit, context, is_quiet[:, None]), np.int8(HOM_REF), np.int8(MISSING))
    genotype[in_doubt(fit, context, genotype, calls.candidates[:0], ~reported)] = MISSING
    qval, ref_qval, names = fit.qval.copy(), np.full(fit.qval.shape, np.nan), np.full(len(fit.sites), "", object)
    for whole, called in zip(
        (qval, ref_qval, genotype, names), (calls.fit.qval, calls.ref_qval, calls.genotype, calls.names), strict=True
    ):
        whole[site[own]] = called[own]

    def placed(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(site=site[table["site"].to_numpy()])

    fit, pairs = replace(fit, qval=qval, null=fit.null[..., :0]), None if calls.pairs is None else placed(calls.pairs)
    return Calls(fit, ref_qval, genotype, reported, names, placed(calls.candidates), None, None, pairs)


def _in_genome_order(fit: Fit, owned: np.ndarray) -> tuple[Fit, np.ndarray]:
    """An indel is filed under a position that it touches, which may lie after its left-aligned start."""
    table = fit.sites.table.reset_index(drop=True)
    order = table.assign(chrom=pd.factorize(table["chrom"])[0]).sort_values(SITE_KEY).index
    return (fit, owned) if order.is_monotonic_increasing else (fit.take(order.to_numpy()), owned[order])


def _candidates(fit: Fit, context: CallingContext, listed: np.ndarray) -> pd.DataFrame:
    """The near misses and better, and the known variants that are detected, with what speaks for and against each."""
    chosen = (fit.qval >= CANDIDATE_QVAL) | fit.conspicuous
    chosen[fit.shared_by_all] = total(fit.sites.alt[fit.shared_by_all]) > 0
    site, column = np.nonzero(listed[:, None] & ~chosen)
    chosen[site, column] = is_shown(fit, context, site, column)
    site, column = np.nonzero(chosen)
    sheet = context.sheet_of(fit)
    alt, ref, depth = (counts[site, column] for counts in (fit.sites.alt, fit.sites.ref, fit.sites.depth))
    candidates = with_fractions(observation_table(fit, site, column)).assign(
        **by_kind("alt", alt),
        **by_kind("depth", depth),
        **strand_bias(alt, ref, depth),
        one_strand=rests_on_one_strand(fit, context, site, column),
        end=fit.sites.table["end"].to_numpy()[site],
        specimen=sheet["specimen"].array[column],
        control=sheet["control"].to_numpy()[column],
    )
    return candidates.assign(
        replicates=replicate_verdicts(fit, context, candidates), leak_source=leak_sources(fit, context, candidates)
    )
