"""BAM and CRAM files, checked and made ready for reading by region."""

import gzip
import re
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pysam

from lowvaf.errors import DataError
from lowvaf.inputs import files
from lowvaf.inputs.contigs import ContigNames, some
from lowvaf.inputs.index import Index
from lowvaf.inputs.reference import Reference, index_rows

SUFFIXES = (".bam", ".cram", ".sam")
BAI_LONGEST_CONTIG = 1 << 29
LARGEST_PACKED_INDEX = 1 << 16
"""A larger CSI is unpacked once, since counting opens it again for each region."""
CRAM_TAIL_BYTES = 90
"""The end-of-file marker and one container's header, which a CRAM index leaves out of its offsets."""


@dataclass(frozen=True)
class Alignment:
    source: Path
    """The file that the user gave."""
    path: Path
    """A coordinate-sorted BAM or CRAM file with its reads."""
    index: Path
    is_cram: bool
    fingerprint: str
    contigs: dict[str, int] = field(repr=False)
    """For each contig of the reference that the file has, its number in the file's header."""
    cram_reference: Path | None = None
    """The reference under the CRAM's own contig names, so that htslib looks nowhere else."""
    contig_names: tuple[str, ...] = field(default=(), repr=False)
    """As the file's header has them."""
    contig_lengths: tuple[int, ...] = field(default=(), repr=False)
    read_groups: tuple[str, ...] = ()
    is_consensus: bool = False
    """Whether each read stands for a molecule, and may say how many raw reads made it."""
    landmarks: Path | None = field(default=None, repr=False)
    """A folder in which counting may note where to start reading the file."""


@dataclass(frozen=True)
class Header:
    """What a look at the two ends of a file shows."""

    path: Path
    format: str
    names: tuple[str, ...]
    lengths: tuple[int, ...]
    says_sorted: bool
    read_groups: tuple[str, ...]


@contextmanager
def _open(path: Path, options: Any = None) -> Iterator[pysam.AlignmentFile]:
    """By descriptor, since htslib would load any index beside a path, and a damaged one can crash it."""
    with path.open("rb") as file, pysam.AlignmentFile(file.fileno(), check_sq=False, format_options=options) as reads:
        yield reads


@contextmanager
def first_reads(alignment: Alignment) -> Iterator[pysam.AlignmentFile]:
    """For reads' names and tags. Their bases are left out of a CRAM, which then needs no reference."""
    options = [b"required_fields=0x803", b"decode_md=0"] if alignment.is_cram else []
    try:
        with files.quiet_htslib(), _open(alignment.path, options) as reads:
            yield reads
    except (OSError, ValueError):
        raise files.damaged(alignment.source, "its first reads cannot be decoded") from None


def sample_tags(path: Path) -> list[str]:
    """The distinct SM tags of a file's read groups. A file that cannot be read has none; `read_header` says why."""
    try:
        with files.quiet_htslib(), _open(path) as reads:
            header = str(reads.header)
    except (OSError, ValueError, NotImplementedError):
        return []
    return sorted({tag.strip() for tag in re.findall(r"^@RG.*\tSM:([^\t\n]*)", header, re.MULTILINE)} - {""})


def read_header(path: Path) -> Header:
    start = files.first_bytes(path, "alignment file")
    try:
        with _open(path) as reads:
            text = str(reads.header)
            says_sorted = re.match(r"@HD.*\tSO:coordinate", text) is not None
            groups = tuple(re.findall(r"^@RG.*?\tID:([^\t\n]*)", text, re.MULTILINE))
            header = Header(path, reads.format, tuple(reads.references), tuple(reads.lengths), says_sorted, groups)
        if header.format == "CRAM":
            pysam.quickcheck("-u", str(path))
    except pysam.SamtoolsError:
        raise files.damaged(path, "its end-of-file marker is missing") from None
    except (OSError, ValueError, NotImplementedError) as error:
        if not start.startswith((files.GZIP_MAGIC, b"CRAM")):
            raise DataError(f"{path} is not a BAM, CRAM or FASTQ file.") from None
        raise files.damaged(path, error) from None
    if not header.names:
        raise DataError(f"{path} lists no contig, so its reads are not aligned. Align them, or give them as FASTQ.")
    return header


