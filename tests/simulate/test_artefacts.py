from collections import Counter

import numpy as np
import pysam
import pytest

from lowvaf.config.simulation import Simulation
from lowvaf.simulate.reads import write_run

QUIET = {"transition_rate": 0, "transversion_rate": 0, "indel_rate": 0, "artefact_spread": 0}


def reads_of(folder, errors, design="capture", layout="paired", **options):
    """Each read of a small run with its mismatches at good quality, and the reference."""
    simulation = Simulation(samples=1, targets=2, depth=1000, design=design, layout=layout, errors=errors, **options)
    sequence = pysam.FastaFile(write_run(simulation, folder).reference).fetch("sim1")
    reads = []
    for read in pysam.AlignmentFile(folder / "reads/sample01.bam"):
        bases, qualities = read.query_sequence, read.query_qualities
        pairs = read.get_aligned_pairs(matches_only=True)
        reads.append((read, [(at, bases[i]) for i, at in pairs if bases[i] != sequence[at] and qualities[i] >= 20]))
    return reads, sequence


@pytest.mark.parametrize(("kind", "top", "bottom"), [("oxidised", "GT", "CA"), ("deaminated", "CT", "GA")])
@pytest.mark.parametrize("design", ["capture", "amplicon"])
def test_damage_has_one_orientation_unless_primers_mix_the_strands(tmp_path, design, kind, top, bottom):
    errors = {kind: ["sample01"], "damage_factor": 1000, "transition_rate": 1e-5, "transversion_rate": 1e-5}
    reads, sequence = reads_of(tmp_path, errors, design)
    seen = Counter((sequence[at] + alt, read.is_read1 != read.is_reverse) for read, wrong in reads for at, alt in wrong)
    for change, f1r2 in ((top, True), (bottom, False)):
        share = seen[change, f1r2] / (seen[change, True] + seen[change, False])
        assert share == pytest.approx(1 if design == "capture" else 0.5, abs=0.07)


@pytest.mark.parametrize(("design", "layout"), [("capture", "paired"), ("amplicon", "merged")])
def test_a_fold_back_is_a_mismatch_near_a_clip_that_holds_the_other_strand(tmp_path, design, layout):
    reads, sequence = reads_of(tmp_path, QUIET | {"fold_back_share": 0.1}, design, layout)
    folded = [(read, wrong) for read, wrong in reads if wrong and "S" in read.cigarstring]
    assert len({change for _, wrong in reads for change in wrong}) == 4  # Two targets, folded either way.
    assert len(folded) > 100
    other_strand = sequence[::-1].translate(str.maketrans("ACGT", "TGCA"))
    copied = []
    for read, [(at, _)] in folded:
        on_left = read.cigartuples[0][0] == pysam.CSOFT_CLIP
        assert 5 <= (at - read.reference_start if on_left else read.reference_end - 1 - at) <= 18
        copied.append((read.query_sequence[:13] if on_left else read.query_sequence[-13:]) in other_strand)
    assert np.mean(copied) > 0.9  # But for poor bases.


def test_homologous_reads_share_their_mismatches_and_lack_the_variants(tmp_path):
    variants = [{"pos": 2050, "ref": "A", "alt": "C", "vaf": 1}]
    reads, _ = reads_of(tmp_path, QUIET | {"homolog_share": 0.1}, "amplicon", "merged", variants=variants)
    foreign = [(read, wrong) for read, wrong in reads if read.reference_start < 2050 and len(wrong) > 1]
    assert len(foreign) / sum(read.reference_start < 2050 for read, _ in reads) == pytest.approx(0.1, abs=0.03)
    shared = Counter(change for _, wrong in foreign for change in wrong)
    assert (2049, "C") not in shared
    assert min(shared.values()) > 0.9 * len(foreign)
    assert np.median([read.mapping_quality for read, _ in foreign]) == pytest.approx(40, abs=6)
