"""Whether an allele that comes with other rare changes is a homolog's, or one of a clone's several mutations.

One sample's reads look the same either way. But a pseudogene is in everybody, and a clone is in one person.
"""

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext
from lowvaf.calling.observations import fraction, indices_of, sites_to_read
from lowvaf.inputs.sheet import people_of
from lowvaf.models.base import Fit
from lowvaf.models.sites import total
from lowvaf.traits.kernels import INHERITED_SHARE, Traits

MANY_MISMATCHES = 4
"""With this many linked changes, another sample must lack the allele for it to pass."""
FOREIGN_CHANGES, FOREIGN_DIVERGENCE = 7, 0.04
"""So many linked changes, at such a share of the bases, are taken for another species, whatever the others show."""
LEAK = 0.01
"""Another sample with under this share of the allele's fraction lacks it: so much can leak from the carrier."""
FEWEST_STRANGERS = 4
"""Fewer samples that all show an allele may well be one person's, with no sheet to say so."""
LEAST_DEPTH = 0.2
"""Of the carrier's, for another sample to have a say."""


def is_homolog(fit: Fit, context: CallingContext, rows: pd.DataFrame, traits: Traits) -> np.ndarray:
    linked, linked_bits = traits.linked.T
    is_suspect = (linked > 0) & (rows["vaf"].to_numpy() < INHERITED_SHARE)
    verdict = is_suspect & (linked >= FOREIGN_CHANGES) & (traits.divergence >= FOREIGN_DIVERGENCE)
    if not len(suspects := np.flatnonzero(is_suspect & ~verdict)):
        return verdict
    sheet = context.sheet_of(fit)
    person, is_control = people_of(sheet), sheet["control"].to_numpy(bool)
    site, column = (index[suspects] for index in indices_of(rows))
    witness, is_lacked = np.zeros(len(site), int), np.zeros(len(site), bool)
    for row, (at, own) in enumerate(zip(site, column, strict=True)):
        witness[row], is_lacked[row] = _ask_others(fit, at, own, person != person[own], is_control)
    verdict[suspects] = (linked[suspects] >= MANY_MISMATCHES) & ~is_lacked
    if (is_shared := witness >= 0).any():
        # The allele alone may be a common error. The witness must show it with one of the same changes.
        assert context.reads is not None
        (site, witness), which = np.unique([site[is_shared], witness[is_shared]], axis=1, return_inverse=True)
        theirs = context.reads.traits(sites_to_read(fit, site, witness)).linked[which.ravel(), 1]
        verdict[suspects[is_shared]] = theirs & linked_bits[suspects[is_shared]] != 0
    return verdict


def _ask_others(fit: Fit, site: int, own: int, is_stranger: np.ndarray, is_control: np.ndarray) -> tuple[int, bool]:
    """A typical sample of other people if they nearly all show the allele, or else -1; and whether any sample lacks it.

    Controls speak for the rest, since those may be dilutions of one DNA. Who has inherited the allele has no say.
    """
    depth = total(fit.sites.depth[site])
    vaf = fraction(total(fit.sites.alt[site]), depth)
    has_say = (depth >= LEAST_DEPTH * depth[own]) & (vaf < INHERITED_SHARE)
    lacks = has_say & (vaf < LEAK * vaf[own])
    strangers = has_say & is_stranger
    asked = np.flatnonzero(strangers & is_control if (strangers & is_control).any() else strangers)
    is_shared = (len(asked) >= FEWEST_STRANGERS or is_control[asked].any()) and lacks[asked].sum() <= len(asked) // 4
    return int(asked[vaf[asked].argsort(kind="stable")[len(asked) // 2]]) if is_shared else -1, bool(lacks.any())
