"""How each column of a result table is headed, explained and written for people."""

import math
from collections.abc import Callable, Iterable

import pandas as pd

from lowvaf.counts import SITE_KEY
from lowvaf.plots.style import percent, significant

LONGEST_ALLELE, LONGEST_NOTE = 8, 60
HEADINGS = {
    "alt_count": "Alt. count",
    "vaf_interval": "95% interval",
    "p_value": "p-value",
    "lod": "Detection limit",
    "normal_lod": "Normal's limit",
    "known_lod": "Limit as known",
    "lod_basis": "Limit set by",
    "callable_share": "Callable",
    "input_ng": "Input (ng)",
    "file": "Parameter file",
    "place": "Position",
    "variants": "Variants used",
    "p_without_strongest": "p-value without strongest",
    "other": "Other sample",
    "expected": "The sheet says",
    "contamination_low": "95% lower bound",
    "contamination_high": "95% upper bound",
    "undamaged_qval": "qval of undamaged strand",
    "gain_from_doubling": "Gain from twice the reads",
    "dropped_no_umi": "Dropped: no UMI",
    "hgvs_c": "Coding change",
    "dropped_qc_failed": "Dropped: QC-failed",
    "dropped_low_mapping_quality": "Dropped: low MAPQ",
}
"""Any other heading is the column's name, with these words respelt."""
SPELLINGS = {"tumor": "tumour", "dropped": "dropped:", "lod": "limit"} | {
    word: word.upper() for word in ("vaf", "sor", "rvsb", "fs", "umi", "f1r2", "f2r1")
}
MEANINGS = {
    "vaf": "The alternate count over the depth",
    "error_rate": "The fraction that errors alone would give",
    "qval": "Evidence against error, allowing for the many tests made: 20 is 1 in 100, and 50 is 1 in 100,000",
    "p_value": "The chance of this count by error, with no allowance for the search",
    "lod": "The smallest VAF that would have been found 95% of the time",
    "known_lod": "The limit of the test as a known variant, which pays no penalty for the search",
    "callable_share": "The share of the target that is 20 deep or more",
    "flags": "Checks that it trips without failing",
    "sor": "Strand odds ratio",
    "rvsb": "Relative strand bias: 0.5 with none, 1 with the allele on one strand",
    "fs": "Fisher's exact test of strand bias, Phred-scaled",
    "alt_end_distance": "The median distance from the nearer end of the read, in bases",
    "alt_clip_distance": "The median distance from a soft clip, in bases",
    "alt_base_quality": "The median",
    "alt_mapping_quality": "The median",
    "alt_mismatches": "The median number of other rare mismatches on the same fragment",
    "alt_fragment_ends": "The number of distinct pairs of ends",
    "alt_f1r2": "Fragments that copy the top strand",
    "alt_f2r1": "Fragments that copy the bottom strand",
    "reads_per_molecule": "The mean size of a family, with a pair of mates as one",
    "lone_share": "The share of molecules that were read only once",
    "duplex_share": "The share of molecules that were read on both strands",
    "conversion": "The median depth in molecules, over the genomes in `input_ng`",
    "gain_from_doubling": "How many more molecules twice the sequencing would find",
    "specificity": "The share of the other samples that this patient's list leaves negative",
    "concordance": "The share of equal genotypes, at the sites where either carries the allele",
    "leak_source": "Specimens that have the allele at 100 times this fraction or more",
}
STATUS_COLUMNS = ("status", "filter", "flags", "replicates", "outcome", "trend", "left_out")
NOTES = {
    "known": "known: {}",
    "contamination_source": "contamination from {}?",
    "leak_source": "100 times as strong in {}",
}


def _number(value: float, digits: int) -> str:
    if 0 < abs(value) < 1e-4:
        return f"{significant(value, 2).normalize():e}"
    return f"{significant(value, digits).normalize():,f}" if abs(value) < 1000 else FORMATS["count"](value)


FORMATS: dict[str, Callable[[float], str]] = {
    "count": lambda value: f"{math.floor(value + 0.5):,}",
    "percent": percent,
    "number": lambda value: _number(value, 3),
    "probability": lambda value: _number(value, 2),
    # Rounding must not lift a near miss to the threshold.
    "qval": lambda value: f"{math.floor(significant(value, 6)):,}",
}
"""numbers.js writes the same formats."""


