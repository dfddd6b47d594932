"""Sites: Counts rearranged for the models, one row for each position and alternate allele."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.counts import BASES, SITE_KEY, alleles_of, base_codes, site_index, without_pieces

COUNT_ARRAYS = ("alt", "depth", "ref")
ROLES = ("control", "background", "specimen")


@dataclass(frozen=True)
class Sites:
    table: pd.DataFrame
    """One row a site, in the order of the genome: chrom, pos, ref, alt, and

    end: the last base that the allele, or an equivalent placement of it, touches;
    context: the reference base at pos with its two neighbours, N where unknown;
    repeat: the homopolymer's length for an SNV, the copies of its repeat unit in the reference for an indel.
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
        return replace(self, table=table, alt=self.alt[rows], depth=self.depth[rows], ref=self.ref[rows])

    def of_samples(self, columns: np.ndarray) -> Self:
        """Some of the samples, by index or mask."""
        observations: dict[str, Any] = {
            name: np.ascontiguousarray(getattr(self, name)[:, columns]) for name in COUNT_ARRAYS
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
    parts = [_listed_sites(counts)]
    if "bases" in counts:
        parts.append(_substitution_sites(counts, min_alt_count, wanted))
    table = pd.concat([part[0] for part in parts], ignore_index=True)
    alt, depth, ref = (np.concatenate([part[field] for part in parts]) for field in (1, 2, 3))
    keep = total(alt).max(axis=1, initial=0) >= min_alt_count
    if wanted is not None:
        keep |= site_index(table).isin(site_index(wanted))
    order = table[keep].sort_values(["position", "pos", "ref", "alt"]).index.to_numpy()
    sample_count = counts.sizes["sample"]
    return Sites(
        table=table[[*SITE_KEY, "end", "context", "repeat"]],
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
    ).take(order)


def _listed_sites(counts: xr.Dataset) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    table = alleles_of(counts).astype({"chrom": str, "ref": str, "alt": str})
    table["context"] = pd.array(counts["context"].to_numpy()[table["position"]], dtype=str)
    alt, depth = (counts[name].to_numpy().transpose(1, 0, 2) for name in ("allele_count", "allele_depth"))
    # A fragment with another allele of the same place is in the depth, but it is no reference.
    place = table.groupby(["chrom", "pos"], sort=False).ngroup().to_numpy()
    any_allele = np.zeros_like(alt)
    np.add.at(any_allele, place, alt)
    return table, alt, depth, np.maximum(depth - any_allele[place], 0)


def _substitution_sites(
    counts: xr.Dataset, min_alt_count: int, wanted: pd.DataFrame | None
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    bases = counts["bases"].to_numpy()
    pos, ref = counts["pos"].to_numpy(), counts["ref"].to_numpy()
    ref_code = base_codes(ref)
    keep = total(np.moveaxis(bases[..., : len(BASES)], 2, -1)).max(axis=0, initial=0) >= min_alt_count
    if wanted is not None:
        for code, base in enumerate(BASES):
            keep[np.isin(pos, wanted["pos"][wanted["alt"] == base]), code] = True
    keep[np.arange(len(pos)), ref_code] = False
    position, alt_code = np.nonzero(keep)
    table = pd.DataFrame(
        {
            "position": position,
            "chrom": counts["chrom"].to_numpy()[position],
            "pos": pos[position],
            "ref": ref[position],
            "alt": np.array(list(BASES))[alt_code],
            "end": pos[position],
            "context": counts["context"].to_numpy()[position],
            "repeat": counts["homopolymer"].to_numpy()[position],
        }
    )
    shown, row = np.unique(position, return_inverse=True)
    depth = np.einsum("speb->pse", bases[:, shown])[row]
    return table, bases[:, position, :, alt_code], depth, bases[:, position, :, ref_code[position]]
