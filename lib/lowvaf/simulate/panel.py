"""The generated genome, where its targets lie, and how deeply each library covers them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from lowvaf.config.simulation import MAX_INDEL, Simulation
from lowvaf.counts import BASES

PRIMER_LENGTH = 20
BLOCK_POSITIONS = 16_384
"""Error rates are drawn for about this many positions at a time, which bounds memory."""
LETTERS = np.frombuffer(BASES.encode(), np.uint8)


class Stream(IntEnum):
    """Each part has random numbers of its own, so that changing one leaves the others as they were."""

    SEQUENCE, VARIANTS, TARGETS, DEPTH, SITES, LIBRARY, CELLS, SAMPLING = range(8)
    DAMAGE, PALINDROMES, HOMOLOGS, ARTEFACTS = range(8, 12)


def generator(simulation: Simulation, stream: Stream, library: int = 0, block: int = 0) -> np.random.Generator:
    return np.random.default_rng([stream, library, block, simulation.seed])


def factors(rng: np.random.Generator, spread: float, shape: int | tuple[int, ...]) -> np.ndarray:
    """Log-normal factors with mean 1."""
    return np.exp(spread * rng.standard_normal(shape, np.float32) - spread**2 / 2)


def fragment_lengths(simulation: Simulation) -> np.ndarray:
    """The lengths of fragments, all equally likely."""
    if simulation.design == "amplicon":
        return np.array([simulation.target_length + 2 * PRIMER_LENGTH])
    steps = np.arange(simulation.fragment_length // 2 + 1)
    return (simulation.fragment_length // 2 + steps[:, None] + steps).ravel()


def read_lengths(simulation: Simulation, fragments: np.ndarray) -> np.ndarray:
    return np.minimum(fragments, simulation.read_length) if simulation.layout == "paired" else fragments


def palindromes(simulation: Simulation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each target's palindrome: its centre in the target, the length of an arm, and how far out its one flaw lies.

    An aligner would clip a mismatch in the last 5 bases of an arm, so the flaw is not there.
    """
    rng = generator(simulation, Stream.PALINDROMES)
    arm = rng.integers(8, 20, simulation.targets)
    centre = rng.integers(simulation.target_length // 4, 3 * simulation.target_length // 4, simulation.targets)
    return centre, arm, rng.integers(0, arm - 5)


@dataclass(frozen=True)
class Panel:
    """Each target lies in the middle of a slot of its own. A `place` is an index into all slots, end to end."""

    simulation: Simulation
    sequence: np.ndarray
    """The bases of all slots, as 0 to 3."""
    flank: int
    """Bases on each side of a target."""

    @property
    def slot(self) -> int:
        return self.simulation.target_length + 2 * self.flank

    @property
    def first_targets(self) -> np.ndarray:
        """The index of each contig's first target, and then the number of targets."""
        contigs = len(self.simulation.contig_names)
        return np.arange(contigs + 1) * self.simulation.targets // contigs

    @property
    def lead(self) -> int:
        """Unknown bases before a contig's first slot."""
        return self.simulation.start - 1 - self.flank

    @property
    def blocks(self) -> list[np.ndarray]:
        """The targets of each block."""
        size = BLOCK_POSITIONS // self.simulation.target_length
        return np.split(np.arange(self.simulation.targets), range(size, self.simulation.targets, size))

    def places(self, targets: np.ndarray) -> np.ndarray:
        """The place of every position of these targets."""
        return (targets[:, None] * self.slot + self.flank + np.arange(self.simulation.target_length)).ravel()

    def locate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The index of each place's contig, and its 0-based position there."""
        contig = np.searchsorted(self.first_targets, places // self.slot, side="right") - 1
        return contig, places - self.first_targets[contig] * self.slot + self.lead

    def coordinates(self, places: np.ndarray) -> pd.DataFrame:
        """The `chrom` and 1-based `pos` of each place."""
        contig, position = self.locate(places)
        return pd.DataFrame({"chrom": np.array(self.simulation.contig_names)[contig], "pos": position + 1})

    def letters(self, start: int, stop: int) -> bytes:
        return LETTERS[self.sequence[start:stop]].tobytes()

    def depths(self, library: int) -> np.ndarray:
        """A library's expected depth at each target."""
        simulation = self.simulation
        by_target = factors(generator(simulation, Stream.TARGETS), simulation.depth_spread, simulation.targets)
        by_library = factors(generator(simulation, Stream.DEPTH, library), simulation.depth_spread, 1)
        return float(simulation.depth * by_library[0]) * by_target.astype(float) / by_target.mean()


def random_panel(simulation: Simulation) -> Panel:
    """Random sequence with about as many long homopolymers as human exons and their flanks have."""
    longest_overhang = PRIMER_LENGTH if simulation.design == "amplicon" else int(fragment_lengths(simulation).max())
    flank = longest_overhang + 2 * MAX_INDEL
    size = simulation.targets * (simulation.target_length + 2 * flank)
    rng = generator(simulation, Stream.SEQUENCE)
    steps = np.array([0, 0, 1, 2, 3, 1, 2, 3], np.uint8)[rng.integers(0, 8, size, np.uint8)]
    for start in rng.integers(0, size, size // 400):
        steps[start : start + rng.integers(3, 8)] = 0
    panel = Panel(simulation, np.cumsum(steps, dtype=np.uint8) % 4, flank)
    if simulation.errors.fold_back_share:
        for target, (centre, arm, flaw) in enumerate(zip(*palindromes(simulation), strict=True)):
            fold = target * panel.slot + flank + centre
            panel.sequence[fold : fold + arm] = 3 - panel.sequence[fold - arm : fold][::-1]
            panel.sequence[fold + flaw] ^= rng.integers(1, 4, dtype=np.uint8)
    return panel
