"""What the stages work with: a run's parameters, checked inputs, folder and workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from lowvaf.compiled import is_cached
from lowvaf.config.parameters import Parameters
from lowvaf.inputs.files import built
from lowvaf.inputs.gather import Inputs, gather_inputs
from lowvaf.inputs.genes import read_genes
from lowvaf.outputs.text import write_fields
from lowvaf.pileup.mates import count_records
from lowvaf.runner.cache import code_key, key_of, load, save
from lowvaf.runner.folder import RunFolder
from lowvaf.runner.molecules import with_molecules
from lowvaf.runner.progress import Progress
from lowvaf.runner.saved import SavedModel
from lowvaf.runner.tables import stored_count_file
from lowvaf.runner.workers import Workers

COMPILING = "Compiling lowvaf's code for this machine. That takes up to half a minute, in the first run only."
STAGES = ("count", "fit", "write")
"""Those that leave a result for later notebooks. `call` hands its table to `write` within one notebook."""


class Workspace:
    in_notebooks = False
    """Whether what a stage makes is handed on to other notebooks."""
    in_memory = False
    """Whether the run is for the in-memory functions, which need no Zarr stores."""
    counts_only = False
    """Whether no later stage is planned, so that nothing need be made ready for one."""

    def __init__(
        self,
        parameters: Parameters,
        out: Path | str | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        *,
        progress: bool = False,
    ) -> None:
        self.parameters = parameters
        self.folder = RunFolder(Path("reports", parameters.name) if out is None else Path(out))
        self.workers = Workers(workers, Progress(shown=progress), scheduler, parameters.cluster)
        self.used: set[str] = set()
        """The names of the cached work that this run stands on."""
        self._done: dict[str, Any] = {}
        self._keeps_workers = False

    @property
    def out(self) -> Path:
        return self.folder.out

    @property
    def progress(self) -> Progress:
        return self.workers.progress

    @property
    def simulated(self) -> bool:
        return self.parameters.simulate is not None

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keep other runs out of the folder, and keep the workers, until the outermost such block ends."""
        was_kept, self._keeps_workers = self._keeps_workers, True
        try:
            with self.folder.locked():
                yield
        finally:
            self._keeps_workers = was_kept
            if not was_kept:
                self.workers.close()

    def cached(self, name: str, key: str, build: Callable[[Path], object]) -> Path:
        """The folder that `build` fills, unless it is there already."""
        path = self.folder.work / f"{name}-{key}"
        self.used.add(path.name)
        if not path.is_dir():
            with self.working():
                built(path, build)
        return path

    def done(self) -> dict[str, Any]:
        """The result of each stage that has been done."""
        # A notebook can stay open while another run clears away the work that it stood on.
        if not all(result.path.is_dir() for result in self._done.values()):
            self._done = {}
            self.__dict__.pop("inputs", None)
        return self._done

    def hand_on(self, stage: str, result: Any, key: str, reminder: Any) -> None:
        """Make a stage's result the one that later stages get. Another notebook finds `reminder` under `key`."""
        if self._done.get(stage) != result:
            self._done = {name: self._done[name] for name in STAGES[: STAGES.index(stage)] if name in self._done}
        self._done[stage] = result
        self.used.add(result.path.name)
        if self.in_notebooks:
            self.folder.handed.mkdir(exist_ok=True)
            save(self.folder.handed / key, reminder)

    def handed_on(self, key: str) -> Any:
        """The reminder that an earlier notebook left, if any."""
        path = self.folder.handed / key
        return load(path) if self.in_notebooks and path.exists() else None

    def simulation(self) -> Path:
        """The folder of a simulated run's reads and truth."""
        from lowvaf.simulate.reads import write_run

        def simulate(folder: Path) -> None:
            assert self.parameters.simulate is not None
            write_run(
                self.parameters.simulate,
                folder,
                lambda write, libraries: self.workers.map("Simulating reads", write, list(zip(libraries))),
            )

        return self.cached("simulated", key_of(code_key(), self.parameters.simulate), simulate)

    @cached_property
    def inputs(self) -> Inputs:
        """The sample sheet, targets, reference and the rest, read and checked."""
        parameters = self.parameters
        if self.progress.shown and not is_cached(write_fields if parameters.counts else count_records):
            self.progress.say(COMPILING)
        if self.simulated:
            folder = self.simulation()
            files = {"samples": folder / "samples.csv", "reference": folder / "reference.fa.gz"}
            targets = parameters.targets or str(folder / "targets.bed")
            parameters = parameters.model_copy(update=files | {"targets": targets})
        try:
            work, read_table = self.folder.work / "inputs", partial(stored_count_file, self)
            return with_molecules(self, gather_inputs(parameters, work, self.workers, read_table))
        finally:
            if not self._keeps_workers:
                self.workers.close()

    @cached_property
    def saved(self) -> SavedModel | None:
        return None if self.parameters.model.saved is None else SavedModel(self.parameters.model.saved)

    @cached_property
    def genes(self) -> pd.DataFrame | None:
        annotation = self.parameters.annotation
        return None if annotation is None else read_genes(annotation, self.inputs.contigs)
