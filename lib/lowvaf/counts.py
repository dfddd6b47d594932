"""Counts: what each sample shows at each position, as one xarray Dataset.

=================  ===================================  ==========================================================
Variable           Dimensions                           Holds
=================  ===================================  ==========================================================
bases              sample, position, evidence, base     Fragments that show A, C, G, T or a deletion there.
                                                        Absent if the input lists alleles only.
chrom, pos, ref    position                             Where; `pos` is 1-based.
context            position                             The base with its two neighbours; N where unknown.
homopolymer        position                             Length of the run of equal bases that holds the position.
allele_count       sample, allele, evidence             Fragments that carry a listed allele: an indel, a
                                                        haplotype, or any row of a per-allele table or VCF.
allele_depth       sample, allele, evidence             Fragments that could have shown it.
allele_position    allele                               Index of the position that it is filed under, ascending.
allele_pos, _ref,  allele                               The allele as VCF writes it, left-aligned.
_alt
allele_end         allele                               Last base that it, or an equivalent placement, touches.
allele_repeat      allele                               Copies of an indel's repeat unit in the reference.
=================  ===================================  ==========================================================

`bases` has the reads as they are aligned. An SNV is listed beside it only if some of its fragments there are pieces of
a longer allele, and its listed count is without them.

The kinds of evidence are those of `lowvaf.evidence`. With UMIs, every count is of molecules.
Input without strands is filed under `fwd`, and the attribute `stranded` is then false.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.evidence import READ_KINDS

BASES = "ACGT"
OBSERVATIONS = (*BASES, "del")
FWD, REV, BOTH = range(len(READ_KINDS))
SUBSTITUTIONS = tuple(f"{ref}>{alt}" for ref in BASES for alt in BASES if ref != alt)
"""In this order the complement of each stands as far from the end as it does from the start."""
FLANKS = tuple(f"{before}_{after}" for before in BASES for after in BASES)
SITE_KEY = ["chrom", "pos", "ref", "alt"]
CALL_KEY = ["sample", *SITE_KEY]

_BASE_CODES = np.searchsorted(list(BASES.encode()), np.arange(128))

POSITION_COLUMNS: dict[str, Any] = {
    "chrom": str,
    "pos": np.int64,
    "ref": "U1",
    "context": "U3",
    "homopolymer": np.int16,
}
ALLELE_COLUMNS: dict[str, Any] = {
    "position": np.int64,
    "pos": np.int64,
    "ref": object,
    "alt": object,
    "end": np.int64,
    "repeat": np.int16,
}


def make_counts(
    samples: Sequence[str],
    positions: pd.DataFrame | Mapping[str, np.ndarray],
    bases: np.ndarray | None,
    alleles: pd.DataFrame | None = None,
    allele_count: np.ndarray | None = None,
    allele_depth: np.ndarray | None = None,
    *,
    stranded: bool = True,
    evidence: Sequence[str] = READ_KINDS,
) -> xr.Dataset:
    """Assemble Counts. The tables have the columns of POSITION_COLUMNS and ALLELE_COLUMNS."""
    variables: dict[str, tuple] = {}
    if bases is not None:
        variables["bases"] = (("sample", "position", "evidence", "base"), bases.astype(np.int32, copy=False))
    for name, values in (("allele_count", allele_count), ("allele_depth", allele_depth)):
        values = np.zeros((len(samples), 0, len(evidence))) if values is None else values
        variables[name] = (("sample", "allele", "evidence"), values.astype(np.int32, copy=False))
    coordinates: dict[str, tuple] = {
        "sample": ("sample", np.array(samples, dtype=object)),
        "evidence": ("evidence", list(evidence)),
        "base": ("base", list(OBSERVATIONS)),
    }
    for dimension, prefix, table, columns in (
        ("position", "", positions, POSITION_COLUMNS),
        ("allele", "allele_", alleles, ALLELE_COLUMNS),
    ):
        for name, dtype in columns.items():
            coordinates[prefix + name] = (dimension, np.asarray([] if table is None else table[name], dtype=dtype))
    return xr.Dataset(variables, coordinates, {"stranded": stranded})


def kinds_of(counts: xr.Dataset) -> tuple[str, ...]:
    """The names of a run's kinds of evidence."""
    return tuple(counts["evidence"].to_numpy().tolist())


def alleles_of(counts: xr.Dataset) -> pd.DataFrame:
    """The alleles of Counts as a table, each row with the `chrom` of its position."""
    table = pd.DataFrame({name: counts[f"allele_{name}"].to_numpy() for name in ALLELE_COLUMNS})
    return table.assign(chrom=counts["chrom"].to_numpy()[table["position"]])


