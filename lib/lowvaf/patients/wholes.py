"""A list may name only a piece of a complex change, whose fragments are counted for the whole."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lowvaf.counts import SITE_KEY, site_index
from lowvaf.models.sites import Sites

PIECE_KEY = [f"piece_{name}" for name in SITE_KEY]


def complex_changes(alleles: pd.DataFrame) -> pd.DataFrame:
    """Those that are neither an SNV nor a plain insertion or deletion."""
    pairs = alleles[["ref", "alt"]].to_numpy()
    is_complex = [len(ref + alt) > 2 and not (ref.startswith(alt) or alt.startswith(ref)) for ref, alt in pairs]
    return alleles.loc[np.array(is_complex, bool), SITE_KEY]


def wholes_of(listed: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """The unlisted changes that hold a listed variant. Each goes to one only, so that no fragment counts twice."""
    changes, rows = changes[~site_index(changes).isin(site_index(listed))], []
    for chrom, near in changes.groupby("chrom"):
        variants = listed.loc[listed["chrom"] == chrom, SITE_KEY].sort_values("pos")
        starts, pieces = variants["pos"].to_numpy(), variants.to_numpy()
        for whole in near.to_numpy():
            within = pieces[slice(*np.searchsorted(starts, [whole[1] - 1, whole[1] + len(whole[2])]))]
            rows += [(*whole, *piece) for piece in within if _holds(*whole[1:], *piece[1:])][:1]
    return pd.DataFrame(rows, columns=[*SITE_KEY, *PIECE_KEY])


def _holds(pos: int, ref: str, alt: str, piece_pos: int, piece_ref: str, piece_alt: str) -> bool:
    """A substitution's bases are there, counted from either end; or an indel changes the length as much."""
    at, growth = piece_pos - pos, len(alt) - len(ref)
    if len(piece_ref) != len(piece_alt):
        return len(piece_alt) - len(piece_ref) == growth
    return at >= 0 and any(start >= 0 and alt.startswith(piece_alt, start) for start in (at, at + growth))


def with_wholes(sites: Sites, wholes: pd.DataFrame) -> Sites:
    """Give each piece its wholes' fragments, in every sample, so that they face the piece's own error rate."""
    piece = site_index(sites.table).get_indexer(pd.MultiIndex.from_frame(wholes[PIECE_KEY]))
    whole = site_index(sites.table).get_indexer(site_index(wholes))
    alt, found = sites.alt.copy(), (piece >= 0) & (whole >= 0)
    np.add.at(alt, piece[found], sites.alt[whole[found]])
    return replace(sites, alt=alt, depth=np.maximum(sites.depth, alt + sites.ref))
