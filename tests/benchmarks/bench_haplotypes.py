"""Long and complex alleles, by class and length, in simulated reads of the real TP53 gene that BWA-MEM has aligned.

Name designs, such as `capture-150`, to run only those, and numbers to choose the seeds. `-v` lists what went wrong.
With `known`, the events are listed as known variants, and their carriers' statuses are counted too.
"""

import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from lowvaf.haplotypes.locus import Haplotype
from lowvaf.inputs.alleles import Stretch
from lowvaf.inputs.fastq import align_fastq
from lowvaf.inputs.files import built
from lowvaf.inputs.reference import open_reference
from tests.benchmarks.measure import DATA, REAL, lowvaf
from tests.haplotypes.molecules import event_of, sheared, write_pairs

DESIGNS = [f"{design}-{length}" for design in ("capture", "amplicon") for length in (100, 150)]
SIZES = {
    "deletion": [1, 3, 15, 30, 60, 150, 300],
    "insertion": [1, 3, 15, 30, 60, 150, 300],
    "duplication": [6, 15, 30, 60, 150, 300],
    "duplication with insertion": [(30, 3), (60, 9), (150, 6)],
    "substitution": [2, 3, 6],
    "deletion-insertion": [(2, 1), (10, 1), (20, 5), (4, 13), (60, 20), (200, 8)],
}
FRACTIONS = [0.003, 0.003, 0.01, 0.01, 0.05, 0.3]
DEPTH, SITES, SPACING, PRIMER, SPARE = 3000, 12, 1500, 22, 1.3
"""Each library takes its reference fragments from one pool, which is SPARE times as deep."""
LONG_HOMOPOLYMER = 5
READ_PAST, SHOWN = 12, 6
"""In an amplicon, an event is in reach if one mate reads this far past its junction, or the mates still overlap so.
It is hidden if no read holds even the second number of its bases: the reads are then as good as the reference's."""


def build(design, seed, folder):
    rng, is_capture, read_length = np.random.default_rng(seed), design.startswith("capture"), int(design[-3:])
    sequence = pysam.FastaFile(str(REAL / "chr17_tp53.fa.gz")).fetch("17", 7_572_000, 7_591_000).upper().encode()
    (folder / "reference.fa").write_bytes(b">gene\n" + sequence + b"\n")
    scratch = tempfile.TemporaryDirectory()
    work = Path(scratch.name)
    reference = open_reference(folder / "reference.fa", work)
    sites = 700 + rng.integers(500) + SPACING * np.arange(SITES)
    # An amplicon's mates overlap by 30 bases. A captured fragment of 220 bases is read over 195 or 220 of them.
    width, density = (
        (400, DEPTH / min(220, 1.95 * read_length)) if is_capture else (2 * read_length - 30 - 2 * PRIMER, 0)
    )

    def molecules(haplotype, site, share):
        end = site + width + len(haplotype) - len(sequence)
        if is_capture:
            return sheared(rng, haplotype, site - 200, end + 200, density * share)
        return [haplotype[site - PRIMER : end + PRIMER]] * rng.poisson(DEPTH * share)

    def aligned(fragments, name):
        return str(align_fastq(*write_pairs(rng, fragments, read_length, work / name), reference, work).path)

    pool = aligned([one for site in sites for one in molecules(sequence, site, SPARE)], "pool")
    fits = [
        (kind, size)
        for kind, sizes in SIZES.items()
        for size in sizes
        if np.ravel(size)[0] * (kind != "insertion") < width
    ]
    truth, library = [], itertools.count()
    for vaf in dict.fromkeys(FRACTIONS):
        planned = [fits[at % len(fits)] for at in rng.permutation(len(fits) * FRACTIONS.count(vaf))]
        for first in range(0, len(planned), SITES):
            name, mutant = f"s{next(library)}", []
            for site, (kind, size) in zip(sites, planned[first : first + SITES], strict=False):
                at = site + rng.integers(width - np.ravel(size)[0] * (kind != "insertion"))
                event = event_of(kind, size, at, sequence, rng)
                mutant += molecules(event.applied(sequence), site, vaf)
                allele = Stretch(0, sequence).allele(*event)
                length = max(np.ravel(size))
                truth.append((name, *allele[:3], kind, length, vaf, allele.repeat >= LONG_HOMOPOLYMER))
            share = f"{rng.integers(1 << 30) + (1 - vaf) / SPARE:.4f}"
            pysam.view("-u", "-s", share, "-o", str(work / "plain.bam"), pool, catch_stdout=False)
            parts = str(work / "plain.bam"), aligned(mutant, name)
            pysam.merge("-l", "1", "--write-index", "-c", "-p", str(folder / f"{name}.bam"), *parts)
    columns = ["sample", "pos", "ref", "alt", "kind", "length", "truth", "in_homopolymer"]
    pd.DataFrame(truth, columns=columns).to_csv(folder / "truth.tsv", sep="\t", index=False)
    (folder / "targets.bed").write_text("".join(f"gene\t{site}\t{site + width}\n" for site in sites))
    primers = [(site - PRIMER, site, "+") for site in sites] + [(at, at + PRIMER, "-") for at in sites + width]
    (folder / "primers.bed").write_text("".join(f"gene\t{a}\t{b}\tprimer\t0\t{way}\n" for a, b, way in primers))
    scratch.cleanup()


