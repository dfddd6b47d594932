"""A simulated run as the files that a laboratory would bring."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from lowvaf.bgzf import BGZF_PAYLOAD, bgzf
from lowvaf.config.simulation import Simulation
from lowvaf.errors import ParameterError
from lowvaf.simulate.library import write_library
from lowvaf.simulate.panel import PRIMER_LENGTH, Panel
from lowvaf.simulate.people import visits
from lowvaf.simulate.variants import Planted, plant, tracked_table, truth_table

MAX_BASES = 100_000_000_000
"""Libraries times positions times depth: about 100 GB of files."""
FASTA_LINE = 60


@dataclass(frozen=True)
class SimulatedRun:
    samples: Path
    """The sample sheet."""
    reference: Path
    targets: Path
    truth: Path
    """A table of sample, chrom, pos, ref, alt and vaf."""
    primers: Path | None
    """None unless the design is amplicons."""


def write_run(simulation: Simulation, folder: Path, map_function: Callable[..., Iterable] = map) -> SimulatedRun:
    """Write a run into the folder. `map_function(function, items)` may spread the libraries over processes."""
    libraries = simulation.libraries
    if (
        len(libraries) * simulation.targets * simulation.target_length * simulation.depth * simulation.copies
        > MAX_BASES
    ):
        raise ParameterError(f"simulate: libraries x targets x target_length x depth must be at most {MAX_BASES:,}.")
    panel, planted = plant(simulation)
    folder = folder.absolute()
    (folder / "reads").mkdir(parents=True, exist_ok=True)
    primers = folder / "primers.bed" if simulation.design == "amplicon" else None
    run = SimulatedRun(
        folder / "samples.csv", folder / "reference.fa.gz", folder / "targets.bed", folder / "truth.tsv", primers
    )

    _write_reference(panel, run.reference)
    starts = np.arange(simulation.targets) * panel.slot + panel.flank
    _write_bed(panel, starts, simulation.target_length, run.targets)
    if primers:
        either_end = starts[:, None] + [-PRIMER_LENGTH, simulation.target_length]
        _write_bed(panel, either_end.ravel(), PRIMER_LENGTH, primers)
    truth_table(panel, planted).to_csv(run.truth, sep="\t", index=False)

    files = dict(map_function(partial(_write_files, panel, planted, folder), range(len(libraries))))
    controls = set(simulation.specimens) - set(simulation.sample_names)
    sheet = [
        {"sample": name, **files[name], "control": "yes" if specimen in controls else "no", "specimen": specimen}
        for name, specimen in libraries.items()
    ]
    patients = visits(simulation)
    pd.DataFrame(sheet).join(patients if len(patients) else patients[[]], on="specimen").to_csv(
        run.samples, index=False
    )
    for patient, name in patients[["patient", "tracked_variants"]].drop_duplicates().to_numpy():
        tracked_table(panel, planted, patient).to_csv(folder / name, sep="\t", index=False)
    return run


def _write_files(panel: Panel, planted: list[Planted], folder: Path, library: int) -> tuple[str, dict[str, str]]:
    """A library's name, and its files as the sample sheet lists them."""
    simulation = panel.simulation
    name = list(simulation.libraries)[library]
    bam = folder / "reads" / f"{name}.bam"
    write_library(panel, planted, library, bam)
    if not simulation.fastq:
        return name, {"path": f"reads/{bam.name}"}
    paired = simulation.layout == "paired"
    files = {"path": f"reads/{name}_R1.fastq.gz"} | ({"path2": f"reads/{name}_R2.fastq.gz"} if paired else {})
    first, *second = (str(folder / path) for path in files.values())
    by_name = bam.with_suffix(".by_name")
    pysam.sort("-N", "-u", "-O", "bam", "-o", str(by_name), str(bam))
    pysam.fastq("-n", *(("-1", first, "-2", *second) if paired else ("-0", first)), str(by_name))
    by_name.unlink()
    return name, files


def _write_reference(panel: Panel, path: Path) -> None:
    """Generated sequence around the targets, and N before it. Compressed, as a real coordinate needs many of those."""
    lines, rest = divmod(panel.lead, FASTA_LINE)
    unknown, block_lines = b"N" * FASTA_LINE + b"\n", BGZF_PAYLOAD // (FASTA_LINE + 1)
    bounds = panel.first_targets * panel.slot
    with path.open("wb") as file:
        for contig, start, stop in zip(panel.simulation.contig_names, bounds, bounds[1:], strict=False):
            file.write(bgzf(f">{contig} simulated\n".encode() + unknown * (lines % block_lines)))
            file.write(bgzf(unknown * block_lines) * (lines // block_lines))
            letters = b"N" * rest + panel.letters(start, stop)
            file.write(
                bgzf(b"".join(letters[at : at + FASTA_LINE] + b"\n" for at in range(0, len(letters), FASTA_LINE)))
            )
        file.write(bgzf(b""))
    pysam.faidx(str(path))


def _write_bed(panel: Panel, places: np.ndarray, length: int, path: Path) -> None:
    table = panel.coordinates(places)
    table.assign(pos=table["pos"] - 1, end=table["pos"] - 1 + length).to_csv(path, sep="\t", header=False, index=False)
