"""Running notebooks: their parameters, their kernels, and the ways in which they fail."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lowvaf import DataError, LowvafError, ParameterError, Run
from lowvaf.config.loading import load_parameters
from lowvaf.report.templating import render
from lowvaf.runner.batch import Batch
from lowvaf.runner.notebooks import read_notebook
from lowvaf.runner.variables import shipped
from tests.calling.cohort import Cohort
from tests.outputs.reading import carriers, table
from tests.report.runs import (
    NOTEBOOKS,
    START,
    column,
    execute,
    execute_all,
    ipython,
    light_notebooks,
    lowvaf,
    reported,
    vcf_run,
    write_notebook,
    write_parameters,
)


def printed(notebook):
    return "".join(output.get("text", "") for cell in notebook.cells for output in cell.outputs)


def test_a_misspelt_key_is_refused_before_launch_and_inside(tmp_path):
    done = lowvaf("run", write_parameters(tmp_path / "a.yaml", counts="a.tsv", modle={}), cwd=tmp_path)
    assert (done.returncode, "Did you mean `model`" in done.stderr) == (2, True)
    assert not (tmp_path / "reports").exists()
    with pytest.raises(ParameterError, match="Did you mean `model`"):
        execute(shipped("notebooks") / "01_pileup.py", {"name": "a", "counts": "a.tsv", "modle": {}})


def test_variables_that_name_no_input_are_laid_over_the_file_or_the_demo(tmp_path):
    assert Run.from_notebook({"name": None}).parameters == load_parameters(shipped("params") / "demo.yaml")
    file = write_parameters(tmp_path / "a.yaml", counts="a.tsv", calling={"min_qval": 30})
    given = Run.from_notebook({"parameter_file": str(file), "calling": {"all_sites": True}}).parameters
    assert (given.counts, given.calling.min_qval, given.calling.all_sites) == (tmp_path / "a.tsv", 30, True)
    assert Run.from_notebook({"parameter_file": file, "name": "b", "counts": "b"}).parameters.calling.min_qval is None
    with pytest.raises(ParameterError, match="samples: missing"):
        Run.from_notebook({"name": "b", "reference": "b.fa"})


def test_a_notebook_can_be_run_again_without_a_restart():
    run = Run.from_notebook({})
    assert Run.from_notebook({"run": run, "text": "left by a later cell", "name": "b"}).parameters.name == "b"


def test_a_second_run_all_sees_the_parameters_as_they_now_stand():
    def run_all(*lines):
        shell.run_cell("\n".join(["parameter_file = None", "name = None", *lines]), store_history=True)
        done = shell.run_cell("from lowvaf import Run\nrun = Run.from_notebook(globals())", store_history=True)
        shell.run_cell("method = 'left by a later cell'", store_history=True)
        return str(done.error_in_exec or shell.user_ns["run"].parameters.model.method)

    with ipython() as shell:
        assert run_all("model = {'method': 'backtrack'}") == "backtrack"
        assert "Did you mean `model`" in run_all("modle = {'method': 'backtrack'}")
        assert 'Write model = {"method": ...}' in run_all("method = 'backtrack'")
        assert 'expected a dict, such as model = {"method": ...}' in run_all("model = 'backtrack'")
        assert run_all() == "hierarchical"


def test_three_lines_in_the_third_notebook_change_every_result(tmp_path, visit):
    keys = Cohort(8).plant("s1", 10, 0.1).plant("s2", 30, 0.02).plant("s3", 50, 0.2).files(tmp_path)
    file = write_parameters(tmp_path / "a.yaml", counts=str(keys["counts"]), model={"method": "backtrack"})
    rule = """is_faint = candidates["alt_count"] < 100
