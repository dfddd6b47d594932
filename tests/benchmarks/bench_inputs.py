"""CPU time to read count tables, VCF depths and targets, beside a bare `pandas.read_csv` of the same file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.inputs.intervals import read_targets
from lowvaf.inputs.reference import open_reference
from lowvaf.inputs.tables import read_count_file
from lowvaf.stores import chunks_of
from tests.benchmarks.measure import cpu_seconds

SAMPLES, POSITIONS, TARGETS = 96, 20_000, 200_000


def write_inputs(folder):
    random = np.random.default_rng(1)
    letters = np.array(list("ACGT"))
    codes = random.integers(0, 4, 20 * TARGETS)
    (folder / "genome.fa").write_text(">1\n" + "".join(letters[codes]) + "\n")
    names = [f"sample{number}" for number in range(SAMPLES)]
    sites = pd.DataFrame({"chrom": "1", "pos": np.arange(1, POSITIONS + 1), "ref": letters[codes[:POSITIONS]]})
    alts = letters[(codes[:POSITIONS] + 1) % 4]
    rows = pd.concat([sites.assign(sample=name) for name in names])
    strands = {
        f"{base}_{strand}": random.poisson(np.where(rows["ref"] == base, 5000, 1))
        for strand in ("fwd", "rev")
        for base in letters
    }
    rows.assign(**strands).to_csv(folder / "per base.tsv", sep="\t", index=False)
    depth, count = random.poisson(5000, len(rows)), random.poisson(1, len(rows))
    alleles = rows.assign(alt=np.tile(alts, SAMPLES), depth=depth, alt_count=count)
    alleles.to_csv(folder / "per allele.tsv", sep="\t", index=False)
    cells = np.array([f"0/0:{a},{b}" for a, b in zip(depth, count, strict=True)]).reshape(POSITIONS, SAMPLES)
    with (folder / "depths.vcf").open("w") as vcf:
        vcf.write('##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n')
        vcf.write('##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">\n')
        print("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names, sep="\t", file=vcf)
        for pos, ref, alt, row in zip(sites["pos"], sites["ref"], alts, cells, strict=True):
            print(1, pos, ".", ref, alt, ".", ".", ".", "GT:AD", "\t".join(row), sep="\t", file=vcf)
    (folder / "targets.bed").write_text("".join(f"1\t{20 * at}\t{20 * at + 10}\tgene\n" for at in range(TARGETS)))


def read_all(path, reference):
    counts = read_count_file(path, reference).counts
    for chunk in chunks_of(counts.size, len(counts.samples)):
        counts.read(*chunk)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        reference = open_reference(folder / "genome.fa", folder)
        read_all(folder / "depths.vcf", None)  # xarray imports much on its first use.
        print(f"Simulated: {SAMPLES} samples by {POSITIONS:,} positions; {TARGETS:,} targets")
        print(f"{'file':16}{'CPU s':>8}{'read_csv':>10}{'ratio':>8}")
        for file in ("per base.tsv", "per allele.tsv", "depths.vcf", "targets.bed"):
            if file.endswith(".bed"):
                ours = cpu_seconds(read_targets, str(folder / file), reference)
            else:
                ours = cpu_seconds(read_all, folder / file, reference)
            bare = cpu_seconds(pd.read_csv, folder / file, sep="\t", skiprows=4)
            print(f"{file:16}{ours:8.2f}{bare:10.2f}{ours / bare:8.1f}")


if __name__ == "__main__":
    main()
