"""Which of a run's samples are each patient's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Patient:
    """Arrays are masks of the run's samples."""

    name: str
    own: np.ndarray
    blood: np.ndarray
    """Those of its samples that are a `normal` or a `control`."""
    beside: np.ndarray
    """The other samples of its batches."""
    specimens: int
    """How many its visits are of."""

    @property
    def visits(self) -> np.ndarray:
        return self.own & ~self.blood


def patients_of(sheet: pd.DataFrame) -> dict[str, Patient]:
    number, names = pd.factorize(sheet["patient"].mask(sheet["patient"] == ""))
    batch, specimen = (pd.factorize(sheet[name])[0] for name in ("batch", "specimen"))
    normal, control, patients = sheet.index.get_indexer(sheet["normal"]), sheet["control"].to_numpy(), {}
    for own_number, name in enumerate(names):
        own, is_normal = number == own_number, np.zeros(len(sheet), bool)
        is_normal[normal[own & (normal >= 0)]] = True
        is_normal &= own | (number < 0)
        own, blood = own | is_normal, is_normal | (own & control)
        beside = np.bincount(batch, own)[batch].astype(bool) & ~own
        patients[name] = Patient(name, own, blood, beside, len(set(specimen[own & ~blood])))
    return patients
