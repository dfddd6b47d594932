"""The end of the first stage: haplotypes are found where the pileup hints at them, then counted in every sample."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import SITE_KEY, is_snv
from lowvaf.haplotypes.counting import count_haplotypes
from lowvaf.haplotypes.discovery import find_haplotypes
from lowvaf.haplotypes.hints import Hint, hints_in, windows_by_sample
from lowvaf.haplotypes.locus import FLANK, NEAR, Haplotype, Locus, stretch_around
from lowvaf.haplotypes.rows import Realigned
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.alleles import Allele, normalised
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.reference import Reference
from lowvaf.pileup.counter import kinds_in
from lowvaf.pileup.fragments import fragments_at, unmapped_mates
from lowvaf.pileup.layout import LINK_REACH
from lowvaf.pileup.panel import load_region
from lowvaf.runner.cache import load, save
from lowvaf.runner.workers import Workers

HAPLOTYPE_COLUMNS = ["chrom", *Allele._fields]
SAMPLES_IN_A_TASK = 8


def listed_haplotypes(inputs: Inputs) -> pd.DataFrame | None:
    """The known and tracked variants other than SNVs, which are counted even if no read has them."""
    if (listed := inputs.listed) is None or inputs.reference is None or is_snv(listed).all():
        return None
    return normalised(listed.loc[~is_snv(listed), SITE_KEY], inputs.reference, inputs.reference.source)


class Realigner:
    """`files` names each sample's cached result of some work."""

    def __init__(
        self, inputs: Inputs, options: PileupOptions, workers: Workers, files: Callable[..., list[Path]]
    ) -> None:
        assert inputs.reference is not None
        self._inputs, self._workers, self._files = inputs, workers, files
        self._setup = inputs.reference, inputs.primers, options

    def realign(self, regions: list[pd.DataFrame], pieces: list[list[Path]]) -> list[list[Path]]:
        """For each region, a file of each sample's Realigned; or no files, where there is nothing to realign."""
        found = [table for table in (self._find(regions, pieces), listed_haplotypes(self._inputs)) if table is not None]
        if not found:
            return [[] for _ in regions]
        haplotypes = _in_loci(pd.concat(found)[HAPLOTYPE_COLUMNS].drop_duplicates())
        files, tasks = [], []
        for intervals in regions:
            near = _near(haplotypes, intervals)
            files.append(self._files(("realigned", intervals, near)) if len(near) else [])
            missing = [pair for pair in zip(self._inputs.alignments, files[-1], strict=False) if not pair[1].exists()]
            tasks += [
                (intervals, near, missing[at : at + SAMPLES_IN_A_TASK])
                for at in range(0, len(missing), SAMPLES_IN_A_TASK)
            ]
        list(self._workers.map("Realigning reads", partial(_count, *self._setup), tasks))
        return files

    def _find(self, regions: list[pd.DataFrame], pieces: list[list[Path]]) -> pd.DataFrame | None:
        samples = self._inputs.samples.index.tolist()
        # The second of two linked SNVs may lie in the next region.
        tasks: list[tuple] = [(regions[at : at + 2], pieces[at : at + 2]) for at in range(len(regions))]
        hinted = self._workers.map("Gathering hints", partial(_hints, samples), tasks)
        if not (hints := [hint for of_region in hinted for hint in of_region]):
            return None
        by_sample = windows_by_sample(hints)
        windows = [by_sample.get(sample) for sample in samples]
        files = self._files(("haplotypes",), each=windows)
        tasks = [task for task in zip(self._inputs.alignments, windows, files, strict=True) if task[1] is not None]
        missing = [task for task in tasks if not task[2].exists()]
        list(self._workers.map("Finding haplotypes", partial(_find, *self._setup), missing))
        found = {row for *_, file in tasks for row in load(file)}
        return pd.DataFrame(found, columns=HAPLOTYPE_COLUMNS) if found else None


