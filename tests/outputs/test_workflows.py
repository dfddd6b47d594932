"""lowvaf under Snakemake, and its summary in MultiQC. Both are programs on the PATH, with environments of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lowvaf.config.simulation import Simulation
from lowvaf.simulate.reads import write_run
from tests.calling.cohort import Cohort, run
from tests.outputs.reading import table

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/snakemake"


def execute(program, *arguments, folder):
    if not shutil.which(program) and "CI" not in os.environ:
        pytest.skip(f"{program} is not on the PATH")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run([program, *arguments], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_snakemake_example_finds_what_was_planted(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "a workflow")
    (reads := folder / "reads").mkdir()
    write_run(Simulation(samples=2, depth=500, targets=1, random_variants=[{"count": 3, "vaf": 0.2}]), reads, map)
    files = {"reference": "reads/reference.fa.gz", "targets": "reads/targets.bed"}
    config = yaml.safe_load((folder / "config.yaml").read_text()) | files
    config["samples"] = {path.stem: str(path.relative_to(folder)) for path in reads.rglob("*.bam")}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    execute("snakemake", "--cores", "1", folder=folder)
    key = ["sample", "chrom", "pos", "ref", "alt"]
    found, planted = (
        sorted(rows[key].to_numpy().tolist()) for rows in (table(folder / "results", "calls"), table(reads, "truth"))
    )
    assert (found, len(found)) == (planted, 3)


def test_multiqc_shows_each_sample(tmp_path):
    cohort = Cohort(["007", "plasma", "failed", *"abcde"], depth=[4000, 2000, 0] + [4000] * 5).plant("007", 10, 0.1)
    out = run(tmp_path / "out", **cohort.files(tmp_path), model={"method": "backtrack"})
    execute("multiqc", str(out), "--strict", "--no-version-check", "--no-ai", "--no-megaqc-upload", folder=tmp_path)
    shown = json.loads((tmp_path / "multiqc_data/multiqc_data.json").read_text())["report_saved_raw_data"]
    (rows,) = shown.values()
    assert set(rows) == set(cohort.sheet.index)
    assert [rows["007"]["calls"], rows["plasma"]["median_depth"], rows["failed"]["status"]] == [1, 2000, "failed"]
    assert "Detection limit" in (tmp_path / "multiqc_report.html").read_text()
