"""Templates grouped into families: the copies of one molecule, from both its strands.

Templates with the same ends and UMI form a node. A node of c templates joins the largest node, of n, that differs from
it in one base of the UMI or at one end, if an error explains it better than another molecule does:

    ERROR_RATE n / c^2  >=  occupancy (1 / m) (1 - 1 / m)^(c - 1)

On the left, 1 / c^2 is the size of an error that a branching PCR has copied. On the right, occupancy is the share of
all possible UMIs that are seen at the larger node's ends, and family sizes are geometric with their mean there, m. With
long UMIs the right side is nil, and this is the adjacency rule of UMI-tools (Smith et al. 2017) and fgbio, whose limit
c <= n / 2 + 1 also holds here for errors in the UMI.
"""

import numpy as np
import pandas as pd

from lowvaf.compiled import inline_kernel
from lowvaf.molecules.templates import LEFT, NAME_HASH, NO_END, RIGHT, UMI, UMI_LENGTH

ERROR_RATE = 1e-3
"""Of one particular change to a read's UMI or end."""
END_SLACK = 5
MOST_OCCUPANCY = 0.2
"""Beyond this, so many families hold two molecules that their consensus would vote real variants away."""
FAMILIES_FOR_COMPOSITION = 32


def group(templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each template's family, numbered as they first come, or -1; and whether its UMIs were too crowded."""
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
    occupancy = np.where(nodes[:, UMI_LENGTH], np.minimum(seen / 4.0 ** nodes[:, UMI_LENGTH], 1), 0)
    root, slots = np.arange(len(nodes)), np.empty(2 << len(nodes).bit_length(), np.int32)
    _join(nodes, sizes, occupancy, reads / seen, slots, np.empty(len(nodes), np.int64), root)
    family = root[rank[node]]
    molecules = _molecules_where_crowded(nodes, site, root == np.arange(len(root)))[site[family]]
    if (is_crowded := molecules > 0).any():
        rows = np.flatnonzero(is_crowded)
        share = molecules[rows] / np.bincount(site[family[rows]])[site[family[rows]]]
        family[rows] = np.where(_sampled(family[rows], templates[rows, NAME_HASH], share), len(nodes) + rows, -1)
    family[family >= 0] = pd.factorize(family[family >= 0])[0]
    return family, is_crowded


def _molecules_where_crowded(nodes: np.ndarray, site: np.ndarray, is_root: np.ndarray) -> np.ndarray:
    """For each pair of ends, 0; or, if its f families take too many of K possible UMIs, -K log(1 - f / K) molecules.

    1 / K is the chance that two molecules draw one UMI: a product over its bases, which are seldom evenly mixed.
    """
    families, length = np.bincount(site, is_root), np.zeros(site.max() + 1, np.int64)
    np.maximum.at(length, site, nodes[:, UMI_LENGTH])
    possible = np.where(length, 4.0**length, np.inf)
    rows = np.flatnonzero(is_root & (families[site] >= FAMILIES_FOR_COMPOSITION))
    which, large = pd.factorize(site[rows])
    umis, pairs = nodes[rows, UMI], families[large] * (families[large] - 1)
    for base in range(length[large].max(initial=0)):
        counts = np.bincount(4 * which + (umis >> 2 * base & 3), minlength=4 * len(large)).reshape(-1, 4)
        alike = np.maximum((counts * (counts - 1)).sum(axis=1) / pairs, 0.25)
        possible[large] /= np.where(base < length[large], 4 * alike, 1)
    molecules, crowded = np.zeros(len(families)), (families > MOST_OCCUPANCY * possible) & (families > 1)
    possible = np.maximum(possible, families)[crowded]
    molecules[crowded] = -possible * np.log1p(-np.minimum(families[crowded], possible - 0.5) / possible)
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
            size, mean = sizes[node], mean_size[other]
            if hidden >= 0:
                is_near = size <= sizes[other] // 2 + 1
            else:
                ours, theirs = nodes[node, hidden + 2], nodes[other, hidden + 2]
                is_near = abs(ours - theirs) <= END_SLACK or min(ours, theirs) == NO_END
            if is_near and ERROR_RATE * sizes[other] / size**2 >= occupancy[other] / mean * (1 - 1 / mean) ** (
                size - 1
            ):
                root[node] = min(root[node], other)
    for node in range(len(nodes)):
        root[node] = root[root[node]]
