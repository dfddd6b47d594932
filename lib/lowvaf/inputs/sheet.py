"""The sample sheet: one row for each sample, with its files and what is known of it."""

import difflib
import filecmp
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.errors import DataError, Problems
from lowvaf.inputs.contigs import some
from lowvaf.inputs.days import read_days
from lowvaf.inputs.delimited import NO_VALUE, Table, canonical, column_key, read_table
from lowvaf.limits import MAX_SAMPLES

COLUMNS = {
    "sample": ("sample_id", "sampleid", "sample_name", "samplename", "samples", "name"),
    "path": ("path1", "path_1", "bam", "cram", "bam_path", "bam_file", "file", "file_path", "filename", "fastq_1"),
    "path2": ("path_2", "fastq_2"),
    "control": ("controls", "is_control"),
    "specimen": ("specimen_id", "specimens"),
    "normal": ("matched_normal", "normal_id", "normal_sample"),
    "batch": ("batch_id",),
    "input_ng": ("inputng", "dna_ng", "input_dna_ng", "dna_input_ng"),
    "patient": ("patient_id", "patientid", "patients"),
    "day": ("days",),
    "tracked_variants": ("tracked_variant",),
    "mixture": (),
}
FILE_COLUMNS = ["path", "path2"]
PAIR_COLUMNS = {"tumor": ("tumour",), "normal": ()}
YES = frozenset({"yes", "y", "true", "t", "1", "1.0", "x", "wahr", "vrai", "verdadero"})
NO = frozenset({"no", "n", "false", "f", "0", "0.0", "falsch", "faux", "falso"}) | NO_VALUE
IS_TUMOR = {"0": False, "normal": False, "1": True, "tumor": True, "tumour": True}
"""The `status` column of nf-core/sarek."""
MISSPELT_SIMILARITY = 0.85


def default_sheet(names: Sequence[str]) -> pd.DataFrame:
    """The sheet of samples about which nothing is known but their names."""
    check_count(len(names))
    index = pd.Index(names, dtype=str, name="sample")
    no_paths = pd.Series([None] * len(index), index, dtype=object)
    columns = {"path": no_paths, "path2": no_paths, "control": False, "specimen": index, "normal": "", "batch": ""}
    return pd.DataFrame(
        {**columns, "input_ng": np.nan, "patient": "", "day": "", "tracked_variants": "", "mixture": False}, index
    )


def people_of(sheet: pd.DataFrame) -> np.ndarray:
    """A number for each sample, shared by those that `patient`, `specimen` or `normal` makes one person's."""
    person = np.arange(len(sheet))
    partners = [sheet.index.get_indexer(sheet["normal"])]
    for column in ("patient", "specimen"):
        first = pd.Series(person).groupby(sheet[column].to_numpy()).transform("first")
        partners.append(np.where(sheet[column] == "", -1, first))
    for partner in partners:
        for sample in np.flatnonzero(partner >= 0):
            person[person == person[sample]] = person[partner[sample]]
    return pd.factorize(person)[0]


def check_count(samples: int) -> None:
    if samples > MAX_SAMPLES:
        raise DataError(f"The run has {samples:,} samples, over the limit of {MAX_SAMPLES:,}. Split it into runs.")


def located(text: str, beside: Path) -> Path:
    """A path that the file `beside` names."""
    return beside.parent / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111 (never raises)


def lanes_of(path: Path | tuple, path2: Path | tuple | None) -> list[tuple[Path, Path | None]]:
    """A sample's `path` and `path2` for each of its lanes. With several lanes, the sheet holds a tuple of each."""
    return list(zip(path, path2, strict=True)) if isinstance(path, tuple) else [(path, path2)]  # type: ignore


def read_sheet(path: Path, problems: Problems, *, with_paths: bool) -> pd.DataFrame:
    """Read a sample sheet. Faults of its columns go to `problems`, so that the files it lists are still checked."""
    lanes = read_table(path, "sample sheet", COLUMNS, ["sample", "path"] if with_paths else ["sample"])
    if not len(lanes):
        raise DataError(f"The sample sheet {path} lists no sample.")
    table = lanes.take(~pd.Index(lanes.text("sample")).duplicated())
    sheet = default_sheet(table.text("sample").tolist())
    with problems.collecting():
        _check_lanes(lanes)
    for step in (_read_controls, _read_relations, _read_input_ng, _read_patients, _pair_by_status):
        with problems.collecting():
            step(table, sheet)
    for step in (_carry_other_columns, _read_paths) if with_paths else (_carry_other_columns,):
        with problems.collecting():
            step(lanes, sheet)
    return sheet


def _column(table: Table, key: str) -> str:
    """The heading of a column that lowvaf reads, but that keeps the user's name. An absent column reads as empty."""
    return next((heading for heading in table.cells if column_key(heading) == key), key)


