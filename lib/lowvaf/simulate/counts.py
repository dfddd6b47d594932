"""Counts drawn straight from the error model, with no reads."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.config.simulation import Simulation
from lowvaf.counts import BASES, BOTH, OBSERVATIONS, SITE_KEY, make_counts
from lowvaf.errors import ParameterError
from lowvaf.evidence import MOLECULE_KINDS
from lowvaf.inputs.alleles import normalised
from lowvaf.inputs.reference import ListedBases
from lowvaf.models.sites import Sites, sites_from_counts
from lowvaf.repeats import sequence_features
from lowvaf.simulate.changes import INDELS, SUBSTITUTIONS, Changes, block_changes
from lowvaf.simulate.molecules import kind_chances, kind_shares, lineage_chances
from lowvaf.simulate.panel import PRIMER_LENGTH, Panel, Stream, fragment_lengths, generator, read_lengths
from lowvaf.simulate.variants import plant, truth_table

MAX_CELLS = 20_000_000
"""Libraries times positions: the counts are held in memory."""


def simulate_counts(simulation: Simulation) -> tuple[xr.Dataset, pd.DataFrame]:
    """The Counts of a simulated run, and its truth: sample, chrom, pos, ref, alt, vaf."""
    if len(simulation.libraries) * simulation.targets * simulation.target_length > MAX_CELLS:
        raise ParameterError(f"simulate: counts are drawn for at most {MAX_CELLS:,} libraries x positions.")
    panel, planted = plant(simulation)
    blocks = [
        _draw_block(block_changes(panel, planted, block, targets), targets)
        for block, targets in enumerate(panel.blocks)
    ]
    bases, allele_count, allele_depth = (
        np.concatenate([part[field] for part in blocks], axis=1) for field in (1, 2, 3)
    )
    places = panel.places(np.arange(simulation.targets))
    context, homopolymer = sequence_features(panel.letters(0, len(panel.sequence)), places)
    positions = panel.coordinates(places).assign(
        ref=np.array(list(BASES))[panel.sequence[places]], context=context, homopolymer=homopolymer
    )
    alleles = _describe_indels(panel, places, np.concatenate([part[0] for part in blocks]))
    counts = make_counts(
        list(simulation.libraries),
        positions,
        bases,
        alleles,
        allele_count,
        allele_depth,
        evidence=MOLECULE_KINDS[: bases.shape[2]],
    )
    return counts, truth_table(panel, planted)


def simulate_sites(simulation: Simulation) -> tuple[Sites, np.ndarray]:
    """The same run as the models take it, and the true allele fraction by site and sample.

    An indel that no fragment shows has no site.
    """
    counts, truth = simulate_counts(simulation)
    control = ~np.isin(list(simulation.libraries.values()), simulation.sample_names)
    sites = replace(sites_from_counts(counts), control=control)
    planted = truth.merge(sites.table.reset_index(), on=SITE_KEY)
    vaf = np.zeros(sites.alt.shape[:2])
    vaf[planted["index"], pd.Index(sites.samples).get_indexer(planted["sample"])] = planted["vaf"]
    return sites, vaf


def _evidence_shares(simulation: Simulation) -> np.ndarray:
    """The share of fragments that each evidence reads, by evidence and position in a target."""
    fragments = fragment_lengths(simulation)
    reads = read_lengths(simulation, fragments)
    if simulation.layout == "paired" and simulation.design == "amplicon":
        within = np.arange(simulation.target_length) + PRIMER_LENGTH
        forward, reverse = within < reads, within >= fragments - reads
        return np.array([forward & ~reverse, reverse & ~forward, forward & reverse], float)
    overlap = np.maximum(2 * reads - fragments, 0).sum() / np.minimum(2 * reads, fragments).sum()
    both = overlap if simulation.layout == "paired" else 0
    return np.tile([[(1 - both) / 2], [(1 - both) / 2], [both]], simulation.target_length)


def _draw_block(changes: Changes, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The indels seen (place, length, bases), the base counts, and those indels' counts and depths."""
    panel, simulation = changes.panel, changes.panel.simulation
    libraries, rows = simulation.libraries, np.arange(len(changes.places))
    ref, shares = panel.sequence[changes.places], _evidence_shares(simulation)
    shares = kind_shares(shares, simulation.umi) if simulation.umi else shares
    greatest = shares.max(axis=1)[:, None, None]
    relative = shares[:, None, :] / np.where(greatest, greatest, 1)
    depth = np.empty((len(libraries), len(shares), len(rows)), np.int32)
    drawn = np.zeros((*depth.shape, changes.length.shape[1]), np.int32)
    for library, (name, specimen) in enumerate(libraries.items()):
        rng = generator(simulation, Stream.SAMPLING, library, changes.block)
        expected = panel.depths(library)[targets]
        # A target's positions share their fragments, and so the noise in their depth.
        fragments = rng.poisson(expected[:, None] * greatest)
        depth[library] = np.rint(fragments * relative).reshape(len(shares), -1)
        if simulation.umi:
            chance = kind_chances(lineage_chances(changes, library, name, specimen, simulation.umi))
        else:
            chance = changes.chances(library, name, specimen)
            chance[:BOTH] += chance[BOTH] * (1 - chance[:BOTH, :, SUBSTITUTIONS].sum(axis=2, keepdims=True))
        chance[:, rows, ref] = 0
        for evidence in np.flatnonzero(shares.any(axis=1)):
            drawn[library, evidence] = rng.binomial(depth[library, evidence, :, None], chance[evidence].clip(max=1))

    position, kind = np.nonzero(drawn[..., INDELS].any(axis=(0, 1)))
    kind += INDELS.start
    length, indel_count = changes.length[position, kind], drawn[:, :, position, kind]
    bases = np.zeros((*depth.shape, len(OBSERVATIONS)), np.int32)
    bases[..., SUBSTITUTIONS] = drawn[..., SUBSTITUTIONS]
    for step in range(1, 1 - length.min(initial=0)):
        spanning = (length <= -step) & (position % simulation.target_length + step < simulation.target_length)
        np.add.at(bases[..., -1].T, position[spanning] + step, indel_count.T[spanning])
    bases[:, :, rows, ref] = np.maximum(depth - bases.sum(axis=3), 0)
    indels = np.stack([changes.places[position], length, changes.bases[position, kind]], axis=1)
    return indels, bases.swapaxes(1, 2), indel_count.swapaxes(1, 2), depth[:, :, position].swapaxes(1, 2)


def _describe_indels(panel: Panel, places: np.ndarray, indels: np.ndarray) -> pd.DataFrame:
    """The allele table of Counts. Repeats are measured with all slots taken as one contig."""
    sequence = panel.letters(0, len(panel.sequence)).decode()
    place, length, _ = indels.T
    listed = pd.DataFrame({"chrom": "slots", "pos": place + 1})
    ref = [sequence[at : at + 1 + max(-growth, 0)] for at, growth in zip(place, length, strict=True)]
    alt = [
        sequence[at] + "".join(BASES[new >> 2 * n & 3] for n in range(growth)) for at, growth, new in indels.tolist()
    ]
    genome = ListedBases(pd.DataFrame({"chrom": "slots", "pos": np.arange(len(sequence)) + 1, "ref": list(sequence)}))
    table = normalised(listed.assign(ref=pd.array(ref, str), alt=pd.array(alt, str)), genome, Path("simulate"))
    pos = panel.locate(place)[1] + 1
    return table.assign(position=np.searchsorted(places, place), pos=pos, end=pos + table["end"] - table["pos"])
