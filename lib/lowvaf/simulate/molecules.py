"""Libraries with UMIs: molecules, the copies of them that are read, and the errors that those copies share."""

import numpy as np

from lowvaf.config.simulation import UmiOptions
from lowvaf.simulate.artefacts import Drawn
from lowvaf.simulate.changes import Changes

PCR_CYCLES = 12
REPAIRED_SHARE = 0.02
"""Of lesions: those that end repair copies to the other strand, so that not even a duplex is free of error."""
SIZE_SHAPE = 3
"""Of the gamma distribution of how well a strand is amplified."""


def lineage_chances(changes: Changes, library: int, name: str, specimen: str, options: UmiOptions) -> np.ndarray:
    """By source: the two directions of reading, the two strands, the whole molecule, and one round of copying.

    Errors that precede sequencing are lesions or PCR errors. A read has been newly copied in half of the cycles.
    """
    forward, reverse, plain = changes.chances(library, "", "")
    top, bottom = (changes.chances(library, name, "", top_share=share)[-1] for share in (1, 0))
    variants = changes.chances(library, "", specimen)[-1] - plain
    in_pcr = plain * (1 - options.lesion_share)
    whole = variants + plain * options.lesion_share * REPAIRED_SHARE
    return np.stack([forward, reverse, top - in_pcr, bottom - in_pcr, whole, in_pcr / (PCR_CYCLES / 2)]).clip(0, 1)


def size_chances(mean: float, sizes: int) -> np.ndarray:
    """The chances that a strand is read 0, 1, ... times: negative binomial."""
    steps, odds = np.arange(sizes - 1), mean / (mean + SIZE_SHAPE)
    return np.cumprod([(1 - odds) ** SIZE_SHAPE, *(odds * (steps + SIZE_SHAPE) / (steps + 1))])


def sequenced_copies(molecules: Drawn, options: UmiOptions, rng: np.random.Generator) -> tuple[Drawn, np.ndarray]:
    """The fragments that are read; and for each, its molecule's key and its UMI as read, two bits a base."""
    count, strands = len(molecules.key), 1 + options.duplex
    sizes = rng.poisson(rng.gamma(SIZE_SHAPE, options.reads_per_strand / SIZE_SHAPE, count * strands))
    molecule, strand = np.divmod(np.repeat(np.arange(count * strands), sizes), strands)
    copies, umi = molecules.take(molecule), rng.integers(0, 4**options.length, count)[molecule]
    if options.duplex:
        umi = np.where(strand, umi % 2**options.length << options.length | umi >> options.length, umi)
    else:
        strand = copies.key & 1
    struck = rng.integers(0, max(len(umi), 1), rng.binomial(len(umi) * options.length, options.error_rate))
    umi[struck] ^= rng.integers(1, 4, len(struck)) << 2 * rng.integers(0, options.length, len(struck))
    keys = rng.integers(0, 1 << 59, len(umi)) << 1 | strand
    return copies._replace(key=keys), np.column_stack([copies.key, umi])
