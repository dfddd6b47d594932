"""Where a file keeps its UMIs, from a look at its first reads and a few later ones."""

import re
import zlib
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pysam

from lowvaf.bgzf import BGZF_HEADER
from lowvaf.config.umis import read_structures
from lowvaf.errors import DataError
from lowvaf.inputs.alignments import Alignment, first_reads
from lowvaf.inputs.contigs import some

NONE, NAME, CONSENSUS, UNKNOWN = "none", "name", "consensus", "auto"
"""A source is one of these, a tag, or read structures. UNKNOWN is a file with too few reads to tell."""
NAME_UMI = re.compile(r"[:_]r?([ACGTN]{3,}(?:[-+_]r?[ACGTN]{3,})?)$")
IN_RECORDS = {
    "MI": r"MIZ(\d+(?:/[AB])?)\0",
    "RX": r"RXZ([-+ACGTN]{3,})\0",
    # A name follows the high bytes of the template's length. A text tag, as of qualities, can end like one.
    NAME: r"(?:\0\0|\xff\xff)(?!..Z)[!-~]*?" + NAME_UMI.pattern[:-1] + r"\0",
}
"""Each source as it stands in a BAM file's bytes, in the order in which they are preferred."""
FEW_READS, SOME_READS, MANY_READS = 64, 400, 2000
LATER_PLACES, LATER_BYTES, FEWEST_LATER = 6, 1 << 13, 5
MOST_ALIKE, MOST_BARCODES = 0.8, 4
"""A sequence that more of the reads share is the library's barcode, or a filler. A library may have several."""


def find_source(alignment: Alignment, setting: str) -> str:
    if setting == NONE:
        return NONE
    with first_reads(alignment) as file:
        reads = list(islice(file, SOME_READS))
        if any(map(_is_consensus, reads[:FEW_READS])):
            return CONSENSUS
        found = {tag for tag in ("MI", "RX") if any(read.has_tag(tag) for read in reads)}
        if read_structures(setting):
            # A tool that wrote the tag has taken the UMI out of the bases.
            return "RX" if "RX" in found else setting
        if setting != UNKNOWN or not reads:
            return setting
        named = [_umi_of(read, NAME) for read in reads[:FEW_READS]]
        if named.count(None) <= len(named) / 2:
            found.add(NAME)
        reads += islice(file, MANY_READS if found else 0)
    later = "" if alignment.is_cram or len(reads) < SOME_READS else _later_records(alignment.path)
    verdict = UNKNOWN if found and len(reads) < MANY_READS else NONE  # A blank may hold one molecule.
    for source, pattern in IN_RECORDS.items():
        umis = Counter(re.findall(pattern, later))
        if source not in found and umis.total() < FEWEST_LATER:
            continue
        umis.update(filter(None, (_umi_of(read, source) for read in reads)))
        commonest = [count / umis.total() for _, count in umis.most_common(MOST_BARCODES)]
        # A tag says that it is a UMI, and a small file may hold little but one family.
        is_trusted = source != NAME and source in found and len(reads) < MANY_READS
        if is_trusted or sum(commonest if source == NAME else commonest[:1]) <= MOST_ALIKE:
            return source
        if commonest[0] <= MOST_ALIKE:
            verdict = UNKNOWN
    return verdict


def _later_records(path: Path) -> str:
    """A little of the inflated file from each of a few places. Its first reads may all be of one lane or one family."""
    pieces = []
    with path.open("rb") as file:
        for place in range(1, LATER_PLACES + 1):
            file.seek(path.stat().st_size * place // (LATER_PLACES + 1))
            packed = file.read(1 << 16)
            with suppress(ValueError, zlib.error):  # Damage is for the pileup to report.
                block = packed[packed.index(BGZF_HEADER[-6:]) - len(BGZF_HEADER) + 6 :]
                pieces.append(zlib.decompressobj(31).decompress(block, LATER_BYTES))
    return b"".join(pieces).decode("latin-1")


def _is_consensus(read: pysam.AlignedSegment) -> bool:
    is_dragens = all(read.has_tag(tag) and isinstance(read.get_tag(tag), int) for tag in ("XV", "XW"))
    is_dragens &= not read.has_tag("XO")  # GSNAP writes that, and counts mismatches in the other two.
    return read.has_tag("cD") or read.has_tag("aD") or is_dragens or (read.query_name or "").startswith("Marianas:")


def _umi_of(read: pysam.AlignedSegment, source: str) -> str | None:
    if source == NAME:
        return match[1] if (match := NAME_UMI.search(read.query_name or "")) else None
    return str(read.get_tag(source)) if read.has_tag(source) else None


def settled(sources: dict[str, str]) -> dict[str, str]:
    """Each sample's source, where all have UMIs or none has. A file that cannot tell follows the others."""
    known = [source for source in sources.values() if source != UNKNOWN]
    if NONE in known and set(known) != {NONE}:
        without = [name for name, source in sources.items() if source == NONE]
        having = [name for name, source in sources.items() if source not in (NONE, UNKNOWN)]
        raise DataError(
            f"The run mixes libraries with UMIs ({some(having)}) and without ({some(without)}). Molecules and reads "
            "have different errors, so they cannot be one another's background. Run the two sets apart, or count reads "
            "in all of them with `umi: none` under `pileup`."
        )
    return {name: (known or [NONE])[0] if source == UNKNOWN else source for name, source in sources.items()}


def described(source: str) -> str:
    if read_structures(source):
        return f"UMIs in the bases ({source})"
    return {NAME: "UMIs in the read names", CONSENSUS: "consensus reads"}.get(source, f"UMIs in the {source} tag")


def findings(descriptions: Collection[str]) -> str:
    """What was found in a run's samples, as a sentence."""
    counts = Counter(descriptions)
    found = " and ".join(what if len(counts) == 1 else f"{what} ({count})" for what, count in counts.items())
    return f"Found {found}, so depths and counts are of molecules."
