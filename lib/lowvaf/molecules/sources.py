"""Where a file keeps its UMIs, from a look at its first reads."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

import pysam

from lowvaf.config.umis import read_structures
from lowvaf.errors import DataError
from lowvaf.inputs.alignments import Alignment, first_reads
from lowvaf.inputs.contigs import some

NONE, NAME, CONSENSUS, UNKNOWN = "none", "name", "consensus", "auto"
"""A source is one of these, a tag, or read structures. UNKNOWN is a file with too few reads to tell."""
NAME_UMI = re.compile(r"[:_]r?([ACGTN]{3,}(?:[-+_]r?[ACGTN]{3,})?)$")
FEW_READS, SOME_READS, MANY_READS = 64, 400, 2000
MOST_ALIKE = 0.8
"""A sequence that more of the reads share is the library's barcode, or a filler."""


def find_source(alignment: Alignment, setting: str) -> str:
    if setting == NONE:
        return NONE
    with first_reads(alignment) as file:
        reads = list(islice(file, SOME_READS))
        if any(map(_is_consensus, reads[:FEW_READS])):
            return CONSENSUS
        found = [tag for tag in ("MI", "RX") if any(read.has_tag(tag) for read in reads)]
        if read_structures(setting):
            # A tool that wrote the tag has taken the UMI out of the bases.
            return "RX" if "RX" in found else setting
        if setting != UNKNOWN or not reads:
            return setting
        named = [_umi_of(read, NAME) for read in reads[:FEW_READS]]
        found += [NAME] * (named.count(None) <= len(named) / 2)
        reads += islice(file, MANY_READS if found else 0)
    for source in found:
        umis = Counter(filter(None, (_umi_of(read, source) for read in reads)))
        # A tag says that it is a UMI, and a small file may hold little but one family.
        is_trusted = source != NAME and len(reads) < MANY_READS
        if is_trusted or max(umis.values(), default=1) <= MOST_ALIKE * umis.total():
            return source
    return UNKNOWN if found and len(reads) < FEW_READS else NONE


def _is_consensus(read: pysam.AlignedSegment) -> bool:
    return read.has_tag("cD") or read.has_tag("aD") or (read.query_name or "").startswith("Marianas:")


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
