"""Evidence from the reads: each candidate's fragments against the same sample's reference fragments at the site.

Each check marks the fragments that look like one kind of artefact. With a of A alternate and r of R reference
fragments marked, a candidate fails if all three hold:

    a >= 0.75 A                                   the marked fragments make the call
    a / (a + r) >= 8 (A - a) / (A - a + R - r)    the allele is far commoner among them than among the rest
    Fisher's exact p < 0.001                      and not by chance

Depth alone cannot meet the first two. Where all fragments are marked, as at an amplicon's end, nothing fails.
"""

from collections import defaultdict

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext, is_detected
from lowvaf.calling.damage import DAMAGE_FS, Damage, damage_of, spared_scores
from lowvaf.calling.homologs import MANY_MISMATCHES, is_homolog
from lowvaf.calling.strands import fisher_phred
from lowvaf.config.calling import CANDIDATE_QVAL
from lowvaf.counts import length_change
from lowvaf.haplotypes.carriers import TINY
from lowvaf.models.base import Fit
from lowvaf.traits import kernels
from lowvaf.traits.kernels import ALT, REF, Traits
from lowvaf.traits.reads import OBSERVATIONS_AT_ONCE

MARKED_SHARE, MIN_RATIO, MIN_FS = 0.75, 8, 30
FOLDED_SHARE = 0.5
"""In place of MARKED_SHARE: no other read looks like a fold-back, and an aligner leaves short ones unclipped."""
ORIENTATION_RATIO = 4
"""In place of MIN_RATIO, as the other orientation must also fail to show the allele."""
FEWEST_MOLECULES = 10
"""Fewer have one orientation by chance at p > 0.001, however often they were copied."""
CONFIRMING_LOG_P = np.log(0.001)
"""The other orientation only confirms a candidate, so it pays no penalty for discovery."""
NEAR = 10
"""Bases from a read's end or a clip. Each distance up to this is tried as the mark."""
QUALITY_DROP, GOOD_QUALITY = 10, 30
MAPPING_DROP = 20
UNGAPPED = 4
"""Bases from a read's end, within which an aligner spells an indel as a mismatch."""
SLIP = 1
"""Bases from a read's end. Beside a homopolymer, a substitution there cannot be told from a miscount of the run."""
LONGEST_PLAIN_ALLELE = 5
"""An aligner shows a longer change by clips and mismatches, so there they are no sign of an artefact."""

REASONS = {
    "read_end": f"The allele is mostly within {NEAR} bases of a read's end, unlike the reference or at a homopolymer",
    "near_clip": f"The allele is mostly within {NEAR} bases of a soft clip, and the reference is not",
    "fold_back": "The allele is mostly beside clipped bases of the other strand, as where a strand copied itself",
    "base_quality": f"The allele's base quality is mostly {QUALITY_DROP} or more under the reference's",
    "mapping_quality": f"The allele's mapping quality is mostly {MAPPING_DROP} or more under the reference's",
    "many_mismatches": "The allele comes with other rare mismatches, as on a homolog's reads or on poor ones",
    "one_molecule": "The allele's fragments mostly have the same two ends, in a sheared library",
    "orientation_bias": "The allele looks like damage to one original strand, and the other does not bear it out",
}
MEDIANS = {
    "end_distance": kernels.END_DISTANCE,
    "clip_distance": kernels.CLIP_DISTANCE,
    "base_quality": kernels.BASE_QUALITY,
    "mapping_quality": kernels.MAPPING_QUALITY,
    "mismatches": kernels.MISMATCHES,
}
MEASURES = (*MEDIANS, "fragment_ends", "f1r2", "f2r1")
COLUMNS = [
    *(f"{allele}_{name}" for name in MEASURES for allele in ("alt", "ref")),
    "linked_mismatches",
    "undamaged_qval",
]


def read_evidence(fit: Fit, context: CallingContext, observations: pd.DataFrame, listed: np.ndarray) -> pd.DataFrame:
    """COLUMNS, and a verdict for each of REASONS, of some observations. `listed` marks the known sites of the fit.

    Without reads, the columns are empty and nothing fails. So it is for a slipped repeat that is no near miss, of which
    some instruments give thousands.
    """
    is_slip = np.isin(np.abs(length_change(observations)), range(1, TINY + 1)) & (observations["qval"] < CANDIDATE_QVAL)
    found = _measured(fit, context, observations[~is_slip | listed[observations["site"]]], listed)
    verdicts = found[list(REASONS)].reindex(observations.index, fill_value=False)
    return found.reindex(observations.index).assign(**verdicts)


