"""The end of the first stage: haplotypes are found where the pileup hints at them, then counted in every sample."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import SITE_KEY, is_snv
from lowvaf.haplotypes.counting import LocusCounter
from lowvaf.haplotypes.discovery import find_haplotypes
from lowvaf.haplotypes.hints import Hint, Thinning, Window, hints_in, windows_by_sample
from lowvaf.haplotypes.locus import FAR, FLANK, NEAR, SHORT, Haplotype, Locus, stretch_around
from lowvaf.haplotypes.rows import Realigned
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.alleles import Allele, normalised
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.reference import Reference
from lowvaf.pileup.counter import kinds_in
from lowvaf.pileup.fragments import parts_at, unmapped_mates
from lowvaf.pileup.layout import LINK_REACH
from lowvaf.pileup.panel import columns_of, load_region, size_of
from lowvaf.runner.cache import load, save
from lowvaf.runner.workers import Workers

HAPLOTYPE_COLUMNS = ["chrom", *Allele._fields]
SAMPLES_IN_A_TASK = 8
MOST_UNMAPPED = 20_000
"""Reads, in a search."""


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
        tables = {True: listed_haplotypes(self._inputs), False: self._find(regions, pieces)}
        found = [table[HAPLOTYPE_COLUMNS].assign(listed=key) for key, table in tables.items() if table is not None]
        if not found:
            return [[] for _ in regions]
        haplotypes = _in_loci(pd.concat(found).drop_duplicates(HAPLOTYPE_COLUMNS))
        files, tasks = [], []
        for intervals, near in zip(regions, _near(haplotypes, regions), strict=True):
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
        if not (hints := [of_region for of_region in hinted if len(of_region)]):
            return None
        by_sample = windows_by_sample(pd.concat(hints, ignore_index=True), len(samples), sum(map(size_of, regions)))
        windows = [by_sample.get(sample) for sample in samples]
        files = self._files(("haplotypes",), each=windows)
        tasks = [task for task in zip(self._inputs.alignments, windows, files, strict=True) if task[1] is not None]
        missing = [task for task in tasks if not task[2].exists()]
        list(self._workers.map("Finding haplotypes", partial(_find, *self._setup), missing))
        found = {row for *_, file in tasks for row in load(file)}
        return pd.DataFrame(found, columns=HAPLOTYPE_COLUMNS) if found else None


def _in_loci(haplotypes: pd.DataFrame) -> pd.DataFrame:
    """In order, each with the `locus_start` and `locus_end` of all those whose reads it may share."""
    is_long = (haplotypes["ref"].str.len() > SHORT) | (haplotypes["alt"].str.len() > SHORT)
    reach = np.where(is_long, FAR - NEAR, NEAR)
    spans = haplotypes.assign(first=haplotypes["pos"] - reach, last=haplotypes["end"] + reach)
    spans = spans.sort_values(["chrom", "first"], ignore_index=True)
    reached = spans.groupby("chrom")["last"].cummax().groupby(spans["chrom"]).shift()
    loci = spans.groupby((~(spans["first"] <= reached)).cumsum())
    start = (loci["pos"].transform("min") - 1 - NEAR).clip(lower=0)
    placed = spans[haplotypes.columns].assign(locus_start=start, locus_end=loci["end"].transform("max") + NEAR)
    return placed.sort_values(HAPLOTYPE_COLUMNS, ignore_index=True)


def _near(haplotypes: pd.DataFrame, regions: list[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The whole loci whose reads can touch each region. One that lies between two regions is counted for each."""
    rows_of, loci = haplotypes.groupby("chrom").indices, haplotypes[["locus_start", "locus_end"]].to_numpy()
    for intervals in regions:
        (chroms, start, end), near = columns_of(intervals), set[int]()
        for chrom in rows_of.keys() & set(chroms):
            rows, own = rows_of[chrom], chroms == chrom
            firsts = loci[rows, 1].searchsorted(start[own] - FLANK, "right")
            stops = loci[rows, 0].searchsorted(end[own] + FLANK, "right")
            near.update(*(rows[first:stop] for first, stop in set(zip(firsts, stops, strict=True))))
        yield haplotypes.take(sorted(near)).reset_index(drop=True)


def _hints(samples: list[str], regions: list[pd.DataFrame], pieces: list[list[Path]]) -> pd.DataFrame:
    """Those of the first region, as rows of Hint."""
    rows = slice(len(regions[0]) + LINK_REACH)
    chroms, starts, ends = (np.concatenate(parts)[rows] for parts in zip(*map(columns_of, regions), strict=True))
    chrom = np.repeat(chroms, lengths := ends - starts)
    pos = np.arange(len(chrom)) + np.repeat(ends - lengths.cumsum(), lengths)
    found = [
        hints_in(load(own), cache(partial(load, following)), chrom, pos)
        for own, following in zip(pieces[0], pieces[-1], strict=True)
    ]
    owner, *numbers = np.concatenate(found).T
    sample = pd.Categorical(samples).repeat([*map(len, found)])
    return pd.DataFrame(dict(zip(Hint._fields, (sample, chrom[owner], *numbers), strict=True)))


def _find(
    reference: Reference,
    primers: pd.DataFrame | None,
    options: PileupOptions,
    alignment: Alignment,
    windows: list[Window],
    file: Path,
) -> None:
    found, thinnings = [], {window[:3]: Thinning(window) for window in windows}
    for (chrom, start, end), fragments in parts_at(alignment, list(thinnings), options, primers, thinnings):
        thinning = thinnings.pop((chrom, start, end))
        locus = Locus(fragments, stretch_around(reference, chrom, start, end), options.min_base_quality)
        unmapped = cache(
            partial(list[bytes], islice(unmapped_mates(alignment, chrom, start, end, FLANK), MOST_UNMAPPED))
        )
        found += [(chrom, *allele) for allele in find_haplotypes(locus, thinning.weights, thinning.window, unmapped)]
    save(file, found)


def _count(
    reference: Reference,
    primers: pd.DataFrame | None,
    options: PileupOptions,
    intervals: pd.DataFrame,
    haplotypes: pd.DataFrame,
    files: list[tuple[Alignment, Path]],
) -> None:
    loci, layouts = {}, load_region(intervals, reference).layouts
    for key, rows in groupby(haplotypes.itertuples(index=False, name=None), lambda row: (row[0], *row[-2:])):
        stretch = stretch_around(reference, *key)
        loci[key] = stretch, [Haplotype(Allele(*row[1:-3]), stretch) for row in rows]
    listed = {Allele(*row) for row in haplotypes.loc[haplotypes["listed"], list(Allele._fields)].to_numpy().tolist()}

    def count_into(counters: dict[tuple, LocusCounter], alignment: Alignment) -> None:
        for key, fragments in parts_at(alignment, list(counters), options, primers):
            counters[key].add(Locus(fragments, loci[key][0], options.min_base_quality))

    for alignment, file in files:
        counters = {key: LocusCounter(own, listed, len(kinds_in(alignment))) for key, (_, own) in loci.items()}
        count_into(counters, alignment)
        if unsettled := {key: new for key, counter in counters.items() if (new := counter.again())}:
            count_into(unsettled, alignment)
        realigned = Realigned({}, {})
        for (chrom, start, end), counter in (counters | unsettled).items():
            realigned.add(counter.counts(unmapped_mates(alignment, chrom, start, end, FLANK)), layouts[chrom].intervals)
        save(file, realigned)
