"""A count table or VCF is parsed once, into a store that every later notebook and run of the folder opens."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lowvaf.inputs.files import fingerprint, first_bytes
from lowvaf.inputs.reference import Reference
from lowvaf.inputs.tables import CountFile, TableCounts, read_count_file
from lowvaf.runner.cache import code_key, key_of, load, save
from lowvaf.stores import CountsStore, chunks_of, write_counts

if TYPE_CHECKING:
    from lowvaf.runner.workspace import Workspace


def stored_count_file(
    run: "Workspace",
    path: Path,
    reference: Reference | None,
    targets: str | None,
    samples: Sequence[str] | None,
    scratch: Path,
) -> CountFile:
    """What `read_count_file` gives, with its counts in a store."""

    def store(folder: Path) -> None:
        read = read_count_file(path, reference, targets, samples, scratch)
        table = read.counts
        assert isinstance(table, TableCounts)
        setup = {"reference": None, "panel": key_of(table.positions()), "counting": {read.format: True}}
        parts = (table.read(*chunk).assign_attrs(setup=setup) for chunk in chunks_of(table.size, len(table.samples)))
        write_counts(parts, folder / "counts.zarr", table.size)
        save(folder / "facts", (read.format, None if reference else read.genome, *read[3:]))

    first_bytes(path, "count file")
    bed = fingerprint(Path(targets)) if targets and Path(targets).is_absolute() and Path(targets).is_file() else None
    key = key_of(code_key(), fingerprint(path), reference and reference.fingerprint, targets, bed, samples)
    folder = run.cached("table", key, store)
    kind, genome, *others = load(folder / "facts")
    return CountFile(CountsStore(folder / "counts.zarr"), kind, reference or genome, *others)
