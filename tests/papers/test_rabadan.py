import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lowvaf import DataError, count_reads
from lowvaf.inputs.sheet import default_sheet
from lowvaf.toolkit import sites_from_counts
from reproduction import dilution, pcr, stand_ins
from reproduction.findings import Findings, as_table
from reproduction.histograms import chi_squared_p, error_histograms, error_sites, of_changes, rejected
from reproduction.plots_rabadan import error_depth_figure
from tests.models.published import sites_of


@pytest.fixture(scope="module")
def ultradeep(shared):
    folder = shared / "data/tp53_ultradeep"
    counts = count_reads([folder / "merged.bam"], folder.parent / "chr17_tp53.fa.gz", folder / "amplicon.bed", 1)
    # The paper counts every mismatch, where realignment gives some to longer alleles.
    return of_changes(sites_from_counts(counts.isel(allele=slice(0))), "all changes")


def test_a_branching_pcr_has_the_moments_of_luria_and_delbrueck():
    errors = pcr.branching_errors(np.random.default_rng(1), 14, np.full(400_000, 1e-3))
    assert errors.mean() == pytest.approx(14 * 2**13 * 1e-3, rel=0.03)
    assert errors.var() == pytest.approx(134_000, rel=0.15)


def test_chi_squared_joins_thin_classes():
    ours = chi_squared_p(np.array([30, 12, 2, 5, 1]), np.array([25, 15, 4, 4, 2.0]))
    assert ours == pytest.approx(stats.chisquare([30, 12, 8], [25, 15, 10]).pvalue)
    assert np.isnan(chi_squared_p(np.array([6, 3]), np.array([5, 4.0])))


def test_the_error_depths_of_real_reads(ultradeep, tmp_path):
    """The one library is dealt into five of 10,000x, since equation 4 needs several."""
    rng, share = np.random.default_rng(1), [0.2] * 5
    alt = rng.multinomial(ultradeep.alt_total[:, 0], share)
    changes = (ultradeep.table["ref"] + ultradeep.table["alt"]).to_numpy()
    panels = error_histograms(error_sites(sites_of(alt, ultradeep.depth_total // 5, changes=changes)))
    for panel, sites in zip(panels.values(), (408, 136, 272), strict=True):
        assert [values.sum() for values in (panel.observed, *panel.expected.values())] == pytest.approx([sites] * 4)
    # As on the stand-in, the paper's wide bins do not fit at this depth.
    assert rejected(panels).loc["all changes", "equation 4, beta binomial"] > 0.5
    figure = error_depth_figure(panels, "tp53_ultradeep")
    figure.savefig(tmp_path / "error_depths.png")
    assert figure.axes[0].lines[0].get_ydata()[0] == pytest.approx((alt == 0).sum() / 5)


def test_the_stand_ins_have_the_error_rates_of_real_data(ultradeep, shared):
    for kind in ("transition", "transversion"):
        sites = of_changes(ultradeep, f"{kind}s")
        assert stand_ins.TP53_ERRORS[f"{kind}_rate"] == pytest.approx(sites.alt.sum() / sites.depth.sum(), rel=0.03)
    table = dilution.printed_table_1()
    pd.testing.assert_frame_equal(
        table.drop(columns="control"), pd.read_csv(shared / "data/sf3b1_table1.tsv", sep="\t", index_col="sample")
    )
    controls = table[table["control"]].sum()
    assert stand_ins.SF3B1_ERRORS["transition_rate"] == pytest.approx(controls["alt_count"] / controls["depth"], 0.01)


def test_the_stand_in_is_heterozygous_at_the_real_coordinate():
    series = dilution.dilution_series(*stand_ins.tp53_dilutions(1))["1,000,000x"]
    assert series.cohort.sites.table.iloc[series.row][:4].tolist() == ["17", 7_577_580, "T", "C"]
    assert series.variant_reads()[0.1] / series.depth == pytest.approx(0.05, rel=0.03)
    assert len(series.errors) == 3 * stand_ins.AMPLICON_LENGTH - 1


def test_a_sheet_without_dilutions_and_reads_of_another_place_are_refused():
    counts, sheet = stand_ins.sf3b1_cohort(1)
    with pytest.raises(DataError, match="no `dilution` for CLL"):
        dilution.dilution_series(counts, default_sheet(list(sheet.index)))
    with pytest.raises(DataError, match="No read covers TP53 Y234C"):
        dilution.dilution_series(counts, sheet.assign(dilution="0.1"))


def test_a_lucky_faint_dilution_is_not_the_limit():
    assert dilution.faintest(pd.Series({0: 1, 1e-5: 0.6, 1e-3: 0.4, 1e-2: 0.5, 1e-1: 1})) == 1e-2
    assert np.isnan(dilution.faintest(pd.Series({1e-2: 1, 1e-1: 0})))


def test_what_cannot_be_measured_gets_no_verdict_and_names_stay_text(tmp_path):
    findings = Findings(tmp_path, simulated=True)
    findings.add("<b>x", "1", np.nan, "{}", False)
    assert "<b>" not in findings.latest().to_html()
    findings.finish()
    assert "DIFFERS" not in (tmp_path / "findings.tsv").read_text()
    named = pd.DataFrame({"depth": [1]}, pd.MultiIndex.from_tuples([("<b>x", "007")]))
    assert "&lt;b&gt;x" in as_table(named).to_html()
