"""Stronger variants beside a candidate, and whether misaligned reads of one can explain it."""

import numpy as np
import pandas as pd

from lowvaf.counts import length_change, repeat_unit
from lowvaf.inputs.reference import Genome

NEARBY_BASES = 5
NEARBY_RATIO = 10
INSIDE_INDEL_RATIO = 4
"""Reads that end within an indel's repeat are aligned with mismatches in its place, and they can be over a tenth."""
THIRD_ALLELE_RATIO = 100
"""At an SNV's own position nothing is misaligned, but its base has errors that the other samples cannot show."""
MATCHES_AFTER_GAP = 3
"""An aligner opens a gap only if at least this many bases match beyond it."""
ALLELE = ["pos", "ref", "alt", "end"]
Allele = tuple[int, str, str, int]


def beside_stronger_variant(candidates: pd.DataFrame, min_qval: float) -> np.ndarray:
    """Whether the sample has a much stronger call near each candidate. An indel reaches as far as its repeat."""
    weak, _ = _neighbours(candidates, min_qval)
    return np.bincount(weak, minlength=len(candidates)) > 0


def misaligned_indel(candidates: pd.DataFrame, min_qval: float, genome: Genome | None) -> np.ndarray:
    """Whether each candidate is what misaligned reads of a much stronger indel beside it would show."""
    weak, strong = _neighbours(candidates, min_qval)
    is_indel = length_change(candidates)[strong] != 0
    weak, strong = weak[is_indel], strong[is_indel]
    alleles, chrom = candidates[ALLELE], candidates["chrom"].iloc[weak]
    pairs = list(zip(chrom, *(alleles.iloc[rows].itertuples(False, None) for rows in (weak, strong)), strict=True))
    explained = {pair: _explains(genome, *pair) for pair in set(pairs)}
    return np.bincount(weak, [explained[pair] for pair in pairs], len(candidates)) > 0


def _explains(genome: Genome | None, chrom: str, allele: Allele, indel: Allele) -> bool:
    """A read that ends soon after an indel is aligned without its gap, so its last bases lie shifted.

    The allele is explained if the sequence with the indel, laid on the reference from the left or from the right,
    spells it. So is another number of copies in the indel's own repeat. An unknown base may spell any substitution.
    """
    (pos, ref, alt, end), (indel_pos, indel_ref, indel_alt, indel_end) = allele, indel
    is_indel = len(ref) != len(alt)
    if is_indel and pos == indel_pos and _unit(ref, alt) == _unit(indel_ref, indel_alt):
        return True
    margin = max(map(len, (ref, alt))) + max(map(len, (indel_ref, indel_alt))) + MATCHES_AFTER_GAP
    start, stop = min(pos, indel_pos) - 1 - margin, max(end, indel_end) + margin
    known = genome.fetch(chrom, start, stop).decode() if genome else ""
    sequence = ("N" * -start + known).ljust(stop - start, "N")
    own, other = (
        sequence[: at - 1 - start] + after + sequence[at - 1 - start + len(before) :]
        for at, before, after in ((pos, ref, alt), (indel_pos, indel_ref, indel_alt))
    )
    first, beyond = pos - 1 - start, MATCHES_AFTER_GAP * is_indel
    last = first + len(alt) + max(end - (pos + len(ref) - 1), 0)
    from_left = zip(own[first : last + beyond], other[first : last + beyond], strict=True)
    span = slice(first - beyond - len(own), last - len(own))
    from_right = zip(own[span], other[span], strict=True)
    return any(
        all(not is_indel if "N" in bases else bases[0] == bases[1] for bases in laid)
        for laid in (from_left, from_right)
    )


def _unit(ref: str, alt: str) -> str:
    return repeat_unit(max(ref, alt, key=len)[1:])


def _neighbours(candidates: pd.DataFrame, min_qval: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each candidate and of each much stronger call near it in the same sample."""
    vaf, called = candidates["vaf"].to_numpy(), np.flatnonzero(candidates["qval"] >= min_qval)
    contig, contigs = pd.factorize(candidates["chrom"])
    line = (candidates["column"].to_numpy() * len(contigs) + contig) << 34
    first, last = line + candidates["pos"].to_numpy(), line + candidates["end"].to_numpy()
    reached = _bases(first[called] - NEARBY_BASES, last[called] + NEARBY_BASES)
    met = _bases(first, last).merge(reached, on="base", suffixes=("", "_called"))
    weak, strong, base = met["span"].to_numpy(), called[met["span_called"]], met["base"].to_numpy()
    inside, is_indel = (first[strong] <= base) & (base <= last[strong]), length_change(candidates)[strong] != 0
    ratio = np.select([~inside, is_indel], [NEARBY_RATIO, INSIDE_INDEL_RATIO], THIRD_ALLELE_RATIO)
    outdone = vaf[strong] >= ratio * vaf[weak]
    return weak[outdone], strong[outdone]


def _bases(first: np.ndarray, last: np.ndarray) -> pd.DataFrame:
    """Every base of some spans, each with the index of its span."""
    lengths = np.maximum(last - first, 0) + 1
    span = np.repeat(np.arange(len(first)), lengths)
    return pd.DataFrame({"span": span, "base": first[span] + np.arange(len(span)) - (lengths.cumsum() - lengths)[span]})
