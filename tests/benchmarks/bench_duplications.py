"""Tandem duplications as those of FLT3 are, in simulated reads of its real amplicon with the real reads' qualities.

Each event has a contig of its own. Name designs to run only those, and a number for the seed. `-v` lists the faults.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from lowvaf.inputs.alleles import Stretch
from lowvaf.inputs.fastq import align_fastq
from lowvaf.inputs.files import built
from lowvaf.inputs.reference import open_reference
from tests.benchmarks.measure import DATA, REAL, lowvaf
from tests.haplotypes.molecules import Event, random_bases, sheared, write_pairs

DESIGNS = {"amplicon-250": 250, "amplicon-150": 150, "capture-150": 150, "capture-100": 100}
EVENTS, DEPTH, FLANK, PRIMER, SHOWN = 100, 400, 400, 23, 6
FRACTIONS, FILLERS = [0.05, 0.3, 0.8], [0, 0, 0, 0, 1, 2, 3, 6, 12, 24]


def build(design, seed, folder):
    rng, real, read_length = np.random.default_rng(seed), REAL / "flt3_amplicon", DESIGNS[design]
    amplicon = pysam.FastaFile(str(real / "ref.fa")).fetch("FLT3amp").encode()
    sequence, end = random_bases(rng, FLANK) + amplicon + random_bases(rng, FLANK), FLANK + len(amplicon)
    qualities = [
        read.get_forward_qualities() for read in pysam.AlignmentFile(real / "reads.bam") if read.query_length > 250
    ]
    truth, header = [], {"SQ": [{"SN": f"c{number}", "LN": len(sequence)} for number in range(EVENTS)]}
    molecules, owners = [], []
    for number in range(EVENTS):
        size = int(np.exp(rng.uniform(np.log(12), np.log(280))))
        start, vaf = rng.integers(FLANK + PRIMER, end - PRIMER - size), rng.choice(FRACTIONS)
        event = Event(
            start + size, start + size, random_bases(rng, rng.choice(FILLERS)) + sequence[start : start + size]
        )
        mutant, allele = event.applied(sequence), Stretch(0, sequence).allele(*event)
        for haplotype, share in ((mutant, vaf), (sequence, 1 - vaf)):
            stop = end + len(haplotype) - len(sequence)
            if design.startswith("capture"):
                own = sheared(rng, haplotype, FLANK - 200, stop + 200, share * DEPTH / 200)
            else:
                own = [haplotype[FLANK:stop]] * round(share * DEPTH)
            molecules, owners = molecules + own, owners + [number] * len(own)
        shown = max(FLANK + read_length - allele.end, allele.pos - (end - read_length))
        is_hidden = design.startswith("amplicon") and shown < SHOWN
        truth.append((f"c{number}", *allele[:3], size, len(event.new) - size, vaf, is_hidden))
    with tempfile.TemporaryDirectory() as work:
        (one := Path(work, "one.fa")).write_bytes(b">c\n" + sequence + b"\n")
        paths = write_pairs(rng, molecules, read_length, Path(work, "r"), np.array(qualities)[:, :read_length])
        aligned = align_fastq(*paths, open_reference(one, Path(work)), Path(work))
        with pysam.AlignmentFile(moved := f"{work}/moved.bam", "wbu", header=header) as out:
            for read in pysam.AlignmentFile(aligned.path):
                record, contig = read.to_dict(), f"c{owners[int(read.query_name.partition(':')[2])]}"
                if record["ref_name"] != "*":
                    out.write(pysam.AlignedSegment.from_dict(record | {"ref_name": contig, "tags": []}, out.header))
        pysam.sort("--write-index", "-o", str(folder / "reads.bam"), moved)
    (folder / "reference.fa").write_bytes(b"".join(b">c%d\n%s\n" % (number, sequence) for number in range(EVENTS)))
    (folder / "targets.bed").write_text("".join(f"{row[0]}\t{FLANK + PRIMER}\t{end - PRIMER}\n" for row in truth))
    columns = ["chrom", "pos", "ref", "alt", "length", "filler", "truth", "is_hidden"]
    pd.DataFrame(truth, columns=columns).to_csv(folder / "truth.tsv", sep="\t", index=False)


def main():
    seed = next((int(word) for word in sys.argv[1:] if word.isdigit()), 1)
    print("| Design | In no read | Called | Unresolved | Missed | Median over truth | Within 15% | Other calls |")
    for design in [word for word in sys.argv[1:] if word in DESIGNS] or DESIGNS:
        folder = built(DATA / f"duplications-{design}-{seed}", partial(build, design, seed))
        files = {"samples": "reads.bam", "reference": "reference.fa", "targets": "targets.bed"}
        with tempfile.TemporaryDirectory() as out:
            lowvaf("call", {key: str(folder / name) for key, name in files.items()}, out=Path(out))
            rows = pd.read_csv(Path(out, "candidates.tsv"), sep="\t")
        both = pd.read_csv(folder / "truth.tsv", sep="\t").merge(rows, how="outer", on=["chrom", "pos", "ref", "alt"])
        events, others = both[both["truth"].notna()], both[both["truth"].isna() & (both["filter"] == "PASS")]
        called, hidden = events["filter"] == "PASS", events["is_hidden"].astype(bool)
        told = ~called & events["chrom"].isin(rows.loc[rows["filter"] == "unresolved", "chrom"])
        missed, ratio = ~called & ~told & ~hidden, (events["vaf"] / events["truth"])[called]
        is_near = (ratio[events["truth"] > 0.1] - 1).abs() <= 0.15
        counts = [(hidden & ~called & ~told).sum(), called.sum(), told.sum(), missed.sum(), f"{ratio.median():.2f}"]
        print("|", " | ".join(map(str, [design, *counts, f"{is_near.sum()}/{len(is_near)}", len(others)])), "|")
        if "-v" in sys.argv:
            odd = pd.concat([events[missed], events.loc[is_near.index[~is_near]], others])["chrom"]
            shown = both[both["chrom"].isin(odd) & (both["filter"] != "low_qval")]
            shown = shown.assign(ref=shown["ref"].str.len(), alt=shown["alt"].str.len())
            print(
                shown[["chrom", "pos", "ref", "alt", "length", "filler", "truth", "vaf", "depth", "filter"]].to_string()
            )


if __name__ == "__main__":
    main()
