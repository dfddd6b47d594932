"""Sites: Counts rearranged for the models, one row for each position and alternate allele."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.compiled import inline_kernel
from lowvaf.counts import BASES, SITE_KEY, alleles_of, base_codes, bases_of, site_index, without_pieces
from lowvaf.models.slippage import slip_fractions

COUNT_ARRAYS = ("alt", "depth", "ref")
ALLELE_ARRAYS = ("allele_count", "allele_depth")
ROLES = ("control", "background", "specimen")


@dataclass(frozen=True)
class Sites:
    table: pd.DataFrame
    """One row a site, in the order of the genome: chrom, pos, ref, alt, and

    end: the last base that the allele, or an equivalent placement of it, touches;
    context: the reference base at pos with its two neighbours, N where unknown;
    repeat: the homopolymer's length for an SNV, the copies of its repeat unit in the reference for an indel;
    slips: for an indel that is too common to be slippage in its repeat, the most that slips can add; else NaN.
    """
    samples: np.ndarray
    """The samples' names."""
    alt: np.ndarray
    """Fragments that carry the allele: site, sample, evidence."""
    depth: np.ndarray
    """Fragments that could have shown it: site, sample, evidence."""
    ref: np.ndarray
    """Fragments that carry the reference allele: site, sample, evidence."""
    control: np.ndarray
    """For each sample, whether it is known to be wild type."""
    background: np.ndarray
    """For each sample, whether errors may be learnt from it. All are, unless they face a saved model."""
    specimen: np.ndarray
    """For each sample, a number that its technical replicates share; -1 if it is not known to have any."""
    panel_size: int
    """Positions in the whole run, of which these sites may be a part."""
    stranded: bool = True
    """False if the input does not tell the strands apart; all its evidence is then `fwd`."""
    complete: bool = True
    """False if the input lists chosen alleles only, as a VCF does: its sites are then no fair sample of errors."""
    withheld: np.ndarray | None = None
    """By site and sample, counts that may be a patient's tumour, and from which no error is to be learnt."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def alt_total(self) -> np.ndarray:
        """Alternate fragments of any evidence: site, sample."""
        return total(self.alt)

    @property
    def depth_total(self) -> np.ndarray:
        return total(self.depth)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some of the sites, by index or mask."""
        table = self.table.iloc[rows].reset_index(drop=True)
        return replace(self, table=table, **{name: values[rows] for name, values in self._observations.items()})

    @property
    def _observations(self) -> dict[str, Any]:
        return {name: values for name in (*COUNT_ARRAYS, "withheld") if (values := getattr(self, name)) is not None}

    def of_samples(self, columns: np.ndarray) -> Self:
        """Some of the samples, by index or mask."""
        observations: dict[str, Any] = {
            name: np.ascontiguousarray(values[:, columns]) for name, values in self._observations.items()
        }
        labels = {name: getattr(self, name)[columns] for name in ("samples", *ROLES)}
        return replace(self, **observations, **labels)

    @classmethod
    def concat(cls, parts: Sequence["Sites"]) -> "Sites":
        """Consecutive parts of one run, joined."""
        observations: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in COUNT_ARRAYS
        }
        return replace(parts[0], table=pd.concat([part.table for part in parts], ignore_index=True), **observations)


def total(by_evidence: np.ndarray) -> np.ndarray:
    # Several times as fast as a sum over so short an axis.
    first, *others = np.moveaxis(by_evidence, -1, 0)
    return sum(others, first.astype(np.int64))


