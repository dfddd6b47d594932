import numpy as np
import pandas as pd
import pysam
import pytest
from scipy import stats

from lowvaf.calling.calls import call_sites, worth_calling
from lowvaf.outputs.tables import read_table
from lowvaf.runner.lookup import limits_at
from tests.calling.cohort import METHODS, Cohort, genotypes_at, row_of, run


def listed(*rows):
    return pd.DataFrame(rows, columns=["pos", "ref", "alt", "name"]).assign(chrom="1")


@pytest.mark.parametrize("method", METHODS)
def test_every_sample_gets_a_status_and_a_limit(method):
    cohort = Cohort(depth=[4000] * 15 + [0]).plant("s0", 10, 0.05)
    cohort.sheet.loc["s2", "input_ng"] = 0.5
    known = cohort.calls(method, cohort.listed(10, 30)).known
    assert len(known) == 2 * 16
    carrier, clean, scarce, empty = (row_of(known, name, 10) for name in ("s0", "s1", "s2", "s15"))
    assert [row["status"] for row in (carrier, clean, empty)] == ["detected", "not_detected", "no_coverage"]
    assert (carrier["vaf_low"], carrier["vaf_high"]) == pytest.approx(stats.binomtest(200, 4000).proportion_ci())
    assert (clean["lod_basis"], scarce["lod_basis"], scarce["lod"]) == ("read-limited", "input-limited", 0.02)
    assert known.query("status == 'not_detected'")["lod"].between(5e-4, 0.02).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_known_variant_is_spared_the_penalty_for_discovery_but_is_no_call(method):
    cohort = Cohort().plant("s0", 10, (0.001, 0.001))
    calls = cohort.calls(method, cohort.listed(10))
    assert row_of(calls.known, "s0", 10)[["status", "filter"]].tolist() == ["detected", "PASS"]
    assert row_of(calls.candidates, "s0", 10)[["filter", "known"]].tolist() == ["low_qval", "at 10"]
    assert genotypes_at(calls, 10, cohort.other(10))["s0"] == "./."
    assert calls.passing.empty


@pytest.mark.parametrize("method", METHODS)
def test_a_library_of_a_few_reads_rules_nothing_out(method):
    cohort = Cohort(depth=[4000] * 14 + [2, 8], rate=1e-5).plant("s0", 10, 0.05)
    calls = cohort.calls(method, cohort.listed(10))
    failed = calls.known[calls.known["depth"] < 10]
    assert (failed["status"].tolist(), failed["lod"].isna().all()) == (["no_coverage"] * 2, True)
    assert {genotypes_at(calls, 10, cohort.other(10))[name] for name in failed["sample"]} == {"./."}


def test_a_failed_library_rules_nothing_out_however_near_it_is_to_passing(tmp_path):
    cohort = Cohort(10, depth=[4000] * 8 + [18, 20]).plant("s0", 10, 0.5)
    known = pd.concat([cohort.listed(*range(10, 150, 4)), cohort.listed(10).assign(name="again")])
    known.to_csv(tmp_path / "known.csv", index=False)
    cohort.sheet.loc[["s8", "s9"], ["patient", "tracked_variants"]] = ["p", "known.csv"]
    out = run(tmp_path / "out", **cohort.files(tmp_path), calling={"known_variants": tmp_path / "known.csv"})
    quality = read_table(out / "sample_qc.tsv").set_index("sample")
    assert quality.loc[["s8", "s9"], "status"].tolist() == ["failed", "pass"]
    assert np.isnan(quality.loc["s8", "lod"])
    for name in ("known", "residual"):
        rows = read_table(out / f"{name}.tsv").groupby("sample")
        assert rows["status"].agg(set)[["s8", "s9"]].tolist() == [{"no_coverage"}, {"not_detected"}]
        assert rows["lod"].count()["s8"] == 0
    with pysam.VariantFile(out / "calls.vcf.gz") as records:
        assert {record.samples["s8"]["GT"] for record in records} == {(None, None)}
    limits = pd.concat(limits_at(out, "at 10", ["s8", "s9"])).groupby("sample")["known_lod"].count()
    assert limits.tolist() == [0, 3]


def test_results_do_not_depend_on_chunks_or_on_the_sites_left_out():
    cohort = Cohort().plant("s0", 9, 0.5).plant("s0", 10, 0.02).plant("s1", 10, 0.02).plant("s2", 50, 0.1)
    cohort.sheet["specimen"] = [*"aa", *cohort.sheet.index[2:]]
    cohort.sheet.loc["s2", "normal"] = "s3"
    fit, context = cohort.fitted(known=listed((9, "A", "G", "first"), (90, "C", "A", "")))
    whole = call_sites(fit, context)
    fit = fit.take(worth_calling(fit, context))
    chunk = np.digitize(fit.sites.table["pos"], [0, 10, 51])
    parts = [call_sites(fit, context, chunk == number) for number in range(4)]
    parts.append(call_sites(fit.take(slice(0)), context))
    for name in ("candidates", "known", "specimens", "pairs"):
        joined = pd.concat([getattr(part, name) for part in parts]).drop(columns="site", errors="ignore")
        assert len(joined) > 0
        assert joined.to_csv(index=False) == getattr(whole, name)[list(joined)].to_csv(index=False)
