"""The aligner's index of the reference: the user's own if it lies beside the FASTA file, else one built here."""

import tempfile
from pathlib import Path
from typing import Any

from lowvaf.inputs import files
from lowvaf.inputs.reference import Reference

BYTES_A_BASE = {".amb": 0, ".ann": 0, ".bwt": 1, ".pac": 0.25, ".sa": 0.5}
"""The least that each part holds. BWA would end the process at one that is cut short."""


def bwa_index_name(reference: Reference) -> str:
    return f"bwa-index-{reference.fingerprint}"


def index_prefix(reference: Reference, work: Path) -> Path:
    """What the names of the index's files start with."""
    import pybwa

    pybwa.set_bwa_verbosity(pybwa.BwaVerbosity.QUIET)
    for prefix in (Path(f"{reference.source}.64"), reference.source):
        if _fits(prefix, reference):
            return prefix.absolute()
    folder = work / bwa_index_name(reference)
    return files.built(folder, lambda draft: pybwa.BwaIndex.index(reference.path, prefix=draft / "genome")) / "genome"


def load_index(reference: Reference, work: Path) -> Any:
    """A pybwa.BwaIndex. It needs a sequence dictionary, which `bwa index` does not write, so it is read by links."""
    import pybwa

    prefix = index_prefix(reference, work)
    with tempfile.TemporaryDirectory(prefix=files.PARTIAL, dir=work) as folder:
        for suffix in (*BYTES_A_BASE, ".alt"):
            Path(folder, f"genome{suffix}").symlink_to(f"{prefix}{suffix}")
        lines = (f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in reference.lengths.items())
        Path(folder, "genome.dict").write_text("".join(lines), "utf-8")
        return pybwa.BwaIndex(Path(folder, "genome"))


def _fits(prefix: Path, reference: Reference) -> bool:
    """Whether the index is whole, no older than the FASTA file, and has its contigs."""
    for suffix, least in BYTES_A_BASE.items():
        part = Path(f"{prefix}{suffix}")
        if not files.is_newer(part, reference.source) or part.stat().st_size < least * sum(reference.lengths.values()):
            return False
    # After one line of totals, each contig has its name on one line and its length on the next.
    words = [line.split()[1:2] for line in Path(f"{prefix}.ann").read_text("utf-8", "replace").splitlines()[1:]]
    return words == [[str(word)] for contig in reference.lengths.items() for word in contig]