def _in_loci(haplotypes: pd.DataFrame) -> pd.DataFrame:
    """In order, each with the `locus_start` and `locus_end` of all those whose reads it may share."""
    haplotypes = haplotypes.sort_values(HAPLOTYPE_COLUMNS, ignore_index=True)
    reach = haplotypes.groupby("chrom")["end"].cummax()
    opens = ~(haplotypes["pos"] - reach.groupby(haplotypes["chrom"]).shift() <= 2 * NEAR)
    loci = haplotypes.groupby(opens.cumsum())
    start = (loci["pos"].transform("min") - 1 - NEAR).clip(lower=0)
    return haplotypes.assign(locus_start=start, locus_end=loci["end"].transform("max") + NEAR)


def _near(haplotypes: pd.DataFrame, intervals: pd.DataFrame) -> pd.DataFrame:
    """The whole loci whose reads can touch a region. One that lies between two regions is counted for each."""
    by_contig = intervals.groupby("chrom")
    first, last = (haplotypes["chrom"].map(edge) for edge in (by_contig["start"].min(), by_contig["end"].max()))
    near = haplotypes[(haplotypes["locus_end"] > first - FLANK) & (haplotypes["locus_start"] < last + FLANK)]
    touches = np.zeros(len(near), bool)
    for chrom, own in by_contig:
        rows = (near["chrom"] == chrom).to_numpy()
        ended = own["end"].searchsorted(near.loc[rows, "locus_start"] - FLANK)
        touches[rows] = own["start"].searchsorted(near.loc[rows, "locus_end"] + FLANK) > ended
    return near[touches].reset_index(drop=True)


def _hints(samples: list[str], regions: list[pd.DataFrame], pieces: list[list[Path]]) -> list[Hint]:
    """Those of the first region."""
    intervals = pd.concat([regions[0], *(following[:LINK_REACH] for following in regions[1:])])
    starts, lengths = intervals["start"].to_numpy(), (intervals["end"] - intervals["start"]).to_numpy()
    chrom = np.repeat(intervals["chrom"].to_numpy(object), lengths)
    pos = np.arange(len(chrom)) + np.repeat(starts - lengths.cumsum() + lengths, lengths)
    return [
        hint
        for sample, own, following in zip(samples, pieces[0], pieces[-1], strict=True)
        for hint in hints_in(load(own), cache(partial(load, following)), chrom, pos, sample)
    ]


def _find(
    reference: Reference,
    primers: pd.DataFrame | None,
    options: PileupOptions,
    alignment: Alignment,
    windows: pd.DataFrame,
    file: Path,
) -> None:
    found, rows = [], windows.to_numpy().tolist()
    for number, fragments in fragments_at(alignment, windows, options, primers, file.parent):
        chrom, start, end, _, linked = rows[number]
        locus = Locus(fragments, stretch_around(reference, chrom, start, end), options.min_base_quality)
        unmapped = cache(partial(unmapped_mates, alignment, chrom, start - FLANK, end + FLANK, file.parent))
        found += [(chrom, *allele) for allele in find_haplotypes(locus, start, end, linked, unmapped)]
    save(file, found)


def _count(
    reference: Reference,
    primers: pd.DataFrame | None,
    options: PileupOptions,
    intervals: pd.DataFrame,
    haplotypes: pd.DataFrame,
    files: list[tuple[Alignment, Path]],
) -> None:
    alleles: dict[tuple, list[Allele]] = {}
    for chrom, *allele, start, end in haplotypes.itertuples(index=False, name=None):
        alleles.setdefault((chrom, start, end), []).append(Allele(*allele))
    windows, layouts = (
        pd.DataFrame(list(alleles), columns=["chrom", "start", "end"]),
        load_region(intervals, reference).layouts,
    )
    loci = []
    for (chrom, start, end), own in alleles.items():
        stretch = stretch_around(reference, chrom, start, end)
        loci.append((stretch, [Haplotype(allele, stretch) for allele in own], own, layouts[chrom].intervals))
    for alignment, file in files:
        realigned = Realigned({}, {})
        for number, fragments in fragments_at(alignment, windows, options, primers, file.parent):
            stretch, candidates, own, owners = loci[number]
            locus = Locus(fragments, stretch, options.min_base_quality)
            realigned.add(own, count_haplotypes(locus, candidates, len(kinds_in(alignment))), owners)
        save(file, realigned)
