"""Counts that lowvaf has stored, joined sample by sample: a list of `counts.zarr`, or a run and its saved model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.counts import ALLELE_COLUMNS, POSITION_COLUMNS, alleles_of, depth_of, kinds_of, make_counts, without_pieces
from lowvaf.errors import DataError
from lowvaf.inputs.contigs import some
from lowvaf.inputs.files import joint_fingerprint
from lowvaf.inputs.intervals import overlaps, read_targets
from lowvaf.inputs.reference import ListedBases, Reference
from lowvaf.inputs.tables import CountFile
from lowvaf.stores import CountsStore, check_store, chunks_of

ALLELE_KEY = ["position", "pos", "ref", "alt"]


def difference(first: dict[str, Any], second: dict[str, Any]) -> str | None:
    """In words, how the `setup` of one store differs from another's. Keys that only later versions have are skipped."""
    shared = [name for name in second["counting"] if name in first["counting"]]
    if not shared:
        return "another kind of input (reads, a per-base table, a per-allele table or a VCF)"
    for name in shared:
        if (there := first["counting"][name]) != (here := second["counting"][name]):
            values = "" if name == "primers" else f" ({there} there, {here} here)"
            return f"another counting set-up: pileup.{name} differs{values}"
    if first["reference"] != second["reference"]:
        return "another reference"
    return "another panel of targets" if first["panel"] != second["panel"] else None


def unlike(first: CountsStore, second: CountsStore) -> str | None:
    """Why two stores cannot be joined, if they cannot."""
    if first.evidence != second.evidence:
        return "another kind of evidence (reads, or molecules with UMIs)"
    return difference(first.attrs["setup"], second.attrs["setup"])


def join_samples(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Counts of other samples at the same positions. An allele that a part does not list has no reads there, at the
    depth of its position."""
    parts = [without_pieces(part) for part in parts]
    tables = [alleles_of(part) for part in parts]
    alleles = pd.concat(tables).drop_duplicates(ALLELE_KEY).sort_values(ALLELE_KEY, ignore_index=True)
    index, counts, depths = pd.MultiIndex.from_frame(alleles[ALLELE_KEY]), [], []
    for part, table in zip(parts, tables, strict=True):
        rows = index.get_indexer(pd.MultiIndex.from_frame(table[ALLELE_KEY]))
        depths.append(depth_of(part)[:, alleles["position"]])
        counts.append(np.zeros_like(depths[-1]))
        counts[-1][:, rows], depths[-1][:, rows] = part["allele_count"], part["allele_depth"]
    return make_counts(
        [name for part in parts for name in part["sample"].to_numpy()],
        {name: parts[0][name].to_numpy() for name in POSITION_COLUMNS},
        np.concatenate([part["bases"] for part in parts]) if "bases" in parts[0] else None,
        alleles[list(ALLELE_COLUMNS)],
        np.concatenate(counts),
        np.concatenate(depths),
        evidence=kinds_of(parts[0]),
    ).assign_attrs(parts[0].attrs)


class JoinedStores:
    """The samples of several stores, in a chosen order."""

    def __init__(self, stores: list[CountsStore], samples: list[str]) -> None:
        self.samples, self.size, self.attrs, self._stores = samples, stores[0].size, stores[0].attrs, stores

    def read(self, start: int, stop: int) -> xr.Dataset:
        parts = [store.read(start, stop) for store in self._stores]
        if not all(np.array_equal(part["ref"], parts[0]["ref"]) for part in parts):
            raise DataError("The stores of `counts` have different reference bases. Count all on one reference.")
        return join_samples(parts).sel(sample=self.samples)


def read_stores(
    paths: list[Path], reference: Reference | None, targets: str | None, samples: list[str] | None
) -> CountFile:
    """`samples`, if given, sets the order. The reference and the targets are only checked."""
    stores, holder = [], dict[str, Path]()
    for path in paths:
        check_store(path, "counts")
        stores.append(store := CountsStore(path))
        if why := unlike(store, stores[0]):
            raise DataError(
                f"{path} was made from {why}, compared with {paths[0]}. Count every sample with the same reference, "
                "`targets` and `pileup`."
            )
        if twice := [name for name in store.samples if name in holder]:
            raise DataError(f"The sample {twice[0]!r} is in both {holder[twice[0]]} and {path}. Name each only once.")
        holder |= dict.fromkeys(store.samples, path)
    if samples is not None and (unmatched := sorted(holder.keys() ^ set(samples))):
        raise DataError(f"Only one of the sample sheet and the stores of `counts` has {some(map(repr, unmatched))}.")
    if reference and stores[0].attrs["setup"]["reference"] not in (None, joint_fingerprint(reference.lengths)):
        raise DataError(f"{paths[0]} was counted on another reference than {reference.source}. Give the same one.")

    def positions(start: int, stop: int) -> pd.DataFrame:
        return pd.DataFrame({name: stores[0].column(name, start, stop) for name in ("chrom", "pos", "ref")})

    genome = reference or ListedBases(positions(0, stores[0].size))
    intervals = None if targets is None else read_targets(targets, genome)
    contigs: dict[str, int | None] = {**reference.lengths} if reference else {}
    for chunk in chunks_of(stores[0].size, 1) if targets or not reference else ():
        chrom, pos, _ = (column.to_numpy() for _, column in positions(*chunk).items())
        contigs = contigs if reference else contigs | dict.fromkeys(chrom)
        if intervals is not None and not overlaps(intervals, chrom, pos, pos).all():
            raise DataError(f"{paths[0]} has positions outside `targets`, and is called whole. Leave `targets` out.")
    return CountFile(JoinedStores(stores, samples or list(holder)), "stores", genome, None, contigs)
