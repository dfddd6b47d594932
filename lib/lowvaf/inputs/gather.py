"""All the inputs of a run, checked together before any counting starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.config.parameters import Parameters
from lowvaf.counts import SITE_KEY
from lowvaf.errors import ParameterError, Problems
from lowvaf.inputs import files
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.intervals import read_primers, read_targets
from lowvaf.inputs.known import VariantList, check_on_target, read_variants, with_joined_neighbours
from lowvaf.inputs.preparing import Workers, check_lane, prepared
from lowvaf.inputs.reference import Genome, ListedBases, Reference, open_reference
from lowvaf.inputs.samples import sheet_of_reads
from lowvaf.inputs.sheet import default_sheet, lanes_of, located, read_sheet, with_pairs
from lowvaf.inputs.stores import read_stores
from lowvaf.inputs.tables import CountFile, read_count_file
from lowvaf.inputs.tracks import read_track
from lowvaf.stores import CountsReader

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    samples: pd.DataFrame
    """Indexed by sample: the columns of `default_sheet`, then the user's others."""
    reference: Reference | None
    targets: pd.DataFrame | None
    """chrom, start, end: 0-based, half-open, merged and in the reference's order. None: wherever reads align."""
    alignments: list[Alignment]
    """One for each sample, or none if there are `counts`."""
    primers: pd.DataFrame | None
    """chrom, start, end and strand, which is empty if not known."""
    counts: CountsReader | None
    count_format: str | None
    contigs: dict[str, int | None]
    """Names in order, with their lengths where known."""
    vcf_alleles: pd.DataFrame | None = None
    """For counts from a VCF: each ALT's `record` and `alt_index` there, and its `allele` in the counts, all from 0."""
    known_list: VariantList | None = None
    tracked: dict[str, VariantList] = field(default_factory=dict)
    """Each patient's `tracked_variants`."""
    molecules: xr.Dataset | None = None
    """With UMIs, by sample: their `source`, the `fates` of the reads, the `sizes` of families, and `crowded` reads."""
    raw_alignments: list[Alignment] = field(default_factory=list)
    """With UMIs, those that the consensus reads of `alignments` were made from."""

    def notes(self) -> list[str]:
        """A sentence for each list of variants that is not tested whole."""
        return [
            f"{listed.path.name}: {listed.filtered:,} left out for a failed FILTER, {len(listed.untested):,} untested, "
            f"{len(listed.variants):,} to be tested."
            for listed in filter(None, [self.known_list, *self.tracked.values()])
            if listed.filtered or len(listed.untested)
        ]

    @property
    def known(self) -> pd.DataFrame | None:
        """The known variants that can be tested."""
        return self.known_list.variants if self.known_list else None

    @cached_property
    def tracked_sites(self) -> pd.DataFrame | None:
        """All the patients' lists as they are counted, with a column `patient`."""
        if not self.tracked:
            return None
        tables = [listed.counted for listed in self.tracked.values()]
        patient = np.repeat(list(self.tracked), list(map(len, tables)))
        return pd.concat(tables, ignore_index=True).assign(patient=patient)

    @cached_property
    def listed(self) -> pd.DataFrame | None:
        """The known and the tracked variants, which are counted even where no read shows them."""
        known = self.known_list.counted if self.known_list else None
        lists = [table[SITE_KEY] for table in (known, self.tracked_sites) if table is not None]
        return pd.concat(lists).drop_duplicates(ignore_index=True) if lists else None


