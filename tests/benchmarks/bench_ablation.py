"""What each mechanism of the default model earns: python -m tests.benchmarks.bench_ablation

Each is taken out in turn. The ordinary runs are simulated; the noise and the sets are real.
"""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

import lowvaf
from lowvaf.models.hierarchical.site_fit import SiteFit
from lowvaf.models.sites import sites_from_counts
from tests.benchmarks.measure import REAL
from tests.benchmarks.ordinary_runs import MODEL, fitted, measure, measure_noise

RUNS = ("plasma", "alone", "all_carry", "time_course", "neighbours", "odd_batch", "jackpots", "damaged_and_scored")
START = SiteFit.start
MECHANISMS = {
    "nothing": None,
    "share of carriers": ("priors.RECURRENCE", np.full(3, 1e-30)),
    "sites that all carry": ("shared.MIN_RATIO", 1e30),
    "rarity of high error rates": ("evidence.log_rarity", lambda fraction, depth: 0 * fraction),
    "bad sites beyond the tail": ("priors.BAD_SITE_SHARE", 0),
    "wider scatter at bad sites": ("priors.BAD_SITE_RATIO", np.inf),
    "bursts": ("evidence.MIN_OTHER_STRAND", 1),
    "recurrence of bursts": ("priors.BURST_RECURRENCE", 0),
    "jackpots from wild type": ("jackpots._wild_type", lambda sites, survey: sites.depth_total < 0),
    "jackpots from clumps": ("jackpots.MAY_BE_INFERRED", False),
    "a library's own dispersion": ("dispersion.ODD_LIBRARY_MARGIN", 0),
    "learnt density of variants": ("learning.variant_density", lambda run, *_: run.assumed_variant),
    "other lengths of a repeat": ("run.SiteFit.start", lambda *given: START(*given[:-1], given[-1] * np.nan)),
    "unlisted indels": ("rates.Pools.with_unlisted_indels", lambda pools: pools),
}


def real_sets():
    def count(folder, reads, reference, targets, **pileup):
        files = (REAL / folder / name for name in (reads, reference, targets))
        return sites_from_counts(lowvaf.count_reads(*files, 1, umi="none", **pileup))

    jak2 = count("jak2_smmip", "samples.csv", "chr9_jak2.fa.gz", "target.bed", primers=REAL / "jak2_smmip/primers.bed")
    sheet = pd.read_csv(REAL / "jak2_smmip/samples.csv", index_col="sample").loc[jak2.samples]
    return {
        "seracare": count("seracare_duplex", "duplex.bam", "ref.fa.gz", "targets.bed"),
        "pik3ca": count("pik3ca_umi", "tagged.bam", "ref.fa", "targets.bed"),
        "jak2": replace(jak2, control=np.array(sheet["control"] == "yes"), specimen=pd.factorize(sheet["specimen"])[0]),
        "jak2, six": jak2.of_samples(np.flatnonzero(sheet["specimen"].isin(["case1", "case2", "case3"]))),
        "ceu": count("ceu_tp53", "bams", "../chr17_tp53.fa.gz", "TP53_all.bed"),
        "ultradeep": count("tp53_ultradeep", "merged.bam", "../chr17_tp53.fa.gz", "amplicon.bed"),
    }


def main():
    sets, usual = real_sets(), {}
    for mechanism, change in MECHANISMS.items():
        with patch(f"lowvaf.models.hierarchical.{change[0]}", change[1]) if change else nullcontext():
            found = {name: measure(name, [1, 2, 3]) for name in RUNS}
            found |= {name: measure_noise(name, range(3)) for name in ("ion", "amplicon")}
            found |= {name: {"calls": (fitted(sites).qval >= MODEL.min_qval).sum()} for name, sites in sets.items()}
        found = {f"{name} {key}": f"{value or 0:.3g}" for name, row in found.items() for key, value in row.items()}
        print(f"Without {mechanism}:", {key: text for key, text in found.items() if text != usual.get(key)}, flush=True)
        usual = usual or found


if __name__ == "__main__":
    main()
