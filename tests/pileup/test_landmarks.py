import gzip
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pysam
import pytest

from lowvaf import Run, stages
from lowvaf.bgzf import bgzf
from lowvaf.config.loading import parameters_from
from lowvaf.pileup import reader
from lowvaf.pileup.fragments import fragments_at
from tests.pileup.reads import Genome, awkward_reads


@pytest.mark.parametrize("records_span_blocks", [False, True])
def test_landmarks_find_the_same_reads_in_fewer_blocks(tmp_path, monkeypatch, records_span_blocks):
    genome = Genome(tmp_path, {name: "".join(random.Random(name).choices("ACGT", k=19_000)) for name in "12"})
    places = [("1", 500), *(("2", place) for place in (*range(400, 6000, 500), 16_380, 17_500))]
    # One early read reaches far, and so must be found from any later place that it covers.
    bam = genome.bam([*awkward_reads(genome, 1, 5000, places), genome.read(900, "40M1500N40M", chrom="2")])
    if records_span_blocks:
        bam.write_bytes(bgzf(gzip.decompress(bam.read_bytes())) + bgzf(b""))
        pysam.index(str(bam))
    targets = genome.bed([(chrom, place, place + 5) for chrom, place in places])
    given = parameters_from({"name": "a", "samples": [bam], "reference": genome.fasta, "targets": targets})
    stages.count(run := Run(given, tmp_path / "out", 1))

    inflate, inflated = reader.Reader._inflate, []
    monkeypatch.setattr(reader.Reader, "_inflate", lambda self: inflated.append(1) or inflate(self))

    def found(alignment):
        inflated.clear()
        reads = []
        for start in (*range(0, 6400, 130), 16_370, 16_390, 17_500):
            windows = pd.DataFrame({"chrom": "2", "start": [start, start + 1100], "end": [start + 3, start + 1101]})
            for _, each in fragments_at(alignment, windows, given.pileup):
                reads.append(np.column_stack([each.start, each.end, each.flag, each.mate]).tolist())
        return reads, len(inflated)

    [alignment] = run.inputs.alignments
    (with_them, fewer), (without, more) = found(alignment), found(replace(alignment, landmarks=None))
    assert with_them == without
    assert sum(map(len, without)) > 5000
    assert fewer < 0.7 * more
