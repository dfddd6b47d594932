"""True SNVs in the company that makes them look like artefacts, as simulated reads for BWA to place."""

import numpy as np
import pandas as pd

from tests.haplotypes.molecules import event_of, random_bases, sheared, write_pairs

SLOT, INSERT, PRIMER = 1000, 110, 20
"""Each locus has a slot of the contig, with a target in its middle."""
LIBRARIES = {
    "amplicons": {"amplicon": PRIMER},
    "amplicons, primers declared": {"amplicon": PRIMER, "declared": True},
    "amplicons, primers trimmed off": {"amplicon": 0},
    "capture": {},
    "capture, 100x": {"depth": 100, "vaf": 0.15},
    "cfDNA of 80 bases, duplicates left in": {"mean": 80, "copies": 3},
}


def companies(rng, reference):
    """For each locus: its kind, its start, an inherited event on the same molecules or None, and its true SNVs."""
    starts = iter(range(SLOT // 2, len(reference), SLOT))
    for distance in (0, 1, 2, 3, 5, 7, 10):
        start = next(starts)
        yield "at the target's edge", start, None, [start + distance]
    for kind in ("deletion", "insertion"):
        for size in (1, 4, 12):
            for offset, distance in ((2, 6), (6, 9), (45, 4), (9, 20)):
                start = next(starts)
                event = event_of(kind, size, start + offset, reference, rng)
                yield "beside an inherited indel", start, event, [event.end + distance]
    for count in (2, 3, 5, 6, 7):
        start = next(starts)
        yield "in phase", start, None, sorted(start + 10 + 4 * rng.choice(22, count, replace=False))


def write_library_kind(folder, seed, amplicon=None, declared=False, depth=600, vaf=0.06, mean=220, copies=1):
    """Returns the parameters of a run of one carrier and two clean samples, and its true SNVs."""
    rng = np.random.default_rng(seed)
    reference = random_bases(rng, 40 * SLOT)
    loci = list(companies(rng, reference))

    def molecules(sequence, start, share):
        growth = len(sequence) - len(reference)
        if amplicon is not None:
            return [sequence[start - amplicon : start + INSERT + growth + amplicon]] * rng.poisson(depth * share)
        drawn = sheared(
            rng, sequence, start - mean // 2, start + INSERT + mean // 2, depth * share / mean / copies, mean
        )
        return [one for one in drawn for _ in range(rng.geometric(1 / copies))]

    truth, sheet = [], []
    for sample in ("carrier", "clean1", "clean2"):
        library = []
        for kind, start, event, places in loci:
            mix = [(reference, 1 if sample == "carrier" else 0.5)]
            if sample == "carrier":
                mutant = reference
                for place in places:
                    mutant = event_of("substitution", 1, place, reference, rng).applied(mutant)
                    truth.append((kind, sample, place + 1, chr(reference[place]), chr(mutant[place])))
                inherited, mutant = (event.applied(one) if event else one for one in (reference, mutant))
                mix = [(reference, 0.5), (inherited, 0.5 - vaf), (mutant, vaf)]
            library += [one for sequence, share in mix for one in molecules(sequence, start, share)]
        sheet.append((sample, *write_pairs(rng, library, 150, folder / sample)))
    pd.DataFrame(sheet, columns=["sample", "path", "path2"]).to_csv(folder / "samples.csv", index=False)
    (folder / "reference.fa").write_bytes(b">one\n" + reference + b"\n")
    starts = [start for _, start, *_ in loci]
    (folder / "targets.bed").write_text("".join(f"one\t{start}\t{start + INSERT}\n" for start in starts))
    primers = (start + shift for start in starts for shift in (-PRIMER, INSERT))
    (folder / "primers.bed").write_text("".join(f"one\t{start}\t{start + PRIMER}\n" for start in primers))
    parameters = {
        "samples": folder / "samples.csv",
        "reference": folder / "reference.fa",
        "targets": folder / "targets.bed",
    }
    parameters["pileup"] = {"primers": folder / "primers.bed"} if declared else {}
    return parameters, pd.DataFrame(truth, columns=["kind", "sample", "pos", "ref", "alt"])