def _check_lanes(table: Table) -> None:
    """Rows may share a name only as the lanes of one library, which agree on all else."""
    table.require_names()
    names = table.text("sample")
    table.refuse(
        pd.MultiIndex.from_arrays([names, table.text(_column(table, "lane"))]).duplicated(),
        "sample",
        "An earlier row has that name. Give each library its own name, and replicates the same `specimen`; "
        "or, if the rows are lanes of one library, tell them apart in a column `lane`.",
    )
    for column in [*(column for column in COLUMNS if column not in FILE_COLUMNS), _column(table, "status")]:
        values = pd.Series(table.text(column))
        differs = (values != values.groupby(names).transform("first")) & (values != "")
        table.refuse(differs.to_numpy(), column, "The first lane of that sample says otherwise.")


def _read_paths(table: Table, sheet: pd.DataFrame) -> None:
    def path_of(text: str) -> Path | None:
        return None if text.lower() in NO_VALUE else located(text, table.path)

    paths = pd.DataFrame({column: table.convert(column, path_of) for column in FILE_COLUMNS}, dtype=object)
    rows = paths.groupby(table.text("sample")).indices
    for column in FILE_COLUMNS:
        by_sample = [tuple(paths[column].to_numpy()[rows[name]]) for name in sheet.index]
        sheet[column] = pd.Series([lanes if len(lanes) > 1 else lanes[0] for lanes in by_sample], sheet.index, object)
    table.refuse(paths["path"].isna().to_numpy(), "path", "Give the sample's BAM, CRAM or FASTQ file.")
    both = paths.unstack()
    repeated = both.duplicated() & both.notna()
    for column in FILE_COLUMNS:
        table.refuse(repeated[column].to_numpy(), column, "The sheet lists that file twice. Give each its own reads.")


def _read_controls(table: Table, sheet: pd.DataFrame) -> None:
    for column in ("control", "mixture"):
        sheet[column] = table.convert(column, lambda text: text.lower() in YES, bool)
        table.require(column, lambda text: text.lower() in YES | NO, "Write yes or no.")
    # The dilution series of the first paper's experiment are mixtures on purpose.
    sheet["mixture"] |= table.convert(_column(table, "dilution"), lambda text: text.lower() not in NO, bool)


def _optional(table: Table, column: str, names: pd.Index | tuple = ()) -> np.ndarray:
    """A column in which NA and its like mean nothing, unless a sample has that name."""
    return table.convert(column, lambda text: "" if text.lower() in NO_VALUE and text not in names else canonical(text))


def _read_relations(table: Table, sheet: pd.DataFrame) -> None:
    specimen, normal = _optional(table, "specimen"), _optional(table, "normal", sheet.index)
    sheet["specimen"] = pd.array(np.where(specimen == "", sheet.index, specimen), str)
    sheet["batch"] = pd.array(_optional(table, "batch"), str)
    # Sheets often fill the column down, so that a tumour's normal names itself.
    own = (normal == sheet.index) & (normal != "")
    sheet["normal"] = pd.array(np.where(own, "", normal), str)
    _refuse_strangers(table, "normal", normal, sheet)
    table.refuse(own & ~sheet.index.isin(normal[~own]), "normal", "A sample cannot be its own normal.")


def _refuse_strangers(table: Table, column: str, names: np.ndarray, sheet: pd.DataFrame) -> None:
    unknown = (names != "") & ~pd.Index(names).isin(sheet.index)
    table.refuse(unknown, column, f"Expected the name of one of the run's samples: {some(sheet.index)}.")


def _read_input_ng(table: Table, sheet: pd.DataFrame) -> None:
    def nanograms(text: str) -> float:
        if text.lower() in NO_VALUE:
            return np.nan
        number = re.fullmatch(r"([0-9]*[.,]?[0-9]+(e[-+]?[0-9]{1,2})?)\s*(ng)?", text.lower())
        marks = ".," if table.separator == ";" else ","  # Where semicolons separate, a point may mark thousands.
        thousands_or_decimals = re.match(rf"[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}(?![0-9])", text)
        return float(number[1].replace(",", ".")) if number and not thousands_or_decimals else 0.0

    amounts = table.convert("input_ng", nanograms, float)
    table.refuse(amounts <= 0, "input_ng", "Expected nanograms above 0, with no thousands mark, such as 12.5.")
    sheet["input_ng"] = amounts


