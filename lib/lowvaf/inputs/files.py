"""Users' files: finding them, telling when they change, and keeping what is built from them."""

import gzip
import hashlib
import io
import math
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import pysam
from charset_normalizer import from_bytes
from isal import igzip, isal_zlib

from lowvaf.errors import DataError
from lowvaf.limits import MAX_TEXT_BYTES

GZIP_MAGIC = b"\x1f\x8b"
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error, cast(type[Exception], isal_zlib.error))
PARTIAL = ".partial-"
"""Starts the name of anything half written."""
ENCODINGS = {"utf_8": "utf-8-sig", "utf_16": "utf-16", "cp1252": "cp1252"}
"""What editors and Excel save text as, each with its codec. The first that fits a file's head is taken."""
HEAD_BYTES = 1 << 20
HASHED_WHOLE_BYTES = 1 << 20
HASHED_END_BYTES = 1 << 16


def first_bytes(path: Path, what: str) -> bytes:
    """The start of a file, which must be there, readable and not empty."""
    try:
        if path.exists() and not path.is_file():
            raise DataError(f"The {what} {path} is not a regular file.")
        with path.open("rb") as file:
            start = file.read(16)
    except FileNotFoundError:
        raise DataError(f"The {what} {path} does not exist. Check the path.") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read the {what} {path}: {getattr(error, 'strerror', error)}.") from None
    if not start:
        raise DataError(f"The {what} {path} is empty.")
    return start


@contextmanager
def _unpacked(path: Path, what: str) -> Iterator[IO[bytes]]:
    opener: Callable = igzip.open if first_bytes(path, what).startswith(GZIP_MAGIC) else open
    try:
        with opener(path, "rb") as file:
            yield file
    except GZIP_ERRORS as error:
        raise damaged(path, error) from None


def read_bytes(path: Path, what: str, size: int) -> bytes:
    """The start of a file, decompressed if it is gzip."""
    with _unpacked(path, what) as file:
        return file.read(size)


@contextmanager
def open_text(path: Path, what: str) -> Iterator[IO[str]]:
    """A text file, plain or gzip. One that is too large, or is padded with zeros, is refused before it is parsed."""
    not_text = DataError(f"The {what} {path} does not hold text. Save it as UTF-8: in Excel, as CSV UTF-8.")
    with _unpacked(path, what) as file:
        size, encoding = path.stat().st_size, _encoding(file.read(HEAD_BYTES))
        file.seek(0)
        while size <= MAX_TEXT_BYTES and (block := file.read(1 << 16)):
            if (b"\0\0\0" if encoding == "utf-16" else b"\0") in block:
                raise not_text
            size = file.tell()
        if size > MAX_TEXT_BYTES:
            raise DataError(f"The {what} {path} is over the limit of {MAX_TEXT_BYTES:,} bytes. Split it.")
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeDecodeError:
            raise not_text from None


def _encoding(head: bytes) -> str:
    """The library's own ranking is by what looks like prose, and would take some UTF-8 names for Windows-1252."""
    uncut = head if len(head) < HEAD_BYTES else head.rstrip(bytes(range(0x80, 0x100)))
    fitting = from_bytes(uncut, cp_isolation=list(ENCODINGS), threshold=math.inf, preemptive_behaviour=False)
    return ENCODINGS[min((match.encoding for match in fitting), key=list(ENCODINGS).index, default="utf_8")]


def damaged(path: Path, cause: object) -> DataError:
    return DataError(f"{path} is truncated or corrupt ({cause}). Copy it again from its source.")


def is_store(path: Path) -> bool:
    return (path / ".zgroup").is_file()


def is_one_input(path: Path) -> bool:
    """A file or a store, as opposed to a glob or a folder of reads."""
    return path.is_file() or is_store(path)


def fingerprint(path: Path) -> str:
    """A short text that changes whenever the file does.

    A small file is hashed whole. For a large one, its two ends stand in with the time of its last
    change of any kind, which, unlike the modification time, no program can set back.
    """
    if path.is_dir():
        return joint_fingerprint(*(fingerprint(file) for file in sorted(path.rglob("*")) if file.is_file()))
    status = path.stat()
    digest = hashlib.sha256()
    with path.open("rb") as file:
        if status.st_size > HASHED_WHOLE_BYTES:
            digest.update(repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)).encode())
            digest.update(file.read(HASHED_END_BYTES))
            file.seek(-HASHED_END_BYTES, 2)
        digest.update(file.read())
    return digest.hexdigest()[:32]


def joint_fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def built(folder: Path, build: Callable[[Path], object]) -> Path:
    """A folder that `build` has filled. It appears whole or not at all, and is never built twice."""
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder.parent, ignore_cleanup_errors=True) as scratch:
            draft = Path(scratch) / "draft"
            draft.mkdir()
            build(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another process was quicker.
                    raise
    return folder


def draft_beside(path: Path) -> Path:
    return path.with_name(PARTIAL + os.urandom(8).hex())


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Where to write a file that is to appear at `path` complete or not at all."""
    draft = draft_beside(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_newer(index: Path, data: Path) -> bool:
    try:
        return index.is_file() and index.stat().st_mtime >= data.stat().st_mtime
    except OSError:  # As for a name that its suffix makes too long.
        return False


def gunzip(source: Path, destination: Path) -> None:
    try:
        with igzip.open(source) as packed, destination.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    except GZIP_ERRORS as error:
        raise damaged(source, error) from None


@contextmanager
def quiet_htslib() -> Iterator[None]:
    """Keep htslib from writing to the terminal about faults that lowvaf reports in its own words, and from asking a
    server for a CRAM's sequence that the FASTA file lacks."""
    verbosity, paths = pysam.set_verbosity(0), {name: os.environ.get(name) for name in ("REF_PATH", "REF_CACHE")}
    os.environ.update(dict.fromkeys(paths, os.devnull))
    try:
        yield
    finally:
        pysam.set_verbosity(verbosity)
        for name, value in paths.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def complaint(error: pysam.SamtoolsError) -> str:
    """What samtools or bcftools said, on one line. A full disk is no fault of the input, so that is raised."""
    said = " ".join(str(error.value).rpartition("stderr=")[2].split())[:300]
    if "No space left" in said or "quota exceeded" in said:
        raise OSError(said)
    return said or "htslib cannot read it"
