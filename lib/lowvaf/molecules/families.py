"""Templates grouped into families: the copies of one molecule, from both its strands.

Templates with the same ends and UMI form a node. A node of c templates joins the largest node, of n, that differs from
it in one base of the UMI or at one end, if an error explains it better than another molecule does:

    Poisson(c; n READ_ERROR) + n COPY_ERROR / c^2  >=  occupancy (1 / m) (1 - 1 / m)^(c - 1)

On the left are misread copies, and one error that a branching PCR has copied. On the right, occupancy is the number of
molecules at those ends that chance would give this UMI, and family sizes are geometric with their mean there, m. With
long UMIs the right side is nil, and this is the adjacency rule of UMI-tools (Smith et al. 2017) and fgbio, whose limit
c <= n / 2 + 1 also holds here for errors in the UMI.
"""

import math

import numpy as np
import pandas as pd

from lowvaf.compiled import inline_kernel
from lowvaf.molecules.templates import FAR_END, FORWARD, LEFT, NAME_HASH, NO_END, REVERSE, RIGHT, UMI, UMI_LENGTH

READ_ERROR, COPY_ERROR = 1e-3, 5e-5
"""Of one particular change to a UMI or an end: in sequencing, and in one round of copying."""
END_SLACK = 5
MOST_OCCUPANCY = 0.2
"""Beyond this, so many families hold two molecules that their consensus would vote real variants away."""
MOST_CHANCE_STRANDS = 0.02
"""The strands of single reads are joined only where chance would match fewer of them than this."""
EVEN_BASES = 8
"""Of each base, added to those seen at a place in the UMI, so that a few UMIs do not pass for a bias."""
UNSEEN_HALVES = 16
"""Added likewise to the halves seen, so that a few UMIs do not pass for a kit's fixed list."""