@lru_cache(maxsize=8)
def _matched(names: tuple[str, ...], reference_names: tuple[str, ...]) -> dict[str, int]:
    """Cached, as the files of a run share one header of up to thousands of contigs."""
    own, theirs = ContigNames(names), ContigNames(reference_names)
    number = {name: tid for tid, name in enumerate(names)}
    return {name: number[found] for name in reference_names if (found := own.find(name)) and theirs.find(found) == name}


def check_contigs(header: Header, reference: Reference, wanted: Collection[str] | None) -> None:
    """The `wanted` contigs must be in the file as in the reference. With None, all that the two share must agree."""
    contigs = _matched(header.names, tuple(reference.lengths))
    missing = [name for name in wanted or () if name not in contigs] if contigs else list(reference.lengths)
    if missing:
        raise DataError(
            f"{header.path} has no contig {some(missing)}, only {some(header.names)}. "
            f"It was likely aligned to another reference than {reference.source}."
        )
    for name in contigs if wanted is None else wanted:
        tid = contigs[name]
        if header.lengths[tid] != reference.lengths[name]:
            raise DataError(
                f"{header.names[tid]} has {header.lengths[tid]:,} bases in {header.path}, but {name} has "
                f"{reference.lengths[name]:,} in {reference.source}: likely a wrong genome build. Give the FASTA "
                "file that the reads were aligned to, or `targets` that leave this contig out."
            )


def prepare_alignment(header: Header, reference: Reference, work: Path, workers: int = 1) -> Alignment:
    """Find the file's index. Failing that, build one under `work`, on a sorted copy if need be."""
    source, is_cram = header.path, header.format == "CRAM"
    fingerprint = files.fingerprint(source)
    contigs = _matched(header.names, tuple(reference.lengths))
    cram_reference = _renamed_reference(header, contigs, reference, work) if is_cram else None
    if is_cram:  # Its bases are stored as differences from the reference.
        fingerprint = files.joint_fingerprint(fingerprint, reference.fingerprint)
    path, index = source, _fitting_index(header) if header.format == "BAM" else None
    if index is None:
        folder = files.built(work / f"reads-{fingerprint}", partial(_sort_and_index, header, cram_reference, workers))
        index = next(folder.glob("index.*"))
        if (folder / "sorted.bam").exists():
            path, is_cram, cram_reference = folder / "sorted.bam", False, None
    elif index.suffix == ".csi" and index.stat().st_size > LARGEST_PACKED_INDEX:
        index = files.built(work / f"index-{files.fingerprint(index)}", partial(_unpack_index, index)) / "index.csi"
    return Alignment(
        source,
        path,
        index,
        is_cram,
        fingerprint,
        contigs,
        cram_reference,
        header.names,
        header.lengths,
        header.read_groups,
        landmarks=work / "landmarks",
    )


def _unpack_index(index: Path, folder: Path) -> None:
    files.gunzip(index, folder / "index.csi")


def write_index(path: Path, folder: Path, lengths: tuple[int, ...], workers: int = 1, *, is_cram: bool = False) -> None:
    kind = "crai" if is_cram else "csi" if max(lengths) >= BAI_LONGEST_CONTIG else "bai"
    pysam.index("-@", str(workers - 1), *["-c"] * (kind == "csi"), "-o", str(folder / f"index.{kind}"), str(path))


