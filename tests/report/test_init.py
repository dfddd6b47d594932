"""`lowvaf init`, and its notebooks under plain papermill and in JupyterLab."""

import json
import os
import re
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from lowvaf import DataError, ParameterError
from lowvaf.cli import app
from lowvaf.config.loading import load_parameters
from lowvaf.outputs.tables import read_table
from lowvaf.runner.variables import shipped
from tests.report.runs import NOTEBOOKS, vcf_run


def init(*arguments):
    CliRunner().invoke(app, ["init", *map(str, arguments)], catch_exceptions=False)
    return arguments[0] / "params.yaml"


def test_with_no_inputs_the_file_is_the_demo(tmp_path):
    given = load_parameters(init(tmp_path / "007"))
    assert given == load_parameters(shipped("params") / "demo.yaml").model_copy(update={"name": "007"})


def test_inputs_are_kept_as_typed_and_every_commented_key_is_valid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = init(tmp_path / "a", "--samples", "Zoë #1/*.bam", "--reference", "a: b.fa", "--targets", "17:5-900")
    given = load_parameters(file)
    assert (given.samples, given.reference) == (tmp_path / "Zoë #1/*.bam", tmp_path / "a: b.fa")
    assert (given.targets, given.simulate) == ("17:5-900", None)
    file.write_text(re.sub(r"(?m)^( *)#(?!counts)(\w+: )", r"\1\2", file.read_text("utf-8")), "utf-8")
    uncommented = load_parameters(file)
    assert uncommented.pileup.primers == tmp_path / "a/primers.bed"
    assert (uncommented.calling.filters, uncommented.model.method) == (given.calling.filters, given.model.method)


def test_init_writes_all_or_nothing(tmp_path):
    (tmp_path / "03_calling.ipynb").write_text("mine")
    with pytest.raises(DataError, match="already holds 03_calling"):
        init(tmp_path)
    with pytest.raises(ParameterError, match="reference: missing"):
        init(tmp_path / "new", "--samples", "bams")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_plain_papermill_runs_all_four(tmp_path):
    vcf_run(tmp_path, "backtrack")
    file = init(tmp_path / "study", "--counts", tmp_path / "depths.vcf")
    file.write_text(file.read_text().replace("#power_min_vaf: 0.01", "power_min_vaf: 1e-4"))
    for name in NOTEBOOKS:
        command = [sys.executable, "-m", "papermill", f"study/{name}.ipynb", "out.ipynb", "-f", file]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert len(read_table(tmp_path / "reports/study/calls.tsv")) == 13
    record = json.loads((tmp_path / "reports/study/run.json").read_bytes())
    assert record["parameters"]["calling"]["power_min_vaf"] == 1e-4


@pytest.fixture
def jupyterlab(tmp_path):
    """The address of a server on the loopback interface, with settings of its own and no look-ups."""
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--IdentityProvider.token=test"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.news_url=None"]
    command = [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http://127.0.0.1:[1-9]\d+", line)))
        finally:
            server.terminate()
            server.communicate(timeout=120)


def test_a_notebook_runs_to_its_end_in_jupyterlab(tmp_path, browser, jupyterlab):
    init(tmp_path / "study")
    page = browser.new_page()
    page.set_default_timeout(300_000)
    page.goto(f"{jupyterlab}/lab/tree/study/03_calling.ipynb?token=test")
    page.get_by_text(re.compile(r"\| Idle")).wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    record, deadline = tmp_path / "study/reports/study/run.json", time.monotonic() + 600
    while not record.exists() and not page.locator(".jp-OutputArea-output[data-mime-type*=err]").count():
        assert time.monotonic() < deadline
        page.wait_for_timeout(500)
    expect(page.get_by_text(f"Results: {record.parent}")).to_be_attached(timeout=60_000)
    assert json.loads(record.read_bytes())["simulated"]
    assert len(read_table(record.parent / "calls.tsv")) > 30


def test_the_lessons_and_the_experiments_are_written_with_a_kernel_and_their_code(tmp_path):
    init(tmp_path, "--lessons", "--papers")
    notebooks = {path.stem: json.loads(path.read_bytes()) for path in tmp_path.glob("*.ipynb")}
    assert set(notebooks) == {path.stem for path in shipped("notebooks").glob("*/*.py")}
    assert {notebook["metadata"]["kernelspec"]["name"] for notebook in notebooks.values()} == {"python3"}
    file = tmp_path / "rabadan_pcr.yaml"
    file.write_text(file.read_text().replace("scale: 1 ", "scale: 0.02"))
    command = [sys.executable, "-m", "papermill", "rabadan_pcr.ipynb", "out.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2 experiments of 50" in (tmp_path / "out.ipynb").read_text("utf-8")
    assert (tmp_path / "reports/rabadan_pcr/findings.tsv").exists()
