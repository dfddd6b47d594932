"""The truth: which variants are planted, in which specimens and at what allele fraction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.config.simulation import ListedVariant, RandomVariants, Simulation
from lowvaf.counts import BASES, CALL_KEY
from lowvaf.errors import ParameterError
from lowvaf.simulate.panel import Panel, Stream, generator, random_panel
from lowvaf.simulate.people import contaminated, personal_variants

SPACING = 10
"""Bases between two random variants of one specimen, so that neither hides the other."""


class Planted(NamedTuple):
    place: int
    ref: str
    alt: str
    vaf: dict[str, float]
    """By specimen."""
    tracked_by: str = ""
    """The patient on whose list it is, with the fraction `tumor_vaf`."""
    tumor_vaf: float = np.nan
    foreign: frozenset[str] = frozenset()
    """The specimens that have it by contamination alone. The truth leaves those out."""


def plant(simulation: Simulation) -> tuple[Panel, list[Planted]]:
    """The panel and its variants. The sequence is rewritten where a variant needs given bases."""
    panel = random_panel(simulation)
    owner = np.full(len(panel.sequence), -1, np.int32)
    planted: list[Planted] = []

    def add(variant: Planted, footprint: int) -> None:
        owner[variant.place : variant.place + footprint] = len(planted)
        planted.append(variant)

    for listed in simulation.variants:
        add(_listed(panel, listed, planted), len(listed.ref))
    if any(panel.letters(one.place, one.place + len(one.ref)).decode() != one.ref for one in planted):
        raise ParameterError("simulate.variants: two variants overlap and disagree about `ref`. Move or mend one.")

    rng = generator(simulation, Stream.VARIANTS)
    names = np.array(simulation.sample_names, dtype=object)
    # Indels go first, as they need more room.
    for group in sorted(simulation.random_variants, key=lambda group: group.kind == "snv"):
        footprint = 1 if group.kind == "snv" else max(group.length, group.homopolymer or 0) + 2
        candidates = _shuffled_places(panel, footprint, rng)
        for _ in range(group.count):
            carriers = rng.choice(names, group.carriers, replace=False)
            for place in candidates:
                near = owner[place - SPACING : place + footprint + SPACING]
                crowded = any(not planted[other].vaf.keys().isdisjoint(carriers) for other in near[near >= 0])
                if crowded or owner[place : place + footprint].max() >= 0:
                    continue
                if alleles := _random_alleles(panel, place, group, rng):
                    break
            else:
                raise ParameterError(
                    f"simulate.random_variants: the targets have no room for {group.count} more of kind {group.kind}. "
                    "Lower `count`, or raise `targets`."
                )
            low, high = np.min(group.vaf), np.max(group.vaf)
            fractions = low * (high / low) ** rng.random(group.carriers)
            add(Planted(place, *alleles, dict(zip(carriers, fractions.tolist(), strict=True))), footprint)
    # Closer than this, two would be read as one change of several bases.
    free = (place for place in _shuffled_places(panel, 1, rng) if owner[place - 2 : place + 3].max() < 0)
    for vaf, patient, tumor_vaf in personal_variants(simulation, rng):
        if (place := next(free, -1)) < 0:
            raise ParameterError("simulate: the targets have no room for all `snps` and `patients`. Raise `targets`.")
        ref, alt = BASES[panel.sequence[place]], BASES[panel.sequence[place] ^ rng.choice([1, 2, 2, 3])]
        add(Planted(place, ref, alt, vaf, patient, tumor_vaf), 1)
    for number, variant in enumerate(planted if simulation.contamination else ()):
        mixed = contaminated(variant.vaf, simulation)
        planted[number] = variant._replace(
            vaf=mixed, foreign=frozenset(name for name in mixed if not variant.vaf.get(name))
        )
    return panel, sorted(planted, key=lambda variant: variant[:3])


def truth_table(panel: Panel, planted: list[Planted]) -> pd.DataFrame:
    """One row for each library and variant that it carries: sample, chrom, pos, ref, alt, vaf."""
    libraries = panel.simulation.libraries
    rows = [
        (library, variant.place, variant.ref, variant.alt, variant.vaf[specimen])
        for variant in planted
        for library, specimen in libraries.items()
        if variant.vaf.get(specimen, 0) > 0 and specimen not in variant.foreign
    ]
    columns = {"sample": str, "place": np.int64, "ref": str, "alt": str, "vaf": float}
    table = pd.DataFrame(rows, columns=list(columns)).astype(columns)
    return table.join(panel.coordinates(table["place"].to_numpy()))[[*CALL_KEY, "vaf"]]


def tracked_table(panel: Panel, planted: list[Planted], patient: str) -> pd.DataFrame:
    """A patient's list: chrom, pos, ref, alt and tumor_vaf."""
    table = pd.DataFrame([variant for variant in planted if variant.tracked_by == patient])
    return panel.coordinates(table["place"].to_numpy()).join(table[["ref", "alt", "tumor_vaf"]].round(3))


