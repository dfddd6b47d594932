import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lowvaf.calling.calls import call_sites, worth_calling
from lowvaf.calling.known import sites_of
from tests.calling.cohort import METHODS, Cohort, genotypes_at, row_of


def links(*rows):
    return pd.DataFrame(rows, columns=["sample", "pos", "gap", "alts", "count"]).assign(chrom="1")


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


def test_adjacent_snvs_are_one_change_only_on_the_same_fragments():
    cohort = Cohort()
    for sample, fractions in {"s0": (0.3, 0.3), "s1": (0.3, 0.3), "s2": (0.5, 0.1), "s3": (0.3, 0)}.items():
        cohort.plant(sample, 9, fractions[0]).plant(sample, 10, fractions[1])
    for pos in (21, 23, 24):
        cohort.plant("s4", pos, 0.3)
    together = links(
        ("s0", 9, 1, "GT", 1190),
        ("s1", 9, 1, "GT", 3),
        ("s2", 9, 1, "GT", 400),
        ("s4", 21, 2, "GA", 1200),
        ("s4", 23, 1, "AC", 1200),
    )
    calls = cohort.calls(known=listed((9, "AC", "GT", "both"), (9, "A", "G", "first")), links=together)
    linked = calls.passing.query("linked != ''")
    assert linked[["sample", "pos", "linked"]].to_numpy().tolist() == [
        ["s0", 9, "9:AC>GT"],
        ["s0", 10, "9:AC>GT"],
        ["s2", 10, "9:AC>GT"],
        *(["s4", pos, "21:ACGT>GCAC"] for pos in (21, 23, 24)),
    ]
    both = calls.known.query("name == 'both'").set_index("sample")
    assert both.loc[["s0", "s2", "s3"], "alt_count"].tolist() == [1190, 400, 0]
    assert both.index[both["status"] == "detected"].tolist() == ["s0", "s2"]
    assert row_of(calls.known.query("name == 'first'"), "s0", 9)["linked"] == "9:AC>GT"


def test_a_listed_substitution_is_counted_as_its_snvs():
    sites = sites_of(listed((9, "ACG", "TCA", ""), (9, "A", "T", ""), (20, "TA", "T", "")))
    assert sorted(sites[["pos", "ref", "alt"]].to_numpy().tolist()) == [[9, "A", "T"], [11, "G", "A"], [20, "TA", "T"]]


def test_results_do_not_depend_on_chunks_or_on_the_sites_left_out():
    cohort = Cohort().plant("s0", 9, 0.5).plant("s0", 10, 0.02).plant("s1", 10, 0.02).plant("s2", 50, 0.1)
    cohort.sheet["specimen"] = [*"aa", *cohort.sheet.index[2:]]
    cohort.sheet.loc["s2", "normal"] = "s3"
    fit, context = cohort.fitted(known=listed((9, "AC", "GT", "both"), (90, "C", "A", "")))
    together = links(("s0", 9, 1, "GT", 80))
    whole = call_sites(fit, context, together)
    fit = fit.take(worth_calling(fit, context))
    chunk = np.digitize(fit.sites.table["pos"], [0, 10, 51])
    parts = [call_sites(fit, context, together, chunk == number) for number in range(4)]
    parts.append(call_sites(fit.take(slice(0)), context, together))
    for name in ("candidates", "known", "specimens", "pairs"):
        joined = pd.concat([getattr(part, name) for part in parts]).drop(
            columns=["site", "first_site"], errors="ignore"
        )
        assert len(joined) > 0
        assert joined.to_csv(index=False) == getattr(whole, name)[list(joined)].to_csv(index=False)