def group(templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each template's family, numbered as they first come, or -1; and whether its UMIs were too crowded.

    The single reads of a duplex are all filed as FORWARD, so that both strands vote on one read.
    """
    keys = np.empty(len(templates), np.int64)
    _hash_all(templates, keys)
    node, distinct = pd.factorize(keys)
    nodes, sizes = np.empty((len(distinct), UMI_LENGTH + 1), np.int64), np.bincount(node)
    nodes[node] = templates[:, : UMI_LENGTH + 1]
    # Largest first. Ties go to nodes with both ends, then to the first in the file.
    is_partial = np.minimum(nodes[:, LEFT], nodes[:, RIGHT]) == NO_END
    order = np.argsort((is_partial - 2 * sizes) << 32 | np.arange(len(nodes)))
    nodes, sizes, rank = nodes[order], sizes[order], np.empty_like(order)
    rank[order] = np.arange(len(order))
    site = pd.factorize((nodes[:, LEFT] << 32) + nodes[:, RIGHT])[0]
    seen, reads = np.bincount(site)[site], np.bincount(site, sizes)[site]
    occupancy = np.minimum(seen * _umi_chances(nodes, site), 1)
    root, slots = np.arange(len(nodes)), np.empty(2 << len(nodes).bit_length(), np.int32)
    _join(nodes, sizes, occupancy, reads / seen, slots, np.empty(len(nodes), np.int64), root)
    family = root[rank[node]]
    is_root = root == np.arange(len(root))
    molecules = np.zeros(len(nodes))
    molecules[is_root] = _molecules_where_crowded(nodes[is_root], site[is_root])
    share = (molecules / reads)[family]
    if (is_crowded := share > 0).any():
        rows = np.flatnonzero(is_crowded)
        is_kept = _sampled(family[rows], templates[rows, NAME_HASH], share[rows])
        family[rows] = np.where(is_kept, len(nodes) + rows, -1)
    if len(single := np.flatnonzero((templates[:, FAR_END] != NO_END) & ~is_crowded)):
        _join_strands(templates, single[occupancy[family[single]] < MOST_CHANCE_STRANDS], nodes, family)
    family[family >= 0] = pd.factorize(family[family >= 0])[0]
    return family, is_crowded


def _join_strands(templates: np.ndarray, single: np.ndarray, nodes: np.ndarray, family: np.ndarray) -> None:
    """Join two families of single reads with one UMI, if each runs up to the other's 5' end, as merged mates do."""
    far_end = pd.Series(templates[single, FAR_END]).groupby(family[single]).quantile(0.5, "lower")
    roots = far_end.index.to_numpy()
    ends = np.where(nodes[roots, :UMI] == NO_END, far_end.to_numpy()[:, None], nodes[roots, :UMI])
    alike = pd.Series(roots).groupby([*ends.T, nodes[roots, UMI]])
    joined = np.full(len(nodes), -1)
    joined[roots] = np.where(alike.transform("size") > 1, alike.transform("min"), -1)
    single = single[joined[family[single]] >= 0]
    family[single] = joined[family[single]]
    templates[single, FORWARD], templates[single, REVERSE] = templates[single, FORWARD : REVERSE + 1].max(axis=1), -1


def _chances_by_halves(nodes: np.ndarray, site: np.ndarray) -> np.ndarray:
    """The chance of each UMI if its halves come from a kit's short list, by how often the others have them."""
    low_half = (1 << nodes[:, UMI_LENGTH] // 2 * 2) - 1
    chance, others = (nodes[:, UMI_LENGTH] > 0).astype(float), np.bincount(site)[site] - 1
    for half in (nodes[:, UMI] & low_half, nodes[:, UMI] & ~low_half):
        alike = pd.factorize(pd.factorize(half)[0] * len(site) + site)[0]
        chance *= (np.bincount(alike)[alike] - 1) / (others + UNSEEN_HALVES)
    return chance


def _umi_chances(nodes: np.ndarray, site: np.ndarray) -> np.ndarray:
    """The chance that a molecule draws each node's UMI, from the mix of bases in the others at its ends."""
    umi, length = nodes[:, UMI].copy(), nodes[:, UMI_LENGTH].copy()
    chance, others, first = (length > 0).astype(float), np.bincount(site).repeat(4) - 1, 4 * site
    for place in range(length.max()):
        base = first + (umi >> 2 * place & 3)
        alike = np.bincount(base, minlength=len(others)) - 1
        np.multiply(chance, ((alike + EVEN_BASES) / (others + 4 * EVEN_BASES))[base], chance, where=place < length)
    return chance


def _molecules_where_crowded(families: np.ndarray, site: np.ndarray) -> np.ndarray:
    """For each family, 0; or, if its UMI and those at its ends are too often shared, the molecules at those ends.

    f families among K UMIs are -K log(1 - f / K) molecules, where 1 / K is the chance that two draw one UMI.
    """
    chance, listed = _umi_chances(families, site), _chances_by_halves(families, site)
    is_listed = np.bincount(site, listed) > 2 * np.bincount(site, chance)
    chance, count = np.where(is_listed[site], listed, chance), np.bincount(site)[site]
    evenly = np.where(families[:, UMI_LENGTH], 0.25 ** families[:, UMI_LENGTH], 0)
    occupancy = np.maximum(np.bincount(site, chance), np.bincount(site, evenly))[site]
    crowded = (np.minimum(occupancy, count * chance) > MOST_OCCUPANCY) & (count > 1)
    molecules, possible = np.zeros(len(site)), count[crowded] / np.minimum(occupancy[crowded], 1)
    molecules[crowded] = -possible * np.log1p(-np.minimum(count[crowded], possible - 0.5) / possible)
    return molecules


def _sampled(family: np.ndarray, name_hash: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Which templates stand, each as a lone read, for the molecules that share a UMI: a share, and at least one."""
    by_family = pd.Series(name_hash).groupby(family)
    return by_family.rank("first").to_numpy() <= np.maximum(np.rint(share * by_family.transform("size").to_numpy()), 1)


@inline_kernel
def _hash(left: int, right: int, umi: int) -> int:
    digest = ((left << 32) + right) * 0x2545F4914F6CDD1D
    digest = (digest ^ digest >> 32 & 0xFFFFFFFF ^ umi) * 0x2545F4914F6CDD1D
    return digest ^ digest >> 32 & 0xFFFFFFFF


@inline_kernel
def _hash_all(templates: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(templates)):
        keys[row] = _hash(templates[row, LEFT], templates[row, RIGHT], templates[row, UMI])


@inline_kernel
def _is_error(size: int, parent: int, occupancy: float, mean_size: float) -> bool:
    misread = math.exp(size * math.log(parent * READ_ERROR) - parent * READ_ERROR - math.lgamma(size + 1))
    return misread + parent * COPY_ERROR / size**2 >= occupancy / mean_size * (1 - 1 / mean_size) ** (size - 1)


@inline_kernel
def _join(
    nodes: np.ndarray,
    sizes: np.ndarray,
    occupancy: np.ndarray,
    mean_size: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    root: np.ndarray,
) -> None:
    """Find each node's root. Nodes come largest first.

    Each pass hides one field: the left end, the right end, or a base of the UMI. Nodes that differ only there then meet
    in a hash table, so the time is in proportion to the nodes, however many share their ends.
    """
    longest = 0
    for node in range(len(nodes)):
        longest = max(longest, nodes[node, UMI_LENGTH])
    for hidden in range(-2, longest):
        for slot in range(len(slots)):
            slots[slot] = -1
        for node in range(len(nodes)):
            left, right, umi = nodes[node, LEFT], nodes[node, RIGHT], nodes[node, UMI]
            if hidden >= nodes[node, UMI_LENGTH] or (hidden < 0 and (right if hidden == -2 else left) == NO_END):
                continue
            mask = 3 << 2 * hidden if hidden >= 0 else 0
            key = keys[node] = _hash(0 if hidden == -2 else left, 0 if hidden == -1 else right, umi | mask)
            slot = key & len(slots) - 1
            while slots[slot] >= 0 and keys[slots[slot]] != key:
                slot = slot + 1 & len(slots) - 1
            other = slots[slot]
            if other < 0:
                slots[slot] = node
                continue
            if hidden >= 0:
                is_near, taken = sizes[node] <= sizes[other] // 2 + 1, occupancy[node]
            else:
                ours, theirs = nodes[node, hidden + 2], nodes[other, hidden + 2]
                is_near, taken = abs(ours - theirs) <= END_SLACK or min(ours, theirs) == NO_END, occupancy[other]
            if is_near and _is_error(sizes[node], sizes[other], taken, mean_size[other]):
                root[node] = min(root[node], other)
    for node in range(len(nodes)):
        root[node] = root[root[node]]
