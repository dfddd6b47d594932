import os
import shutil
import subprocess
import sys

from lowvaf.runner import first_run
from lowvaf.runner.progress import Progress
from lowvaf.runner.workers import Workers
from lowvaf.sources import LIB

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


def test_a_first_run_says_so_and_compiles_the_later_stages_meanwhile(monkeypatch, capsys):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(first_run, "is_cached", lambda kernel: False)
    monkeypatch.setattr(subprocess, "Popen", lambda *given, **more: started.append(popen(*given, **more)) or started[0])
    workers = Workers(2, Progress(shown=True))
    with first_run.compiling(workers, "hierarchical", counts_reads=True):
        assert list(workers.map("Counting", abs, [(-number,) for number in range(40)])) == list(range(40))
    workers.close()
    assert capsys.readouterr().err.startswith(first_run.NOTICE) and started[0].returncode == 0
