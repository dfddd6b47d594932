"""Simulated fragments that are no plain copy of their target: fold-backs, and reads of a homologous sequence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowvaf.simulate.panel import Panel, Stream, factors, generator, palindromes

PLAIN, HOMOLOG, FOLDED_RIGHT, FOLDED_LEFT = range(4)
"""The templates that a fragment can be a copy of."""
FOLDED_TAIL = (5, 40)
"""Bases that a folded strand copies beyond the palindrome. They match the other strand, so aligners clip them."""
HOMOLOG_MAPQ = (20, 61)
"""Any that passes the pileup's threshold: a homolog may or may not be in the reference."""


class Drawn(NamedTuple):
    """Fragments, as far as they align."""

    target: np.ndarray
    start: np.ndarray
    """From the start of the target."""
    length: np.ndarray
    key: np.ndarray
    """Random bits, from which follows whatever two mates share. The lowest is the original strand."""
    template: np.ndarray
    tail: np.ndarray
    """Bases beyond the folded end."""
    mapq: np.ndarray

    def take(self, rows: np.ndarray) -> "Drawn":
        return Drawn(*(values[rows] for values in self))


@dataclass(frozen=True)
class Artefacts:
    panel: Panel
    templates: np.ndarray
    """Bases by template and place."""
    fold_back_share: np.ndarray
    """In this library, by target."""
    homolog_share: np.ndarray
    rng: np.random.Generator

    def strike(self, drawn: Drawn) -> Drawn:
        """Turn some plain fragments into artefacts."""
        if len(self.templates) == 1:
            return drawn
        target, start, stop = drawn.target, drawn.start, drawn.start + drawn.length
        centre, arm, _ = (values[target] for values in palindromes(self.panel.simulation))
        chance, side = self.rng.random(len(target)), self.rng.integers(FOLDED_RIGHT, FOLDED_LEFT + 1, len(target))
        folds = (chance < self.fold_back_share[target]) & (start < centre - arm) & (stop > centre + arm)
        template = np.select([folds, 1 - chance < self.homolog_share[target]], [side, HOMOLOG], PLAIN)
        start = np.where(template == FOLDED_LEFT, centre - arm, start)
        stop = np.where(template == FOLDED_RIGHT, centre + arm, stop)
        return drawn._replace(
            start=start,
            length=stop - start,
            template=template,
            tail=folds * self.rng.integers(*FOLDED_TAIL, len(target)),
            mapq=np.where(template == HOMOLOG, self.rng.integers(*HOMOLOG_MAPQ, len(target)), drawn.mapq),
        )


def library_artefacts(panel: Panel, library: int) -> Artefacts:
    simulation, errors = panel.simulation, panel.simulation.errors
    rng = generator(simulation, Stream.ARTEFACTS, library)
    folding, homologous = factors(rng, errors.artefact_spread, (2, simulation.targets))
    return Artefacts(
        panel, templates_of(panel), errors.fold_back_share * folding, errors.homolog_share * homologous, rng
    )


def templates_of(panel: Panel) -> np.ndarray:
    """The panel's sequence and, in a run with artefacts, its homolog and its two folded forms."""
    simulation, errors, sequence = panel.simulation, panel.simulation.errors, panel.sequence
    if not errors.fold_back_share and not errors.homolog_share:
        return sequence[None]
    templates = np.tile(sequence, (4, 1))
    rng = generator(simulation, Stream.HOMOLOGS)
    differs = rng.choice(len(sequence), round(errors.homolog_divergence * len(sequence)), replace=False)
    templates[HOMOLOG, differs] ^= rng.integers(1, 4, len(differs), np.uint8)
    centre, arm, _ = palindromes(simulation)
    folds = np.arange(simulation.targets)[:, None] * panel.slot + panel.flank + centre[:, None]
    steps = np.arange(arm.max() + FOLDED_TAIL[1])
    templates[FOLDED_RIGHT, folds + steps] = 3 - sequence[folds - 1 - steps]
    templates[FOLDED_LEFT, folds - 1 - steps] = 3 - sequence[folds + steps]
    return templates
