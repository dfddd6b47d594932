"""The sheet's `day`: when each sample was taken, as a number or as a date."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd

from lowvaf.inputs.delimited import NO_VALUE, Table

NUMBER = re.compile(r"[-+]?[0-9]{1,6}([.,][0-9]+)?")
THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
TIME_OF_DAY = re.compile(r"[T ][0-9]{1,2}:[0-9]{2}.*")
PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
DAY_FIRST, MONTH_FIRST = "%d %m %Y", "%m %d %Y"
EXCEL_DAY_0, EXCEL_YEAR_2000 = date(1899, 12, 30), 36526
"""A date that has lost its format shows as days since the first. As a number of days, the second is 100 years."""


def read_days(table: Table, patient: np.ndarray) -> np.ndarray:
    """Each row's day as text: empty, a number such as 14, or a date such as 2024-03-01.

    Dates such as 01/02/2024 are read only if the column as a whole can be read in just one way.
    """
    given = ~table.convert("day", lambda text: text.lower() in NO_VALUE, bool)
    day_first = table.convert("day", lambda text: _day(text, DAY_FIRST))
    month_first = table.convert("day", lambda text: _day(text, MONTH_FIRST))
    days = max(day_first, month_first, key=lambda days: (days != "").sum())
    table.refuse(given & (days == ""), "day", "Expected a number of days such as 14, or a date such as 2024-03-01.")
    if ((day_first == "") == (month_first == "")).all():
        advice = "Either the day or the month may come first, so it is ambiguous. Write dates as 2024-03-01."
        table.refuse(day_first != month_first, "day", advice)
    is_number = pd.to_numeric(pd.Series(days), errors="coerce").notna().where(given)
    table.refuse(
        given & (is_number != is_number.groupby(patient).transform("first")).to_numpy() & (patient != ""),
        "day",
        "That patient's days mix numbers and dates. Use one or the other.",
    )
    return days


def elapsed_days(sheet: pd.DataFrame) -> pd.Series:
    """Each sample's `day` as a number, or NaN. Dates count from the patient's first."""
    numbers = pd.to_numeric(sheet["day"], errors="coerce").astype(float)
    dates = pd.to_datetime(sheet["day"].where(numbers.isna()), format="%Y-%m-%d", errors="coerce")
    return numbers.fillna((dates - dates.groupby(sheet["patient"]).transform("min")).dt.days)


def _day(text: str, order: str) -> str:
    """Empty if it cannot be read."""
    text = text.replace("\u2212", "-")
    if NUMBER.fullmatch(text):
        if (number := float(text.replace(",", "."))) >= EXCEL_YEAR_2000:
            return (EXCEL_DAY_0 + timedelta(int(number))).isoformat()
        return "" if THOUSANDS_OR_DECIMALS.fullmatch(text) else f"{number:.10g}"
    text = re.sub(r"^([0-9]{4})([0-9]{2})([0-9]{2})$", r"\1-\2-\3", TIME_OF_DAY.sub("", text))
    for layout in (*PLAIN_DATES, order):
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/., ]+", " ", text), layout).date().isoformat()
    return ""
