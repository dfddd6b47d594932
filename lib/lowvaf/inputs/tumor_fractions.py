"""The allele fraction that each variant of a list has in the tumour."""

import re

import numpy as np

from lowvaf.inputs.delimited import NO_VALUE, Table, whole_number

COLUMNS = {
    "t_alt_count": (),
    "t_ref_count": (),
    "t_depth": (),
    "tumor_vaf": ("tumour_vaf", "t_vaf", "vaf", "tumor_af", "tumour_af", "tumor_f", "allele_fraction", "af"),
    "info": (),
    "format": (),
}
VCF_KEYS = ("VAF", "AF", "FREQ")
NUMBER = re.compile(r"([0-9]*[.,]?[0-9]+(?:e[-+]?[0-9]+)?)\s*(%?)", re.IGNORECASE)


def read_fractions(table: Table, record: np.ndarray) -> np.ndarray:
    """For each ALT, given by its row of the table. NaN where the list does not say."""
    if "t_alt_count" in table:  # In a MAF, a column AF is the frequency in a population.
        alt, ref, depth = (_counts(table, column) for column in ("t_alt_count", "t_ref_count", "t_depth"))
        depth = np.fmax(depth, alt + ref)
        table.refuse(alt > depth, "t_alt_count", "It cannot exceed `t_depth`.")
        return (alt / np.where(depth > 0, depth, np.nan))[record]
    if "tumor_vaf" in table and not ("info" in table or "tumor_seq_allele1" in table):
        table.require(
            "tumor_vaf", lambda text: text.lower() in NO_VALUE or NUMBER.fullmatch(text), "Expected a number."
        )
        fractions = table.convert("tumor_vaf", _number, float)
        table.refuse(fractions > 100, "tumor_vaf", "Expected a fraction, or a percentage.")
        return (fractions / 100 if (fractions > 1).any() else fractions)[record]
    return _from_vcf(table, record) if "info" in table or "format" in table else np.full(len(record), np.nan)


def _counts(table: Table, column: str) -> np.ndarray:
    table.require(column, lambda text: text.lower() in NO_VALUE or whole_number(text) >= 0, "Expected a whole number.")
    counts = table.convert(column, whole_number, float)
    return np.where(counts < 0, np.nan, counts)


def _number(text: str) -> float:
    number = NUMBER.fullmatch(text)
    return float(number[1].replace(",", ".")) / (100 if number[2] else 1) if number else np.nan


def _from_vcf(table: Table, record: np.ndarray) -> np.ndarray:
    """Of several samples, the tumour is the one with the highest fraction. Without samples, INFO is read."""
    columns = list(table.cells)
    samples = [table.text(name) for name in columns[columns.index("format") + 1 :]] if "format" in table else []
    formats, infos, alts = table.text("format"), table.text("info"), np.bincount(record)
    fractions = np.full(len(record), np.nan)
    for index, (row, alt) in enumerate(zip(record, np.arange(len(record)) - record.searchsorted(record), strict=True)):
        fields = [dict(zip(formats[row].split(":"), sample[row].split(":"), strict=False)) for sample in samples]
        fields = fields or [dict(field.partition("=")[::2] for field in infos[row].split(";"))]
        fractions[index] = np.fmax.reduce([_fraction(one, alt, alts[row]) for one in fields])
    return np.where(fractions <= 1, fractions, np.nan)


def _fraction(fields: dict[str, str], alt: int, alts: int) -> float:
    for key in VCF_KEYS:
        if key in fields and len(values := fields[key].split(",")) == alts:
            return _number(values[alt])
    depths = [_number(text) for text in fields.get("AD", "").split(",")]
    return depths[alt + 1] / sum(depths) if len(depths) == alts + 1 and sum(depths) > 0 else np.nan
