"""Changes to the table of candidates, carried into the genotypes and into the other tables."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from lowvaf.calling.calls import Calls
from lowvaf.calling.context import CallingContext
from lowvaf.calling.filters import FAILS, FLAGS, PASS, failures, flagged, reaching_threshold, spelled_out
from lowvaf.calling.genotypes import GENOTYPES, HET, HOM_ALT, HOMOZYGOUS_VAF, MISSING
from lowvaf.calling.known import known_sites
from lowvaf.calling.observations import indices_of
from lowvaf.calling.replicates import specimen_calls
from lowvaf.counts import CALL_KEY
from lowvaf.errors import DataError

DROPPED = "dropped"
"""The filter of a known variant that is detected, and whose row was dropped from the candidates."""
ALLOWED = "You may drop rows, change `filter` or `flags`, and add columns."
_KEY = ["site", "column"]


def accepted(original: pd.DataFrame, edited: pd.DataFrame) -> pd.DataFrame:
    """A user's table of candidates, in the original's order and indexed by its rows, with any lost columns put back."""
    if not isinstance(edited, pd.DataFrame) or not {*CALL_KEY} <= {*edited.columns} or not edited.columns.is_unique:
        raise DataError(f"Give the table of `call`, with its {', '.join(CALL_KEY)} and no column twice. {ALLOWED}")
    if edited.equals(original):
        return original
    rows = pd.MultiIndex.from_frame(original[CALL_KEY]).get_indexer(pd.MultiIndex.from_frame(edited[CALL_KEY]))
    if (is_new := (rows < 0) | pd.Index(rows).duplicated()).any():
        row = " ".join(map(str, edited[CALL_KEY].iloc[is_new.argmax()]))
        raise DataError(f"The table has a row that `call` did not give it, or has it twice: {row}. {ALLOWED}")
    edited = edited.set_axis(rows).sort_index().rename(columns=str)
    table = original.loc[edited.index]
    for name in edited.columns.intersection(table.columns).drop(["filter", "flags", "genotype"], errors="ignore"):
        is_same = (edited[name] == table[name]).fillna(False) | (edited[name].isna() & table[name].isna())
        if not name.startswith((FAILS, FLAGS)) and not is_same.all():
            raise DataError(f"`{name}` was changed, so the files would disagree. Give it a new name. {ALLOWED}")
    if reserved := edited.columns.intersection([*_KEY, "simulated"]).tolist():
        raise DataError(f"lowvaf has its own use for the name `{reserved[0]}`. Give your column another.")
    verdicts = edited.filter(regex=f"^{FAILS}|^{FLAGS}").eq(True).fillna(False).astype(bool)
    added = edited.columns.difference([*table.columns, *verdicts], sort=False)
    own = edited[added].infer_objects()
    table = table.assign(**verdicts).join(own.astype(dict.fromkeys(own.columns[own.dtypes == "object"], str)))
    if "filter" in edited and (edited["filter"].isna() | (edited["filter"] == "")).any():
        raise DataError(f"Some row's `filter` is empty. Write {PASS}, or the names of what fails it, joined by `;`.")
    for column, prefix in (("filter", FAILS), ("flags", FLAGS)):
        if column in edited:
            table = _as_typed(table, edited[column].astype(str).fillna(""), column, prefix)
    if bad := [name for name in failures(table).columns if not re.fullmatch(r"[A-Za-z][\w.<>=+-]*", name, re.ASCII)]:
        raise DataError(f"A VCF cannot name a filter {bad[0]!r}. Use letters, digits and _, as in `few_reads`.")
    table = table.assign(filter=spelled_out(failures(table)), flags=spelled_out(flagged(table), ""))
    genotype = edited.get("genotype", table["genotype"]).astype(str)
    if ((genotype != table["genotype"]) & ((genotype != GENOTYPES[MISSING]) | (table["filter"] == PASS))).any():
        raise DataError(f"`genotype` follows from `filter`, so change that. {ALLOWED}")
    return table


def described(original: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    """A sentence on how an accepted table's verdicts differ from the original's, if they do."""
    dropped, changed = len(original) - len(table), (table["filter"] != original["filter"][table.index]).sum()
    words = f"The candidates were edited before writing: {dropped:,} dropped, and {changed:,} given another filter."
    return [words] if dropped or changed else []


def _as_typed(table: pd.DataFrame, texts: pd.Series, column: str, prefix: str) -> pd.DataFrame:
    """Where the user has written other names into a row's `filter` or `flags`, those are its verdicts."""
    is_changed = texts != table[column]
    named = texts[is_changed].str.get_dummies(";").drop(columns=PASS, errors="ignore").add_prefix(prefix)
    names = [*dict.fromkeys([*table.filter(regex=f"^{prefix}").columns, *named.columns])]
    verdicts = table.reindex(columns=names, fill_value=False)
    verdicts.loc[is_changed] = named.reindex(columns=names, fill_value=0).astype(bool)
    return table.assign(**verdicts)


def revised(calls: Calls, context: CallingContext, table: pd.DataFrame) -> Calls:
    """The Calls with these candidates: some rows of `calls.candidates`, by its index, with changed or added columns.

    A call that is dropped or filtered has a missing genotype, since the sample is not known to be free of the allele.
    """
    before = calls.candidates
    given = table.drop(columns="genotype", errors="ignore")
    rows = pd.concat([before.drop(columns=given.columns, errors="ignore").loc[table.index], given], axis=1)
    verdict = rows["filter"].reindex(before.index, fill_value=DROPPED)
    if not (is_changed := verdict != before["filter"]).any():
        return replace(calls, candidates=rows)
    changed = before.assign(filter=verdict)[is_changed]

    genotype, at = calls.genotype.copy(), indices_of(changed)
    carrier = np.where(changed["vaf"] >= HOMOZYGOUS_VAF, HOM_ALT, HET)
    genotype[at] = np.select([changed["filter"] == PASS, genotype[at] >= HET], [carrier, MISSING], genotype[at])
    rows["genotype"] = pd.array(GENOTYPES[genotype[indices_of(rows)]], dtype=str)
    called, reported = reaching_threshold(rows), calls.reported.copy()
    reported[reaching_threshold(before)["site"]] = context.options.all_sites
    reported[called["site"]] = True

    known, pairs, specimens = calls.known, calls.pairs, calls.specimens
    if known is not None and context.known is not None:
        listed = known_sites(calls.fit, context.known)["site"]
        reported[listed] |= calls.reported[listed]
        # A known variant pays no penalty for discovery, so a low qval is nothing against it.
        doubts = pd.Series(spelled_out(failures(rows).drop(columns="low_qval")), rows.index)
        known = _with_filters_of(known, changed.assign(filter=doubts.reindex(changed.index, fill_value=DROPPED)))
    if pairs is not None:
        pairs = _with_filters_of(pairs, changed).query("filter != @DROPPED")
    if specimens is not None:
        specimens = specimen_calls(calls.fit, context, called)
    return replace(
        calls, genotype=genotype, reported=reported, candidates=rows, known=known, pairs=pairs, specimens=specimens
    )


def _with_filters_of(table: pd.DataFrame, changed: pd.DataFrame) -> pd.DataFrame:
    """Rows that have no filter, such as a known variant that is not detected, gain none."""
    new = table[_KEY].merge(changed[[*_KEY, "filter"]], how="left", on=_KEY)["filter"].set_axis(table.index)
    return table.assign(filter=table["filter"].mask(new.notna() & (table["filter"] != ""), new))
