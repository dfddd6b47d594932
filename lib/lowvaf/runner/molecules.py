"""With UMIs, every later step reads molecules: each sample's alignments give way to their consensus."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.config.umis import read_structures
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.fastq import is_fastq
from lowvaf.inputs.files import built
from lowvaf.inputs.gather import Inputs
from lowvaf.molecules.sources import CONSENSUS, NONE, described, find_source, findings, settled
from lowvaf.runner.cache import code_key, key_of

if TYPE_CHECKING:
    from lowvaf.runner.workspace import Workspace


def with_molecules(run: "Workspace", inputs: Inputs) -> Inputs:
    options = run.parameters.pileup
    alignments = dict(zip(inputs.samples.index, inputs.alignments, strict=False))
    sources = settled({name: find_source(alignment, options.umi) for name, alignment in alignments.items()})
    if not set(sources.values()) - {NONE}:
        return inputs
    from lowvaf.molecules.collapse import FATES, SUMMARY, collapse

    targets = inputs.targets
    if targets is None:
        targets = pd.DataFrame({"chrom": list(inputs.contigs), "start": 0, "end": list(inputs.contigs.values())})
    # The UMIs of FASTQ files were moved into a tag as they were aligned.
    descriptions = [
        described(options.umi if read_structures(options.umi) and is_fastq(alignments[name].source) else source)
        for name, source in sources.items()
    ]
    rules, folders, missing = key_of(code_key(), targets, options.min_mapping_quality), {}, []
    for name, alignment in alignments.items():
        folders[name] = run.folder.work / f"molecules-{key_of(rules, alignment.fingerprint, sources[name])}"
        if not folders[name].is_dir():
            missing.append((folders[name].absolute(), partial(collapse, alignment, sources[name], targets, options)))
    run.used.update(folder.name for folder in folders.values())
    if missing:
        run.progress.say(findings(descriptions))
        with run.working():
            list(run.workers.map("Finding molecules", built, missing))
    summaries = [dict(np.load(folder / SUMMARY)) for folder in folders.values()]
    dimensions = {"fates": ("sample", "fate"), "sizes": ("sample", "is_duplex", "size"), "crowded": ("sample",)}
    molecules = xr.Dataset({name: (dims, [each[name] for each in summaries]) for name, dims in dimensions.items()})
    molecules["source"] = "sample", descriptions
    return replace(
        inputs,
        alignments=[_of_molecules(alignments[name], sources[name], folder) for name, folder in folders.items()],
        raw_alignments=inputs.alignments,
        molecules=molecules.assign_coords(sample=list(alignments), fate=list(FATES)),
    )


def _of_molecules(alignment: Alignment, source: str, folder: Path) -> Alignment:
    alignment = replace(alignment, is_consensus=True, fingerprint=folder.name)
    if source == CONSENSUS:
        return alignment
    path, index = (next(folder.absolute().glob(pattern)) for pattern in ("*.bam", "*.bai"))
    return replace(alignment, path=path, index=index, is_cram=False, cram_reference=None, read_groups=())
