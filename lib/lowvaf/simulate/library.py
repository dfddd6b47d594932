"""One simulated library as a sorted, indexed BAM file."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pysam

from lowvaf.bgzf import BGZF_PAYLOAD, bgzf
from lowvaf.config.simulation import MAX_INDEL
from lowvaf.pileup.records import DUPLICATE, MATE_REVERSE, PAIRED, REVERSE
from lowvaf.simulate.artefacts import FOLDED_LEFT, FOLDED_RIGHT, HOMOLOG, PLAIN, Artefacts, Drawn, library_artefacts
from lowvaf.simulate.changes import block_changes
from lowvaf.simulate.molecules import lineage_chances, sequenced_copies
from lowvaf.simulate.panel import PRIMER_LENGTH, Panel, Stream, fragment_lengths, generator, read_lengths
from lowvaf.simulate.records import write_records
from lowvaf.simulate.variants import Planted

BATCH_FRAGMENTS = 100_000
PROPER_PAIR, FIRST_MATE, SECOND_MATE = 0x2, 0x40, 0x80
DUPLICATE_SHARE, LOW_MAPQ_SHARE, CLIPPED_SHARE = 0.02, 0.01, 0.02
QUALITY_SHARES = {41: 0.5, 39: 0.18, 37: 0.12, 34: 0.07, 32: 0.05, 27: 0.045, 22: 0.02, 12: 0.012, 8: 0.003}
POOR_QUALITY = 20
"""Bases under it are wrong as often as their quality says. The error model describes the others."""


def write_library(panel: Panel, planted: list[Planted], library: int, path: Path) -> None:
    simulation, umi = panel.simulation, panel.simulation.umi
    name, specimen = list(simulation.libraries.items())[library]
    depths, artefacts = panel.depths(library), library_artefacts(panel, library)
    # Adapters that are ligated keep the two strands of a molecule apart. The primers of an amplicon do not.
    by_strand = simulation.design == "capture" and name in simulation.errors.oxidised + simulation.errors.deaminated
    # Room for the longest insertion after every base of the longest read.
    longest = int(fragment_lengths(simulation).max() + 1) * (MAX_INDEL + 1)
    out, scratch = np.empty(BGZF_PAYLOAD + 2 * longest, np.uint8), np.empty((5, longest), np.int32)
    with path.open("wb") as file:
        file.write(bgzf(_header(panel, name)))
        for block, targets in enumerate(panel.blocks):
            changes = block_changes(panel, planted, block, targets)
            if umi:
                chance = lineage_chances(changes, library, name, specimen, umi)
            else:
                chance = changes.chances(library, name, specimen, top_share=1 if by_strand else 0.5)
                if by_strand:
                    chance = np.concatenate([chance, changes.chances(library, name, specimen, top_share=0)[-1:]])
            model = (
                artefacts.templates,
                _hazard(chance),
                changes.length.ravel(),
                changes.bases.ravel(),
                *_quality_pool(),
                umi.length if umi else 0,
                bool(umi and umi.duplex),
            )
            rng = generator(simulation, Stream.SAMPLING, library, block)
            for reads in _sorted_reads(panel, targets, depths, artefacts, rng):
                done = 0
                while done < len(reads):
                    done, size = write_records(reads, done, *model, out, BGZF_PAYLOAD, scratch)
                    file.write(bgzf(out[:size].tobytes()))
        file.write(bgzf(b""))
    pysam.index(str(path))


def _hazard(chance: np.ndarray) -> np.ndarray:
    """By source, -log of the chance that nothing happens before each change. A position has one change at most."""
    within = -np.log1p(-chance.cumsum(axis=2).clip(max=1 - 1e-12))
    within[:, 1:] += within[:, :-1, -1:].cumsum(axis=1)
    return np.pad(within.reshape(len(chance), -1), ((0, 0), (1, 0)))


def _header(panel: Panel, name: str) -> bytes:
    lengths = (panel.lead + np.diff(panel.first_targets) * panel.slot).tolist()
    contigs = list(zip(panel.simulation.contig_names, lengths, strict=True))
    text = (
        "@HD\tVN:1.6\tSO:coordinate\n"
        + "".join(f"@SQ\tSN:{contig}\tLN:{length}\n" for contig, length in contigs)
        + f"@RG\tID:simulated\tSM:{name}\n@CO\tSimulated by lowvaf, seed {panel.simulation.seed}. Not real data.\n"
    )
    listed = (struct.pack(f"<i{len(contig) + 1}si", len(contig) + 1, contig.encode(), size) for contig, size in contigs)
    return struct.pack(f"<4si{len(text)}si", b"BAM\1", len(text), text.encode(), len(contigs)) + b"".join(listed)


@cache
def _quality_pool() -> tuple[np.ndarray, np.ndarray]:
    """Qualities, and what each does to its base (0: nothing). Every read takes a stretch of them."""
    rng, size = np.random.default_rng(0), 1 << 20
    qualities = rng.choice(np.array(list(QUALITY_SHARES), np.uint8), size, p=list(QUALITY_SHARES.values()))
    wrong = (qualities < POOR_QUALITY) & (rng.random(size) < 10 ** (qualities / -10))
    return qualities, wrong * rng.integers(1, 4, size, np.uint8)


def _sorted_reads(
    panel: Panel, targets: np.ndarray, depths: np.ndarray, artefacts: Artefacts, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The reads of a block as the kernel's table, in the order of the genome and a bounded number at a time."""
    simulation = panel.simulation
    lengths = fragment_lengths(simulation)
    starts = 1 if simulation.design == "amplicon" else simulation.target_length + lengths.max()
    # Captured fragments start anywhere before the target's end; enough are drawn to cover each base to the depth.
    per_depth = 1 if starts == 1 else starts / np.minimum(2 * read_lengths(simulation, lengths), lengths).mean()
    counts = rng.poisson(depths[targets] * per_depth)
    for batch in np.split(
        np.arange(len(targets)), np.flatnonzero(np.diff(counts.cumsum() * simulation.copies // BATCH_FRAGMENTS)) + 1
    ):
        target = np.repeat(targets[batch], counts[batch])
        length = rng.choice(lengths, len(target))
        start = rng.integers(0, starts, len(target)) - (PRIMER_LENGTH if starts == 1 else lengths.max())
        target, start, length = (values[start + length > 0] for values in (target, start, length))
        key = rng.integers(0, 1 << 60, len(target))
        mapq, zeros = np.where(_uniform(key, 11) < LOW_MAPQ_SHARE, 3, 60), np.zeros(len(key), np.int8)
        drawn = artefacts.strike(Drawn(target, start, length, key, template=zeros, tail=zeros, mapq=mapq))
        origin = np.zeros((len(key), 2), np.int64)
        if simulation.umi:
            drawn, origin = sequenced_copies(drawn, simulation.umi, rng)
            target, key = drawn.target, drawn.key

        if simulation.layout == "paired":
            fragment, reverse = np.divmod(np.arange(2 * len(target)), 2)
        else:
            fragment, reverse = np.arange(len(target)), key & 1
        unread = drawn.length - read_lengths(simulation, drawn.length)
        place = (target * panel.slot + panel.flank + drawn.start)[fragment] + reverse * unread[fragment]
        order = np.argsort(place, kind="stable")
        for done in range(0, len(order), BATCH_FRAGMENTS):
            reads = order[done : done + BATCH_FRAGMENTS]
            table = _read_table(panel, targets[0], place[reads], reverse[reads], drawn.take(fragment[reads]))
            yield np.hstack([table, origin[fragment[reads]]])


def _uniform(key: np.ndarray, shift: int | np.ndarray) -> np.ndarray:
    """Ten bits of a fragment's key, as a number from 0 to 1."""
    return (key >> shift & 1023) / 1024


def _read_table(panel: Panel, first_target: int, place: np.ndarray, reverse: np.ndarray, drawn: Drawn) -> np.ndarray:
    """`drawn` holds the fragment of each read."""
    simulation = panel.simulation
    target, start, length, key, template, tail, mapq = drawn
    contig, pos = panel.locate(place)
    span = read_lengths(simulation, length)
    flag = REVERSE * reverse + DUPLICATE * (_uniform(key, 1) < DUPLICATE_SHARE)
    mate_pos, template_length = -1, 0
    if simulation.layout == "paired":
        flag += (
            PAIRED + PROPER_PAIR + MATE_REVERSE * (1 - reverse) + np.where(key & 1 == reverse, FIRST_MATE, SECOND_MATE)
        )
        mate_pos, template_length = pos + (1 - 2 * reverse) * (length - span), (1 - 2 * reverse) * length
    row = (target - first_target) * simulation.target_length
    first_row, stop_row = row + start.clip(min=0), row + (start + length).clip(max=simulation.target_length)
    stop_row = np.where(template == HOMOLOG, first_row, stop_row)  # A homolog has none of the target's variants.
    shift = row - target * panel.slot - panel.flank
    clip = (template == PLAIN) * (_uniform(key, 21 + 10 * reverse) < CLIPPED_SHARE) * (1 + (key >> 41 & 15))
    left_clip = clip * reverse + tail * (template == FOLDED_LEFT) * ((span == length) | (reverse == 0))
    right_clip = clip * (1 - reverse) + tail * (template == FOLDED_RIGHT) * ((span == length) | (reverse == 1))
    placed = contig, pos, place, span, mate_pos, template_length, flag, mapq, key
    return np.stack(np.broadcast_arrays(*placed, first_row, stop_row, shift, template, left_clip, right_clip), axis=1)
