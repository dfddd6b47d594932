"""Moving what a run's stages have made out among its results, with its record."""

import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from lowvaf.inputs.bwa_index import bwa_index_name
from lowvaf.outputs.record import run_record
from lowvaf.runner.cache import key_of
from lowvaf.runner.folder import RECORD, RunFolder, prune
from lowvaf.runner.workspace import Workspace
from lowvaf.stages import quality
from lowvaf.stages.counting import STORE
from lowvaf.stages.fitting import model_store
from lowvaf.stages.writing import resolved


def destination(run: Workspace, is_trial: bool) -> RunFolder:
    """Where a notebook publishes: never over another run's report nor, if it is a trial, over any other results."""
    earlier, given = run.folder.record(), run.parameters.model_dump(mode="json")
    files = set(earlier.get("files", ())) - {RECORD, STORE}
    # An experiment has no keys to tell its results by.
    is_repeat = run.parameters.experiment is not None and earlier.get("parameters") == given
    is_kept = "index.html" in files or (is_trial and files and not is_repeat)
    if not is_kept or (run.parameters.experiment is None and run.folder.agrees_with(_keys(run))):
        return run.folder
    return RunFolder(run.out / f"trial-{key_of(_keys(run), given)[:6]}")


def publish(run: Workspace, staging: Path, folder: RunFolder) -> None:
    """Publish the counts or all the results, with whatever is in the run's staging folder."""
    done, sources = run.done(), []
    folder.check_free((), run.parameters.input_files())
    if "count" in done:
        sources += [done["count"].path / STORE]
    if "write" in done:
        sources += [model_store(run, done["fit"]), *done["write"].files()]
    with folder.locked():
        if folder is not run.folder:
            run.progress.say(f"{run.out} holds a finished run with other results, so these go into {folder.out.name}")
            shutil.rmtree(folder.staging, ignore_errors=True)
            staging.rename(folder.staging)
        folder.stage(sources)
        if aside := folder.publish(_record(run)):
            run.progress.say(f"Earlier results that were edited, or came from other counts, are now in {aside}")
        folder.staging.rmdir()
    if folder is run.folder:
        _prune(run)
    else:
        shutil.rmtree(folder.work)


def _keys(run: Workspace) -> dict[str, str]:
    names = [run.done()[stage].path.name for stage in ("count", "write") if stage in run.done()]
    return dict(name.split("-") for name in names)


def _record(run: Workspace) -> dict[str, Any]:
    done, parameters = run.done(), run.parameters
    if not done:
        # An experiment that is given no reads or counts simulates its own.
        simulated = parameters.samples is None and parameters.counts is None
        return run_record(parameters, parameters.input_files(), {}, None, simulated=simulated)
    reads = pd.Series(run.inputs.samples[["path", "path2"]].to_numpy().ravel()).explode().dropna()
    store, paths = done["count"].store, [*parameters.input_files(), *reads]
    paths += [listed.path for listed in run.inputs.tracked.values()]
    facts = {"simulated": run.simulated, "positions": store.size}
    facts["ambiguous_positions"] = store.attrs.get("ambiguous_positions", 0)
    if "write" not in done:
        return run_record(parameters, paths, _keys(run), quality.coverage(done["count"], run.inputs.samples), **facts)
    fitted, samples = done["fit"], done["write"].tables()["sample_qc"].set_index("sample")
    facts |= {
        "converged": quality.has_converged(fitted),
        "notes": done["write"].notes() + run.inputs.notes(),
    }
    return run_record(resolved(parameters, fitted.context), paths, _keys(run), samples, **facts)


def _prune(run: Workspace) -> None:
    """Free the disk of what earlier runs in this folder stood on. Counts alone leave later stages be."""
    work, keep = run.folder.work, set(run.used)
    if "write" not in run.done():
        keep |= {path.name for path in work.iterdir() if not path.name.startswith(("counts-", "old-"))}
    if not run.in_notebooks:
        shutil.rmtree(run.folder.handed, ignore_errors=True)
    prune(work, keep)
    if run.done():
        files = run.inputs.alignments + run.inputs.raw_alignments
        paths = [path for file in files for path in (file.path, file.index, file.cram_reference, file.landmarks)]
        if reference := run.inputs.reference:
            # The aligner's index can take an hour to build, and a sample that is added later needs it.
            paths += [reference.path, Path(bwa_index_name(reference))]
        prune(work / "inputs", {part for path in paths if path for part in path.parts})
