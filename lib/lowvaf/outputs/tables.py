"""The result tables: their columns, and how they are written and read."""

from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.calling import artefacts
from lowvaf.calling.filters import FAILS, FLAGS
from lowvaf.counts import SITE_KEY
from lowvaf.evidence import SUPPORTS
from lowvaf.outputs.pieces import Pieces

NAMES = ["gene", "consequence", "protein", "transcript", "hgvs_c"]
CALL_COLUMNS = [
    *("sample", *SITE_KEY, "depth", "alt_count", "vaf", "error_rate", "qval", "filter"),
    *("genotype", "vaf_low", "vaf_high", "p_value"),
    *("alt_fwd", "alt_rev", "alt_both", "depth_fwd", "depth_rev", "depth_both", "sor", "rvsb", "fs", "flags"),
    *artefacts.COLUMNS,
    *("specimen", "control", "replicates", "status", "normal_lod", "contamination_source", "leak_source"),
    *("linked", "known", *NAMES),
]
OPTIONAL_COLUMNS = [f"{count}_{support}" for count in ("alt", "depth") for support in SUPPORTS]
"""Of the calls, in runs that have them."""
COLUMNS = {
    "calls": CALL_COLUMNS,
    "candidates": CALL_COLUMNS,
    "known": [
        *("sample", *SITE_KEY, "name", "status", "depth", "alt_count", "vaf", "vaf_low", "vaf_high"),
        *("error_rate", "p_value", "qval", "lod", "lod_basis", "filter", "specimen", "linked", *NAMES, "note"),
    ],
    "residual": [
        *("sample", "patient", "day", "status", "vaf", "vaf_low", "vaf_high", "p_value", "lod", "trend"),
        *("variants_listed", "variants", "variants_seen", "depth", "alt_count", "expected_errors", "phased_count"),
        *("strongest", "vaf_without_strongest", "p_without_strongest", "others_tested", "others_detected"),
        *("specificity", "inherited", "in_blood", "artefacts", "far_above_the_rest", "note"),
    ],
    "courses": [
        *("sample", "patient", "day", *SITE_KEY, "name", "status", "depth", "alt_count", "vaf", "vaf_low", "vaf_high"),
        *("error_rate", "p_value", "qval", "trend", "tracked", "left_out", *NAMES),
    ],
    "contamination": [
        "sample",
        "status",
        "contamination",
        "contamination_low",
        "contamination_high",
        "source",
        "sites",
    ],
    "specimen_calls": [
        *("specimen", *SITE_KEY, "libraries", "called", "depth", "alt_count", "vaf", "qval"),
        *("replicates", "filter", "linked", *NAMES),
    ],
    "pairs": [
        *("tumor", "normal", *SITE_KEY, "status"),
        *(f"{role}_{name}" for role in ("tumor", "normal") for name in ("depth", "alt_count", "vaf", "qval")),
        *("normal_lod", "contamination_source", "filter", "linked", *NAMES),
    ],
}
TEXT_COLUMNS = {
    *("sample", "specimen", "tumor", "normal", "batch", "contamination_source", "leak_source", "name", "known"),
    *("chrom", "ref", "alt", "filter", "flags", "genotype", "replicates", "status", "lod_basis", "linked", *NAMES),
    *("note", "patient", "day", "trend", "strongest", "inherited", "in_blood", "far_above_the_rest", "left_out"),
    *("artefacts", "other", "expected", "source"),
}


def own_columns(candidates: pd.DataFrame) -> list[str]:
    return [*CALL_COLUMNS, *(name for name in OPTIONAL_COLUMNS if name in candidates)]


def verdict_columns(candidates: pd.DataFrame) -> list[str]:
    return [name for name in candidates.columns if name.startswith((FAILS, FLAGS))]


def is_reserved(name: str) -> bool:
    """Whether a column of the user's cannot have this name."""
    return name in (*CALL_COLUMNS, *OPTIONAL_COLUMNS, "site", "column", "simulated") or name.startswith((FAILS, FLAGS))


def added_columns(candidates: pd.DataFrame) -> list[str]:
    """The columns that a user has added to the table of candidates."""
    return [name for name in candidates.columns if not is_reserved(name)]


def as_shown(table: pd.DataFrame, simulated: bool) -> pd.DataFrame:
    """A table with the columns of its file. Simulated data says so in every row, where it survives any filtering."""
    if "fails_low_qval" in table:
        table = table[[*own_columns(table), *added_columns(table)]]
    return table.assign(simulated=True) if simulated else table


def write_table(table: pd.DataFrame | Pieces, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, rows in enumerate(Pieces.of(table)):
            columns = {name: _spelt(values) if values.dtype == np.float64 else values for name, values in rows.items()}
            pd.DataFrame(columns, copy=False).to_csv(
                file, sep="\t", index=False, header=not number, float_format="%.6g", lineterminator="\n"
            )


def _spelt(numbers: pd.Series) -> pd.Series:
    """Each distinct number is formatted once, which halves the time of `to_csv`."""
    codes, distinct = pd.factorize(numbers.to_numpy())
    texts = np.array([*(f"{number:.6g}" for number in distinct.tolist()), ""], object)
    return pd.Series(texts[codes], numbers.index, object)


def read_table(path: str | Path) -> pd.DataFrame:
    """Any result table. Names stay text, even `007` or `NA`; empty text is "" and an empty number is NaN."""
    table = pd.read_csv(
        path, sep="\t", dtype=dict.fromkeys(TEXT_COLUMNS, str), keep_default_na=False, na_values=[""], low_memory=False
    )
    table = table.fillna(dict.fromkeys(TEXT_COLUMNS, ""))
    if table.empty:
        table = table.astype({name: bool if name == "control" else float for name in set(table) - TEXT_COLUMNS})
    return table