def _read_patients(table: Table, sheet: pd.DataFrame) -> None:
    patient, lists = _optional(table, "patient"), _optional(table, "tracked_variants")
    sheet["patient"] = pd.array(patient, str)
    alike = pd.Index(patient, dtype=str).str.normalize("NFKC").str.casefold().str.rstrip(".,;")
    respelt = ~pd.Index(patient).duplicated() & alike.duplicated()
    table.refuse(respelt, "patient", "An earlier row has that in another case or form. Spell each patient in one way.")
    sheet["day"] = pd.array(read_days(table, patient), str)
    listed = lists != ""
    advice = "Say whose variants these are, in a column `patient`. NA and its like mean nobody, and cannot be a name."
    table.refuse(listed & (patient == ""), "tracked_variants", advice)
    first: dict[str, str] = {}
    differs = [
        bool(text) and not _are_alike(located(text, table.path), located(first.setdefault(name, text), table.path))
        for name, text in zip(patient, lists, strict=True)
    ]
    sheet["tracked_variants"] = pd.array([first.get(name, "") for name in patient], str)
    if any(differs):
        name = patient[differs.index(True)]
        advice = f"The patient {name!r} has a different list on an earlier row, {first[name]!r}. Give each patient one."
        table.refuse(np.array(differs), "tracked_variants", advice)


def _are_alike(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one == other or filecmp.cmp(one, other, shallow=False)
    return False


def _pair_by_status(table: Table, sheet: pd.DataFrame) -> None:
    """Without a column `normal`, each tumour gets its patient's normal, if `status` tells the two apart."""
    column = _column(table, "status")
    status = pd.Series(table.convert(column, lambda text: text.lower().removesuffix(".0")), sheet.index)
    is_tumor, patient = status.map(IS_TUMOR).where(sheet["patient"] != ""), sheet["patient"]
    tumors, normals = is_tumor.eq(True), is_tumor.eq(False)
    if "normal" in table or not (tumors | normals).any():
        return
    table.refuse(
        (~status.isin([*IS_TUMOR, *NO_VALUE]) & (patient != "")).to_numpy(),
        column,
        "With `patient` it gives the pairs, so write 0 or normal, and 1 or tumour. "
        "If it means something else, rename the column.",
    )
    paired = normals & patient.isin(patient[tumors])
    table.refuse(
        (paired & patient.where(paired).duplicated()).to_numpy(),
        column,
        "That patient has another normal on an earlier row. Name each tumour's in a column `normal`.",
    )
    if paired.any():
        normal_of = dict(zip(patient[paired], sheet.index[paired], strict=True))
        sheet.loc[tumors, "normal"] = [normal_of.get(name, "") for name in patient[tumors]]
        sheet.loc[normals & ~paired, "normal"] = sheet.index[normals & ~paired]


def status_notes(sheet: pd.DataFrame) -> list[str]:
    """Says so if a sheet may be meant to give pairs by its `status`, and gives none."""
    has_status = "status" in map(column_key, sheet.columns)
    if has_status and (sheet["patient"] != "").any() and (sheet["normal"] == "").all():
        return ["The sheet's `status` gave no pairs: no `patient` has both a 0 (or normal) and a 1 (or tumour)."]
    return []


def _carry_other_columns(table: Table, sheet: pd.DataFrame) -> None:
    """Where a sample's lanes differ, their values are listed."""
    absent = [column for column in COLUMNS if column not in table and column != "path2"]
    for heading in table.cells.columns.difference(list(COLUMNS), sort=False):
        if near := difflib.get_close_matches(column_key(heading), absent, 1, MISSPELT_SIMILARITY):
            raise DataError(
                f"{table.path}: the column {heading!r} would be ignored, but looks like `{near[0]}`. "
                "Correct it, or give it a less similar name."
            )
        values = pd.DataFrame({"sample": table.text("sample"), "text": table.text(heading)}).drop_duplicates()
        sheet[heading] = values.groupby("sample")["text"].agg(", ".join).astype(str)


def with_pairs(sheet: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The sheet with the normals of a TUMOR/NORMAL file, in which NA stands for a missing partner.

    A normal that has no tumour is marked as its own normal.
    """
    table = read_table(path, "pairs file", PAIR_COLUMNS, PAIR_COLUMNS)
    tumors, normals = (_optional(table, column, sheet.index) for column in PAIR_COLUMNS)
    _refuse_strangers(table, "tumor", tumors, sheet)
    _refuse_strangers(table, "normal", normals, sheet)
    paired = (tumors != "") & (normals != "")
    if not paired.any():
        raise DataError(f"The pairs file {path} has no row with both a tumour and a normal.")
    table.refuse(paired & (tumors == normals), "normal", "A sample cannot be its own normal.")
    normal_of = (
        dict(zip(tumors[paired], normals[paired], strict=True)) | sheet["normal"][sheet["normal"] != ""].to_dict()
    )
    table.refuse(
        paired & (np.array([normal_of.get(tumor) for tumor in tumors], object) != normals),
        "tumor",
        "Another row, or the sample sheet, gives it a different normal. Keep one.",
    )
    for lone in set(normals[tumors == ""]) - set(normal_of.values()):
        normal_of.setdefault(lone, lone)
    return sheet.assign(normal=[normal_of.get(name, "") for name in sheet.index])
