"""Tables that grow with the target, and so are kept on disk and read a piece at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

Change = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class Pieces:
    """The rows of a table in order. There is always a piece, if only an empty one, and no site is in two."""

    readers: Sequence[Callable[[], pd.DataFrame]]
    size: int

    @classmethod
    def of(cls, table: "pd.DataFrame | Pieces") -> "Pieces":
        return table if isinstance(table, Pieces) else cls([lambda: table], len(table))

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (read() for read in self.readers)

    def whole(self) -> pd.DataFrame:
        return joined(list(self))

    def equals(self, table: object) -> bool:
        if not isinstance(table, pd.DataFrame) or len(table) != self.size:
            return False
        stop = 0
        for piece in self:
            start, stop = stop, stop + len(piece)
            if not piece.set_axis(range(start, stop)).equals(table.iloc[start:stop]):
                return False
        return True

    def changed(self, change: Change) -> "Pieces":
        """With a function that keeps every row applied to each piece as it is read."""
        return Pieces([lambda read=read: change(read()) for read in self.readers], self.size)

    def select(self, change: Change) -> pd.DataFrame:
        """What a function makes of each piece, joined."""
        return joined([change(piece) for piece in self])

    def total(self, count: Callable[[pd.DataFrame], Any]) -> Any:
        """The sum of what a function counts in each piece."""
        return sum(map(count, self))

    def first(self, order: Change, most: int) -> tuple[pd.DataFrame, int]:
        """The first rows of `order(self.whole())` and its length, for a function that drops rows or sorts stably."""
        held: list[pd.DataFrame] = []
        length = 0
        for piece in map(order, self):
            if sum(map(len, held)) > 1.25 * most:
                held = [order(joined(held)).head(most).copy()]
            held.append(piece)
            length += len(piece)
        return order(joined(held)).head(most), length


class Tables(Mapping[str, pd.DataFrame]):
    """Tables by name, each of which is read whole when it is asked for."""

    def __init__(self, pieces: Mapping[str, Pieces]) -> None:
        self._pieces = pieces

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._pieces[name].whole()

    def __contains__(self, name: object) -> bool:
        return name in self._pieces

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)


def joined(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    """Empty pieces have no say in the columns' types."""
    return pd.concat([piece for piece in pieces if len(piece)] or pieces[:1], ignore_index=True)
