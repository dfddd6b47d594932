"""The parts of a report that are words: its heading and verdict, its files and its methods paragraph."""

import math
from datetime import datetime
from pathlib import Path

import pandas as pd
import yaml
from IPython.display import HTML

from lowvaf.calling import artefacts
from lowvaf.calling.filters import FILTERS, PASS, REASONS, failures, flagged
from lowvaf.counts import SITE_KEY
from lowvaf.evidence import are_molecules
from lowvaf.inputs.days import elapsed_days
from lowvaf.report.results import Results, looks_inherited
from lowvaf.report.summaries import against_truth
from lowvaf.report.tables import table
from lowvaf.report.templating import counted, output, packed
from lowvaf.report.verdict import News, news_of, run_verdict, sample_verdicts
from lowvaf.report.warnings import Caution, of_run

FILES = {
    "calls.vcf.gz": "Every sample's genotype at each called site",
    "calls.tsv": "A row for each call",
    "calls.xlsx": "The tables, for a spreadsheet",
    "calls.maf": "The calls, for maftools and cBioPortal",
    "lowvaf_mqc.json": "A summary for MultiQC",
    "candidates.tsv": "The calls, the filtered ones and the near misses",
    "known.tsv": "Each known variant in each sample",
    "specimen_calls.tsv": "Each allele of each specimen, over its replicates",
    "specimens.tsv": "A row for each specimen",
    "pairs.tsv": "Each allele in a tumour and its normal",
    "residual.tsv": "Residual disease in each sample of a tracked patient",
    "courses.tsv": "Each of a patient's variants at each visit",
    "identity.tsv": "The concordance of each two samples",
    "contamination.tsv": "Each sample's contamination, and its source",
    "sample_qc.tsv": "A row for each sample",
    "truth.tsv": "The variants that the simulation planted",
    "run.json": "Resolved parameters, versions and the inputs' fingerprints",
}


def heading(results: Results) -> HTML:
    """The name, the verdict and the warnings. A page that has them also has a view of each sample."""
    given, calls = results.parameters, results.pieces["calls"]
    panel = Path(
        given.targets
        or next(iter(given.count_files()), "")
        or ("simulated" if results.simulated else "wherever reads align")
    ).name
    facts = {
        "Date": f"{datetime.now():%Y-%m-%d %H:%M}",
        "Panel": f"{panel}, {counted(results.positions, 'position')}",
        "Method": f"{given.model.method}, qval {given.calling.min_qval:g}{', saved model' * bool(given.model.saved)}",
    }
    found = (
        None if results.truth is None else against_truth(results.truth, results.pieces["candidates"])["filter"] == PASS
    )
    news, verdict = news_of(results), run_verdict(results)
    cautions = [caution for caution in of_run(results) if caution.samples]
    headlines = [f"{line.headline}." for line in news] + [verdict] + ["Simulated data."] * results.simulated
    return output(
        "heading",
        name=given.name,
        facts=facts,
        news=news,
        verdict=verdict,
        notes=results.notes,
        cautions=cautions,
        calls=len(calls),
        sites=calls.total(lambda rows: (~rows.duplicated(SITE_KEY)).sum()),
        inherited=calls.total(lambda rows: looks_inherited(rows).sum()),
        found=found,
        summary={"verdict": " ".join(headlines), "warnings": [caution.title for caution in cautions]},
        data=packed(_for_scripts(results, news, cautions), "run-data"),
    )


def _for_scripts(results: Results, news: list[News], cautions: list[Caution]) -> dict:
    """What run.js holds."""
    samples = results.inputs.samples.filter(["specimen", "patient"]).assign(verdict=sample_verdicts(results))
    samples["elapsed_days"] = elapsed_days(results.inputs.samples).astype(object).replace({math.nan: None})
    remarks = [{"label": line.label, "is_alarm": line.is_alarm, "samples": [*line.samples.items()]} for line in news]
    remarks += [{"label": title, "advice": advice, "samples": [*own.items()]} for title, own, advice in cautions]
    return {
        "name": results.parameters.name,
        "simulated": results.simulated,
        "notes": " ".join(results.notes),
        "min_qval": results.context.min_qval,
        "unit": "molecule" if are_molecules(results.survey["evidence"].to_numpy()) else "fragment",
        "samples": samples.rename_axis("sample").reset_index().to_dict("records"),
        "remarks": remarks,
    }


def filters_table(results: Results) -> HTML:
    """How many candidates each filter failed, and how many it only flagged."""
    switches = {check.name: "on" if check.is_on(results.context.options) else "off" for check in FILTERS}
    rows = results.pieces["candidates"].total(
        lambda piece: pd.DataFrame({"failed": failures(piece).sum(), "flagged": flagged(piece).sum()})
    )
    rows = rows.fillna(0).astype(int).rename_axis("name").reset_index()
    rows = rows.assign(switch=rows["name"].map(switches), meaning=rows["name"].map(REASONS))
    return table(rows, "filter")


def truth_table(results: Results) -> HTML:
    assert results.truth is not None
    return table(against_truth(results.truth, results.pieces["candidates"]), "planted variant")


def files(results: Results) -> HTML:
    listed = [(name, results.files[name], meaning) for name, meaning in FILES.items() if name in results.files]
    parameters = results.parameters.model_dump(mode="json", exclude_none=True)
    return output("files", files=listed, parameters=yaml.safe_dump(parameters, sort_keys=False, allow_unicode=True))


def methods(results: Results) -> HTML:
    """A paragraph to paste into a paper, true to this run's parameters."""
    unused = [*artefacts.REASONS] * (not results.inputs.alignments)
    unused += ["discordant_replicates"] * ("specimen_calls" not in results.tables)
    filters = [name for name, is_on in results.parameters.calling.filters if is_on and name not in unused]
    return output(
        "methods",
        run=results,
        given=results.parameters,
        filters=filters,
        sheet=results.inputs.samples,
        are_molecules=are_molecules(results.survey["evidence"].to_numpy()),
    )
