"""Simulated stand-ins for the papers' reads, which are not shipped."""

import pandas as pd
import xarray as xr

from lowvaf import Run
from lowvaf.toolkit import Simulation, simulate_counts
from reproduction.dilution import DEPTHS, DILUTIONS, K700E, Y234C, Variant

TP53_ERRORS = {
    # From 49,992 merged reads of one TP53 amplicon, from the first paper's laboratory (KhiabanianLab/MERIT): the
    # pooled rates at base quality 20, and the spread that makes their counts likeliest under a Poisson log-normal.
    "transition_rate": 4.6e-5,
    "transversion_rate": 1.6e-5,
    "site_spread": 1.45,
    # From the 18 controls of the paper's Table 1, by moments. It stands for all differences between libraries.
    "dispersion": 0.004,
    "library_spread": 0,
    "strand_spread": 0,
    "indel_rate": 0,
}
SF3B1_ERRORS = TP53_ERRORS | {
    # The pooled controls of Table 1, and transversions in the same proportion as above.
    "transition_rate": 1.08e-4,
    "transversion_rate": 3.7e-5,
}
PLASMA_ERRORS = {"site_spread": TP53_ERRORS["site_spread"], "jackpot_chance": 1e-3, "indel_rate": 0}
"""An assumption: the second paper gives no rates to copy."""
TABLE_1_DEPTH_SPREAD = 0.16
AMPLICON_LENGTH = 136


def is_needed(run: Run) -> bool:
    parameters = run.parameters
    return parameters.samples is None and parameters.counts is None and parameters.simulate is None


def describe(errors: dict[str, float]) -> str:
    """What a report says of its stand-in."""
    rates = Simulation.model_validate({"errors": errors}).errors
    jackpots = f"at {rates.jackpot_chance:.1%} of a library's sites" if rates.jackpot_chance else "none"
    return (
        "SIMULATED STAND-IN, with generated sequence: these are not the paper's reads.\n"
        f"Mean error rates: {rates.transition_rate:.2e} a transition, {rates.transversion_rate:.2e} a transversion.\n"
        f"Log SD between sites {rates.site_spread:g}, between libraries {rates.library_spread:g}; "
        f"dispersion {rates.dispersion:g}; PCR jackpots: {jackpots}."
    )


def simulated(**options: object) -> tuple[xr.Dataset, pd.DataFrame, pd.DataFrame]:
    """The Counts, sample sheet and truth of a simulated run."""
    simulation = Simulation.model_validate(options)
    counts, truth = simulate_counts(simulation)
    sheet = pd.DataFrame({"specimen": simulation.libraries, "batch": ""}).rename_axis("sample")
    return counts, sheet.assign(control=~sheet["specimen"].isin(simulation.sample_names)), truth


def tp53_dilutions(seed: int) -> tuple[xr.Dataset, pd.DataFrame]:
    """The seven dilutions of a heterozygous cell line, each sequenced to three depths."""
    counts, sheets = [], []
    for series, depth in DEPTHS.items():
        dilution = {f"{depth}x_{label.replace(':', '_in_')}": share for label, share in DILUTIONS.items()}
        vaf = {name: share / 2 for name, share in dilution.items()}
        part, sheet = _amplicon(Y234C, vaf, seed=seed, depth=depth, errors=TP53_ERRORS)
        counts.append(part)
        sheets.append(sheet.assign(batch=series, dilution=list(dilution.values())))
    return xr.concat(counts, "sample", data_vars="all", coords="minimal", compat="override"), pd.concat(sheets)


def sf3b1_cohort(seed: int) -> tuple[xr.Dataset, pd.DataFrame]:
    """18 healthy donors, and the patient's two samples at the allele fractions of Table 1."""
    vaf = {"CLL": 0.446, "CLL_1_in_1000": 0.006}
    return _amplicon(K700E, vaf, seed=seed, depth=620_000, controls=18, errors=SF3B1_ERRORS)


def _amplicon(variant: Variant, vaf: dict[str, float], **options: object) -> tuple[xr.Dataset, pd.DataFrame]:
    """Generated sequence around the real allele at its real coordinate."""
    return simulated(
        samples=list(vaf),
        depth_spread=TABLE_1_DEPTH_SPREAD,
        targets=1,
        target_length=AMPLICON_LENGTH,
        contigs=[variant.chrom],
        start=variant.pos - AMPLICON_LENGTH // 2,
        variants=[{"pos": variant.pos, "ref": variant.ref, "alt": variant.alt, "vaf": vaf}],
        **options,
    )[:2]


def plasma_cohort(seed: int, specimens: int) -> tuple[xr.Dataset, pd.DataFrame]:
    """Healthy donors in duplicate, over 1,704 positions at about 10,000x, with early PCR errors."""
    layout = {"targets": 12, "target_length": 142, "depth": 10_000, "depth_spread": 0.5}
    return simulated(seed=seed, samples=specimens, replicates=2, errors=PLASMA_ERRORS, **layout)[:2]


def cohort_without_variants(seed: int, depth: int, kilobases: int) -> tuple[xr.Dataset, pd.DataFrame]:
    """50 libraries with the simulator's default errors."""
    return simulated(seed=seed, samples=50, depth=depth, targets=kilobases, target_length=1000)[:2]


def exome_cohort(seed: int, kilobases: int) -> tuple[xr.Dataset, pd.DataFrame, pd.DataFrame]:
    """62 captured libraries at 100x with rare and common heterozygous variants, and the true genotypes."""
    groups = [("snv", 8, 1), ("snv", 2, 5), ("snv", 1, 25), ("insertion", 1, 1), ("deletion", 1, 2)]
    variants = [
        {"kind": kind, "count": count * kilobases, "carriers": many, "vaf": 0.5} for kind, count, many in groups
    ]
    layout = {"design": "capture", "targets": 5 * kilobases, "target_length": 200, "depth": 100, "depth_spread": 0.5}
    return simulated(seed=seed, samples=62, random_variants=variants, **layout)
