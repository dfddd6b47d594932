"""Several runs in one folder, and the page that lists them.

The page is written from what lies in the folder: each finished run's report carries its own summary. The page itself
remembers what no folder shows, which is the runs that are pending or failed, and their parameter files.
"""

import json
import os
import re
import unicodedata
from pathlib import Path
from typing import Any

import pandas as pd

from lowvaf.config.loading import load_parameters
from lowvaf.errors import DataError, LowvafError, ParameterError
from lowvaf.runner.cache import write_whole
from lowvaf.runner.folder import RECORD
from lowvaf.runner.index import INDEX, MARKER, holds_batch

COLUMNS = ["run", "status", "result", "warnings", "file"]
MEANINGS = {
    "failed": "It stopped with this error. A report in its folder may be from an earlier try",
    "pending": "It has not finished: it is waiting or under way, or the command was stopped",
    "finished": "Its report is complete",
}


class Batch:
    """Each run goes to `folder/<name>`, by its own name unless one is given. All start as pending."""

    def __init__(self, folder: Path, sources: list[Path], name: str | None = None) -> None:
        self.folder, self.index = folder, folder / INDEX
        self._claimed = {INDEX: "the index of the runs"}
        self._names = {source: name or _name_of(source) for source in sources}
        self.note("pending", sources)

    def folder_for(self, source: Path) -> Path:
        """The folder of a run, unless another has it. Some file systems tell no case or accent forms apart."""
        name = self._names[source]
        holder = self._claimed.setdefault(unicodedata.normalize("NFC", name).casefold(), str(source))
        if holder != str(source):
            raise ParameterError(f"{source}: the name {name!r} is taken by {holder}. Give this run another `name`.")
        return self.folder / name

    def note(self, status: str, sources: list[Path], error: Exception | None = None) -> None:
        """Give the runs of these parameter files a status, and write the page anew."""
        self._check_index_is_ours()
        notes = _embedded(self.index, "lowvaf-notes") or {}
        if status == "pending":
            notes = {file: note for file, note in notes.items() if note["run"] not in self._names.values()}
        for source in sources:
            notes[str(source.resolve())] = {"run": self._names[source], "status": status, "result": str(error or "")}
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self.index, self._page(notes).encode())

    def _page(self, notes: dict[str, dict[str, str]]) -> str:
        from markupsafe import Markup

        from lowvaf.report.tables import table
        from lowvaf.report.templating import render

        files = {note["run"]: Path(file).name for file, note in notes.items() if note["status"] == "finished"}
        rows = [note | {"file": Path(file).name} for file, note in notes.items() if note["status"] != "finished"]
        unfinished = {row["run"] for row in rows} - set(files)
        for record in sorted(self.folder.glob(f"*/{RECORD}")):
            if (name := record.parent.name) not in unfinished:
                rows.append({"run": name, "status": "finished", "file": files.get(name, "")} | _summary(record.parent))
        runs = pd.DataFrame(rows, columns=COLUMNS).fillna("")
        runs = runs.sort_values("status", key=lambda status: status.map(list(MEANINGS).index), kind="stable")
        runs["page"] = [f"{name}/{INDEX}" * (self.folder / name / INDEX).is_file() for name in runs["run"]]
        listing = table(runs, "run", COLUMNS, meanings=MEANINGS, role="runs")
        tally = runs["status"].value_counts().to_dict()
        return render(
            "batch", title="Runs", marker=Markup(MARKER), notes=notes, tally=tally, listing=Markup(listing.data)
        )

    def _check_index_is_ours(self) -> None:
        if os.path.lexists(self.index) and not holds_batch(self.folder):
            raise DataError(
                f"{self.index} is not lowvaf's index of runs, and will not be replaced. "
                "Move it away, or choose another folder with --out."
            )


def _name_of(source: Path) -> str:
    """A file that cannot be read fails in its turn."""
    try:
        return load_parameters(source).name
    except (LowvafError, OSError):
        return source.stem


def _summary(folder: Path) -> dict[str, str]:
    """A reproduction's page has no verdict, and a run of `lowvaf call` no page."""
    if summary := _embedded(folder / INDEX, "lowvaf-summary"):
        return {"result": summary["verdict"], "warnings": "; ".join(summary["warnings"])}
    return {"result": "See its page." if (folder / INDEX).is_file() else "It has result files, and no report."}


def _embedded(page: Path, name: str) -> Any:
    """The JSON that one of our pages holds under this id, if it has any."""
    found = page.is_file() and re.search(f'<script[^>]* id="{name}"[^>]*>([^<]*)'.encode(), page.read_bytes())
    return found and json.loads(found[1])