def _measured(fit: Fit, context: CallingContext, observations: pd.DataFrame, listed: np.ndarray) -> pd.DataFrame:
    parts = []
    if context.reads is not None:
        # A sample's observations stay together, since they may be pieces of one another.
        column = observations["column"].to_numpy()
        part = (np.bincount(column).cumsum() // OBSERVATIONS_AT_ONCE)[column]
        for number in np.unique(part):
            rows = observations[part == number]
            parts.append(_evidence(fit, context, rows, context.reads.traits(rows), listed))
    if not parts:
        return pd.DataFrame(dict.fromkeys(COLUMNS, np.nan) | dict.fromkeys(REASONS, False), observations.index)
    order = part.argsort(kind="stable").argsort()
    evidence = {name: np.concatenate([each[name] for each in parts])[order] for name in parts[0]}
    # A palindrome folds in every library, so where one shows it for sure, a few clips are enough in the others.
    site = observations["site"].to_numpy()
    evidence["fold_back"] |= evidence.pop("is_folded") & np.isin(site, site[evidence["fold_back"]])
    rows = np.flatnonzero(evidence["read_end"] | evidence["near_clip"])
    excused = rows[_are_beside_long_alleles(observations, rows, context.min_qval)]
    evidence["read_end"][excused] = evidence["near_clip"][excused] = False
    return pd.DataFrame(evidence, observations.index)


def _evidence(
    fit: Fit, context: CallingContext, rows: pd.DataFrame, traits: Traits, listed: np.ndarray
) -> dict[str, np.ndarray]:
    up_to = traits.histograms.cumsum(axis=3, dtype=np.int32)
    medians = (2 * up_to >= up_to[..., -1:]).argmax(axis=3)
    damage, is_sheared = damage_of(rows, traits), traits.is_sheared
    qval, log_p = spared_scores(fit, context.model, rows, damage)
    is_shown = is_detected(qval, log_p, rows["alt_count"].to_numpy(), context.min_qval)
    is_borne_out = is_shown & (
        listed[rows["site"].to_numpy()] | (log_p < CONFIRMING_LOG_P) | (qval >= context.min_qval)
    )
    columns = _measures(traits, medians) | _verdicts(rows, traits, up_to, medians[:, REF])
    columns["many_mismatches"] |= is_homolog(fit, context, rows, traits)
    columns["many_mismatches"] &= _is_plain(rows)
    return columns | {
        "linked_mismatches": traits.linked[:, 0].astype(float),
        "undamaged_qval": np.where(damage.is_seen & is_sheared, qval, np.nan),
        "orientation_bias": _is_one_sided(damage, traits) & ~is_borne_out,
    }


def _measures(traits: Traits, medians: np.ndarray) -> dict[str, np.ndarray]:
    is_given = (medians < kernels.LARGEST) | (np.arange(kernels.TRAITS) == kernels.END_DISTANCE)
    medians = np.where(is_given & (traits.distinct_ends[..., None] > 0), medians, np.nan)
    measures = {name: medians[..., trait] for name, trait in MEDIANS.items()} | {
        "fragment_ends": traits.distinct_ends,
        "f1r2": traits.histograms[..., kernels.ORIENTATION, kernels.F1R2],
        "f2r1": traits.histograms[..., kernels.ORIENTATION, kernels.F2R1],
    }
    return {
        f"{allele}_{name}": values[:, index].astype(float)
        for name, values in measures.items()
        for allele, index in (("alt", ALT), ("ref", REF))
    }


def _verdicts(rows: pd.DataFrame, traits: Traits, up_to: np.ndarray, usual: np.ndarray) -> dict[str, np.ndarray]:
    """`up_to` is the running sum of the histograms, and `usual` the reference fragments' median of each trait."""
    totals, is_sheared = up_to[:, :, 0, -1], traits.is_sheared

    def is_under(trait: int, drop: int, ceiling: int = kernels.LARGEST) -> np.ndarray:
        mark = np.minimum(usual[:, trait] - drop, ceiling)
        return (mark >= 0) & _stands_out(up_to[np.arange(len(rows)), :, trait, mark], totals)

    def is_near(trait: int) -> np.ndarray:
        found = np.zeros(len(rows), bool)
        for distance in range(NEAR + 1):
            marked = up_to[..., trait, distance]
            # An inherited indel moves the end of half of an amplicon's reads, and a variant may lie on those.
            is_haplotype = ~is_sheared & (marked[:, REF] >= kernels.INHERITED_SHARE * totals[:, REF])
            found |= _stands_out(marked, totals) & ~(is_haplotype & (distance > UNGAPPED))
        return found

    folded, noisy = totals - up_to[..., kernels.FOLDED, 0], totals - up_to[..., kernels.STRAY, MANY_MISMATCHES - 1]
    is_plain, is_one_base = _is_plain(rows), (rows["ref"].str.len() == 1).to_numpy()
    is_substitution = is_plain & (length_change(rows) == 0)
    is_snv = is_substitution & is_one_base
    # A fold also spells an insertion. A longer substitution of the other strand's bases is an inversion.
    can_be_fold = is_plain | is_one_base
    is_rare = rows["vaf"].to_numpy() < kernels.INHERITED_SHARE
    is_last = up_to[:, ALT, kernels.END_DISTANCE, SLIP] >= MARKED_SHARE * totals[:, ALT].clip(min=1)
    # The commonest ends were picked from all that there are.
    clump_fs = MIN_FS + 10 * np.log10(traits.distinct_ends.sum(axis=1).clip(min=1))
    return {
        "read_end": is_snv & (is_near(kernels.END_DISTANCE) | (is_last & traits.at_homopolymer)),
        "near_clip": is_snv & is_near(kernels.CLIP_DISTANCE),
        "fold_back": can_be_fold & _stands_out(folded, totals, min_share=FOLDED_SHARE),
        "is_folded": is_plain
        & _stands_out(
            np.maximum(folded, up_to[..., kernels.CLIP_DISTANCE, NEAR]), totals, min_share=FOLDED_SHARE, min_fs=0
        ),
        # A variant can lower the quality of its base, and no base that the pileup counts is misread so often.
        "base_quality": is_substitution & is_rare & is_under(kernels.BASE_QUALITY, QUALITY_DROP, GOOD_QUALITY - 1),
        "mapping_quality": is_substitution & is_under(kernels.MAPPING_QUALITY, MAPPING_DROP),
        "many_mismatches": _stands_out(noisy, totals),
        "one_molecule": is_sheared & _stands_out(traits.commonest_ends, totals, min_fs=clump_fs),
    }


def _is_plain(rows: pd.DataFrame) -> np.ndarray:
    return rows["ref"].str.len().to_numpy() + length_change(rows).clip(min=0) <= LONGEST_PLAIN_ALLELE


def _are_beside_long_alleles(candidates: pd.DataFrame, snvs: np.ndarray, min_qval: float) -> np.ndarray:
    """Whether a long call of the sample explains the clips beside each SNV. Realignment has taken its pieces away."""
    column, chrom, pos, end, count, alt, qval = (
        candidates[name].to_numpy() for name in ("column", "chrom", "pos", "end", "alt_count", "alt", "qval")
    )
    calls = defaultdict(list)
    for row in np.flatnonzero(~_is_plain(candidates) & (qval >= min_qval)):
        # An insertion that no read crosses may be the very artefact.
        if "N" not in alt[row]:
            calls[column[row], chrom[row]].append(row)
    return np.array(
        [
            any(
                pos[call] - NEAR - 1 <= pos[snv] <= end[call] + NEAR + 1 and 2 * count[call] >= count[snv]
                for call in calls[column[snv], chrom[snv]]
            )
            for snv in snvs
        ],
        bool,
    )


def _is_one_sided(damage: Damage, traits: Traits) -> np.ndarray:
    """A primer at either end has an orientation of its own, and so have all copies of one molecule.

    With either, only damage at other sites makes an allele suspect.
    """
    is_random = (traits.shared_ends < kernels.SHEARED).all(axis=1) & (traits.distinct_ends[:, ALT] >= FEWEST_MOLECULES)
    min_fs = np.where(damage.is_seen, DAMAGE_FS, MIN_FS)
    is_uneven = _stands_out(damage.struck, damage.struck + damage.spared, ORIENTATION_RATIO, min_fs)
    return damage.is_possible & (is_random | damage.is_seen) & is_uneven


def _stands_out(
    marked: np.ndarray,
    totals: np.ndarray,
    min_ratio: float = MIN_RATIO,
    min_fs: float | np.ndarray = MIN_FS,
    min_share: float = MARKED_SHARE,
) -> np.ndarray:
    """The test at the top of this module. Counts are by observation and allele."""
    marked, rest = marked.astype(float), (totals - marked).astype(float)
    is_large = marked[:, ALT] >= min_share * totals[:, ALT].clip(min=1)
    is_large &= marked[:, ALT] * rest.sum(axis=1) >= min_ratio * rest[:, ALT] * marked.sum(axis=1)
    if not is_large.any():
        return is_large
    fs = np.zeros(len(marked))
    fs[is_large] = fisher_phred(*(counts[is_large, allele] for allele in (ALT, REF) for counts in (marked, rest)))
    return fs > min_fs
