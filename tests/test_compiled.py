import os
import shutil
import subprocess
import sys

import pytest

from lowvaf import Run
from lowvaf.config.loading import parameters_from
from lowvaf.runner import compiling, workspace
from lowvaf.sources import LIB
from tests.calling.cohort import Cohort
from tests.runner.lab import Lab, records

CALLEE = "from lowvaf.compiled import kernel\n\n@kernel\ndef inner():\n    return {}\n"
CALLER = """from lowvaf import callee
from lowvaf.compiled import kernel

@kernel
def outer():
    return callee.inner()
"""


def test_a_kernel_is_compiled_again_when_its_callee_changes_and_only_then(tmp_path):
    package = tmp_path / "lowvaf"
    package.mkdir()
    for name in ("compiled.py", "sources.py"):
        shutil.copy(LIB / "lowvaf" / name, package)
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}

    def answer_and_cache_hits():
        script = "from lowvaf.caller import outer; from lowvaf.compiled import is_cached\n"
        script += "was_cached = is_cached(outer); print(outer(), len(outer.dispatcher().stats.cache_hits), was_cached)"
        return subprocess.check_output(
            [sys.executable, "-Bc", script], cwd=tmp_path, env=environment, text=True
        ).split()

    (package / "callee.py").write_text(CALLEE.format(1))
    assert answer_and_cache_hits() == ["1", "0", "False"]
    (package / "unrelated.py").write_text("x = 1\n")
    assert answer_and_cache_hits() == ["1", "1", "True"]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert answer_and_cache_hits() == ["2", "0", "False"]


def test_a_first_run_says_why_it_is_slow(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(workspace, "is_cached", lambda kernel: False)
    given = parameters_from({"name": "first", **Cohort(2).files(tmp_path)})
    assert len(Run(given, tmp_path / "out", progress=True).samples) == 2
    assert capsys.readouterr().err.startswith("Compiling lowvaf's code")


@pytest.mark.parametrize("first_target", ["", "sim1\t0\t1\n"], ids=["covered", "without reads"])
def test_compiling_side_by_side_changes_no_result(first_target, monkeypatch, capsys, tmp_path):
    lab = Lab(tmp_path)
    targets = lab.write("panel.bed", first_target + lab.made.targets.read_text())
    usual = records(lab.call("usual", targets=targets))
    monkeypatch.setattr(compiling, "is_cached", lambda kernel: False)
    assert records(lab.call("first", workers=2, targets=targets)) == usual
    assert capsys.readouterr().err.count("Compiling: done") == 1
