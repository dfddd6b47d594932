"""Arrays to lines of text, quickly enough for a VCF of millions of genotypes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from lowvaf.compiled import kernel

OMITTED = math.inf
"""A number that leaves its field out, prefix and all. NaN is written as a dot."""
DIGITS = 6
"""Significant digits of a number that is not whole."""
MOST_PLACES = 15
LONGEST_NUMBER = 20
DOT, ZERO = ord("."), ord("0")


@dataclass(frozen=True)
class Field:
    prefix: str
    values: np.ndarray
    """By line, or by line and observation: numbers that are not negative, or indices into `texts`."""
    texts: Sequence[str] | np.ndarray | None = None
    digits: int = DIGITS

    @classmethod
    def of_text(cls, prefix: str, values: pd.Series | np.ndarray) -> "Field":
        """Empty text leaves the field out."""
        codes, texts = pd.factorize(values)
        return cls(prefix, np.where(values == "", OMITTED, codes), np.asarray(texts))


def render(fields: Sequence[Field]) -> list[bytes]:
    """The text of each line: for each of its observations in turn, every field."""
    line_count = len(fields[0].values)
    values = np.stack([field.values.reshape(line_count, -1) for field in fields], dtype=np.float64)
    words, first_text = [field.prefix.encode() for field in fields], np.full(len(fields), -1)
    room = 0
    for index, field in enumerate(fields):
        room += (len(words[index]) + LONGEST_NUMBER) * values[index].size
        if field.texts is not None:
            first_text[index] = len(words)
            words += [text.encode() for text in field.texts]
            lengths = np.array([len(word) for word in words[first_text[index] :]], np.int64)
            room += lengths[values[index][np.isfinite(values[index])].astype(np.int64)].sum()
    text, ends = np.empty(room, np.uint8), np.zeros(line_count + 1, np.int64)
    letters, bounds = np.frombuffer(b"".join(words), np.uint8), np.cumsum([0, *map(len, words)])
    write_fields(
        values, np.array([10.0 ** (field.digits - 1) for field in fields]), first_text, letters, bounds, text, ends
    )
    written = text[: ends[-1]].tobytes()
    return [written[start:end] for start, end in pairwise(ends.tolist())]


@kernel
def write_fields(
    values: np.ndarray,
    least_mantissa: np.ndarray,
    first_text: np.ndarray,
    letters: np.ndarray,
    bounds: np.ndarray,
    text: np.ndarray,
    ends: np.ndarray,
) -> None:
    at = 0
    for line in range(values.shape[1]):
        for observation in range(values.shape[2]):
            for field in range(values.shape[0]):
                value = values[field, line, observation]
                if value == OMITTED:
                    continue
                for letter in range(bounds[field], bounds[field + 1]):
                    text[at] = letters[letter]
                    at += 1
                if math.isnan(value):
                    text[at] = DOT
                    at += 1
                elif first_text[field] >= 0:
                    word = first_text[field] + int(value)
                    for letter in range(bounds[word], bounds[word + 1]):
                        text[at] = letters[letter]
                        at += 1
                else:
                    places = 0
                    while value < least_mantissa[field] and value != int(value) and places < MOST_PLACES:
                        value, places = value * 10, places + 1
                    number = int(value + 0.5)
                    while places > 0 and number % 10 == 0:
                        number, places = number // 10, places - 1
                    length, rest = 1, number // 10
                    while rest > 0 or length <= places:
                        length, rest = length + 1, rest // 10
                    at += length + (places > 0)
                    back = at
                    for digit in range(length):
                        if places > 0 and digit == places:
                            back -= 1
                            text[back] = DOT
                        back -= 1
                        text[back] = ZERO + number % 10
                        number //= 10
        ends[line + 1] = at