def bases_of(counts: xr.Dataset) -> np.ndarray:
    """In the one layout that kernels are compiled for."""
    return np.require(counts["bases"].to_numpy(), np.int32, ["C", "W"])


def without_pieces(counts: xr.Dataset) -> xr.Dataset:
    """Counts with each listed SNV's count moved into `bases`. Its pieces stay in the depth, as `del`."""
    ref, alt = (counts[name].to_numpy().astype("U2") for name in ("allele_ref", "allele_alt"))
    if "bases" not in counts or not (snvs := np.isin(ref, list(BASES)) & np.isin(alt, list(BASES))).any():
        return counts
    bases, position, code = (
        counts["bases"].to_numpy().copy(),
        counts["allele_position"].to_numpy()[snvs],
        base_codes(alt[snvs]),
    )
    pieces = bases[:, position, :, code] - counts["allele_count"].to_numpy()[:, snvs].swapaxes(0, 1)
    bases[:, position, :, code] -= pieces
    np.add.at(bases[..., -1].swapaxes(0, 1), position, pieces.clip(min=0))
    # An SNV in one copy of a duplication has more carriers than were aligned to it. They showed the other copy.
    bases[:, position, :, base_codes(ref[snvs])] += np.maximum(
        pieces.clip(max=0), -bases[:, position, :, base_codes(ref[snvs])]
    )
    return counts.isel(allele=~snvs).assign(bases=(counts["bases"].dims, bases))


def take_positions(counts: xr.Dataset, index: np.ndarray) -> xr.Dataset:
    """Some positions, by ascending index, with their alleles."""
    taken = counts.isel(position=index, allele=np.isin(counts["allele_position"], index))
    return taken.assign_coords(allele_position=("allele", np.searchsorted(index, taken["allele_position"])))


def join_positions(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Consecutive parts of one run."""
    starts = np.cumsum([0, *(part.sizes["position"] for part in parts)])
    alleles, bases = [alleles_of(part) for part in parts], None
    if "bases" in parts[0]:
        # Left to itself, numpy would keep the parts' order in memory, and the kernels would need a copy.
        bases = np.empty((parts[0].sizes["sample"], starts[-1], *parts[0]["bases"].shape[2:]), np.int32)
        np.concatenate([part["bases"].to_numpy() for part in parts], axis=1, out=bases)
    return make_counts(
        parts[0]["sample"].to_numpy().tolist(),
        {name: np.concatenate([part[name].to_numpy() for part in parts]) for name in POSITION_COLUMNS},
        bases,
        pd.concat([table.assign(position=table["position"] + at) for table, at in zip(alleles, starts, strict=False)]),
        np.concatenate([part["allele_count"].to_numpy() for part in parts], axis=1),
        np.concatenate([part["allele_depth"].to_numpy() for part in parts], axis=1),
        evidence=kinds_of(parts[0]),
    ).assign_attrs(parts[0].attrs)


def depth_of(counts: xr.Dataset) -> np.ndarray:
    """Fragments by sample, position and evidence. Where only alleles are listed, the deepest of them stands in."""
    if "bases" in counts:
        return np.einsum("speb->spe", counts["bases"].to_numpy())
    depth = np.zeros((counts.sizes["sample"], counts.sizes["position"], counts.sizes["evidence"]), np.int32)
    position, starts = np.unique(counts["allele_position"].to_numpy(), return_index=True)
    depth[:, position] = np.maximum.reduceat(counts["allele_depth"].to_numpy(), starts, axis=1)
    return depth


def site_index(table: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[SITE_KEY])


def length_change(table: pd.DataFrame) -> np.ndarray:
    """The bases that each row's allele inserts or, negated, deletes; 0 for a substitution."""
    return (table["alt"].str.len() - table["ref"].str.len()).to_numpy()


def is_snv(table: pd.DataFrame) -> np.ndarray:
    return ((table["ref"].str.len() == 1) & (table["alt"].str.len() == 1)).to_numpy()


def repeat_unit(bases: str) -> str:
    """The shortest sequence whose copies spell these bases: CA for CACACA."""
    return bases[: (bases + bases).find(bases, 1)]


def base_codes(letters: np.ndarray) -> np.ndarray:
    """0 to 3 for an array of the letters A, C, G and T."""
    points = np.asarray(letters, "U1")[..., None].view(np.uint32)[..., 0]
    return _BASE_CODES.take(points, mode="clip")
