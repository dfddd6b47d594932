"""The first run compiles its kernels as it meets them, and so every worker compiles the same one at the same time."""

import operator

import pandas as pd

from lowvaf.compiled import is_cached
from lowvaf.config.parameters import PileupOptions
from lowvaf.inputs.gather import Inputs
from lowvaf.pileup.counter import count_region
from lowvaf.pileup.mates import count_records
from lowvaf.pileup.panel import load_region
from lowvaf.runner.workers import Workers
from lowvaf.traits.reads import Reads, Site


def compile_side_by_side(inputs: Inputs, intervals: pd.DataFrame, options: PileupOptions, workers: Workers) -> None:
    """Give the two largest to a worker each, by counting one position and by describing its reads."""
    if workers.count == 1 or workers.is_remote or is_cached(count_records):
        return
    assert inputs.reference is not None
    chrom, start = intervals["chrom"].iloc[0], int(intervals["start"].iloc[0])
    region = load_region(intervals[:1].assign(end=start + 1), inputs.reference)
    ref = inputs.reference.fetch(chrom, start, start + 1).decode()
    site = Site(chrom, start + 1, ref, "C" if ref == "A" else "A", start + 1)
    observation = pd.DataFrame([site]).assign(sample="", depth=1, alt_count=1)
    reads = Reads({"": inputs.alignments[0]}, inputs.reference, options)
    tasks = [(count_region, inputs.alignments[0], region, options, False), (reads.traits, observation)]
    list(workers.map("Compiling", operator.call, tasks))