candidates = candidates[~is_faint]
candidates = candidates.assign(reviewer="Ada")
"""
    write = "stages.write(run, fitted, candidates)"
    (mine := light_notebooks(tmp_path / "mine") / "03_calling.py").write_text(
        (shipped("notebooks") / mine.name).read_text("utf-8").replace(write, rule + write), "utf-8"
    )
    mine.with_name("04_figures.py").unlink()
    page = visit(reported(Run.from_file(file, out := tmp_path / "out", 1), mine.parent))
    assert table(out, "calls")[["sample", "reviewer"]].to_numpy().tolist() == [["s1", "Ada"], ["s3", "Ada"]]
    assert [key[:2] for key in carriers(out)] == [("s1", 10), ("s3", 50)]
    assert (column(page, "call", "Sample"), column(page, "call", "reviewer")) == (["s1", "s3"], ["Ada"] * 2)
    assert "No control was marked" in page.inner_text("main")


@pytest.mark.parametrize(
    ("changed", "cell", "message"),
    [
        (NOTEBOOKS, "pass", "skip a stage, so there are no results: 01_pileup must call stages.count"),
        (NOTEBOOKS[1:2], "pass", "02_error_model must call stages.fit"),
        (NOTEBOOKS[:1], f"from lowvaf.report import warnings\n{START}", "out of date.* 0.1.0 .*lowvaf init"),
    ],
)
def test_notebooks_that_skip_a_stage_or_are_out_of_date_give_no_results(tmp_path, changed, cell, message):
    folder = light_notebooks(tmp_path / "mine")
    for name in changed:
        write_notebook(folder / f"{name}.py", cell)
    with pytest.raises(ParameterError, match=message):
        reported(run := Run.from_file(vcf_run(tmp_path, "backtrack"), tmp_path / "out", 1), folder)
    assert not list(run.out.glob("[!.]*"))


def test_pyplot_figures_survive_an_inherited_backend(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    notebook = execute(write_notebook(tmp_path / "a.py", "import matplotlib.pyplot as plt\nplt.plot([1]);"), {})
    assert "image/png" in notebook.cells[-1].outputs[0].data


def test_figures_drawn_on_spare_cores_are_those_of_one_core_and_keep_their_places(tmp_path):
    cell = """from lowvaf import plots
