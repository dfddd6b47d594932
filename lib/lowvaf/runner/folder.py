"""A run's folder. Work happens in its `.lowvaf`; results move out of there together, once all are complete."""

import errno
import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from lowvaf.errors import DataError
from lowvaf.inputs.files import PARTIAL
from lowvaf.runner.cache import discard, write_whole
from lowvaf.runner.workers import uninterrupted

RECORD = "run.json"
_KEYED = re.compile(r"([a-z]+-)*[0-9a-f]{32}")
_OF_A_STORE = re.compile(r"\.z(array|attrs|group|metadata)|[0-9]+(\.[0-9]+)*")


class RunFolder:
    def __init__(self, out: Path) -> None:
        self.out = out.absolute()
        self.work = self.out / ".lowvaf"
        self.staging = self.work / "staging"
        self.handed = self.work / "handed"
        """What each notebook has handed on to the next."""
        self.is_borrowed = False
        self._manifest = self.work / "published.json"
        self._is_locked = False

    def borrow(self) -> None:
        """Work under the lock of the command that started this process, which will also publish."""
        self.is_borrowed = self._is_locked = True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system drops the lock when its holder dies, so none is ever left stale."""
        if self._is_locked:
            yield
            return
        try:
            self.work.mkdir(parents=True, exist_ok=True)
            lock = (self.work / "lock").open("a")
        except OSError as error:
            cause = "Not a directory" if error.errno == errno.EEXIST else error.strerror
            raise DataError(f"Cannot write in {self.out}: {cause}. Choose another folder with --out.") from None
        with lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                # Other errors come from file systems that have no locks at all.
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    raise DataError(
                        f"Another lowvaf run is writing in {self.out}. Wait for it, or choose another with --out."
                    ) from None
            # Now, since what a killed run left may be what fills the disk.
            for path in [*self.work.glob(f"{PARTIAL}*"), *self.work.glob(f"inputs/{PARTIAL}*")]:
                discard(path)
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    def record(self) -> dict:
        """The record of the finished run that lies here, or an empty one."""
        try:
            record = json.loads((self.out / RECORD).read_bytes())
            return record if "lowvaf" in record["versions"] else {}
        except (OSError, ValueError, TypeError, KeyError):
            return {}

    def agrees_with(self, keys: dict[str, str]) -> bool:
        """Whether the finished run here has the results of these keys."""
        return bool(keys) and keys.items() <= self.record().get("keys", {}).items()

    def _published(self) -> set[str]:
        """Names in the folder that lowvaf wrote. The manifest covers a move that was cut short."""
        listed = [
            *self.record().get("files", ()),
            *(json.loads(self._manifest.read_bytes()) if self._manifest.exists() else ()),
        ]
        return {path.name for path in self.out.iterdir()} & set(listed) if self.out.is_dir() else set()

    def check_free(self, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
        """Refuse to write over a file that lowvaf did not write, or over one that this run reads."""
        published = self._published()
        if foreign := sorted(name for name in names if os.path.lexists(self.out / name) and name not in published):
            raise DataError(
                f"{self.out} already holds {', '.join(foreign)}, which lowvaf did not write and will not replace. "
                "Move that away, or choose another folder with --out."
            )
        replaced = {(self.out / name).resolve() for name in (*published, self.work.name)}
        for path in inputs:
            if replaced & {path.resolve(), *path.resolve().parents}:
                raise DataError(
                    f"The input {path} is a result in {self.out}, which this run would replace. "
                    "Copy it elsewhere, or choose another folder with --out."
                )

    def clear_staging(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(parents=True)

    def stage(self, sources: Iterable[Path]) -> None:
        self.staging.mkdir(exist_ok=True)
        for source in sources:
            if source.is_dir():
                shutil.rmtree(self.staging / source.name, ignore_errors=True)
                link_store(source, self.staging / source.name)
            else:
                shutil.copyfile(source, self.staging / source.name)

    def publish(self, record: dict) -> Path | None:
        """Move the staged files out, the record last. Earlier results stay only if they agree with these.

        Two kinds of earlier result move to a folder of their own, which is returned, and are not deleted: those that
        somebody has changed, and finished calls that counts alone would displace.
        """
        staged = {path.name for path in self.staging.iterdir()} - {RECORD}
        self.check_free(staged | {RECORD})
        earlier, published = self.record(), self._published()
        agrees = self.agrees_with(record["keys"])
        if agrees and len(earlier["keys"]) > len(record["keys"]):
            record = earlier
        kept, checksums = published - staged - {RECORD} if agrees else set(), earlier.get("sha256", {})
        replaced = sorted(published - kept, key=lambda name: name != RECORD)
        if "calls" in earlier.get("keys", {}) and list(record["keys"]) == ["counts"]:
            spared = set(replaced)
        else:
            spared = {name for name in set(replaced) - {RECORD} if not self._can_replace(name, checksums.get(name))}
        checksums = {name: checksums[name] for name in kept & checksums.keys()}
        checksums |= {path.name: _checksum(path) for path in self.staging.iterdir() if path.is_file()}
        record = record | {"files": sorted(staged | kept | {RECORD}), "sha256": dict(sorted(checksums.items()))}
        (self.staging / RECORD).write_text(json.dumps(record, indent=1, ensure_ascii=False), "utf-8")
        old = self.work / f"old-{os.urandom(16).hex()}"
        aside = self.out / f"earlier-{datetime.now():%Y%m%d-%H%M%S}-{old.name[-4:]}"
        moves = [(self.out / name, (aside if name in spared else old) / name) for name in replaced]
        moves += [(self.staging / name, self.out / name) for name in (*sorted(staged), RECORD)]
        write_whole(self._manifest, json.dumps(sorted(staged | published | {RECORD})).encode())
        with uninterrupted():
            _move_all(moves)
            self._manifest.unlink()
        return aside if spared else None

    def _can_replace(self, name: str, checksum: str | None) -> bool:
        """Whether nothing of the user's would go with a result. Files put inside a store pass to its successor."""
        result, successor = self.out / name, self.staging / name
        if not result.is_dir():
            return result.is_file() and _checksum(result) == checksum
        foreign = [path for path in result.rglob("*") if path.is_file() and not _OF_A_STORE.fullmatch(path.name)]
        for path in foreign if successor.is_dir() else ():
            (copy := successor / path.relative_to(result)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
        return successor.is_dir() or not foreign


def link_store(source: Path, destination: Path) -> None:
    """A second name for a store that takes no more disk, where the file system has hard links."""
    destination.mkdir()
    for path in source.iterdir():
        if path.is_dir():
            link_store(path, destination / path.name)
            continue
        try:
            os.link(path, destination / path.name)
        except OSError:
            shutil.copyfile(path, destination / path.name)


def prune(folder: Path, keep: Collection[str]) -> None:
    """Remove cached work that the run no longer stands on, and whatever a killed run left half written."""
    for path in list(folder.glob("*")):
        if path.name.startswith(PARTIAL) or (_KEYED.fullmatch(path.name) and path.name not in keep):
            discard(path)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """If one fails, as it does on a share for a workbook that is open in Excel, those before it are undone."""
    with ExitStack() as undo:
        for source, destination in moves:
            destination.parent.mkdir(exist_ok=True)
            source.rename(destination)
            undo.callback(destination.rename, source)
        undo.pop_all()
