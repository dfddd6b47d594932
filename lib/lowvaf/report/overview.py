"""The parts of a report that are words: its heading and verdict, its files and its methods paragraph."""

from datetime import datetime
from pathlib import Path

import pandas as pd
import yaml
from IPython.display import HTML

from lowvaf.calling.filters import PASS, REASONS
from lowvaf.counts import SITE_KEY
from lowvaf.plots.style import percent
from lowvaf.report.results import Results, looks_inherited
from lowvaf.report.summaries import against_truth
from lowvaf.report.tables import table
from lowvaf.report.templating import counted, output

FILES = {
    "calls.vcf.gz": "Every sample's genotype at each called site",
    "calls.tsv": "A row for each call",
    "calls.xlsx": "Calls, known variants and samples, for a spreadsheet",
    "candidates.tsv": "The calls, the filtered ones and the near misses",
    "known.tsv": "Each known variant in each sample",
    "specimen_calls.tsv": "Each allele of each specimen, over its replicates",
    "specimens.tsv": "A row for each specimen",
    "pairs.tsv": "Each allele in a tumour and its normal",
    "sample_qc.tsv": "A row for each sample",
    "truth.tsv": "The variants that the simulation planted",
    "run.json": "Resolved parameters, versions and the inputs' fingerprints",
}


def verdict(quality: pd.DataFrame) -> str:
    """The run in one sentence."""
    passing, limit = (quality["status"] == "pass").sum(), quality["lod"].median()
    seen = "no detection limit could be set" if pd.isna(limit) else f"the typical detection limit is {percent(limit)}"
    calls = counted(quality["calls"].sum(), "call") if quality["calls"].any() else "no calls"
    verb = "passes" if passing == 1 else "pass"
    return f"{passing:,} of {counted(len(quality), 'sample')} {verb}, with {calls}; {seen}."


def heading(results: Results) -> HTML:
    given, calls = results.parameters, results.calls
    panel = Path(given.targets or given.counts or ("simulated" if results.simulated else "wherever reads align")).name
    facts = {
        "Date": f"{datetime.now():%Y-%m-%d %H:%M}",
        "Panel": f"{panel}, {counted(results.positions, 'position')}",
        "Method": f"{given.model.method}, qval {given.calling.min_qval:g}{', saved model' * bool(given.model.saved)}",
    }
    found = None if results.truth is None else against_truth(results.truth, results.candidates)["filter"] == PASS
    return output(
        "heading",
        name=given.name,
        facts=facts,
        verdict=verdict(results.quality),
        calls=len(calls),
        sites=len(calls.drop_duplicates(SITE_KEY)),
        inherited=looks_inherited(calls).sum(),
        found=found,
    )


def filter_counts(results: Results) -> pd.DataFrame:
    """How many candidates each filter failed, and how many it would have, were it switched on."""
    filters, flags = (results.candidates[column].str.split(";").explode() for column in ("filter", "flags"))
    rows = [
        (name, reason, "on" if getattr(results.parameters.calling.filters, name, True) else "off")
        for name, reason in REASONS.items()
    ]
    table = pd.DataFrame(rows, columns=["filter", "meaning", "switch"])
    return table.assign(candidates=pd.concat([filters, flags]).value_counts().reindex(REASONS, fill_value=0).to_numpy())


def filters_table(results: Results) -> HTML:
    return table(filter_counts(results), "filter")


def truth_table(results: Results) -> HTML:
    assert results.truth is not None
    return table(against_truth(results.truth, results.candidates), "planted variant")


def files(results: Results) -> HTML:
    listed = [(name, results.files[name], meaning) for name, meaning in FILES.items() if name in results.files]
    parameters = results.parameters.model_dump(mode="json", exclude_none=True)
    return output("files", files=listed, parameters=yaml.safe_dump(parameters, sort_keys=False, allow_unicode=True))


def methods(results: Results) -> HTML:
    """A paragraph to paste into a paper, true to this run's parameters."""
    filters = {name: REASONS[name] for name, is_on in results.parameters.calling.filters if is_on}
    if results.specimen_calls is None:
        filters.pop("discordant_replicates", None)
    return output("methods", run=results, given=results.parameters, filters=filters, sheet=results.inputs.samples)
