"""The first stage: reads, or a count table, into a counts store."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf import stores
from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import ALLELE_COLUMNS, OBSERVATIONS, POSITION_COLUMNS, make_counts
from lowvaf.errors import DataError
from lowvaf.haplotypes.rows import realigned_rows, with_haplotypes
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.intervals import united
from lowvaf.inputs.reference import Reference
from lowvaf.pileup.assemble import sparse_rows
from lowvaf.pileup.counter import TALLIES, Piece, count_region, kinds_in
from lowvaf.pileup.coverage import CONTIG_SHIFT, depth_steps, least_target_depth
from lowvaf.pileup.panel import cut_regions, load_region, origins_of, size_of
from lowvaf.runner.cache import code_key, key_of, load, save
from lowvaf.runner.compiling import compile_side_by_side
from lowvaf.runner.folder import prune
from lowvaf.runner.realigning import Realigner
from lowvaf.runner.saved import SavedModel, counting_setup
from lowvaf.runner.workers import Workers

MOST_SAMPLES_IN_A_TASK = 16
"""Enough to make light of reading the region's reference, which each task does once."""


class ReadCounter:
    """Counts each sample in each region into a file of its own, so that no piece is ever counted twice."""

    def __init__(self, inputs: Inputs, options: PileupOptions, work: Path, workers: Workers) -> None:
        assert inputs.reference is not None
        self._inputs, self._reference, self._options, self._workers = inputs, inputs.reference, options, workers
        self._folder = work / "pieces"
        self._folder.mkdir(exist_ok=True)
        self._setup = counting_setup(options, inputs.primers)
        self._rules = code_key(), self._reference.fingerprint, self._setup
        self._kinds = kinds_in(inputs.alignments[0])
        # The other workers would wait for a large file that was begun last.
        self._largest_first = np.argsort([-one.path.stat().st_size for one in inputs.alignments], kind="stable")
        self._used: dict[Path, list[Path]] = {}

    def write_store(self, path: Path, saved: SavedModel | None) -> pd.DataFrame:
        """Returns what became of each sample's reads."""
        targets = self._inputs.targets
        if saved is not None:
            saved.check_reads(self._reference, self._setup, self._kinds)
        if targets is None:
            targets = self._covered() if saved is None else saved.targets()
        regions = cut_regions(targets, self._reference)
        if not regions:
            raise DataError(
                "There is nothing to count: no reads align anywhere, or the reference has only N in the targets. "
                "Check `samples`, `targets` and `reference`."
            )
        setup = {"reference": key_of(self._reference.lengths), "panel": _panel_key(regions), "counting": self._setup}
        if saved is not None:
            saved.check(setup)
        files = [self._files((intervals, not number)) for number, intervals in enumerate(regions)]
        compile_side_by_side(self._inputs, regions[0], self._options, self._workers)
        self._count(regions, files)
        realigned = Realigner(self._inputs, self._options, self._workers, self._files).realign(regions, files)
        ambiguous = size_of(targets) - sum(map(size_of, regions))
        attributes = {"setup": setup, "from_reads": True, "ambiguous_positions": ambiguous}
        tallies = self._assemble(path, regions, files, realigned, attributes)
        prune(self._folder, {folder.name for folder in self._used})
        for folder, used in self._used.items():
            prune(folder, {file.name for file in used})
        reads = pd.DataFrame(tallies, self._inputs.samples.index, TALLIES)
        if self._inputs.molecules is not None:
            reads = reads.assign(**self._inputs.molecules["fates"].to_pandas())
        return reads

    def _files(self, subject: tuple, each: list | None = None) -> list[Path]:
        """A file for each sample. `each` has what else each one's work depends on."""
        folder = self._folder / key_of(*self._rules, *subject)
        folder.mkdir(exist_ok=True)
        names = [alignment.fingerprint for alignment in self._inputs.alignments]
        self._used[folder] = [folder / name for name in (map(key_of, names, each) if each else names)]
        return self._used[folder]

    def _missing(self, files: list[Path]) -> list[tuple[Alignment, Path]]:
        return [(self._inputs.alignments[at], files[at]) for at in self._largest_first if not files[at].exists()]

    def _covered(self) -> pd.DataFrame:
        files, lengths = self._files(("covered",)), self._reference.lengths
        list(self._workers.map("Finding reads", partial(_cover, lengths, self._options), self._missing(files)))
        least = least_target_depth(max(load(file)[1] for file in files))
        covered = np.zeros((0, 2), np.int64)
        for file in files:
            steps = load(file)[0]
            covered = united(np.concatenate([covered, steps[steps[:, 2] >= least, :2]]))
        contig, (start, end) = covered[:, 0] >> CONTIG_SHIFT, (covered % (1 << CONTIG_SHIFT)).T
        return pd.DataFrame({"chrom": np.array(list(lengths), object)[contig], "start": start, "end": end})

    def _count(self, regions: list[pd.DataFrame], files: list[list[Path]]) -> None:
        missing = [self._missing(of_region) for of_region in files]
        size = int(np.clip(sum(map(len, missing)) // (12 * self._workers.count), 1, MOST_SAMPLES_IN_A_TASK))
        tasks = [
            (intervals, not number, pieces[at : at + size])
            for number, (intervals, pieces) in enumerate(zip(regions, missing, strict=True))
            for at in range(0, len(pieces), size)
        ]
        samples = len({file.name for pieces in missing for _, file in pieces})
        label = f"Counting {samples} of {len(self._inputs.samples)} samples"
        list(self._workers.map(label, partial(_count, self._reference, self._inputs.primers, self._options), tasks))

    def _assemble(
        self,
        path: Path,
        regions: list[pd.DataFrame],
        files: list[list[Path]],
        realigned: list[list[Path]],
        attributes: dict,
    ) -> np.ndarray:
        """First each region's alleles, over all samples; then the counts, a few samples at a time."""
        samples, starts = self._inputs.samples.index.tolist(), np.cumsum([0, *map(size_of, regions)]).tolist()
        no_bases = np.zeros((len(samples), 0, len(self._kinds), len(OBSERVATIONS)))
        no_contigs = np.array(list(self._reference.lengths))[:0]
        no_positions = dict.fromkeys(POSITION_COLUMNS, np.zeros(0)) | {"chrom": no_contigs}
        like = make_counts(samples, no_positions, no_bases, evidence=self._kinds).assign_attrs(attributes)
        stores.create_counts(path, like, starts[-1])
        tallies, rows = np.zeros((len(samples), len(TALLIES)), np.int64), [0]

        def tables() -> Iterator[dict[str, np.ndarray]]:
            tasks = list(zip(regions, starts, files, realigned, strict=False))
            for alleles, tally in self._workers.map("Gathering indels", partial(_label, path, self._reference), tasks):
                np.add(tallies, tally, out=tallies)
                rows.append(rows[-1] + len(alleles["allele_pos"]))
                yield alleles

        stores.write_rows(path, "allele", tables())
        stores.seal(path)
        step = stores.sample_chunk_size(len(samples))
        tasks = [
            (intervals, start, slice(*ends), pieces[first : first + step], again[first : first + step], first)
            for first in range(0, len(samples), step)
            for intervals, start, ends, pieces, again in zip(
                regions, starts, pairwise(rows), files, realigned, strict=False
            )
        ]
        # Regions share chunks of alleles, so those are written from here.
        store_bases = partial(_store_bases, path, stores.CountsStore(path), self._reference.lengths)
        for first, stored in groupby(self._workers.map("Storing counts", store_bases, tasks), itemgetter(0)):
            stores.write_rows(path, "allele", map(itemgetter(1), stored), sample=first)
        stores.seal(path)
        return tallies


def _panel_key(regions: list[pd.DataFrame]) -> str:
    """Depends on the positions alone, and not on where intervals were cut."""
    intervals = pd.concat(regions, ignore_index=True)
    stretch = (intervals["start"] != intervals["previous_end"]).cumsum()
    return key_of(intervals.groupby(stretch).agg({"chrom": "first", "start": "first", "end": "last"}))


def _cover(lengths: dict[str, int], options: PileupOptions, alignment: Alignment, file: Path) -> None:
    save(file, depth_steps(alignment, lengths, options))


def _count(
    reference: Reference,
    primers: pd.DataFrame | None,
    options: PileupOptions,
    intervals: pd.DataFrame,
    is_first: bool,
    pieces: list[tuple[Alignment, Path]],
) -> None:
    region = load_region(intervals, reference, primers, options.min_base_quality)
    for alignment, file in pieces:
        save(file, count_region(alignment, region, options, is_first))


def _label(
    path: Path, reference: Reference, intervals: pd.DataFrame, start: int, files: list[Path], realigned: list[Path]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Store the labels of a region's positions. Returns those of its alleles, and what became of its reads."""
    region, tallies = load_region(intervals, reference), []
    positions = region.positions()
    stores.write_region(path, {name: positions[name] for name in POSITION_COLUMNS}, position=start)

    def pieces() -> Iterator[Piece]:
        for file in files:
            yield (piece := load(file))
            tallies.append(piece.tallies)

    alleles = with_haplotypes(sparse_rows(region, positions, pieces()), map(load, realigned))
    labels = {
        f"allele_{name}": np.array([allele[column] for allele in alleles], dtype)
        for column, (name, dtype) in enumerate(ALLELE_COLUMNS.items())
    }
    return labels | {"allele_position": labels["allele_position"] + start}, np.array(tallies)


def _store_bases(
    path: Path,
    store: stores.CountsStore,
    lengths: dict[str, int],
    intervals: pd.DataFrame,
    start: int,
    rows: slice,
    files: list[Path],
    realigned: list[Path],
    first: int,
) -> tuple[int, dict[str, np.ndarray]]:
    """Store those of some samples, from the `first`, in a region. Returns their counts of its alleles."""
    owners, *others = (store.column(f"allele_{name}", rows.start, rows.stop) for name in ALLELE_COLUMNS)
    alleles = list(zip((owners - start).tolist(), *(column.tolist() for column in others), strict=True))
    origin = origins_of(intervals, lengths)
    positions = {"origin": origin, "ref": store.column("ref", start, start + len(origin))}
    bases, count, depth = realigned_rows(positions, alleles, list(map(load, files)), list(map(load, realigned)))
    stores.write_region(path, {"bases": bases}, sample=first, position=start)
    return first, {"allele_count": count, "allele_depth": depth}
