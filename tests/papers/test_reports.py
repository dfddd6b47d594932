"""Each parameter file, scaled down, through `lowvaf run`, with our own headline results."""

import json
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml

from lowvaf import Run
from lowvaf.config.loading import parameters_from
from lowvaf.simulate.reads import write_run
from lowvaf.toolkit import Simulation
from tests.report.runs import reported

PARAMS = Path(__file__).parents[2] / "params"


def report(name, out, figures, *, experiment=None, simulated=True, **more):
    """The findings of a report, which must hold so many figures and say whether its data are simulated."""
    given = yaml.safe_load((PARAMS / f"{name}.yaml").read_text()) | more
    given["experiment"] |= experiment or {}
    page = reported(Run(parameters_from(given), out, workers=1)).read_text("utf-8")
    cells = nbformat.read(out / f"{name}.ipynb", 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == figures
    assert not [output["text"] for output in outputs if output.get("name") == "stderr"]
    assert ("SIMULATED STAND-IN" in page) == simulated
    findings = table(out / "findings.tsv").set_index("claim")
    has_simulated_data = simulated or name == "rabadan_pcr"
    assert findings["simulated"].any() == json.loads((out / "run.json").read_bytes())["simulated"] == has_simulated_data
    assert page.index(f"Claims that differ: {(findings['verdict'] == 'DIFFERS').sum()} of") < page.index("<img")
    return findings


def table(path):
    return pd.read_csv(path, sep="\t")


def test_the_equations_fit_independent_errors_but_not_a_branching_pcr(tmp_path):
    found = report("rabadan_pcr", tmp_path, 3, experiment={"scale": 0.1}, simulated=False)["value"]
    assert found.filter(like="cycles").between(0, 0.03).tolist() == [True] * 6
    assert (found.filter(like="fits a branching PCR") > 0.95).tolist() == [True] * 2
    assert 1 <= found["the equations hold for a branching PCR"] <= 10


def test_the_default_method_sees_fainter_dilutions_than_the_papers_thresholds(tmp_path):
    found = report("rabadan_tp53", tmp_path, 5, experiment={"scale": 0.2})["value"]
    faintest = found.filter(like="faintest dilution at 1,000,000x")
    assert faintest.filter(like="hierarchical").item() <= 5e-4 < faintest.filter(like="paper's").item() <= 1e-2
    detections = table(tmp_path / "detections.tsv")
    assert set(detections["method"]) == {"paper's thresholds", "hierarchical", "backtrack", "aggregate"}
    assert detections.loc[detections["dilution"] == 0.1, "discovery"].all()


def test_table_1_has_the_printed_verdicts_but_not_the_printed_values(tmp_path):
    found = report("rabadan_sf3b1", tmp_path, 1)
    assert found.loc["P of control04", ["value", "verdict"]].tolist() == [pytest.approx(0.0011314, 1e-4), "DIFFERS"]
    assert found.loc["verdicts at FDR 1%", ["value", "verdict"]].tolist() == [20, "agrees"]
    assert not table(tmp_path / "table1.tsv")["simulated"].any()
    assert table(tmp_path / "table1_counted.tsv")["simulated"].all()


def test_replicates_remove_false_calls_and_sensitivity_rises_with_the_allele_fraction(tmp_path):
    found = report("delhomme_cohort", tmp_path, 5, experiment={"scale": 0.12})["value"]
    assert found["transitions over transversions"] == pytest.approx(5, rel=0.3)
    assert found["false calls that a replicate removes"] > 0.9
    assert found["found, under 0.1%"] < found["found, 0.1 to 1%"] < 0.97 < found["found, 1 to 10%"]
    assert found["variants that fail the rule"] < 0.1 < 0.8 < found["variants that meet the rule"]


def test_false_calls_are_rare_at_every_depth(tmp_path):
    report("delhomme_specificity", tmp_path, 1, experiment={"scale": 0.1})
    calls = table(tmp_path / "false_calls.tsv")
    assert calls.loc[calls["default"], "calls"].between(0, 8).tolist() == [True] * 16
    assert calls.query("default and method in ['hierarchical', 'needlestack']")["calls"].max() <= 2
    assert calls.query("qval == 10 and method == 'needlestack' and cohort == '10,000x'")["calls"].item() > 20


def test_germline_calls_on_the_stand_in(tmp_path):
    found = report("delhomme_germline", tmp_path, 1, experiment={"scale": 0.1})["value"]
    assert (found > 0.95).all()


def test_germline_calls_of_real_exomes_against_bcftools(shared, tmp_path):
    folder = shared / "data/ceu_tp53"
    inputs = {"samples": folder / "bams", "reference": folder.parent / "chr17_tp53.fa.gz"}
    found = report(
        "delhomme_germline",
        tmp_path,
        1,
        experiment={"genotypes": folder / "bcftools_genotypes.tsv"},
        simulated=False,
        targets=folder / "TP53_all.bed",
        **inputs,
    )["value"]
    assert found["sensitivity, rare SNVs"] >= 0.9
    theirs = table(tmp_path / "genotypes.tsv").query("kind == 'SNVs' and called_by != 'lowvaf only'")
    shared_calls = (theirs["called_by"] == "both").groupby(theirs["method"]).mean()
    assert shared_calls["needlestack"] < 0.5 < 0.95 < shared_calls["hierarchical"]


def test_the_dilution_notebook_runs_on_fastq_files(tmp_path):
    pytest.importorskip("pybwa")
    dilution = {"a": 0.1, "b": 0.02, "c": 1e-4, "d": 0.0}
    variant = {"pos": 7_577_580, "ref": "T", "alt": "C", "vaf": {name: share / 2 for name, share in dilution.items()}}
    layout = {"targets": 1, "target_length": 100, "contigs": ["chr17"], "start": 7_577_530, "depth": 5000}
    layout |= {"layout": "paired", "fastq": True}
    files = write_run(Simulation(samples=list(dilution), variants=[variant], **layout), tmp_path / "reads")
    sheet = pd.read_csv(files.samples)
    sheet.assign(dilution=sheet["sample"].map(dilution)).to_csv(files.samples, index=False)
    inputs = {name: getattr(files, name) for name in ("samples", "reference", "targets")}
    report("rabadan_tp53", tmp_path / "out", 3, simulated=False, **inputs)
    detections = table(tmp_path / "out/detections.tsv").query("method == 'hierarchical'")
    assert detections["discovery"].tolist() == [True, True, False, False]