def sites_from_counts(counts: xr.Dataset, min_alt_count: int = 0, wanted: pd.DataFrame | None = None) -> Sites:
    """The sites where some sample has `min_alt_count` alternate fragments, and those of the table `wanted`."""
    counts = without_pieces(counts)
    listed, allele_count = alleles_of(counts), counts["allele_count"].to_numpy()
    table = listed.assign(allele=listed.index, most=total(allele_count).max(axis=0, initial=0))
    table["slips"] = slip_fractions(listed, allele_count, counts["allele_depth"].to_numpy())
    if "bases" in counts:
        table = pd.concat([table, _substitutions(counts, min_alt_count, wanted)], ignore_index=True)
    keep = table["most"].to_numpy() >= min_alt_count
    if wanted is not None:
        keep |= site_index(table).isin(site_index(wanted))
    table = table[keep].astype({"chrom": str, "ref": str, "alt": str}).sort_values(["position", "pos", "ref", "alt"])
    position, allele = (table[name].to_numpy(copy=True) for name in ("position", "allele"))
    table["context"] = pd.array(counts["context"].to_numpy()[position], dtype=str)

    sample_count = counts.sizes["sample"]
    alt, depth, ref = (np.empty((len(table), sample_count, counts.sizes["evidence"]), np.int32) for _ in COUNT_ARRAYS)
    if len(rows := np.flatnonzero(allele < 0)):
        codes = (base_codes(table[name].to_numpy("U1")[rows]) for name in ("ref", "alt"))
        _fill_substitutions(bases_of(counts), position[rows], *codes, rows, alt, depth, ref)
    rows = np.flatnonzero(allele >= 0)
    alt[rows], depth[rows] = (counts[name].to_numpy()[:, allele[rows]].swapaxes(0, 1) for name in ALLELE_ARRAYS)
    # A fragment with another allele of the same place is in the depth, but it is no reference.
    place = listed.groupby(["chrom", "pos"], sort=False).ngroup().to_numpy()
    ref[rows] = np.maximum(depth[rows] - _sums_by_place(allele_count, place, allele[rows]), 0)
    return Sites(
        table=table[[*SITE_KEY, "end", "context", "repeat", "slips"]].reset_index(drop=True),
        samples=counts["sample"].to_numpy(),
        alt=alt,
        depth=depth,
        ref=ref,
        control=np.zeros(sample_count, bool),
        background=np.ones(sample_count, bool),
        specimen=np.full(sample_count, -1),
        panel_size=counts.attrs.get("panel_size", counts.sizes["position"]),
        stranded=bool(counts.attrs["stranded"]),
        complete="bases" in counts,
    )


def _sums_by_place(allele_count: np.ndarray, place: np.ndarray, alleles: np.ndarray) -> np.ndarray:
    """For these alleles, the fragments of any allele of their place: allele, sample, evidence."""
    members = np.flatnonzero(np.isin(place, place[alleles]))
    members = members[np.argsort(place[members], kind="stable")]
    places, starts = np.unique(place[members], return_index=True)
    sums = np.add.reduceat(allele_count[:, members], starts, axis=1, dtype=np.int32)
    return sums[:, np.searchsorted(places, place[alleles])].swapaxes(0, 1)


def _substitutions(counts: xr.Dataset, min_alt_count: int, wanted: pd.DataFrame | None) -> pd.DataFrame:
    """Those that may be asked for, with the `most` fragments that any sample has of each."""
    pos, ref = counts["pos"].to_numpy(), counts["ref"].to_numpy()
    most = np.zeros((len(pos), len(BASES)), np.int64)
    _note_most_fragments(bases_of(counts), most)
    keep = most >= min_alt_count
    if wanted is not None:
        for code, base in enumerate(BASES):
            keep[np.isin(pos, wanted["pos"][wanted["alt"] == base]), code] = True
    keep[np.arange(len(pos)), base_codes(ref)] = False
    position, alt_code = np.nonzero(keep)
    return pd.DataFrame(
        {
            "position": position,
            "chrom": counts["chrom"].to_numpy()[position],
            "pos": pos[position],
            "ref": ref[position],
            "alt": np.array(list(BASES))[alt_code],
            "end": pos[position],
            "repeat": counts["homopolymer"].to_numpy()[position],
            "allele": -1,
            "most": most[keep],
        }
    )


@inline_kernel
def _note_most_fragments(bases: np.ndarray, most: np.ndarray) -> None:
    for sample in range(bases.shape[0]):
        for position in range(bases.shape[1]):
            a = c = g = t = 0
            for kind in range(bases.shape[2]):
                shown = bases[sample, position, kind]
                a, c, g, t = a + shown[0], c + shown[1], g + shown[2], t + shown[3]
            row = most[position]
            row[0], row[1], row[2], row[3] = max(row[0], a), max(row[1], c), max(row[2], g), max(row[3], t)


@inline_kernel
def _fill_substitutions(
    bases: np.ndarray,
    position: np.ndarray,
    ref_code: np.ndarray,
    alt_code: np.ndarray,
    rows: np.ndarray,
    alt: np.ndarray,
    depth: np.ndarray,
    ref: np.ndarray,
) -> None:
    for site in range(len(rows)):
        for sample in range(bases.shape[0]):
            for kind in range(bases.shape[2]):
                shown = bases[sample, position[site], kind]
                alt[rows[site], sample, kind] = shown[alt_code[site]]
                ref[rows[site], sample, kind] = shown[ref_code[site]]
                depth[rows[site], sample, kind] = shown[0] + shown[1] + shown[2] + shown[3] + shown[4]