def gather_inputs(
    parameters: Parameters,
    work: Path,
    workers: Workers | None = None,
    read_table: Callable[..., CountFile] = read_count_file,
) -> Inputs:
    """Read and check everything that `parameters` names, and raise all its faults as one DataError.

    Indexes, sorted copies and aligned FASTQ are built under `work` and reused. Nothing is written anywhere else.
    """
    if parameters.samples is None and parameters.counts is None:
        raise ParameterError("There is nothing to read. Give `samples` and `reference`, or `counts`.")
    problems, work, umi = Problems(), work.absolute(), parameters.pileup.umi

    def attempt(function: Callable[..., T], given: object, *others: object, **options: object) -> T | None:
        """None if the input is not given, or has a fault."""
        with problems.collecting():
            return None if given is None else function(given, *others, **options)
        return None

    with files.quiet_htslib():
        reference = attempt(open_reference, parameters.reference, work)
        # Without a readable reference, the other files are still checked for what they can show alone.
        genome: Genome = reference or ListedBases(pd.DataFrame({"chrom": [], "pos": [], "ref": []}))
        counted, steps = None, []
        if parameters.counts is not None:
            sheet = attempt(read_sheet, parameters.samples, problems, with_paths=False)
            names = None if sheet is None else sheet.index.tolist()
            paths = parameters.count_files()
            if len(paths) > 1 or paths[0].is_dir():
                counted = attempt(read_stores, paths, reference, parameters.targets, names)
            else:
                counted = attempt(read_table, paths[0], reference, parameters.targets, names, work)
        if counted is not None:
            genome, targets = counted.genome, counted.targets
            sheet = default_sheet(counted.counts.samples) if sheet is None else sheet
        else:
            targets = attempt(read_targets, parameters.targets, genome)
        if parameters.counts is None:
            sheet = attempt(sheet_of_reads, parameters.samples, problems)
            wanted = None  # With no targets, every contig is checked; with unreadable ones, none.
            if parameters.targets is not None:
                wanted = [] if targets is None else list(targets["chrom"].unique())
            for path, path2 in [] if sheet is None else sheet[["path", "path2"]].to_numpy():
                steps.append(
                    [attempt(check_lane, *lane, reference, wanted, umi) for lane in lanes_of(path, path2) if lane[0]]
                )
        if sheet is not None and parameters.calling.pairs is not None:
            sheet = attempt(with_pairs, sheet, parameters.calling.pairs)
        primers = attempt(read_primers, parameters.pileup.primers, genome)
        known = attempt(read_variants, parameters.calling.known_variants, genome, parameters.annotation)
        tracked = {
            patient: attempt(read_variants, path, genome, parameters.annotation, tracked=True)
            for patient, path in _tracked_paths(sheet, parameters.samples).items()
        }
        for listed in tracked.values() if targets is not None else ():
            attempt(check_on_target, listed, targets)
        # Their records are read once the candidates are known. What can be wrong with them shows without.
        nowhere = pd.DataFrame({"chrom": [], "start": [], "end": []})
        for track in parameters.calling.annotate.values():
            attempt(read_track, track.file, track.field, genome.lengths, reference, nowhere)
        attempt(read_track, parameters.calling.blocklist, None, genome.lengths, reference, nowhere)
        attempt(files.first_bytes, parameters.annotation, "annotation")
        if parameters.model.saved is not None and not parameters.model.saved.exists():
            problems.add(f"The saved model {parameters.model.saved} does not exist. Give a finished run's model.zarr.")
        problems.raise_any()
        # Sorting and aligning can take long, so they wait until nothing else is wrong.
        checked = [[lane for lane in lanes if lane] for lanes in steps]
        alignments = prepared(checked, reference, work, workers) if reference else []
    assert sheet is not None
    contigs = dict(counted.contigs if counted else genome.lengths)
    for listed in filter(None, [known, *tracked.values()]):
        contigs |= {name: contigs.get(name) for name in listed.variants["chrom"].unique()}
    return Inputs(
        samples=sheet,
        reference=reference,
        targets=targets,
        alignments=alignments,
        primers=primers,
        known_list=known,
        tracked={
            patient: with_joined_neighbours(listed, reference) if reference else listed
            for patient, listed in tracked.items()
            if listed
        },
        counts=counted.counts if counted else None,
        count_format=counted.format if counted else None,
        contigs=contigs,
        vcf_alleles=counted.vcf_alleles if counted else None,
    )


def _tracked_paths(sheet: pd.DataFrame | None, source: object) -> dict[str, Path]:
    if sheet is None or not isinstance(source, Path):
        return {}
    return {
        patient: located(text, source) for patient, text in sheet[["patient", "tracked_variants"]].to_numpy() if text
    }
