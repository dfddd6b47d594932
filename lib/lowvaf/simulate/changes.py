"""The error model: the chance of each change at each position. Counts and reads are both drawn from it."""

from dataclasses import dataclass

import numpy as np

from lowvaf.counts import BASES, BOTH
from lowvaf.repeats import sequence_features
from lowvaf.simulate.panel import Panel, Stream, factors, generator
from lowvaf.simulate.variants import Planted

LENGTHS = np.array([0, 0, 0, 0, -1, 1, -2, 0], np.int8)
"""What each kind of change does to the length: the four bases, three indel errors, and room for a planted indel."""
KINDS = len(LENGTHS)
SUBSTITUTIONS, INDELS = slice(0, 4), slice(4, KINDS)
INDEL_WEIGHTS = np.array([1, 1, 0.1, 0])
MAX_ERROR_RATE = 0.05
LARGEST_JACKPOT = 20
A, C, G, T = range(4)


@dataclass(frozen=True)
class Changes:
    """What may happen at each position of one block. An indel follows its position, as in VCF."""

    panel: Panel
    block: int
    places: np.ndarray
    length: np.ndarray
    """By position and kind: 0 for a substitution, else the bases inserted or, negated, deleted."""
    bases: np.ndarray
    """By position and kind: the new bases, two bits each, the first one lowest."""
    site_rate: np.ndarray
    """By position and kind."""
    strand_factor: np.ndarray
    """By strand, position and kind."""
    planted: list[tuple[int, int, dict[str, float]]]
    """The position, kind and allele fractions of each variant."""

    def chances(self, library: int, name: str, specimen: str, top_share: float = 0.5) -> np.ndarray:
        """By source, position and kind. The sources are the forward read, the reverse read, and the molecule.

        `top_share` of the fragments are copies of the top strand. Only they show its damage: G>T and C>T.
        """
        simulation = self.panel.simulation
        errors, ref = simulation.errors, self.panel.sequence[self.places]
        rng = generator(simulation, Stream.CELLS, library, self.block)

        by_change = factors(generator(simulation, Stream.LIBRARY, library), errors.library_spread, (4, KINDS))
        by_change[[T, G], SUBSTITUTIONS] = by_change[[A, C], SUBSTITUTIONS][:, ::-1]  # G>T is C>A on the other strand.
        by_change[:, INDELS] = by_change[A, INDELS]
        rate = self.site_rate * by_change[ref]
        if errors.dispersion:
            rate *= rng.standard_gamma(1 / errors.dispersion, rate.shape, np.float32) * errors.dispersion

        damage = np.zeros((4, KINDS), np.float32)
        by_strand = 2 * (errors.damage_factor - 1) * np.array([top_share, 1 - top_share])
        damage[[G, C], [T, A]] = by_strand * (name in errors.oxidised)
        damage[[C, G], [T, A]] = by_strand * (name in errors.deaminated)
        fragility = factors(generator(simulation, Stream.DAMAGE, block=self.block), errors.damage_spread, (len(ref), 1))
        chance = np.empty((3, *rate.shape))
        chance[:BOTH] = rate * (1 - errors.molecule_share) * self.strand_factor
        chance[BOTH] = rate * (errors.molecule_share + damage[ref] * fragility)
        np.minimum(chance, MAX_ERROR_RATE, out=chance)

        molecule = chance[BOTH]
        if errors.jackpot_chance:
            # An early error is likeliest where the polymerase errs most.
            usual = (errors.transition_rate + 2 * errors.transversion_rate) / 3
            proneness = self.site_rate[:, SUBSTITUTIONS] / usual if usual else 1
            struck = rng.random((len(ref), 4)) < errors.jackpot_chance * proneness
            size = 1 / rng.uniform(1 / LARGEST_JACKPOT, 1, struck.sum())
            molecule[:, SUBSTITUTIONS][struck] += errors.jackpot_vaf * size
        for position, kind, vaf in self.planted:
            molecule[position, kind] += vaf.get(specimen, 0)
        molecule[np.arange(len(ref)), ref] = 0
        return np.minimum(chance, 1, out=chance)


def block_changes(panel: Panel, planted: list[Planted], block: int, targets: np.ndarray) -> Changes:
    simulation, sequence = panel.simulation, panel.sequence
    errors, places = simulation.errors, panel.places(targets)
    ref, following = sequence[places], sequence[places + 1]

    # A read may also be miscalled as the reference base, which matters where its molecule holds another.
    by_change = np.full((4, KINDS), errors.transversion_rate, np.float32)
    by_change[[A, C, G, T], [G, T, A, C]] = errors.transition_rate
    rate = by_change[ref]
    rate[(ref == C) & (following == G), T] *= errors.cpg_factor
    rate[(ref == G) & (sequence[places - 1] == C), A] *= errors.cpg_factor
    first = targets[0] * panel.slot
    _, homopolymer = sequence_features(panel.letters(first, (targets[-1] + 1) * panel.slot))
    slippage = errors.indel_rate * errors.homopolymer_factor ** (homopolymer[places + 1 - first] - 1.0)
    left_aligned = sequence[places[:, None] + np.abs(LENGTHS[INDELS])] != ref[:, None]
    rate[:, INDELS] = np.minimum(slippage, MAX_ERROR_RATE)[:, None] * INDEL_WEIGHTS * left_aligned

    length = np.tile(LENGTHS, (len(places), 1))
    bases = np.zeros(length.shape, np.int64)
    bases[:, SUBSTITUTIONS] = A, C, G, T
    bases[:, LENGTHS == 1] = following[:, None]
    here = []
    for variant in (variant for variant in planted if first <= variant.place <= places[-1]):
        position, growth = int(np.searchsorted(places, variant.place)), len(variant.alt) - len(variant.ref)
        new = variant.alt[1:] if growth else variant.alt
        packed = sum(BASES.index(letter) << 2 * index for index, letter in enumerate(new))
        same = np.flatnonzero((length[position] == growth) & (bases[position] == packed))
        kind = int(same[0]) if len(same) else KINDS - 1
        length[position, kind], bases[position, kind] = growth, packed
        here.append((position, kind, variant.vaf))

    rng = generator(simulation, Stream.SITES, block=block)
    rate *= factors(rng, errors.site_spread, rate.shape)
    return Changes(
        panel, block, places, length, bases, rate, factors(rng, errors.strand_spread, (2, *rate.shape)), here
    )