def _listed(panel: Panel, listed: ListedVariant, earlier: list[Planted]) -> Planted:
    simulation = panel.simulation
    contig = simulation.contig_names.index(listed.chrom) if listed.chrom else 0
    first, stop = panel.first_targets[contig : contig + 2]
    target, within = divmod(listed.pos - simulation.start, panel.slot)
    if not 0 <= target < stop - first or within + len(listed.ref) > simulation.target_length:
        raise ParameterError(
            f"simulate.variants: position {listed.pos} is outside the targets. The first runs from {simulation.start} "
            f"to {simulation.start + simulation.target_length - 1}, and each other one starts {panel.slot} bases later."
        )
    place = int((first + target) * panel.slot + panel.flank + within)
    vaf = listed.vaf if isinstance(listed.vaf, dict) else dict.fromkeys(simulation.sample_names, listed.vaf)
    here = [other for other in earlier if other.place == place]
    is_indel = len(listed.ref) != len(listed.alt)
    if any(len(other.ref) != len(other.alt) if is_indel else other[1:3] == (listed.ref, listed.alt) for other in here):
        raise ParameterError(f"simulate.variants: position {listed.pos} has one allele twice, or two indels.")
    if any(share + sum(other.vaf.get(name, 0) for other in here) > 1 + 1e-9 for name, share in vaf.items()):
        raise ParameterError(f"simulate.variants: a sample's fractions at position {listed.pos} add up to more than 1.")
    panel.sequence[place : place + len(listed.ref)] = [BASES.index(letter) for letter in listed.ref]
    return Planted(place, listed.ref, listed.alt, vaf)


def _shuffled_places(panel: Panel, footprint: int, rng: np.random.Generator) -> Iterator[int]:
    """Every place at which this many bases fit inside a target."""
    room = max(panel.simulation.target_length - footprint + 1, 0)
    for index in rng.permutation(panel.simulation.targets * room):
        yield int(index // room * panel.slot + panel.flank + index % room)


def _random_alleles(
    panel: Panel, place: int, group: RandomVariants, rng: np.random.Generator
) -> tuple[str, str] | None:
    """Ref and alt of a variant at this place; None if an indel there would be in a repeat that was not asked for."""
    bases = panel.sequence[place:]
    anchor = BASES[bases[0]]
    if group.kind == "snv":
        return anchor, BASES[(bases[0] + rng.integers(1, 4)) % 4]
    if group.homopolymer:
        repeated = rng.choice([base for base in range(4) if base not in (bases[0], bases[group.homopolymer + 1])])
        bases[1 : group.homopolymer + 1] = repeated
        changed = np.full(group.length, repeated)
    else:
        changed = bases[1 : group.length + 1] if group.kind == "deletion" else rng.integers(0, 4, group.length)
        following = bases[group.length + 1 if group.kind == "deletion" else 1]
        if changed[-1] == bases[0] or changed[0] == following:
            return None
    longer = anchor + "".join(BASES[base] for base in changed)
    return (longer, anchor) if group.kind == "deletion" else (anchor, longer)
