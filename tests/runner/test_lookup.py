"""`lowvaf limits` rebuilds a run's model from its folder alone."""

import shutil

import pandas as pd
import pytest

from lowvaf import DataError, Run
from lowvaf.calling.power import detection_limits
from lowvaf.runner.lookup import limits_at
from tests.report.runs import table_run, write_parameters


def published(path, out):
    run = Run.from_file(path, out, 1)
    run.calls()
    run.publish()
    return run


@pytest.mark.parametrize("method", ["hierarchical", "backtrack"])
def test_batches_scarce_input_and_a_saved_model_give_the_runs_own_limits(method, tmp_path):
    table_run(tmp_path, target_length=30)
    names = [f"sample{number:02d}" for number in range(1, 13)]
    sheet = pd.DataFrame({"sample": names, "batch": ["007", "b"] * 6, "input_ng": [1, None] * 6})
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    given = {"counts": "table.tsv", "samples": "sheet.csv", "calling": {"min_qval": 33}}
    for name, model in {"first": {"method": method}, "second": {"saved": "first/model.zarr"}}.items():
        run = published(write_parameters(tmp_path / f"{name}.yaml", model=model, **given), tmp_path / name)
        moved = shutil.copytree(run.out, tmp_path / f"{name} moved", ignore=shutil.ignore_patterns(".lowvaf"))
        limits = pd.concat(limits_at(moved, "2001-2030", []))
        assert limits["lod"].to_numpy() == pytest.approx(detection_limits(run.fit(limits), run.context).ravel())
        assert limits.query("sample == 'sample01'")["lod"].min() == pytest.approx(0.01)


def test_a_folder_with_no_run_is_refused(tmp_path):
    with pytest.raises(DataError, match="holds no finished run"):
        list(limits_at(tmp_path, "1:1", []))