def heading_of(name: str) -> str:
    if name.endswith(" ") or name == "qval":
        return name.strip()
    words = " ".join(SPELLINGS.get(word, word) for word in name.split("_"))
    return HEADINGS.get(name, words[:1].upper() + words[1:])


def as_users_own(rows: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """A space after the name of a user's column keeps it from being taken for one of ours, such as `pos`."""
    return rows.rename(columns={name: f"{name} " for name in names})


def format_of(name: str, values: pd.Series) -> str:
    if values.dtype.kind not in "iuf":
        return "status" if name in STATUS_COLUMNS else "text"
    words = set() if name.endswith(" ") else set(name.split("_"))
    if name == "vaf_interval":
        return "interval"
    if values.dtype.kind in "iu" or words & {"depth", "count"}:
        return "count"
    if name == "gain_from_doubling":
        return "percent"
    if words & {"vaf", "lod", "share", "rate", "dropped", "conversion", "contamination", "specificity", "concordance"}:
        return "percent"
    return "qval" if "qval" in words else "probability" if "p" in words else "number"


def describe(name: str, values: pd.Series) -> dict[str, str]:
    """What the page's scripts need to know of a column."""
    about = {"heading": heading_of(name), "format": format_of(name, values), "meaning": MEANINGS.get(name, "")}
    return {"name": name} | about


def for_people(rows: pd.DataFrame) -> pd.DataFrame:
    """With every value a number or a text, a site's `position` and `change`, a `vaf_interval` and a call's `notes`."""
    plain = pd.DataFrame({str(name): _plain(values) for name, values in rows.items()}, rows.index)
    if set(SITE_KEY) <= set(plain) and not {"position", "change"} & set(plain):
        plain.insert(list(plain).index("chrom"), "position", plain["chrom"] + ":" + plain["pos"].astype(str))
        plain.insert(list(plain).index("chrom"), "change", changes_of(plain))
    if {"vaf_low", "vaf_high"} <= set(plain):
        plain["vaf_interval"] = plain["vaf_low"]
    if {"control", "leak_source"} <= set(plain):
        notes = [[control and "control" for control in plain["control"].tolist()]]
        for name in (name for name in NOTES if name in plain):
            notes.append([value and NOTES[name].format(_shortened(value)) for value in plain[name].tolist()])
        plain["notes"] = ["; ".join(filter(None, row)) for row in zip(*notes, strict=True)]
    return plain


def as_text(plain: pd.DataFrame) -> pd.DataFrame:
    """Every value of `for_people` as it is shown."""
    text = {}
    for name, values in plain.items():
        write = FORMATS.get(format_of(str(name), values), percent if name == "vaf_interval" else str)
        text[name] = ["" if pd.isna(value) else write(value) for value in values.tolist()]
    if "vaf_interval" in text:
        text["vaf_interval"] = [
            low and f"{low}–{high}" for low, high in zip(text["vaf_low"], text["vaf_high"], strict=True)
        ]
    return pd.DataFrame(text, plain.index, dtype=str)


def changes_of(sites: pd.DataFrame) -> list[str]:
    return [_change(ref, alt) for ref, alt in zip(sites["ref"].tolist(), sites["alt"].tolist(), strict=True)]


def _change(ref: str, alt: str) -> str:
    if max(len(ref), len(alt)) <= LONGEST_ALLELE:
        return f"{ref}>{alt}"
    if ref.startswith(alt) or alt.startswith(ref):
        return f"{abs(len(ref) - len(alt))}-base {'deletion' if len(ref) > len(alt) else 'insertion'}"
    return f"{len(ref)} bases to {len(alt)}"


def _plain(values: pd.Series) -> pd.Series:
    if values.dtype.kind == "b":
        return values.map({True: "yes"}).fillna("").astype(str)
    if values.dtype.kind in "iu" and not values.hasnans:
        return values.astype(int)
    if values.dtype.kind in "iuf":
        return values.astype(float).replace([math.inf, -math.inf], math.nan)
    return values.astype(str).fillna("")


def _shortened(text: str) -> str:
    """The call's evidence has it whole."""
    return text if len(text) <= LONGEST_NOTE else f"{text[:LONGEST_NOTE]}…"