figure, axis = plots.new_figure("Lines")
for number in range(4):
    axis.plot([0, number])
    plots.show(figure, simulated=False)
    print(number)"""
    folder, file = light_notebooks(tmp_path / "mine"), vcf_run(tmp_path, "backtrack")
    write_notebook(folder / "05_lines.py", cell)
    outputs = []
    for workers in (1, 2):
        reported(run := Run.from_file(file, tmp_path / f"out{workers}", workers), folder)
        outputs.append(read_notebook(run.out / "05_lines.ipynb").cells[-1].outputs)
    assert outputs[0] == outputs[1]
    assert [output.get("text") for output in outputs[1][1::2]] == ["0\n", "1\n", "2\n", "3\n"]
    assert len({output.data["image/png"] for output in outputs[1][::2]}) == 4
    write_notebook(folder / "05_lines.py", cell.replace("plot([0, number])", "set_title('$_$')"))
    with pytest.raises(LowvafError, match=r"A figure failed, .*: Lines"):
        reported(run, folder)


def test_notebooks_share_a_kernel_on_this_interpreter_without_ports_or_variables(tmp_path, monkeypatch):
    (long := tmp_path / ("t" * 100)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    cell = (
        "import os, sys, ipykernel\n"
        "print(sys.executable, ipykernel.get_connection_info(unpack=True)['transport'], 'left' in dir(), os.getcwd())\n"
        "left = os.chdir('/')"
    )
    executed = execute_all([write_notebook(tmp_path / f"{number}.py", cell) for number in range(2)], {})
    assert [printed(notebook) for notebook in executed] == [f"{sys.executable} ipc False {Path.cwd()}\n"] * 2


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("import sys; sys.exit(0)", "stopped before its last cell"),
        ("import os; os.kill(os.getpid(), 9)", "lack of memory"),
        ("1 / 0", r"a.py failed in cell \[2\] with ZeroDivisionError"),
    ],
)
def test_a_notebook_that_does_not_finish_is_an_error_and_stops_the_others(cell, message, tmp_path):
    endless = write_notebook(tmp_path / "b.py", "import time; time.sleep(10_000)")
    with pytest.raises(LowvafError, match=message):
        execute_all([write_notebook(tmp_path / "a.py", cell, "pass"), endless], {})


def test_edited_notebooks_replace_ours_and_a_failure_keeps_the_earlier_results(tmp_path):
    folder = light_notebooks(tmp_path / "mine", "print('Mine says', pileup, model)")
    write_notebook(folder / "05_more_plots.py", "print('added')")
    write_notebook(folder / "scratch.py", "1 / 0")
    run = Run.from_file(vcf_run(tmp_path, "backtrack"), tmp_path / "out", 2)
    page = reported(run, folder).read_text()
    assert "Mine says None {'method': 'backtrack'}" in page
    assert '<a href="05_more_plots.html">5. More plots</a>' in page
    before = {path: path.read_bytes() for path in run.out.glob("[!.]*") if path.is_file()}
    with pytest.raises(LowvafError, match="ZeroDivisionError"):
        reported(Run.from_file(vcf_run(tmp_path, "aggregate"), run.out, 1), light_notebooks(folder, "1 / 0"))
    assert before == {path: path.read_bytes() for path in run.out.glob("[!.]*") if path.is_file()}
    with pytest.raises(DataError, match="which this run would replace"):
        reported(run, run.out)


def test_unusable_notebooks_are_refused_before_any_work(tmp_path):
    run, folder = Run.from_file(vcf_run(tmp_path, "backtrack"), tmp_path / "out", 1), tmp_path / "mine"
    with pytest.raises(ParameterError, match="holds no notebook"):
        reported(run, folder)
    write_notebook(folder / "03_calling.py", "pass", parameters=None)
    with pytest.raises(ParameterError, match="no cell tagged `parameters`"):
        reported(run, folder)
    for text in ("", "[1]", "{}", '{"nbformat": 4, "cells": 3}'):
        (folder / "03_calling.ipynb").write_text(text)
        with pytest.raises(DataError, match="is not a notebook"):
            reported(run, folder)
    assert not run.out.exists()


def test_ctrl_c_ends_the_kernels_and_publishes_nothing(tmp_path):
    waiting = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\nos.rename('pid', 'ready')\ntime.sleep(10_000)"
    arguments = ["run", vcf_run(tmp_path, "backtrack"), "--notebooks", light_notebooks(tmp_path / "mine", waiting)]
    command = [sys.executable, "-m", "lowvaf", *arguments, "--out", "out", "--workers", "1"]
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)}
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, **heed) as process:
        while not (tmp_path / "ready").exists() and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode != 0 and not list((tmp_path / "out").glob("[!.]*"))
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "ready").read_text()), 0)


def test_a_batch_carries_on_past_failures_and_lists_every_run(tmp_path, visit):
    vcf_run(tmp_path, "backtrack")
    good = {"counts": "depths.vcf", "model": {"method": "backtrack"}}
    files = [
        write_parameters(tmp_path / "a.yaml", counts="<b>missing.tsv"),
        write_parameters(tmp_path / "b.yaml", name="Run #1", **good),
        write_parameters(tmp_path / "c.yaml", name="RUN #1", **good),
        write_parameters(tmp_path / "d.yaml", cuonts="depths.vcf"),
    ]
    verdict = "from lowvaf import Run, report\nreport.heading(Run.from_notebook(globals()).results())"
    done = lowvaf("run", *files, "--out", tmp_path / "all", "--notebooks", light_notebooks(tmp_path / "mine", verdict))
    assert done.returncode == 2 and "Traceback" not in done.stderr
    page = visit(tmp_path / "all/index.html")
    assert column(page, "run", "Run") == ["a", "RUN #1", "d", "Run #1"]
    expected = ["<b>missing.tsv", "is taken by", "Did you mean `counts`", "12 of 12 samples pass, with 13 calls"]
    assert all(part in result for part, result in zip(expected, column(page, "run", "Result"), strict=True))
    assert column(page, "run", "Status") == ["failed"] * 3 + ["finished"]
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator(".of-result").last.bounding_box()["width"] > 300
    page.get_by_role("link", name="Run #1").click()
    page.get_by_role("link", name="All runs").click()
    assert page.inner_text(".verdict") == "1 of 4 runs finished; 3 failed."

    write_parameters(files[0], **good)
    assert lowvaf("run", files[0], "--out", tmp_path / "all", "--notebooks", tmp_path / "mine").returncode == 0
    assert column(visit(tmp_path / "all/index.html"), "run", "Run") == ["RUN #1", "d", "Run #1", "a"]
    report = (tmp_path / "all/Run #1/index.html").read_bytes()
    done = lowvaf("run", *files, "--out", tmp_path / "all/Run #1")
    assert (done.returncode, "will not be replaced" in done.stderr) == (1, True)
    assert (tmp_path / "all/Run #1/index.html").read_bytes() == report


def test_a_batch_that_is_cut_short_lists_its_pending_runs_and_the_warnings_of_finished_ones(tmp_path, visit):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/run.json").write_text("{}")
    summary = {"verdict": "<i>T790M detected.", "warnings": ["Oxidation", "Failed library"]}
    (tmp_path / "old/index.html").write_text(render("heading", summary=summary, facts={}, found=None))
    Batch(tmp_path, [tmp_path / "a.yaml", tmp_path / "b.yaml"])
    page = visit(tmp_path / "index.html")
    assert page.inner_text(".verdict") == "1 of 3 runs finished; 2 pending."
    assert column(page, "run", "Warnings") == ["", "", "Oxidation; Failed library"]
    assert column(page, "run", "Result")[-1] == "<i>T790M detected."
