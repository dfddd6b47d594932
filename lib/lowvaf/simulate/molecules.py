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


def support_shares(options: UmiOptions) -> np.ndarray:
    """The shares of all molecules that end up with each support. A strand's reads are negative binomial."""
    odds = options.reads_per_strand / (options.reads_per_strand + SIZE_SHAPE)
    unread, once, twice = np.cumprod([(1 - odds) ** SIZE_SHAPE, odds * SIZE_SHAPE, odds * (SIZE_SHAPE + 1) / 2])
    families = np.array([once, twice, max(1 - unread - once - twice, 0)])
    return np.append(2 * unread * families, (1 - unread) ** 2) if options.duplex else np.append(families, 0)


def kind_shares(of_reads: np.ndarray, options: UmiOptions) -> np.ndarray:
    """From the shares of fragments by READ_KINDS, those of molecules by MOLECULE_KINDS."""
    lone, pairs, larger, duplexes = support_shares(options)
    by_direction = of_reads[:2] + of_reads[2] / 2
    return np.vstack([lone * of_reads, pairs * by_direction, larger * by_direction, duplexes * of_reads.sum(axis=0)])


def kind_chances(lineage: np.ndarray) -> np.ndarray:
    """From `lineage_chances`, the chance that each of MOLECULE_KINDS shows a change.

    Cycle c makes 2^(c - 1) copies, and n reads all descend from one of them with the chance 2^(-c n).
    """
    forward, reverse, top, bottom, whole, per_copy = lineage
    lone, pair, three = (whole + (top + bottom) / 2 + per_copy * copies for copies in (PCR_CYCLES / 2, 1 / 2, 1 / 6))
    return np.stack([lone + forward, lone + reverse, lone, pair, pair, three, three, whole])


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