def reach_of(truth, folder, read_length):
    sequence = Stretch(0, (folder / "reference.fa").read_bytes().split()[1])
    targets = pd.read_csv(folder / "targets.bed", sep="\t", header=None).to_numpy()
    starts, ends = targets[:, 1] - PRIMER, targets[:, 2] + PRIMER
    reached = []
    for pos, ref, alt in truth[["pos", "ref", "alt"]].to_numpy():
        one = Haplotype(sequence.allele(pos - 1, pos - 1 + len(ref), alt.encode()), sequence)
        first, last = sorted([one.departs, one.rejoins + one.growth])
        forward_end, reverse_start = (
            starts[at := ends.searchsorted(pos)] + read_length,
            ends[at] + one.growth - read_length,
        )
        if max(forward_end - last, first - reverse_start, forward_end - reverse_start) >= READ_PAST:
            reached.append("whole")
        else:
            reached.append("part" if max(forward_end - first, last - reverse_start) >= SHOWN else "hidden")
    return reached


def outcome(design, seed):
    """The planted events, each with its candidate if it has one; and the passing calls that are no event."""
    folder = built(DATA / f"haplotypes-{design}-{seed}", partial(build, design, seed))
    given = {"samples": str(folder / "*.bam"), "reference": str(folder / "reference.fa")}
    given |= {"targets": str(folder / "targets.bed")}
    given |= {"pileup": {"primers": str(folder / "primers.bed")}} if design.startswith("amplicon") else {}
    key, truth = ["sample", "pos", "ref", "alt"], pd.read_csv(folder / "truth.tsv", sep="\t")
    truth["reach"] = reach_of(truth, folder, int(design[-3:])) if design.startswith("amplicon") else "whole"
    with tempfile.TemporaryDirectory() as out:
        if "known" in sys.argv:
            truth[key[1:]].assign(chrom="gene").to_csv(known := Path(out, "known.csv"), index=False)
            given |= {"calling": {"known_variants": str(known)}}
        lowvaf("call", given, out=Path(out, "out"))
        candidates = pd.read_csv(Path(out, "out/candidates.tsv"), sep="\t")
        if "known" in sys.argv:
            tested = pd.read_csv(Path(out, "out/known.tsv"), sep="\t")[[*key, "status"]].merge(truth, how="left")
            print(design, pd.crosstab(tested["reach"].fillna("absent"), tested["status"]))
            truth = tested.dropna(subset="kind")
    both = truth.merge(candidates[[*key, "alt_count", "depth", "vaf", "qval", "filter"]], on=key, how="outer")
    both = both.assign(design=design, seed=seed, found=both["filter"] == "PASS")
    events, others = both[both["kind"].notna()], both[both["kind"].isna() & both["filter"].isin(["PASS", "unresolved"])]
    told = others.query("filter == 'unresolved'").reset_index().merge(events.reset_index(), on="sample")
    told = told[((told["pos_x"] - told["pos_y"]).abs() < SPACING / 3) & ~told["found_y"]]
    unresolved_vaf = told.groupby("index_y")["vaf_x"].max()
    return events.assign(unresolved_vaf=unresolved_vaf), others.drop(told["index_x"])


def summary(events):
    part, hidden, events = (events[events["reach"] == reach] for reach in ("part", "hidden", "whole"))
    faint, common = (
        events[(events["truth"] == 0.003) & ~events["in_homopolymer"].astype(bool)],
        events.query("truth >= 0.05"),
    )
    ratio = common.loc[common["found"], "vaf"] / common["truth"]
    found = [faint, events.query("truth == 0.01"), common]
    shares = [f"{own['found'].sum()}/{len(own)}" for own in found]
    return [
        *shares,
        f"{ratio.median():.2f}",
        f"{((ratio - 1).abs() <= 0.15).sum()}/{common['found'].sum()}",
        f"{part['found'].sum()} + {part['unresolved_vaf'].notna().sum()} of {len(part)}",
        str(len(hidden)),
    ]


def main():
    designs = [word for word in sys.argv[1:] if word in DESIGNS] or DESIGNS
    seeds = [int(word) for word in sys.argv[1:] if word.isdigit()] or [1, 2, 3]
    events, others = map(pd.concat, zip(*itertools.starmap(outcome, itertools.product(designs, seeds)), strict=True))
    events = events.reset_index(drop=True)
    events["length"] = pd.cut(events["length"], [0, 10, 60, 300], labels=["1-10", "11-60", "61-300"])
    for layout, own in events.groupby(events["design"].str[:-4]):
        print(f"\n| {layout} | Length | 0.3% | 1% | 5% and 30% | Fraction over truth | Within 15% |", end="")
        print(" Read in part: found + unresolved | Hidden |")
        for labels, part in own.groupby(["kind", "length"], observed=True):
            print("| " + " | ".join([*labels, *summary(part)]) + " |")
    print(f"\nOther passing or unresolved calls, beside {len(events)} events: {len(others)}")
    if "-v" in sys.argv:
        is_off = (events["truth"] >= 0.05) & ((events["vaf"] / events["truth"] - 1).abs() > 0.2)
        is_off |= (events["truth"] >= 0.05) & ((events["unresolved_vaf"] / events["truth"] - 1).abs() > 0.2)
        is_told = events["found"] | (events["reach"] != "whole") & events["unresolved_vaf"].notna()
        is_wrong = ~is_told & (events["reach"] != "hidden") | is_off | (events.get("status") == "not_detected")
        wrong = pd.concat([events[is_wrong], others]).sort_values(["design", "seed", "sample", "pos"])
        wrong = wrong.assign(ref=wrong["ref"].str.len(), alt=wrong["alt"].str.len()).drop(columns=["found", "length"])
        print(wrong.to_string(index=False))


if __name__ == "__main__":
    main()
