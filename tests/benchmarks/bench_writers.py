"""lowvaf's own writer of numbers against pysam and pandas, on simulated genotypes of 100 samples."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from lowvaf.bgzf import bgzf
from lowvaf.outputs.text import Field, render
from tests.benchmarks.measure import cpu_seconds

SITES, SAMPLES = 1000, 100
INTEGERS, FRACTIONS = ["DP", "RO", "AO", "RF", "RR", "AFW", "ARV"], ["QVAL", "AF", "ERR", "SOR", "RVSB", "FS"]


def ours(fields):
    bgzf(b"\n".join(render([Field(":", values) for values in fields.values()])))


def by_pandas(fields):
    table = pd.DataFrame({name: values.ravel() for name, values in fields.items()})
    table.to_csv(os.devnull, sep=":", index=False, float_format="%.6g")


def by_pysam(fields):
    header = pysam.VariantHeader()
    header.contigs.add("1")
    for name in fields:
        header.formats.add(name, 1, "Integer" if name in INTEGERS else "Float", name)
    header.add_samples([f"s{number}" for number in range(SAMPLES)])
    with (
        tempfile.TemporaryDirectory() as folder,
        pysam.VariantFile(Path(folder, "a.vcf.gz"), "wz", header=header) as vcf,
    ):
        for site in range(SITES):
            rows = zip(*(values[site].tolist() for values in fields.values()), strict=True)
            samples = [dict(zip(fields, row, strict=True)) for row in rows]
            vcf.write(vcf.new_record(contig="1", start=site, alleles=("A", "C"), samples=samples))


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    fields = {name: rng.integers(0, 5000, (SITES, SAMPLES)) for name in INTEGERS}
    fields |= {name: rng.random((SITES, SAMPLES)) for name in FRACTIONS}
    ours(fields)
    print("CPU seconds for a million genotypes")
    for writer in (ours, by_pandas, by_pysam):
        print(f"{writer.__name__:<10}{cpu_seconds(writer, fields) * 1e6 / (SITES * SAMPLES):8.1f}")
