"""What the result files need to know of a run, beside its Calls."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from lowvaf.config.parameters import Parameters
from lowvaf.inputs.reference import Reference

SIMULATED_NOTE = "These results come from simulated data, not from real samples."


@dataclass(frozen=True)
class OutputContext:
    parameters: Parameters
    samples: pd.DataFrame
    """The sample sheet."""
    qc: pd.DataFrame
    """Quality figures, indexed by sample."""
    contigs: dict[str, int | None]
    """Names in order, with their lengths where known."""
    reference: Reference | None = None
    known: pd.DataFrame | None = None
    source_vcf: Path | None = None
    """The VCF that the counts came from, to be written back with its scores."""
    simulated: bool = False
    genes: pd.DataFrame | None = None
    """What `read_genes` gave for the run's annotation."""
    vcf_alleles: pd.DataFrame | None = None
    """With `source_vcf`: the `allele` of the counts that each ALT is, by `record` and `alt_index`."""
    untested: pd.DataFrame | None = None
    """Known variants that have no bases to count."""
    optional_columns: list[str] = field(default_factory=list)
    """Those of `tables.OPTIONAL_COLUMNS` that the run has."""
    added_filters: list[str] = field(default_factory=list)
    """Filters of the user's own."""
    added_columns: dict[str, Any] = field(default_factory=dict)
    """Columns of the user's own, from a notebook or from `calling.annotate`, with their types."""
