"""Finished work, kept under a key made of all that it depends on, so that nothing stale is ever found."""

import pickle
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numcodecs import Blosc

from lowvaf.errors import DataError
from lowvaf.inputs.files import draft_beside, drafting, joint_fingerprint
from lowvaf.outputs.record import versions
from lowvaf.sources import source_key

_CODEC = Blosc("lz4", 5, typesize=16)
LARGEST_PICKLED_ARRAY = 1 << 16


@cache
def code_key() -> str:
    """Changes with any of lowvaf's source, as it does between two commits of one version, and with its libraries."""
    return key_of(source_key("lowvaf"), versions())


def key_of(*parts: object) -> str:
    """A name for work that depends on these values and tables."""
    return joint_fingerprint(*(part.to_csv() if isinstance(part, pd.DataFrame) else part for part in parts))


def write_whole(path: Path, content: bytes) -> None:
    with drafting(path) as draft:
        draft.write_bytes(content)


def discard(path: Path) -> None:
    """A folder is renamed first, lest a kill leave part of it under a name that says it is whole."""
    if path.is_dir():
        shutil.rmtree(path.rename(draft_beside(path)), ignore_errors=True)
    else:
        path.unlink()


def save(path: Path, value: object) -> None:
    """Many times as quick as a Zarr store, for what only this version of lowvaf reads."""
    large: list[memoryview] = []

    def is_pickled(array: pickle.PickleBuffer) -> bool:
        """Large arrays are packed where they lie, since a copy of them would take longer than that."""
        if array.raw().nbytes <= LARGEST_PICKLED_ARRAY:
            return True
        large.append(array.raw())
        return False

    rest = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=is_pickled)
    write_whole(path, pickle.dumps([(_CODEC.encode(part), len(part)) for part in (rest, *large)]))


def load(path: Path) -> Any:
    try:
        rest, *large = (_CODEC.decode(part, np.empty(size, np.uint8)) for part, size in pickle.loads(path.read_bytes()))
        return pickle.loads(rest, buffers=large)
    except (RuntimeError, ValueError, EOFError, pickle.UnpicklingError):
        # A power cut does this. The folder goes too, since its being there says that its work is done.
        discard(path.parent)
        raise DataError(f"The cached work in {path.parent} was damaged, and has been removed. Run again.") from None
