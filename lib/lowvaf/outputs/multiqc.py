"""A summary of the samples, as MultiQC's custom content."""

import json
from pathlib import Path

import pandas as pd

from lowvaf.outputs.context import SIMULATED_NOTE

FILE = "lowvaf_mqc.json"
COLUMNS = {
    "status": ("Status", "A library fails if no position has a depth of 20", None),
    "median_depth": ("Median depth", "Fragments or, with UMIs, molecules over the target", "{:,.0f}"),
    "callable_share": ("Callable", "Share of the target with a depth of 20 or more", "{:.1%}"),
    "error_rate": ("Error rate", "The library's error level", "{:.1e}"),
    "lod": ("Detection limit", "Median allele fraction that would be called 95% of the time", "{:.3%}"),
    "calls": ("Calls", "Calls that pass every filter", "{:,.0f}"),
    "filtered": ("Filtered", "Calls that a filter failed", "{:,.0f}"),
    "known_detected": ("Known", "Known variants that were detected", "{:,.0f}"),
}
"""Each column of sample_qc that is shown, with its title, its meaning and the format of its numbers."""
FAILED_IN_RED = {"cond_formatting_rules": {"fail": [{"s_eq": "failed"}]}}


def write_summary(path: Path, samples: pd.DataFrame, simulated: bool) -> None:
    """`samples` is the table of sample_qc.tsv."""
    rows = json.loads(samples.set_index("sample")[list(COLUMNS)].to_json(orient="index", double_precision=15))
    content = {
        "id": "lowvaf",
        "section_name": "lowvaf (simulated data)" if simulated else "lowvaf",
        "description": "Depth, errors and calls of each library." + f" {SIMULATED_NOTE}" * simulated,
        "plot_type": "table",
        "pconfig": {"id": "lowvaf_samples", "title": "lowvaf: samples"},
        "headers": {
            name: {"title": title, "description": meaning} | ({"format": layout, "min": 0} if layout else FAILED_IN_RED)
            for name, (title, meaning, layout) in COLUMNS.items()
        },
        "data": {
            sample: {name: value for name, value in row.items() if value is not None} for sample, row in rows.items()
        },
    }
    path.write_text(json.dumps(content, indent=1), encoding="utf-8")
