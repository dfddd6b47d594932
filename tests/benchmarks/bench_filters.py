"""What each filter removes from the calls on real reads: python -m tests.benchmarks.bench_filters

A call is taken as right if it is in bcftools' genotypes (ceu_tp53, where any sample's genotype vouches for the
site), if it is V617F in cases 1 to 3 (jak2_smmip), if it is in the set's variants.tsv, or if it was planted.
"""

from pathlib import Path

import pandas as pd

import lowvaf
from lowvaf.counts import SITE_KEY

SHARED = Path(__file__).resolve().parents[3] / "shared"
METHODS = ("hierarchical", "needlestack", "backtrack", "aggregate")
FILTERS = ("strand_bias", "nearby_variant", "discordant_replicates")


def real_sets():
    """Name, Counts, sample sheet, and the rows that are right."""
    data, jak2 = SHARED / "data", SHARED / "data" / "jak2_smmip"
    ceu = lowvaf.count_reads(data / "ceu_tp53/bams", data / "chr17_tp53.fa.gz", data / "ceu_tp53/TP53_all.bed", 1)
    genotypes = pd.read_csv(data / "ceu_tp53/bcftools_genotypes.tsv", sep="\t", dtype={"chrom": str})
    yield "ceu_tp53", ceu, None, genotypes[SITE_KEY].drop_duplicates()

    sheet = pd.read_csv(jak2 / "samples.csv", index_col="sample")
    sheet = sheet[["specimen"]].assign(control=sheet["control"] == "yes")
    carriers = sheet.index[sheet["specimen"].isin(["case1", "case2", "case3"])]
    v617f = pd.DataFrame({"sample": carriers, "pos": 5073770, "alt": "T"})
    files = (jak2 / "samples.csv", jak2 / "chr9_jak2.fa.gz", jak2 / "target.bed")
    yield "jak2_smmip", lowvaf.count_reads(*files, 1, primers=jak2 / "primers.bed", umi="none"), sheet, v617f

    for name, reads, reference in (
        ("seracare_duplex", "duplex.bam", "ref.fa.gz"),
        ("pik3ca_umi", "tagged.bam", "ref.fa"),
    ):
        counts = lowvaf.count_reads(
            [data / name / reads], data / name / reference, data / name / "targets.bed", 1, umi="none"
        )
        yield name, counts, None, pd.read_csv(data / name / "variants.tsv", sep="\t", dtype={"chrom": str})[SITE_KEY]

    cohorts = SHARED / "accuracy" / "cohorts"
    for name in ("smmip", "stranded"):
        truth = pd.read_csv(cohorts / f"{name}.truth.tsv", sep="\t", dtype={"chrom": str, "sample": str})
        yield name, lowvaf.read_counts(cohorts / f"{name}.counts.tsv.gz"), None, truth[["sample", *SITE_KEY]]


def main():
    rows = []
    for name, counts, sheet, right in real_sets():
        for method in METHODS if counts.sizes["sample"] > 1 else METHODS[:1]:
            fit = lowvaf.fit_errors(counts, sheet, method=method)
            calls = lowvaf.call_variants(fit, counts, sheet)
            calls = calls[~calls["filter"].str.contains("low_qval|inverted_site|shared_by_all")]
            is_right = pd.MultiIndex.from_frame(calls[list(right)]).isin(pd.MultiIndex.from_frame(right))
            row = {"set": name, "method": method, "calls": f"{is_right.sum()} / {(~is_right).sum()}"}
            for check in FILTERS:
                tripped = calls["filter"].str.contains(check).to_numpy()
                row[check] = f"{(tripped & is_right).sum()} / {(tripped & ~is_right).sum()}"
            rows.append(row)
    print("Right / other calls: before any filter, then those that each filter removes")
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
