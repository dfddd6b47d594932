"""A paper's claims, each beside what this run found."""

from pathlib import Path

import pandas as pd
from IPython.display import HTML, DisplayHandle
from pandas.io.formats.style import Styler

COLUMNS = ["claim", "published", "ours", "verdict", "value", "simulated"]
DIFFERS = "DIFFERS"
VERDICT_STYLES = {DIFFERS: "background: #b34700; color: white; font-weight: bold", "agrees": "color: #00704f"}
MAX_REJECTED = 0.15
"""Allows one sample in a series of seven."""


class Findings:
    def __init__(self, folder: Path, *, simulated: bool) -> None:
        self.folder = folder
        self.simulated = simulated
        """Whether the findings and tables from here on come from simulated data."""
        self._rows: list[tuple[str, str, str, str, float, bool]] = []
        self._shown = 0
        self._top = DisplayHandle()

    def add(self, claim: str, published: str, value: float, wording: str, agrees: bool | None) -> None:
        """`wording` formats our value. `agrees` is None where there is nothing published to compare with."""
        if pd.isna(value):
            ours, verdict = "not measurable here", ""
        else:
            ours, verdict = wording.format(value), "" if agrees is None else "agrees" if agrees else DIFFERS
        self._rows.append((claim, published, ours, verdict, float(value), self.simulated))

    def add_fit(self, claim: str, rejected: float) -> None:
        """A model that the paper says fits, and the share of samples in which a test at 1% rejects it."""
        self.add(claim, "fits", rejected, "rejected in {:.1%} of samples", rejected < MAX_REJECTED)

    def show_here(self) -> None:
        """Keep this place in the notebook for all the verdicts, which `finish` fills in."""
        self._top.display(HTML("<p>The verdicts appear here when the last cell has run.</p>"))

    def latest(self) -> Styler:
        """Those added since the last call, to show."""
        rows, self._shown = self._rows[self._shown :], len(self._rows)
        return _with_verdicts(pd.DataFrame(rows, columns=COLUMNS))

    def save(self, table: pd.DataFrame, name: str) -> None:
        """Write a table among the results, with a column that says whether it is simulated."""
        table.assign(simulated=self.simulated).to_csv(self.folder / name, sep="\t", index=False)

    def finish(self) -> None:
        """Write findings.tsv, and show the verdicts, with those that differ first."""
        table = pd.DataFrame(self._rows, columns=COLUMNS)
        table.to_csv(self.folder / "findings.tsv", sep="\t", index=False)
        agrees = table["verdict"] != DIFFERS
        count = f"<p><b>Claims that differ: {(~agrees).sum()} of {(table['verdict'] != '').sum()} checked.</b></p>"
        self._top.update(HTML(count + _with_verdicts(table.iloc[agrees.argsort(kind="stable")]).to_html()))


def _with_verdicts(findings: pd.DataFrame) -> Styler:
    data = findings["simulated"].map({True: "simulated", False: "real"})
    table = findings[["verdict", "claim", "published", "ours"]].assign(data=data)
    return as_table(table).map(lambda verdict: VERDICT_STYLES.get(verdict, ""), subset="verdict").hide()


def as_table(table: pd.DataFrame, floats: str = "{:.3g}") -> Styler:
    """A whole table for a report: no row or sentence cut short, and users' text escaped."""
    formats = dict.fromkeys(table.select_dtypes(float), floats) | dict.fromkeys(table.select_dtypes(int), "{:,}")
    styled = table.style.format(formats, na_rep="–", escape="html").format_index(escape="html")
    return styled.set_properties(subset=table.select_dtypes(exclude="number").columns, **{"text-align": "left"})
