"""The variants that belong to a person: inherited ones, and those of a tumour that is followed through time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lowvaf.config.simulation import Simulation

TUMOR_VAFS = (0.15, 0.45)
SNP_FREQUENCIES = (0.2, 0.6)


def personal_variants(
    simulation: Simulation, rng: np.random.Generator
) -> Iterator[tuple[dict[str, float], str, float]]:
    """For each: its fraction by specimen, the patient whose list holds it, if any, and its fraction in the tumour."""
    for patient in simulation.patients:
        in_tumor = rng.uniform(*TUMOR_VAFS, patient.variants)
        for own in in_tumor:
            course = {
                patient.sample_on(day): min(vaf * own / in_tumor.mean(), 1) for day, vaf in patient.course.items()
            }
            yield course, patient.name, own
        if patient.blood_clone:
            yield (
                dict.fromkeys(map(patient.sample_on, patient.course), patient.blood_clone),
                patient.name,
                in_tumor.mean(),
            )
        if patient.subclone:
            yield {patient.sample_on(day): vaf for day, vaf in patient.subclone.items()}, "", np.nan
    patient_of = visits(simulation)["patient"]
    person = pd.factorize(np.array([patient_of.get(name, f" {name}") for name in simulation.specimens]))[0]
    for frequency in rng.uniform(*SNP_FREQUENCIES, simulation.snps):
        vaf = rng.binomial(2, frequency, person.max() + 1)[person] / 2
        yield dict(zip(simulation.specimens, vaf.tolist(), strict=True)), "", np.nan


def contaminated(vaf: dict[str, float], simulation: Simulation) -> dict[str, float]:
    """A variant's fractions once each contaminated specimen has its share of the source's DNA."""
    mixed = dict(vaf)
    for mixture in simulation.contamination:
        mixed[mixture.sample] = (1 - mixture.share) * mixed.get(mixture.sample, 0) + mixture.share * vaf.get(
            mixture.source, 0
        )
    return mixed


def visits(simulation: Simulation) -> pd.DataFrame:
    """The sample sheet's `patient`, `day` and `tracked_variants`, by specimen."""
    rows = [
        (patient.sample_on(day), patient.name, str(day), f"{patient.name}.tracked.tsv")
        for patient in simulation.patients
        for day in patient.course
    ]
    return pd.DataFrame(rows, columns=["specimen", "patient", "day", "tracked_variants"]).set_index("specimen")
