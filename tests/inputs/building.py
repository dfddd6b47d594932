"""Small input files, built by the tests that read them."""

import numpy as np
import pysam

from lowvaf.config.loading import parameters_from
from lowvaf.inputs.gather import gather_inputs

REPEATS = "GCAAAAATGCACACAGT"
"""At 101: a run of five A from 103, and three CA from 110."""


def _sequence(seed, length):
    return "".join(np.random.default_rng(seed).choice(list("ACGT"), length))


GENOME = {"17": _sequence(1, 100) + REPEATS + _sequence(2, 1883), "2": _sequence(3, 1500)}
LENGTHS = {name: len(sequence) for name, sequence in GENOME.items()}


def base(pos, chrom="17"):
    return GENOME[chrom][pos - 1]


def other(pos, step=1, chrom="17"):
    return "ACGT"[("ACGT".index(base(pos, chrom)) + step) % 4]


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def write_fasta(path, genome=GENOME, width=60):
    lines = []
    for name, sequence in genome.items():
        lines += [f">{name} a description", *(sequence[at : at + width] for at in range(0, len(sequence), width))]
    return write(path, "\n".join(lines) + "\n")


def write_reads(
    path, starts=range(100, 600, 10), *, lengths=LENGTHS, tags=(), index=True, mode="wb", order="coordinate"
):
    """Reads of 50 bases on contig 17, whatever the header calls it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"HD": {"VN": "1.6", "SO": order}, "SQ": [{"SN": name, "LN": size} for name, size in lengths.items()]}
    if tags:
        header["RG"] = [{"ID": str(number), "SM": tag} for number, tag in enumerate(tags)]
    with pysam.AlignmentFile(str(path), mode, header=header) as out:
        for number, start in enumerate(starts):
            read = pysam.AlignedSegment(out.header)
            read.query_name, read.query_sequence = f"read{number}", GENOME["17"][start : start + 50]
            read.reference_name = next(name for name in lengths if name.endswith("17"))
            read.reference_start, read.mapping_quality, read.cigarstring = start, 60, "50M"
            out.write(read)
    if index:
        pysam.index(str(path))
    return path


def gather(folder, **keys):
    """The inputs of a run, with the standard reference unless `reference` says otherwise."""
    if "reference" not in keys:
        keys["reference"] = (
            folder / "genome.fa" if (folder / "genome.fa").exists() else write_fasta(folder / "genome.fa")
        )
    return gather_inputs(parameters_from({"name": "test", **keys}), folder / "work")


def starts_of(alignment, chrom="17"):
    """Where the reads of a contig start, found through the index."""
    reference = alignment.cram_reference and str(alignment.cram_reference)
    with pysam.AlignmentFile(
        str(alignment.path), index_filename=str(alignment.index), reference_filename=reference
    ) as f:
        return [read.reference_start for read in f.fetch(tid=alignment.contigs[chrom], start=0, stop=LENGTHS[chrom])]


def rows(table):
    return list(table.itertuples(index=False, name=None))


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def whole(counts):
    return counts.read(0, counts.size)