def _sort_and_index(header: Header, cram_reference: Path | None, workers: int, folder: Path) -> None:
    threads = ("-@", str(workers - 1))
    # Indexing a BAM file checks the order of every read; for CRAM there is only the header's word.
    is_indexed = header.format == "BAM" or (header.format == "CRAM" and header.says_sorted)
    try:
        if is_indexed:
            write_index(header.path, folder, header.lengths, workers, is_cram=header.format == "CRAM")
    except pysam.SamtoolsError:
        is_indexed = False
        for leftover in folder.iterdir():
            leftover.unlink()
    if cram_reference and not (is_indexed and _reaches_end(folder / "index.crai", header.path)):
        # At a damaged container, indexing stops as if the file ended there. Counting does not, and decodes no base.
        try:
            pysam.view("-c", *threads, "-T", str(cram_reference), str(header.path))
        except pysam.SamtoolsError as error:
            raise files.damaged(header.path, files.complaint(error)) from None
    if is_indexed:
        return
    decoding = ("--reference", str(cram_reference)) if cram_reference else ()
    try:
        pysam.sort(*threads, *decoding, "-l", "1", "--no-PG", "-o", str(folder / "sorted.bam"), str(header.path))
        write_index(folder / "sorted.bam", folder, header.lengths, workers)
    except pysam.SamtoolsError as error:
        cause = files.complaint(error)
        if cram_reference:
            raise DataError(
                f"{header.path} is not sorted by coordinate, and cannot be decoded for sorting ({cause}). It is "
                "corrupt, or needs a reference with every contig that it was written against."
            ) from None
        raise files.damaged(header.path, cause) from None


def _reaches_end(index: Path, cram: Path) -> bool:
    """Whether the file has no room for a container after the last slice of its index."""
    rows = gzip.decompress(index.read_bytes()).splitlines()
    # The last three fields are the container's offset, the slice's offset in it, and the slice's size.
    return bool(rows) and cram.stat().st_size - sum(map(int, rows[-1].split()[3:])) <= CRAM_TAIL_BYTES


def indexes_beside(bam: Path) -> list[Path]:
    """Those that are no older than the file."""
    names = (Path(f"{bam}.bai"), bam.with_suffix(".bai"), Path(f"{bam}.csi"), bam.with_suffix(".csi"))
    return [index for index in names if files.is_newer(index, bam)]


def _fitting_index(header: Header) -> Path | None:
    for index in indexes_beside(header.path):
        try:
            if _describes(index, header):
                return index
        except (DataError, OSError, ValueError, struct.error, *files.GZIP_ERRORS):
            continue
    return None


def _describes(index: Path, header: Header) -> bool:
    """Whether an index is this file's. A foreign one would hide reads, and dates alone do not tell.

    An index notes where each contig's reads begin and end in the compressed file, to the byte. The first
    of these places must hold the first read, and the last must be the end of the aligned reads.
    """
    listed = Index(index)
    spans = listed.spans.tolist()
    if (
        listed.contigs != len(header.names)
        or not spans
        or spans[0][0] < 0
        or not 0 <= spans[-1][1] >> 16 <= header.path.stat().st_size
    ):
        return False
    with pysam.AlignmentFile(str(header.path), index_filename=str(index)) as reads:
        first, after_first = next(reads, None), reads.tell()
        if first is None or first.reference_id < 0:
            return False
        reads.seek(spans[0][0])
        if next(reads, None) is None or reads.tell() != after_first:
            return False
        reads.seek(spans[-1][1])
        if (unplaced := next(reads, None)) is not None and unplaced.reference_id >= 0:
            return False
        found = reads.fetch(tid=first.reference_id, start=first.reference_start, stop=first.reference_start + 1)
        return next(found, None) is not None


def _renamed_reference(header: Header, contigs: dict[str, int], reference: Reference, work: Path) -> Path:
    """A link to the reference, with an index that calls each contig as the CRAM does.

    For a contig that its FASTA lacks, htslib tries the header's path and the network. So each
    such contig, which is never counted, gets a stand-in of one base.
    """

    def build(folder: Path) -> None:
        rows = {name: numbers for name, *numbers in index_rows(reference.path)}
        own = {tid: rows[name] for name, tid in contigs.items()}
        stand_in = ["1", *next(iter(rows.values()))[1:]]
        lines = ["\t".join([name, *own.get(tid, stand_in)]) + "\n" for tid, name in enumerate(header.names)]
        (folder / "genome.fa.fai").write_text("".join(lines), encoding="utf-8")
        for suffix in ("", ".gzi"):
            if (original := Path(f"{reference.path}{suffix}")).exists():
                (folder / f"genome.fa{suffix}").symlink_to(original.absolute())

    name = files.joint_fingerprint(header.names, reference.fingerprint, str(reference.path.absolute()))
    return files.built(work / f"cram-reference-{name}", build) / "genome.fa"
