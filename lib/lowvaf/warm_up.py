"""Compiles the kernels of fitting and calling, by a small run in memory. A first run starts this while it counts."""

import sys

import numpy as np

from lowvaf.api import call_variants, fit_errors
from lowvaf.counts import BASES, base_codes, make_counts, sequence_features

SAMPLES, SEQUENCE, DEPTH = 12, "ACGT" * 5, 1000


def warm_up(method: str) -> None:
    letters, rows = np.array(list(SEQUENCE)), np.arange(len(SEQUENCE))
    bases = np.random.default_rng(0).poisson(0.5, (SAMPLES, len(rows), 3, len(BASES) + 1))
    bases[0, 0], bases[:, rows, :, base_codes(letters)] = DEPTH // 10, DEPTH
    context, homopolymer = sequence_features(SEQUENCE.encode())
    positions = {"chrom": np.full(len(rows), "1"), "pos": rows + 1, "ref": letters}
    positions |= {"context": context, "homopolymer": homopolymer}
    counts = make_counts([str(number) for number in range(SAMPLES)], positions, bases)
    call_variants(fit_errors(counts, method=method), counts)


if __name__ == "__main__":
    warm_up(sys.argv[1])
