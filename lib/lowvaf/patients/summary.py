"""What the terminal says of the patients, so that a run without a report still warns of a swap."""

from collections.abc import Iterator

import pandas as pd

from lowvaf.inputs.contigs import some


def patients_in_words(
    identity: pd.DataFrame, contamination: pd.DataFrame, residual: pd.DataFrame | None
) -> Iterator[str]:
    if len(conflicts := identity[identity["conflict"]]):
        samples = pd.concat([conflicts["sample"], conflicts["other"]]).value_counts().index
        yield f"Possible swap: the genotypes of {some(samples)} contradict the sample sheet. See identity.tsv."
    if len(joined := identity[identity["expected"] == "same"]) and (joined["status"] == "undetermined").all():
        yield "The panel has too few inherited sites to confirm that any two samples are of one person."
    if len(mixed := contamination["sample"][contamination["status"] == "contaminated"]):
        yield f"Contaminated: {some(mixed)}. See contamination.tsv."
    if residual is not None:
        statuses = (f"{count:,} {status}" for status, count in residual["status"].value_counts().sort_index().items())
        yield f"Residual disease, by sample: {', '.join(statuses)}. See residual.tsv."
